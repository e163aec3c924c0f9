//! The loops of the layers whose weights are packed ahead of time: 1.0 cycles a MAC.

mod gather;
mod product;
mod row;

use core::ops::Range;

pub(crate) use row::multiply_row;

use crate::arch::patches::Patches;
use crate::quantized::{Axis, Part, Runs, Window};
use gather::Gather;
use product::Product;

/// The outputs whose every tap lies in the image.
fn inside(axis: &Axis) -> Range<usize> {
    let stride = axis.stride.max(1);
    let end =
        (axis.padding + axis.input).checked_sub(axis.span()).map_or(0, |last| last / stride + 1);
    axis.padding.div_ceil(stride)..end
}

/// Computes a part's outputs, three pixels at a time. Those of a `rectified` part that stand for
/// less than zero may be one step too high.
#[inline(never)]
pub(crate) fn convolve(
    part: &Part,
    patches: &Patches,
    rectified: bool,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let Window { rows, columns } = &part.window;
    let (Runs { across, length, .. }, patch_words) = (part.runs, part.patch_words());
    let (widened, staging) = scratch.split_at_mut_checked(3 * part.steps())?;
    let (widened, staging) =
        (widened.as_mut_ptr(), staging.get_mut(..3 * patch_words)?.as_mut_ptr());
    let (mut gather, product) = (Gather::new(part), Product::new(part, widened, rectified));

    // From one run of a patch to the one below it, and to the one beside it.
    let (pixel, line) = (patches.pixel_step, patches.pixel_step * columns.input);
    let in_image = [line.wrapping_mul(rows.dilation), pixel.wrapping_mul(columns.dilation)];
    let in_staging = [across * length, length];
    let (down, along, width) = (inside(rows), inside(columns), columns.output);
    let (input_step, output_step) = (pixel.wrapping_mul(columns.stride), part.output_steps[1]);
    let (mut beside, mut outputs, mut lane) = ([0; 3], [output.as_mut_ptr(); 3], 0);
    let first_output = output.as_mut_ptr().wrapping_add(part.first_output);

    for y in 0..rows.output {
        let first = rows
            .position(y, 0)
            .wrapping_mul(line)
            .wrapping_sub(columns.padding.wrapping_mul(pixel));
        let mut from = patches.input.as_ptr().wrapping_add(first);
        let mut to = first_output.wrapping_add(y * part.output_steps[0]);
        let whole = if down.contains(&y) { along.len() } else { 0 };
        for x in 0..width {
            let (patch, steps) = if x.wrapping_sub(along.start) < whole {
                (from, in_image)
            } else {
                // SAFETY: each lane has a patch of `staging` to itself, and the part lies in the image.
                let patch = unsafe {
                    let staging = staging.add(lane * patch_words).cast();
                    patches.gather(y, x, core::slice::from_raw_parts_mut(staging, 4 * patch_words))
                };
                (patch.as_ptr(), in_staging)
            };
            let at = lane.min(2);
            (gather.sources[at], gather.steps[at], beside[at], outputs[at]) =
                (patch, steps[0], steps[1], to);
            (from, to, lane) =
                (from.wrapping_add(input_step), to.wrapping_add(output_step), lane + 1);
            if lane == 3 {
                // SAFETY: each lane has a patch and an output pixel of the part.
                unsafe {
                    gather.patches(widened, across, &beside);
                    product.run(&outputs)
                };
                lane = 0;
            }
        }
    }
    if lane != 0 {
        // The first lane stands in for those that are left without a pixel.
        for at in lane..3 {
            (gather.sources[at], gather.steps[at]) = (gather.sources[0], gather.steps[0]);
            (beside[at], outputs[at]) = (beside[0], outputs[0]);
        }
        // SAFETY: as above.
        unsafe {
            gather.patches(widened, across, &beside);
            product.run(&outputs)
        };
    }
    Some(())
}
