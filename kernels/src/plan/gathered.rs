//! How Helium's loop for depthwise layers of up to 3x3 taps cuts an image to fit its scratch.

use super::helium::{PIXEL_SUMS, even_part};
use crate::layer::{Convolution, Window};

/// The bytes of a cell, which is a column of a strip, and of the entry that locates a row of the input.
pub(crate) const CELL: usize = 64;
pub(crate) const LINE: usize = 8;

/// The scratch that every tile needs: cells of weights, spare sums and lines, and a pixel of padding.
#[inline(always)]
pub fn fixed_bytes(shape: &Convolution) -> usize {
    4 * CELL + PIXEL_SUMS + 3 * LINE + (shape.input_channels.wrapping_add(3) & !3)
}

/// A tile, among the outputs that lie a dilation apart.
pub struct Tiling {
    /// The rows of outputs that a strip gives: two, or one with a stride.
    pub side: usize,
    /// Its columns of outputs.
    pub width: usize,
    /// Its strips, from top to bottom.
    pub strips: usize,
}

impl Tiling {
    /// The whole image, with the bytes that a strip takes for each column of outputs and besides those.
    /// `None` if the loop does not take the window.
    #[inline(always)]
    fn whole(Window { rows, columns }: &Window, whole_rows: bool) -> Option<(Self, [usize; 2])> {
        let (height, width) = (rows.undilated_outputs(), columns.undilated_outputs());
        let side = 1 + usize::from(rows.stride | columns.stride == 1 && height > 1 && width > 1);
        let bytes =
            [columns.stride * CELL + side * PIXEL_SUMS, 2 * CELL + side * rows.stride * LINE];
        let fits = rows.kernel | columns.kernel <= 3;
        (fits && (!whole_rows || rows.dilation | columns.dilation == 1))
            .then_some((Self { side, width, strips: (height + side - 1) >> (side - 1) }, bytes))
    }

    /// The largest even tiles in `space` bytes beside the [fixed](fixed_bytes) ones. With `whole_rows`, none
    /// is narrower than the image.
    #[inline(always)]
    pub fn of(shape: &Convolution, space: usize, whole_rows: bool) -> Option<Self> {
        let (mut tile, [each, rest]) = Self::whole(&shape.window, whole_rows)?;
        let strip = rest as u64 + tile.width as u64 * each as u64;
        if strip > space as u64 || u64::from(strip as u32) * tile.strips as u64 > space as u64 {
            if space < rest + each || whole_rows && strip > space as u64 {
                return None;
            }
            tile.width = even_part(tile.width, (space - rest) / each.max(1));
            tile.strips = even_part(tile.strips, space / (rest + tile.width * each).max(1));
        }
        Some(tile)
    }
}

/// The least scratch with which there is a [`Tiling`].
#[inline]
pub fn least_bytes(shape: &Convolution, whole_rows: bool) -> Option<usize> {
    let (tile, [each, rest]) = Tiling::whole(&shape.window, whole_rows)?;
    let strip = each.saturating_mul(if whole_rows { tile.width } else { 1 }).saturating_add(rest);
    Some(strip.saturating_add(fixed_bytes(shape)))
}
