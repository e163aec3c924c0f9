//! A 3x3 depthwise window that slides along two rows of outputs, with its weights in registers.
//!
//! Neighbouring bytes belong to different channels, so they cannot share an `smlad`. The inputs of a
//! tile are therefore staged in *cells*, four channels at a time. A cell has some lines, and a line has
//! a word for each channel, with two inputs less their zero point:
//!
//! ```text
//! stride 1: a cell is one column       | rows 0 and 2 | rows 1 and 3 |
//! stride 2: a cell is two columns      | row 0 | row 1 | row 2 | row 3 | row 4 |
//! ```
//!
//! One channel after the other slides over the cells. It leaves the four outputs of two columns in a
//! word that it has read, and a last pass transposes those words into the image.

mod frame;
mod irregular;
mod kernel;

use super::scratch::{sliding_words, tile_columns};
use crate::layer::ConvolutionParts;
use frame::Tiles;
pub(super) use irregular::correct;
use kernel::tile;

/// It takes every scale as regular. Under a ReLU, an output that stands for less than zero may be one
/// step too high.
///
/// # Safety
///
/// The parts and the output are those of a depthwise job, and `STRIDE` is its
/// [`sliding_stride`](crate::kernel::depthwise::scratch::sliding_stride).
#[inline(always)]
pub(super) unsafe fn convolve<const STRIDE: usize>(
    parts: &ConvolutionParts,
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    (scratch.len() >= sliding_words(parts.shape, STRIDE)).then_some(())?;
    // SAFETY: the scratch has a tile's cells, and the kernel is that for the stride.
    unsafe { each_tile(parts, output.as_mut_ptr(), scratch.as_mut_ptr(), tile::<STRIDE>) };
    Some(())
}

/// The kernels for both strides share it.
#[inline(never)]
unsafe fn each_tile(
    parts: &ConvolutionParts,
    output: *mut i8,
    scratch: *mut i32,
    tile: unsafe extern "C" fn(&Tiles),
) {
    let stride = parts.shape.window.rows.stride;
    let tiles = &mut Tiles {
        parts,
        output,
        scratch,
        first: 0,
        columns: tile_columns(parts.shape, stride),
        stride,
    };
    while tiles.first < parts.shape.window.columns.output {
        // SAFETY: the columns that `fill` names lie in the image, which has a row, and in the output. Every channel
        // has its weights and its scale.
        unsafe { tile(tiles) };
        tiles.first += tiles.columns;
    }
}
