//! Convolution and linear layers as matrix products, for cores without vector registers.
//!
//! The patches of three output pixels are widened to 16 bits, less the zero point, and the weights
//! then stream past them from where they lie. All geometry ends in `stage`, so `micro` holds
//! only the loops that differ with the DSP extension.

mod linear;
mod stage;

use core::slice;

use super::patches::Patches;
use crate::arch::clamp;
#[cfg(arm_dsp)]
use crate::arch::dsp as micro;
#[cfg(not(arm_dsp))]
use crate::arch::portable as micro;
use crate::arguments::im2col::{Columns, Tile};
use crate::layer::{ConvolutionJob, ConvolutionParts};
use crate::plan::im2col::Plan;
use crate::{Error, Result};
pub(super) use linear::linear;
use stage::Stage;

/// Computes `tile`'s channels of every pixel.
///
/// # Safety
///
/// `patches` is as its type describes. The tile's rows are a patch in whole quads, and `scratch` has seven
/// words for each. `output` starts at the tile's first channel, and has `step` elements a pixel.
#[inline(never)]
unsafe fn multiply(
    patches: &Patches,
    tile: &Tile,
    scratch: *mut i32,
    mut output: *mut i8,
    step: usize,
) {
    let quads = tile.depth / 4;
    let mut pixels = patches.window.rows.output * patches.window.columns.output;
    // SAFETY: the caller vouches for the lengths, and `pixels` counts those that are left.
    unsafe {
        let columns: &mut Columns = slice::from_raw_parts_mut(scratch.cast(), quads);
        let staging = slice::from_raw_parts_mut(scratch.add(6 * quads).cast(), tile.depth);
        let mut stage = Stage::new(patches, staging, -i32::from(tile.zero_point));
        if let Some(product) = micro::Product::new(tile, step) {
            while pixels >= 3 {
                stage.widen(columns);
                product.run(columns, output);
                (pixels, output) = (pixels - 3, output.wrapping_add(3 * step));
                if pixels == 2 {
                    // Computing one again is quicker than two on their own.
                    stage.step_back();
                    (pixels, output) = (3, output.sub(step));
                }
            }
        }
        for _ in 0..pixels {
            micro::multiply_one(tile, stage.gather(), 0, output);
            output = output.wrapping_add(step);
        }
    }
}

/// Convolves with weights that have the output channel first, or last if `transposed`.
#[inline(never)]
pub(super) fn convolve(job: &mut ConvolutionJob, transposed: bool) -> Result<()> {
    let parts @ ConvolutionParts { shape, filter, group_outputs, .. } = **job;
    let (output, scratch) = job.buffers();
    let (plan, outputs) = (Plan::new(shape, transposed), shape.output_channels);
    Error::ScratchTooSmall.unless(size_of_val(scratch) >= plan.scratch_bytes)?;
    let (Plan { depth, quads, tile_rows, .. }, scratch) = (plan, scratch.as_mut_ptr());
    let (row_step, step) = if transposed { (1, outputs) } else { (depth, 1) };
    let (mut first, mut group) = (0, 0);
    while first < outputs {
        let mut count = (group + 1) * group_outputs - first;
        let patches = Patches::of_group(&parts, group);
        // SAFETY: the job has `depth` weights, a scale and perhaps a bias for each of the `count` channels
        // from `first` on, and both whole images. The scratch has the parts of its plan.
        unsafe {
            let mut weights = filter.weights.as_ptr().add(first * row_step);
            if tile_rows != 0 {
                count = count.min(tile_rows);
                let copies = scratch.add(7 * quads);
                for row in 0..count {
                    // Zeros end each row, so whatever ends a patch adds nothing.
                    *copies.add((row + 1) * quads - 1) = 0;
                    let (from, to) = (weights.add(row * row_step), copies.add(row * quads));
                    (0..depth).for_each(|tap| *to.cast::<i8>().add(tap) = *from.add(tap * step));
                }
                weights = copies.cast();
            }
            let channels = |all: &[i32]| slice::from_raw_parts(all.as_ptr().add(first), count);
            let tile = Tile {
                weights: slice::from_raw_parts(weights, 4 * quads * count),
                depth: 4 * quads,
                channels: count,
                bias: filter.bias.map(channels),
                multipliers: channels(filter.multipliers),
                shifts: channels(filter.shifts),
                zero_point: -filter.input_offset() as i8,
                output: filter.output,
            };
            multiply(&patches, &tile, scratch, output.as_mut_ptr().add(first), outputs);
        }
        first += count;
        group += usize::from(first == (group + 1) * group_outputs);
    }
    clamp(output, filter.output);
    Ok(())
}
