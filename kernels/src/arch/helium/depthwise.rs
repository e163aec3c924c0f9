//! Depthwise convolution of any size, which reads the image where it lies and skips the padding.
//!
//! The image's edges cut the outputs into regions. All windows of a region have the same taps in the
//! image, so its loops know no edges. These are the nine regions of a 3x3 kernel:
//!
//! ```text
//! +---+-------+---+
//! | 4 |   6   | 4 |     Each number counts the taps of a window.
//! +---+-------+---+
//! | 6 |   9   | 6 |     A region of a few pixels goes to `depthwise_pixel`, one pixel at a time.
//! +---+-------+---+     A larger one goes to `depthwise_tile`, which takes longer to start.
//! | 4 |   6   | 4 |
//! +---+-------+---+
//! ```

use super::depthwise_pixel::{self, Outputs, Taps};
use super::depthwise_tile::Tiler;
use super::requantize_pixel::PixelRequantizer;
use super::{Direction, depthwise_3x3};
use crate::layer::{ConvolutionJob, ConvolutionParts};
use crate::plan::direct::{LANES, is_tiled_region, prefers_gathering};
use crate::plan::helium::least_depthwise;
use crate::{Error, Result};

/// For a stock call, which no host has chosen a loop for.
#[inline(never)]
pub(crate) fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
    match prefers_gathering(job.shape) {
        true => depthwise_3x3::convolve(job).or_else(|_| direct(job)),
        false => direct(job),
    }
}

/// Output channels that the loops take at once: whole blocks of [`LANES`], or one picked block.
struct Span {
    first: usize,
    count: usize,
    /// The input channel of the first.
    source: usize,
    /// Unless each lane has its own input channel: a byte for each, with how far its channel lies
    /// from `source`. That of a lane without an output is 0.
    picks: Option<[u8; LANES]>,
    /// One for every lane.
    bias: *const i32,
}

#[inline(never)]
pub(crate) fn direct(job: &mut ConvolutionJob) -> Result<()> {
    let (channels, words) = (job.shape.output_channels, job.buffers().1.len());
    Error::ScratchTooSmall.unless(least_depthwise(job.shape) <= 4 * words)?;
    let mut channel = 0;
    while channel < channels {
        let mut spare;
        let span = match job.filter.bias {
            Some(bias) if job.group_outputs == 1 && channels >= LANES => {
                // A last block starts earlier, so that it is whole.
                let first = channel.min(channels - LANES);
                let count = (channels - first).min(words) & !(LANES - 1);
                let bias = bias.as_ptr().wrapping_add(first);
                Span { first, count, source: first, picks: None, bias }
            }
            _ => {
                spare = [0; LANES];
                Span::block(job, channel, &mut spare)
            }
        };
        // SAFETY: the span's channels exist, and the scratch has a word for each: it is the least or
        // more.
        unsafe { span.convolve(job) };
        channel = span.first + span.count;
    }
    Ok(())
}

impl Span {
    /// The block from channel `first` on, which exists. The zeros of `spare` fill up its bias.
    #[inline(always)]
    fn block(layer: &ConvolutionParts, first: usize, spare: &mut [i32; LANES]) -> Self {
        let multiplier = layer.group_outputs;
        let count = (layer.shape.output_channels - first).min(LANES);
        let mut bias = layer.filter.bias.and_then(|bias| bias.get(first..)).unwrap_or_default();
        if bias.len() < LANES {
            spare.iter_mut().zip(bias).for_each(|(spare, &own)| *spare = own);
            bias = spare;
        }
        let source = first / multiplier.max(1);
        let picks = (multiplier > 1 || count < LANES).then(|| {
            // Each input channel that starts within the block adds one to the lanes from there on.
            let (mut picks, mut start) = (0u64, (source + 1) * multiplier - first);
            while start < count {
                picks += 0x0101_0101_0101_0101 << (8 * start);
                start += multiplier;
            }
            (picks & u64::MAX >> (8 * (LANES - count))).to_le_bytes()
        });
        Self { first, count, source, picks, bias: bias.as_ptr() }
    }

    /// Computes these channels of every region.
    ///
    /// # Safety
    ///
    /// The job has the channels and those that they pick. Its scratch is at least
    /// [`least_depthwise`], and has a word for each lane of the span's blocks.
    #[inline(always)]
    unsafe fn convolve(&self, job: &mut ConvolutionJob) {
        let ConvolutionParts { shape, filter, input, .. } = **job;
        let ((down, right), (output, scratch)) = (Direction::both(shape), job.buffers());
        // A line of taps runs along the kernel's longer side.
        let is_tall = down.axis.kernel > right.axis.kernel;
        let (along, across) = if is_tall { (down, right) } else { (right, down) };
        let input_step = along.input.wrapping_mul(along.axis.dilation);
        let input_line = across.input.wrapping_mul(across.axis.dilation);
        let taps = Taps {
            input: core::ptr::null(),
            weights: core::ptr::null(),
            bias: self.bias,
            scratch: scratch.as_mut_ptr(),
            count: 0,
            input_step,
            weights_step: along.weights,
            input_gap: 0,
            weights_gap: 0,
            channels: self.count,
            lines: 0,
            offset: filter.input_offset(),
            picks: self.picks.unwrap_or_default(),
        };
        let is_picked = self.picks.is_some();
        // SAFETY: the caller vouches for the channels and the scratch.
        let mut tiler =
            unsafe { Tiler::new(taps, is_picked, (shape, filter), self.first, scratch.len()) };
        let requantizer = PixelRequantizer::new(filter, self.first, self.count);
        let outputs = |it: Direction, count| Outputs {
            count,
            input: it.input.wrapping_mul(it.axis.stride),
            output: it.output,
        };

        let mut y = 0;
        while y < down.axis.output {
            let (rows, height) = down.axis.run_alike(y);
            let corner = rows.position.wrapping_mul(down.input).wrapping_add(self.source);
            let input = input.as_ptr().wrapping_add(corner);
            let weights =
                filter.weights.as_ptr().wrapping_add(rows.skipped * down.weights + self.first);
            let output = output.as_mut_ptr().wrapping_add(y * down.output + self.first);
            let mut x = 0;
            while x < right.axis.output {
                let (columns, width) = right.axis.run_alike(x);
                let (count, lines) =
                    if is_tall { (rows.taps, columns.taps) } else { (columns.taps, rows.taps) };
                let taps = tiler.taps();
                taps.input = input.wrapping_add(columns.position.wrapping_mul(right.input));
                taps.weights = weights.wrapping_add(columns.skipped * right.weights);
                (taps.count, taps.lines) = if lines == 0 { (0, 1) } else { (count, lines) };
                taps.input_gap = input_line.wrapping_sub(count.wrapping_mul(input_step));
                taps.weights_gap = across.weights.wrapping_sub(count * along.weights);
                let region = [outputs(down, height), outputs(right, width)];
                let output = output.wrapping_add(x * right.output);
                // SAFETY: a job's slices have the lengths of its shape, so the region's taps lie in the
                // input and the weights, and its outputs exist.
                unsafe {
                    match is_tiled_region(height * width, count * lines) {
                        true => tiler.convolve(region, output),
                        false => {
                            depthwise_pixel::convolve(taps, is_picked, &requantizer, region, output)
                        }
                    }
                }
                x += width;
            }
            y += height;
        }
    }
}
