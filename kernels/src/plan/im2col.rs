//! How a convolution divides its scratch.

use crate::layer::{Convolution, saturated};

/// The most bytes of weights that are copied at once, unless two rows take more. A patch is gathered
/// again for each such tile.
const TILE_LIMIT: usize = 3072;

/// Whether so many outputs read each input channel of a depthwise layer that a matrix product is
/// quicker.
#[inline]
pub fn is_dense(shape: &Convolution) -> bool {
    let multiplier = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
    multiplier >= 4 || shape.groups == 1 && multiplier > 1
}

/// Scratch holds three widened patches, one patch of bytes, and a tile of weights, in this order.
#[cfg_attr(any(arm_helium, tiled), expect(dead_code, reason = "only its size is asked there"))]
pub(crate) struct Plan {
    /// A patch's elements.
    pub depth: usize,
    /// The same in fours.
    pub quads: usize,
    /// The channels whose weights are copied at once, into rows of whole words. It is 0 where they
    /// already lie so.
    pub tile_rows: usize,
    /// Of all three parts.
    pub scratch_bytes: usize,
}

impl Plan {
    /// `transposed` weights have the output channel as their last dimension.
    #[inline(never)]
    pub(crate) fn new(shape: &Convolution, transposed: bool) -> Self {
        let depth = shape.depth();
        let (quads, mut tile_rows) = (depth.div_ceil(4), 0);
        if transposed || !depth.is_multiple_of(4) {
            let outputs = shape.output_channels.checked_div(shape.groups).unwrap_or(0);
            tile_rows = outputs.min((TILE_LIMIT / 4 / quads.max(1)).max(2) & !1);
        }
        Self { depth, quads, tile_rows, scratch_bytes: saturated(quads, 4 * (7 + tile_rows)) }
    }
}
