//! The scratch of the Helium kernels, in bytes. They fit their tiles to what they are given, so
//! each size only has to hold the smallest tile, and to grow with the image.

use super::in_place::TAP_BYTES;
use crate::layer::{Axis, Convolution, Window};

/// What a layer takes unless it needs less, or its smallest tile needs more.
const BUDGET: usize = 4864;

/// The sums of eight channels of one pixel.
pub(crate) const PIXEL_SUMS: usize = 32;

/// A spare pixel of sums at each end, and a vector that may be read after the last window.
pub(crate) const CONVOLUTION_SPARE: usize = 2 * PIXEL_SUMS + 16;

/// The outputs of a linear layer whose sums are held at once, for one row and for several.
const fn linear_block(rows: usize) -> usize {
    if rows > 1 { 384 } else { 768 }
}

pub(crate) fn convolution(shape: &Convolution) -> usize {
    let outputs = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    let bias = (outputs.saturating_add(1) & !1).saturating_mul(4);
    let pixels = shape.window.rows.output.saturating_mul(shape.window.columns.output);
    let tile = |pixels: usize| {
        let pixel = shape.depth().saturating_add(PIXEL_SUMS);
        pixel.saturating_mul(pixels).saturating_add(CONVOLUTION_SPARE + 3) & !3
    };
    let budget = BUDGET.saturating_sub(bias).max(3072);
    tile(pixels).min(budget).max(tile(pixels.min(4))).saturating_add(bias)
}

/// With a folded bias, which is read where it lies unless the channels are odd.
pub(crate) fn least_convolution(shape: &Convolution) -> usize {
    let outputs = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    let bias =
        if outputs.is_multiple_of(2) { 0 } else { outputs.saturating_add(1).saturating_mul(4) };
    (shape.depth().saturating_add(PIXEL_SUMS + CONVOLUTION_SPARE + 3) & !3).saturating_add(bias)
}

/// Whether the matrix product has a function for windows of this length that also narrows the sums.
#[inline(always)]
pub fn has_fused_windows(depth: usize) -> bool {
    matches!(depth, 17..=48 | 64)
}

/// Whether so many `pixels` of a pointwise layer with a folded bias are a single tile in so much `scratch`,
/// whose windows are up to four whole vectors. Fewer than five pixels have a loop of their own.
#[inline(always)]
pub fn is_one_tile(pixels: usize, [inputs, outputs]: [usize; 2], scratch: usize) -> bool {
    let room = scratch.saturating_sub(CONVOLUTION_SPARE) / PIXEL_SUMS;
    matches!(inputs, 16 | 32 | 48 | 64) && outputs.is_multiple_of(2) && (5..=room).contains(&pixels)
}

/// The rows of a tile, if a convolution is quickest with strips whose windows are then spread over tiles of
/// whole rows. `space` is the scratch less the bias and the spare part.
#[inline(always)]
pub fn spread_height(shape: &Convolution, space: usize) -> Option<usize> {
    let Window { rows, columns } = &shape.window;
    let (width, line) = (columns.output, columns.kernel.wrapping_mul(shape.input_channels));
    let is_plain = shape.groups | rows.dilation | columns.dilation == 1;
    // Longer rows are copied as quickly to each window. These bounds also keep every product below small.
    let is_small = line <= 16 && rows.kernel <= 16 && width <= 256 && rows.output <= 256;
    if !is_plain || !is_small || rows.kernel <= rows.stride || width == 1 {
        return None;
    }
    let vectors = (rows.kernel * line).div_ceil(16);
    let row = width * (PIXEL_SUMS + 16 * vectors + rows.stride * line);
    let most = space.checked_sub(width * (rows.kernel - rows.stride) * line)? / row.max(1);
    let tiles = rows.output.div_ceil(most.max(1)).max(1);
    // The cycles that a tile takes to start. Strips that are not spread make a tile of each column.
    let start = 90 + shape.output_channels.min(1024) * (16 + 3 * vectors);
    // A spread tile also plans its copies, starts two for each strip, and stages again the rows that it
    // shares with the one before.
    let tile = start + 250 + width * (20 + 8 * vectors + 6 * (rows.kernel - rows.stride));
    let is_quicker = tiles * tile + rows.output * width * 4 * vectors < width * (start + 60);
    (most > 1 && rows.output > 1 && is_quicker).then(|| rows.output.div_ceil(tiles))
}

/// The taps, the bias, and the sums of two pixels.
pub(crate) fn least_depthwise(shape: &Convolution) -> usize {
    let taps = shape.window.rows.kernel.saturating_mul(shape.window.columns.kernel);
    taps.saturating_mul(TAP_BYTES).saturating_add(3 * PIXEL_SUMS)
}

pub(crate) fn depthwise(shape: &Convolution) -> usize {
    let Window { rows, columns } = shape.window;
    let reach = |axis: Axis| (axis.output - 1) * axis.stride + axis.kernel;
    // Half of a pixel's sums for each input, and more for each output of a line and each tap.
    let (inputs, line) =
        (reach(rows).saturating_mul(reach(columns)), rows.output.max(columns.output));
    let taps = rows.kernel.saturating_mul(columns.kernel);
    let whole = inputs.saturating_add(taps).saturating_add(2 * line + 5).saturating_mul(16);
    // The 3x3 kernel takes up to three times as much for a small image.
    let whole = if taps == 9 {
        whole.saturating_mul(3).saturating_add(shape.input_channels & !3)
    } else {
        whole
    };
    // A long kernel still gets tiles of 16 pixels.
    let least = least_depthwise(shape);
    whole.min(BUDGET.max(least.saturating_add(14 * PIXEL_SUMS))).max(least)
}

pub(crate) fn linear(rows: usize, outputs: usize) -> usize {
    4 * outputs.min(linear_block(rows)).next_multiple_of(8)
}
