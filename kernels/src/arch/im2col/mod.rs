//! Convolution and linear layers as matrix products, for cores without vector registers.
//!
//! The patches of three output pixels are widened to 16 bits, less the zero point, and the weights
//! then stream past them from where they lie. All geometry ends at the patches, so `micro` holds
//! only the loops that differ with the DSP extension.

mod linear;

#[cfg(arm_dsp)]
use super::dsp as micro;
use super::patches::Patches;
use super::plan::im2col::Plan;
#[cfg(not(arm_dsp))]
use super::portable as micro;
use super::requantizer;
use crate::layer::{ConvolutionJob, ConvolutionParts, OutputRange};
use crate::{Error, Result};
pub(super) use linear::{dot_rows, linear};

/// Three patches, four elements of each at a time, as two words in an order that `micro` chooses.
pub(crate) type Columns = [[[i32; 2]; 3]];

/// The sums that [`micro::dot`] works out at once: a multiple of its three rows.
pub(crate) const SUMS: usize = 33;

/// Some output channels. Every slice has an element, or a row, for each, except that all
/// channels of a linear layer share one scale.
pub(crate) struct Tile<'a> {
    /// Rows of `depth` each.
    pub weights: &'a [i8],
    pub depth: usize,
    pub channels: usize,
    pub bias: Option<&'a [i32]>,
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    /// What is taken from each input: 0 if the bias is folded.
    pub zero_point: i8,
    pub output: OutputRange,
}

/// Computes `tile`'s channels of every pixel. `output` starts at the first of them, and has `step`
/// elements a pixel.
#[inline(never)]
fn multiply(
    patches: &Patches,
    tile: &Tile,
    scratch: &mut [i32],
    output: &mut [i8],
    step: usize,
) -> Option<()> {
    let (columns, staging) = scratch.split_at_mut_checked(6 * (tile.depth / 4))?;
    let columns: &mut Columns = columns.as_chunks_mut().0.as_chunks_mut().0;
    let staging: &mut [i8] = bytemuck::must_cast_slice_mut(staging);
    let (product, width) = (micro::Product::new(tile), patches.window.columns.output);
    let (pixels, mut first) = (patches.window.rows.output * width, 0);
    let (mut y, mut x) = (0, 0);
    for pixel in 0..pixels {
        // SAFETY: the job has the whole image, and `staging` is as long as a row of weights.
        let patch = unsafe { patches.gather(y, x, staging) };
        (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
        let (lane, output) = (pixel - first, output.get_mut(first * step..)?);
        match &product {
            // A last pixel on its own is cheaper without two idle columns.
            Some(product) if first + 1 < pixels => {
                micro::widen(patch.as_chunks().0, columns, lane, tile.zero_point)?;
                if lane < 2 && pixel + 1 < pixels {
                    continue;
                }
                product.run(columns, output, step, lane + 1)?;
            }
            _ => tile.multiply_one(patch, 0, output)?,
        }
        first = pixel + 1;
    }
    Some(())
}

/// Convolves with weights that have the output channel first, or last if `transposed`.
#[inline(always)]
pub(super) fn convolve(job: &mut ConvolutionJob, transposed: bool) -> Result<()> {
    // The job has proved every other length.
    run(job, transposed).ok_or(Error::ScratchTooSmall)
}

#[inline(never)]
fn run(job: &mut ConvolutionJob, transposed: bool) -> Option<()> {
    let parts @ ConvolutionParts { shape, filter, group_outputs, .. } = **job;
    let (output, scratch) = job.buffers();
    let (Plan { quads, tile_rows }, outputs) =
        (Plan::new(shape, transposed), shape.output_channels);
    let (scratch, copies) = scratch.split_at_mut_checked(7 * quads)?;
    let copies: &mut [i8] = bytemuck::must_cast_slice_mut(copies.get_mut(..quads * tile_rows)?);
    let depth = filter.weights.len().checked_div(outputs)?;
    let (row_step, step) = if transposed { (1, outputs) } else { (depth, 1) };
    let mut first = 0;
    while first < outputs {
        let group = first.checked_div(group_outputs)?;
        let mut count = (group + 1) * group_outputs - first;
        let mut weights = filter.weights.get(first * row_step..)?;
        if tile_rows != 0 {
            count = count.min(tile_rows);
            // Zeros end each row, so whatever ends a patch adds nothing.
            copies.fill(0);
            for row in 0..count {
                for tap in 0..depth {
                    *copies.get_mut(4 * quads * row + tap)? =
                        *weights.get(row * row_step + tap * step)?;
                }
            }
            weights = copies;
        }
        let channels = first..first + count;
        let tile = Tile {
            weights: weights.get(..4 * quads * count)?,
            depth: 4 * quads,
            channels: count,
            bias: filter.bias.and_then(|bias| bias.get(channels.clone())),
            multipliers: filter.multipliers.get(channels.clone())?,
            shifts: filter.shifts.get(channels)?,
            zero_point: -filter.input_offset() as i8,
            output: filter.output,
        };
        let patches = Patches::of_group(&parts, group);
        multiply(&patches, &tile, scratch, output.get_mut(first..)?, outputs)?;
        first += count;
    }
    requantizer::clamp(output, filter.output);
    Some(())
}
