//! How a convolution divides its scratch on the cores of `arch::tiled`.
//!
//! ```text
//! | the patches of one tile, staged | a pixel of padding, unless the layer is pointwise |
//! ```
//!
//! With less scratch than that, it computes one pixel at a time, from one patch of bytes.

use crate::Isa;
use crate::layer::{Axis, Convolution, Window};

/// The pixels of a tile.
#[inline(always)]
pub const fn tile_pixels(isa: Isa) -> usize {
    if matches!(isa, Isa::Rv32Vector) { 6 } else { 4 }
}

/// The words of a staged tile. An input takes a byte beside vectors, and elsewhere two.
#[inline(always)]
pub(crate) fn staged_words(depth: usize, isa: Isa) -> usize {
    if isa == Isa::Xtensa {
        // Each pixel has whole quads of inputs, and the loop reads a word ahead.
        return depth.div_ceil(4).saturating_mul(2 * tile_pixels(isa)).saturating_add(1);
    }
    let bytes = if isa == Isa::Rv32Vector { 1 } else { 2 };
    depth.saturating_mul(bytes * tile_pixels(isa)).div_ceil(4)
}

/// The bytes of scratch with which a convolution runs in tiles.
#[inline]
pub fn tile_bytes(shape: &Convolution, isa: Isa) -> usize {
    let channels = shape.input_channels.checked_div(shape.groups).unwrap_or(0);
    // Every band of a layer gets the same, whether it reaches the padding or not.
    let is_padded = shape.depth() > channels || shape.window.is_padded();
    let padding = if is_padded { channels.div_ceil(4) } else { 0 };
    staged_words(shape.depth(), isa).saturating_add(padding).saturating_mul(4)
}

/// The bytes of one patch.
#[inline]
pub(crate) fn patch_bytes(shape: &Convolution) -> usize {
    shape.depth().saturating_add(3) & !3
}

/// Whether a stock depthwise layer is quickest as a matrix product, which stages each input channel for
/// all of its outputs. Vectors instead gather each lane's input from several channels.
#[inline(always)]
pub fn is_dense(shape: &Convolution, isa: Isa) -> bool {
    let multiplier = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    let is_first_layer = shape.groups == 1 && multiplier > 1;
    match isa {
        Isa::Rv32Vector => is_first_layer,
        _ => (is_first_layer || multiplier >= 8) && !slides(shape),
    }
}

/// So many pixels, or fewer, are quicker one by one than in a tile.
pub const FEW_PIXELS: usize = 2;

/// Whether a window of three taps can slide along an axis. With a dilation, it takes the outputs that lie
/// so far apart in turn, and a step by it has to stay within the input and the output.
#[inline(always)]
fn can_slide(axis: &Axis) -> bool {
    match axis.stride {
        1 => {
            axis.padding <= 2 * axis.dilation
                && (axis.dilation == 1 || axis.dilation <= axis.input.min(axis.output))
        }
        2 => axis.padding <= 1 && axis.dilation == 1,
        _ => false,
    }
}

/// Whether a depthwise layer is walked down its columns, rather than along its rows.
#[inline(always)]
pub fn walks_down(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    can_slide(rows) && (rows.output > 2 * columns.output || !can_slide(columns))
}

/// Whether a depthwise layer fits the loop that keeps a 3x3 window's weights in registers.
#[inline(always)]
pub fn slides(shape: &Convolution) -> bool {
    let Window { rows, columns } = &shape.window;
    (rows.kernel, columns.kernel) == (3, 3) && (can_slide(columns) || can_slide(rows))
}
