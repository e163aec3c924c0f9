//! Depthwise convolution with any window, straight from the input and with no scratch.
//!
//! The outputs are divided into runs whose windows the image's edges cut alike. A loop then visits
//! only the taps in the image, since the padding adds nothing.

use core::ops::Range;

use crate::arch::tiled::saturate::saturate;
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};

/// Neighbouring pixels of one row of outputs. Pointers lead to channel 0, and distances are in bytes.
///
/// One that [`for_each_run`] gives has a pixel, and all that it describes lies in the job's buffers.
#[repr(C)]
pub(super) struct Run {
    /// The first pixel's first tap in the image.
    pub input: *const i8,
    /// The weights of that tap.
    pub weights: *const i8,
    pub output: *mut i8,
    pub pixels: usize,
    /// From one pixel's window to the next's.
    pub pixel_step: usize,
    /// The rows of taps; 0 if the windows lie in the padding.
    pub rows: usize,
    /// The weights of the taps in one such row.
    pub row_bytes: usize,
    /// From a tap's input to the next's.
    pub tap_step: usize,
    /// From a tap's weights to the next's, and from a pixel's outputs to the next's.
    pub channels: usize,
    /// From the end of a row of taps to the start of the next, in the input and in the weights.
    pub input_skip: usize,
    pub weight_skip: usize,
}

#[inline(never)]
pub(super) fn for_each_run(job: &mut ConvolutionJob, visit: &dyn Fn(&Run)) {
    let ConvolutionParts { shape, filter, input, .. } = **job;
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let (inputs, mut output) = (shape.input_channels, job.buffers().0.as_mut_ptr());
    let (line, tap_step) =
        (columns.input.wrapping_mul(inputs), columns.dilation.wrapping_mul(inputs));
    for y in 0..rows.output {
        let (down, mut x) = (rows.clip(y, rows.kernel), 0);
        while x < columns.output {
            let (across, pixels) = columns.run(x);
            let start = down.position.wrapping_mul(line);
            let start = start.wrapping_add(across.position.wrapping_mul(inputs));
            let tap = down.skipped * columns.kernel + across.skipped;
            visit(&Run {
                input: input.as_ptr().wrapping_add(start),
                weights: filter.weights.as_ptr().wrapping_add(tap.wrapping_mul(channels)),
                output,
                pixels,
                pixel_step: columns.stride.wrapping_mul(inputs),
                rows: if across.taps == 0 { 0 } else { down.taps },
                row_bytes: across.taps * channels,
                tap_step,
                channels,
                input_skip: (line.wrapping_mul(rows.dilation))
                    .wrapping_sub(across.taps.wrapping_mul(tap_step)),
                weight_skip: (columns.kernel - across.taps) * channels,
            });
            (x, output) = (x + pixels, output.wrapping_add(pixels * channels));
        }
    }
}

impl Run {
    /// Calls `visit` with the inputs and the weights of each tap of a pixel.
    #[inline(always)]
    pub fn for_each_tap(&self, pixel: usize, mut visit: impl FnMut(*const i8, *const i8)) {
        let (mut input, mut weights) =
            (self.input.wrapping_add(pixel * self.pixel_step), self.weights);
        for _ in 0..self.rows {
            let end = weights.wrapping_add(self.row_bytes);
            loop {
                visit(input, weights);
                (input, weights) =
                    (input.wrapping_add(self.tap_step), weights.wrapping_add(self.channels));
                if weights == end {
                    break;
                }
            }
            input = input.wrapping_add(self.input_skip);
            weights = weights.wrapping_add(self.weight_skip);
        }
    }
}

/// Computes those of `channels` that the job has, one at a time, in plain Rust and with any scales.
#[inline(never)]
pub(super) fn by_channel(job: &mut ConvolutionJob, channels: Range<usize>) {
    let (filter, group_outputs) = (job.filter, job.group_outputs);
    let (offset, zero_point) = (filter.input_offset(), filter.output.zero_point);
    let scales = filter.multipliers.iter().zip(filter.shifts).enumerate();
    for (channel, (&multiplier, &shift)) in scales.take(channels.end).skip(channels.start) {
        let bias = filter.bias.and_then(|bias| bias.get(channel)).map_or(0, |&bias| bias);
        let source = channel.checked_div(group_outputs).unwrap_or(0);
        for_each_run(job, &|run| {
            // SAFETY: the run's taps and outputs have this channel, and the one that it reads.
            (0..run.pixels).for_each(|pixel| unsafe {
                let mut sum = bias;
                run.for_each_tap(pixel, |input, weights| {
                    let value = i32::from(*input.add(source)) + offset;
                    sum = sum.wrapping_add(value * i32::from(*weights.add(channel)));
                });
                *run.output.add(pixel * run.channels + channel) =
                    saturate(sum, multiplier, shift, zero_point);
            });
        });
    }
}
