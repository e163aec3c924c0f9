//! Counts that many estimates need.

use rushlight_kernels::quantized::{Axis, Window};

/// The count of something that happens only if a condition holds.
pub fn when(holds: bool, count: usize) -> usize {
    if holds { count } else { 0 }
}

/// The pixels of a band whose windows reach into the padding.
pub fn padded_pixels(Window { rows, columns }: &Window) -> usize {
    rows.output * columns.output - rows.inside().len() * columns.inside().len()
}

/// The taps of all windows along an axis that lie in the image.
pub fn taps_inside(axis: &Axis) -> usize {
    let reading = |tap: usize| {
        let before = |end: usize| end.saturating_sub(tap * axis.dilation).div_ceil(axis.stride);
        before(axis.padding + axis.input).min(axis.output).saturating_sub(before(axis.padding))
    };
    (0..axis.kernel).map(reading).sum()
}

/// The runs of outputs whose windows the image's edges cut alike.
pub fn cut_alike(axis: &Axis) -> usize {
    axis.output - axis.inside().len().saturating_sub(1)
}
