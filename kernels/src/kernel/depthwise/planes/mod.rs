//! Any depthwise window, one channel at a time, for four neighbouring outputs at once.
//!
//! It reads single bytes, so any number of channels suits it, and each channel has its own kind of
//! scale. The image is divided into rectangles of outputs whose windows have the same taps in the image,
//! so that padding is never read. The four outputs lie along a *line* of the rectangle: a row or a column.
//!
//! Where the taps along a line are as far apart as the windows, the outputs share their inputs. An
//! entry of the table then holds three or five taps. In an image of one channel it may hold four, whose
//! inputs are a word. Otherwise it holds one. Each of those three is a kernel of its own, so that
//! firmware links only what its layers use.
//!
//! ```text
//! entry: | a halfword for each weight | a spare one, if they are odd | the way to the next entry's input |
//! ```
//!
//! The loop for shared inputs also has two variants that put the zero point in place of the padding at a
//! line's start or end. Such [whole lines](whole_axis) spare most rectangles, and each channel's set-up
//! for them.
//!
//! This file finds the rectangles. `kernel` computes each, and asks its `frame` for strips and channels.

mod frame;
mod kernel;
mod rectangle;

use crate::kernel::depthwise::scratch::{Traversal, entry_words, whole_axis};
use crate::layer::{Axis, Clip, ConvolutionParts, Window};
use kernel::sweep;
use rectangle::{Outputs, Rectangle, Taps};

/// An entry has `SHARED` taps where it can, and else one.
///
/// # Safety
///
/// The parts and the output are those of a depthwise job.
#[inline(never)]
pub(super) unsafe fn convolve<const SHARED: usize>(
    parts: &ConvolutionParts,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let &ConvolutionParts { shape, filter, input, .. } = parts;
    let Window { rows, columns } = &shape.window;
    let (inputs, outputs) = (shape.input_channels, shape.output_channels);
    let (line, mut y, mut x) = (inputs.wrapping_mul(columns.input), 0, 0);
    let whole = whole_axis(shape, SHARED);
    let run = |axis: &Axis, is_rows: bool, at: usize| match whole == Some(is_rows) {
        true => {
            (Clip { skipped: 0, taps: axis.kernel, position: axis.position(0, 0) }, axis.output)
        }
        false => axis.run_alike(at),
    };
    let (mut top, mut height) = run(rows, true, 0);
    loop {
        let (left, width) = run(columns, false, x);
        let traversal =
            Traversal::of(shape, (SHARED, whole), [height, width], [top.taps, left.taps]);
        let mut outputs_down = Outputs {
            count: traversal.size[0],
            output_step: columns.output * outputs,
            window_step: line.wrapping_mul(rows.stride),
        };
        let mut outputs_beside = Outputs {
            count: traversal.size[1],
            output_step: outputs,
            window_step: inputs.wrapping_mul(columns.stride),
        };
        let mut down = Taps {
            count: top.taps,
            input_step: line.wrapping_mul(rows.dilation),
            weight_step: columns.kernel * outputs,
        };
        let mut beside = Taps {
            count: left.taps,
            input_step: inputs.wrapping_mul(columns.dilation),
            weight_step: outputs,
        };
        let corner =
            top.position.wrapping_mul(line).wrapping_add(left.position.wrapping_mul(inputs));
        let mut first = input.as_ptr().wrapping_add(corner);
        if top.taps == 0 || left.taps == 0 {
            // The table then has one weight of zero, which some byte of the filter meets.
            first = filter.weights.as_ptr();
            [down, beside] = [Taps { count: 0, input_step: 0, weight_step: 0 }; 2];
            (outputs_down.window_step, outputs_beside.window_step) = (0, 0);
        }
        let (along, across) = match traversal.is_vertical {
            true => (outputs_down, outputs_beside),
            false => (outputs_beside, outputs_down),
        };
        let axis = if traversal.is_vertical { rows } else { columns };
        let is_whole = whole.is_some() && traversal.entry_taps != 1;
        let (inner, outer) = if traversal.is_vertical && traversal.entry_taps != 4 {
            (down, beside)
        } else {
            (beside, down)
        };
        let entries = (down.count * beside.count).checked_div(traversal.entry_taps)?.max(1);
        let skipped = top.skipped * down.weight_step + left.skipped * outputs;
        let rectangle = &Rectangle {
            parts,
            along,
            across,
            inner,
            outer,
            entry_taps: traversal.entry_taps,
            is_padded: [is_whole && axis.padding != 0, is_whole && axis.padding_after() != 0],
            output: output.as_mut_ptr().wrapping_add((y * columns.output + x) * outputs),
            input: first,
            weights: filter.weights.as_ptr().wrapping_add(skipped),
            table: scratch
                .get_mut(..entries.checked_mul(entry_words(traversal.entry_taps))?)?
                .as_mut_ptr(),
        };
        // SAFETY: the rectangle lies in the output, and its taps in the image. The table has room for
        // the entries, and a traversal puts several taps in one only where `sweep` allows it.
        unsafe {
            if traversal.entry_taps == 1 {
                sweep::<1>(rectangle)
            } else {
                sweep::<SHARED>(rectangle)
            }
        }
        x += width;
        if x == columns.output {
            (y, x) = (y + height, 0);
            if y == rows.output {
                return Some(());
            }
            (top, height) = rows.run_alike(y);
        }
    }
}
