//! How a convolution divides its scratch.

use crate::quantized::Convolution;

/// The most bytes of weights that are copied at once, unless two rows take more.
const TILE_LIMIT: usize = 3072;

/// A patch is gathered again for each tile, at about 4 cycles an element. Tiles of this many
/// channels keep that below a quarter of the multiplications.
const TILE_ROWS: usize = 16;

/// The sizes of the parts of scratch, which lie in this order.
pub(crate) struct Plan {
    /// A patch's elements, in fours. Three widened patches take 24 bytes for each.
    pub quads: usize,
    /// Whether a patch is first put together as bytes, since its runs are not whole words.
    pub staged: bool,
    /// The channels whose weights are copied at once, into rows of whole words. It is 0 where they
    /// already lie so.
    pub tile_rows: usize,
}

impl Plan {
    /// `transposed` weights have the output channel as their last dimension.
    #[inline(never)]
    pub(crate) fn new(shape: &Convolution, transposed: bool) -> Self {
        let depth = shape.depth();
        let quads = depth.div_ceil(4);
        let per_group = |channels: usize| channels.checked_div(shape.groups).unwrap_or(0);
        let mut tile_rows = 0;
        if transposed || !depth.is_multiple_of(4) {
            // A larger tile is worth its RAM only beside a larger output.
            let pixels = shape.window.rows.output.saturating_mul(shape.window.columns.output);
            let share = pixels.saturating_mul(shape.output_channels) / 3;
            let rows = |bytes: usize| bytes / 4 / quads.max(1);
            tile_rows = rows(share).max(TILE_ROWS).min(rows(TILE_LIMIT)).max(2) & !1;
            tile_rows = tile_rows.min(per_group(shape.output_channels));
        }
        Self { quads, staged: !per_group(shape.input_channels).is_multiple_of(4), tile_rows }
    }

    pub(crate) fn scratch_bytes(&self) -> usize {
        self.quads.saturating_mul(4 * (6 + usize::from(self.staged) + self.tile_rows))
    }
}
