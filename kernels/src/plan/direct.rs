//! Which layers go to the Helium loops that read their windows in the image and skip the padding.
//! The optimizer's estimates ask the same questions.

use super::helium::PIXEL_SUMS;
pub(crate) use super::helium::TAP_BYTES;
use crate::layer::{Axis, Convolution, Window};

/// The channels of a block: a vector of 16-bit lanes.
pub const LANES: usize = 8;

/// The taps of each depthwise pass but the first, which has registers for the weights of one more. A
/// picked block gives a register to telling which input channel each lane takes.
pub const fn later_taps(is_picked: bool) -> usize {
    if is_picked { 3 } else { 4 }
}

/// The most pixels of a depthwise tile in so many `bytes` of scratch, beside its taps and its bias.
#[inline(always)]
pub fn tile_pixels(shape: &Convolution, bytes: usize) -> usize {
    let taps = shape.window.rows.kernel * shape.window.columns.kernel;
    bytes.saturating_sub(taps * TAP_BYTES + PIXEL_SUMS) / PIXEL_SUMS
}

/// Whether a stock depthwise call goes to the loop for 3x3 kernels, whose cost does not fall with the taps
/// that lie in the image.
#[inline(always)]
pub fn prefers_gathering(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    let inside = |axis: &Axis| axis.kernel.min(axis.input);
    // That loop shares what it stages among the channels that a vector would have to pick.
    let is_whole = shape.output_channels == shape.input_channels && shape.input_channels >= LANES;
    let most = if is_whole { later_taps(false) + 1 } else { 2 };
    let least_pixels = if rows.kernel * columns.kernel == 9 { 3 } else { 16 };
    rows.kernel.max(columns.kernel) <= 3
        && inside(rows) * inside(columns) > most
        && rows.output * columns.output >= least_pixels
        && (least_pixels == 3 || rows.output > rows.dilation)
}

/// Cuts an axis into runs of outputs that have the same taps in the image. Yields the number of
/// outputs and of taps.
pub fn runs(axis: Axis) -> impl Iterator<Item = (usize, usize)> {
    let mut output = 0;
    core::iter::from_fn(move || {
        let (clip, count) = (output < axis.output).then(|| axis.run_alike(output))?;
        output += count;
        Some((count, clip.taps))
    })
}

/// Whether so many depthwise windows, with the same `taps` in the image, repay the start of a tile.
#[inline(always)]
pub fn is_tiled_region(pixels: usize, taps: usize) -> bool {
    pixels >= 4 && (1..=256).contains(&taps)
}

/// Whether a dense convolution can run as a linear layer for each pixel.
#[inline(always)]
pub fn takes_pixels(shape: &Convolution, is_folded: bool) -> bool {
    let Window { rows, columns } = &shape.window;
    // A folded bias counts on the padding, and its loop takes one run of inputs.
    shape.groups | columns.dilation == 1
        && !(is_folded && (rows.kernel > 1 || shape.window.is_padded()))
}

/// Whether a stock call does so.
#[inline(always)]
pub fn has_few_pixels(shape: &Convolution, is_folded: bool) -> bool {
    let Window { rows, columns } = &shape.window;
    let pixels = rows.output * columns.output;
    // Each pixel starts every run anew, which long runs repay.
    pixels <= 4
        && takes_pixels(shape, is_folded)
        && (columns.kernel * shape.input_channels >= 32 * pixels || pixels * rows.kernel == 1)
}
