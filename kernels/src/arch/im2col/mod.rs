//! Convolution and linear layers as matrix products, for cores without vector registers.
//!
//! The patches of three output pixels are widened to 16 bits, less the zero point, and the weights
//! then stream past them from where they lie. All geometry ends at the patches, so `micro` holds
//! only the loops that differ with the DSP extension.

mod linear;
mod patches;

#[cfg(arm_dsp)]
use super::dsp as micro;
use super::plan::im2col::Plan;
#[cfg(not(arm_dsp))]
use super::portable as micro;
use super::rescale;
use crate::quantized::{ConvolutionJob, OutputRange, Requantization};
pub(crate) use linear::linear;
use patches::{Column, Patches};

/// Three patches, four elements of each at a time, as two words in an order that `micro` chooses.
pub(crate) type Columns = [[[i32; 2]; 3]];

/// The sums that [`micro::dot`] works out at once: a multiple of its three rows.
pub(crate) const SUMS: usize = 33;

/// Some output channels. Every slice has an element, or a row, for each.
pub(crate) struct Tile<'a> {
    /// Rows of `quads` each.
    pub weights: &'a [[i8; 4]],
    pub quads: usize,
    pub bias: Option<&'a [i32]>,
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    pub output: OutputRange,
}

impl Tile<'_> {
    /// Computes one pixel from a patch of bytes.
    fn multiply_one(&self, patch: &[i8], zero_point: i8, output: &mut [i8]) -> Option<()> {
        let mut sums = [0; SUMS];
        let output = output.get_mut(..self.shifts.len())?;
        for (channel, output) in output.iter_mut().enumerate() {
            if channel % SUMS == 0 {
                let weights = self.weights.get(channel * self.quads..)?.as_flattened();
                micro::dot(patch, zero_point, weights, self.shifts.len() - channel, &mut sums)?;
            }
            let bias = self.bias.map_or(Some(&0), |bias| bias.get(channel))?;
            let (&multiplier, &shift) = (self.multipliers.get(channel)?, self.shifts.get(channel)?);
            let sum = sums[channel % SUMS].wrapping_add(*bias);
            *output = rescale::requantize(sum, Requantization { multiplier, shift }, self.output);
        }
        Some(())
    }
}

/// Computes `tile`'s channels of every pixel. `output` starts at the first of them.
fn multiply(
    job: &ConvolutionJob,
    patches: &Patches,
    tile: &Tile,
    (columns, staging): (&mut Columns, &mut [i8]),
    output: &mut [i8],
) -> Option<()> {
    let (width, step) = (job.shape.window.columns.output, job.shape.output_channels);
    let mut left = job.shape.window.rows.output * width;
    let (mut y, mut x, mut at) = (0, 0, 0);
    let mut next = || {
        let pixel = (y, x);
        (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
        pixel
    };
    if let Some(product) = micro::Product::new(tile) {
        // A last pixel on its own is cheaper without two idle columns, unless its patch is short.
        while left > usize::from(tile.quads >= 6) {
            let count = left.min(3);
            for pixel in 0..count {
                let (y, x) = next();
                let mut column = Column(columns, pixel);
                if staging.is_empty() {
                    patches.gather(y, x, &mut column)?;
                } else {
                    patches.gather(y, x, staging)?;
                    micro::widen(staging.as_chunks().0, columns, pixel, patches.zero_point)?;
                }
            }
            product.run(columns, output.get_mut(at..)?, step, count)?;
            (left, at) = (left - count, at + count * step);
        }
    }
    let patch: &mut [i8] = bytemuck::must_cast_slice_mut(columns).get_mut(..4 * tile.quads)?;
    for _ in 0..left {
        let (y, x) = next();
        patches.gather(y, x, patch)?;
        tile.multiply_one(patch, patches.zero_point, output.get_mut(at..)?)?;
        at += step;
    }
    Some(())
}

/// Convolves with weights that have the output channel first, or last if `transposed`. `None` would
/// mean a job whose lengths are not as checked.
#[inline(never)]
pub(crate) fn run(job: &mut ConvolutionJob, transposed: bool) -> Option<()> {
    let Plan { quads, staged, tile_rows } = Plan::new(job.shape, transposed);
    let (output, scratch) = (core::mem::take(&mut job.output), core::mem::take(&mut job.scratch));
    let (columns, rest) = scratch.split_at_mut_checked(6 * quads)?;
    let columns = columns.as_chunks_mut().0.as_chunks_mut().0;
    let rest: &mut [i8] = bytemuck::must_cast_slice_mut(rest);
    let (staging, copies) = rest.split_at_mut_checked(if staged { 4 * quads } else { 0 })?;

    let (filter, depth) = (job.filter, job.shape.depth());
    let (row_step, step) = if transposed { (1, job.shape.output_channels) } else { (depth, 1) };
    let mut first = 0;
    for group in 0..job.shape.groups {
        let (patches, group_end) = (Patches::new(job, group), first + job.group_outputs);
        while first < group_end {
            let end = if tile_rows == 0 { group_end } else { group_end.min(first + tile_rows) };
            let mut weights = filter.weights.get(first * row_step..)?;
            if tile_rows != 0 {
                // Zeros end each row, so whatever ends a patch adds nothing.
                copies.fill(0);
                for row in 0..end - first {
                    let mut from = row * row_step;
                    for copy in copies.get_mut(4 * quads * row..)?.get_mut(..depth)? {
                        (*copy, from) = (*weights.get(from)?, from + step);
                    }
                }
                weights = copies;
            }
            let tile = Tile {
                weights: weights.as_chunks().0.get(..quads * (end - first))?,
                quads,
                bias: filter.bias.and_then(|bias| bias.get(first..end)),
                multipliers: filter.multipliers.get(first..end)?,
                shifts: filter.shifts.get(first..end)?,
                output: filter.output,
            };
            multiply(job, &patches, &tile, (columns, staging), output.get_mut(first..)?)?;
            first = end;
        }
    }
    rescale::clamp(output, filter.output);
    Some(())
}

pub(crate) fn convolve(job: &mut ConvolutionJob) {
    let done = run(job, false);
    debug_assert!(done.is_some());
}
