//! Convolution by [Winograd's F(2x2, 3x3)](super::layout::Expansion): 0.44 cycles a MAC.
//!
//! The inputs of four tiles are transformed, and every pair of channels then streams past them.

mod product;
mod transform;

use super::layout::{ExpandedJob, Expansion};
use super::scratch as plan;
use crate::Result;
use crate::driver::patches::Patches;
use crate::layer::{Axis, ConvolutionParts, Travel, Window};
use product::{Pixels, Product};
use transform::transform;

/// The travel of the tiles along an axis.
fn tiles(axis: &Axis) -> Result<Axis> {
    Axis::checked(Travel { output: axis.output.div_ceil(2), kernel: 4, stride: 2, ..**axis })
}

/// Writes outputs that are only saturated to int8.
///
/// # Safety
///
/// The job's weights are [`Expansion::Winograd`], and its scratch has the words of the plan.
pub(super) unsafe fn convolve(job: &mut ExpandedJob) -> Result<()> {
    let (parts @ ConvolutionParts { shape, filter, input, .. }, (_, weights)) =
        (**job, job.weights());
    let (height, width) = (shape.window.rows.output, shape.window.columns.output);
    let window @ Window { rows, columns } =
        &Window { rows: tiles(&shape.window.rows)?, columns: tiles(&shape.window.columns)? };
    let patches = Patches { window, ..Patches::of_group(&parts, 0) };
    let (pixel, channels, steps) =
        (shape.input_channels, shape.output_channels, Expansion::winograd_steps(shape));
    let (line, (output, scratch)) = (pixel.wrapping_mul(columns.input), job.buffers());
    let (output, transformed) = (output.as_mut_ptr(), scratch.as_mut_ptr());
    let bytes = transformed.wrapping_add(plan::transformed_words(shape)).cast();
    let product = Product::new(filter, weights, transformed, steps);

    // From a tile's first byte to the end of the last word that is read of it.
    let reach = line.wrapping_add(pixel).wrapping_mul(3).wrapping_add(2 * steps);
    let (whole_rows, whole_columns) = (rows.inside(), columns.inside());
    let (mut waiting, mut count): ([Pixels; 4], _) = ([[output; 4]; 4], 0);
    for y in 0..rows.output {
        let down = if 2 * y + 1 < height { width * channels } else { 0 };
        for x in 0..columns.output {
            let first = rows.position(y, 0).wrapping_mul(line);
            let first = first.wrapping_add(columns.position(x, 0).wrapping_mul(pixel));
            let is_direct = whole_rows.contains(&y)
                && whole_columns.contains(&x)
                && first + reach <= input.len();
            // SAFETY: a direct tile lies in the input, to the end of its last word. Any other is copied
            // to the plan's bytes, which have a word more than its taps. The target is one of four lanes.
            unsafe {
                let (tile, row_bytes) = if is_direct {
                    (input.as_ptr().add(first), line)
                } else {
                    let own =
                        core::slice::from_raw_parts_mut(bytes, 4 * plan::window_words(16 * pixel));
                    (patches.gather(y, x, own).as_ptr(), 4 * pixel)
                };
                transform(tile, pixel, row_bytes, transformed.add(count), steps / 2);
            }
            let corner = output.wrapping_add(2 * (y * width + x) * channels);
            let beside = corner.wrapping_add(if 2 * x + 1 < width { channels } else { 0 });
            waiting[count % 4] =
                [corner, beside, corner.wrapping_add(down), beside.wrapping_add(down)];
            count += 1;
            if count == 4 || (y + 1, x + 1) == (rows.output, columns.output) {
                // SAFETY: the job has the constants, the plan has the scratch, and the pixels are the job's.
                unsafe { product.run(&waiting[..count.min(4)]) };
                count = 0;
            }
        }
    }
    Ok(())
}
