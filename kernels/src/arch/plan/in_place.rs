//! Which layers go to the Helium loops that read their windows in the image and skip the padding.
//! The optimizer's estimates ask the same questions.

use super::helium::PIXEL_SUMS;
use crate::layer::{Axis, Clip, Convolution, Window};

/// The channels of a block: a vector of 16-bit lanes.
pub const LANES: usize = 8;

/// The taps of each depthwise pass but the first, which has registers for the weights of one more. A
/// picked block gives a register to telling which input channel each lane takes.
pub const fn later_taps(is_picked: bool) -> usize {
    if is_picked { 3 } else { 4 }
}

/// The scratch that a tile of a depthwise layer takes for each tap.
pub const TAP_BYTES: usize = 20;

/// The most pixels of a depthwise tile in so many `bytes` of scratch, beside its taps and its bias.
#[inline(always)]
pub fn tile_pixels(shape: &Convolution, bytes: usize) -> usize {
    let taps = shape.window.rows.kernel * shape.window.columns.kernel;
    bytes.saturating_sub(taps * TAP_BYTES + PIXEL_SUMS) / PIXEL_SUMS
}

/// Whether a depthwise layer is quicker in place than in the loop for 3x3 kernels, whose cost does
/// not fall with the taps that lie in the image.
#[inline(always)]
pub fn prefers_in_place(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    let inside = |axis: &Axis| axis.kernel.min(axis.input);
    // That loop shares what it stages among the channels that a vector would have to pick.
    let is_whole = shape.output_channels == shape.input_channels && shape.input_channels >= LANES;
    let most = if is_whole { later_taps(false) + 1 } else { 2 };
    inside(rows) * inside(columns) <= most || rows.output * columns.output <= 2
}

/// The taps of `output` that lie in the image, and how many outputs from it on have the same ones.
#[inline(always)]
pub(crate) fn alike(axis: &Axis, output: usize) -> (Clip, usize) {
    let position = axis.position(output, 0);
    match axis.input.checked_sub(axis.span()).and_then(|last| last.checked_sub(position)) {
        Some(room) => {
            let clip = Clip { skipped: 0, taps: axis.kernel, position };
            (clip, (room / axis.stride.max(1) + 1).min(axis.output - output))
        }
        None if axis.dilation == 1 => (axis.clip(output, axis.kernel), 1),
        None => cut_alike(axis, output),
    }
}

/// The same for a dilated window that an edge cuts.
#[inline(never)]
fn cut_alike(axis: &Axis, output: usize) -> (Clip, usize) {
    let clip = axis.clip(output, axis.kernel);
    if clip.taps == 0 {
        return (clip, 1);
    }
    // The window moves until its last tap leaves the input, or a skipped one enters it.
    let mut room = axis.input - 1 - clip.position - (clip.taps - 1) * axis.dilation;
    if clip.skipped > 0 {
        room = room.min(axis.dilation - 1 - clip.position);
    }
    (clip, (room / axis.stride.max(1) + 1).min(axis.output - output))
}

/// Cuts an axis into runs of outputs that have the same taps in the image. Yields the number of
/// outputs and of taps.
pub fn runs(axis: Axis) -> impl Iterator<Item = (usize, usize)> {
    let mut output = 0;
    core::iter::from_fn(move || {
        let (clip, count) = (output < axis.output).then(|| alike(&axis, output))?;
        output += count;
        Some((count, clip.taps))
    })
}

/// Whether so many depthwise windows, with the same `taps` in the image, repay the start of a tile.
#[inline(always)]
pub fn is_tiled_region(pixels: usize, taps: usize) -> bool {
    pixels >= 4 && (1..=256).contains(&taps)
}

/// Whether a dense convolution is quickest as a linear layer for each pixel.
#[inline(always)]
pub fn has_few_pixels(shape: &Convolution, is_folded: bool) -> bool {
    let Window { rows, columns } = &shape.window;
    let pixels = rows.output * columns.output;
    if pixels > 4 || shape.groups > 1 || columns.dilation > 1 {
        return false;
    }
    // A folded bias counts on the padding, and its loop takes one run of inputs.
    if is_folded && (rows.kernel > 1 || shape.window.is_padded()) {
        return false;
    }
    // Each pixel starts every run anew, which long runs repay.
    columns.kernel * shape.input_channels >= 32 * pixels || pixels * rows.kernel == 1
}
