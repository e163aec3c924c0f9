//! Any depthwise window, one channel at a time, for four neighbouring outputs at once.
//!
//! It reads single bytes, so any number of channels suits it, and each channel has its own kind of
//! scale. The image is divided into rectangles of outputs whose windows have the same taps in the image,
//! so that padding is never read. The four outputs lie along a *line* of the rectangle: a row or a column.
//!
//! Where the taps along a line are as far apart as the windows, the outputs share their inputs. An
//! entry of the table then holds three or five taps. In an image of one channel it may hold four, whose
//! inputs are a word. Otherwise it holds one:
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

use super::same_taps;
use crate::arch::plan::depthwise::{Course, LANES, entry_words, whole_axis};
use crate::layer::{Axis, Clip, ConvolutionParts, Window};
use kernel::sweep;

/// A rectangle's outputs in one direction, and the bytes from one to the next.
#[derive(Clone, Copy)]
struct Outputs {
    count: usize,
    output_step: usize,
    window_step: usize,
}

impl Outputs {
    /// With steps that are so many times as long.
    #[inline(always)]
    fn times(&self, factor: usize) -> Self {
        let [output_step, window_step] =
            [self.output_step.wrapping_mul(factor), self.window_step.wrapping_mul(factor)];
        Self { output_step, window_step, ..*self }
    }
}

/// Likewise the taps of its windows that lie in the image.
#[derive(Clone, Copy)]
struct Taps {
    count: usize,
    input_step: usize,
    weight_step: usize,
}

/// Outputs whose windows have the same taps in the image. Its addresses are those of the first channel.
#[derive(Clone, Copy)]
struct Rectangle<'a> {
    parts: &'a ConvolutionParts<'a>,
    /// Whether it leaves out the channels whose scales are regular.
    skips_regular: bool,
    /// Along a line, and from line to line.
    along: Outputs,
    across: Outputs,
    /// In the direction in which an entry holds several, and in the other.
    inner: Taps,
    outer: Taps,
    /// The taps of an entry of the table.
    entry_taps: usize,
    /// Whether half an entry's taps lie in the padding at the start of a line, and at its end.
    is_padded: [bool; 2],
    /// The first output, its first tap in the image, and that tap's weight.
    output: *mut i8,
    input: *const i8,
    weights: *const i8,
    table: *mut i32,
}

impl Rectangle<'_> {
    /// Whether a strip has one four of each line, which makes fewer strips unless the lines are few.
    #[inline(always)]
    fn goes_across(&self) -> bool {
        self.along.count.div_ceil(LANES) <= 3 * self.across.count
    }
}

/// Computes every channel, or those whose scales are not regular if it `skips_regular`.
///
/// # Safety
///
/// The parts and the output are those of a depthwise job.
#[inline(never)]
pub(super) unsafe fn convolve(
    parts: &ConvolutionParts,
    skips_regular: bool,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let &ConvolutionParts { shape, filter, input, .. } = parts;
    let Window { rows, columns } = &shape.window;
    let (inputs, outputs) = (shape.input_channels, shape.output_channels);
    let (line, mut y, mut x) = (inputs.wrapping_mul(columns.input), 0, 0);
    let whole = whole_axis(shape);
    let run = |axis: &Axis, is_rows: bool, at: usize| match whole == Some(is_rows) {
        true => {
            (Clip { skipped: 0, taps: axis.kernel, position: axis.position(0, 0) }, axis.output)
        }
        false => same_taps(axis, at),
    };
    let (mut top, mut height) = run(rows, true, 0);
    loop {
        let (left, width) = run(columns, false, x);
        let course = Course::of(shape, whole, [height, width], [top.taps, left.taps]);
        let mut outputs_down = Outputs {
            count: course.size[0],
            output_step: columns.output * outputs,
            window_step: line.wrapping_mul(rows.stride),
        };
        let mut outputs_beside = Outputs {
            count: course.size[1],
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
        let (along, across) = match course.is_vertical {
            true => (outputs_down, outputs_beside),
            false => (outputs_beside, outputs_down),
        };
        let axis = if course.is_vertical { rows } else { columns };
        let is_whole = whole.is_some() && course.entry_taps != 1;
        let (inner, outer) = if course.is_vertical && course.entry_taps != 4 {
            (down, beside)
        } else {
            (beside, down)
        };
        let entries = (down.count * beside.count).checked_div(course.entry_taps)?.max(1);
        let skipped = top.skipped * down.weight_step + left.skipped * outputs;
        let rectangle = &Rectangle {
            parts,
            skips_regular,
            along,
            across,
            inner,
            outer,
            entry_taps: course.entry_taps,
            is_padded: [is_whole && axis.padding != 0, is_whole && axis.padding_after() != 0],
            output: output.as_mut_ptr().wrapping_add((y * columns.output + x) * outputs),
            input: first,
            weights: filter.weights.as_ptr().wrapping_add(skipped),
            table: scratch
                .get_mut(..entries.checked_mul(entry_words(course.entry_taps))?)?
                .as_mut_ptr(),
        };
        // SAFETY: the rectangle lies in the output, and its taps in the image. The table has room for
        // the entries, and a course puts several taps in one only where `sweep` allows it.
        unsafe {
            match course.entry_taps {
                3 => sweep::<3>(rectangle),
                4 => sweep::<4>(rectangle),
                5 => sweep::<5>(rectangle),
                _ => sweep::<1>(rectangle),
            }
        }
        x += width;
        if x == columns.output {
            (y, x) = (y + height, 0);
            if y == rows.output {
                return Some(());
            }
            (top, height) = same_taps(rows, y);
        }
    }
}
