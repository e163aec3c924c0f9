//! How much a layer reads from flash, which costs cycles where that has wait states.

use rushlight_kernels::quantized::{Expansion, PairLayout};

use crate::ir::{Layer, Operation};

/// The bytes that a chip's cache for data holds, at the least.
const CACHED: usize = 128;

/// From so many words in a pair of channels on, the code for two pixels in blocks outgrows a cache of 1 KB.
const LONG_BLOCK: usize = 11;
/// About so many bytes of it are then read again for each two pixels.
const BLOCK_CODE: usize = 1100;

/// The bytes that a whole dense layer reads with the DSP extension, if its constants take `stored`.
pub fn bytes_read(layer: &Layer, stored: usize) -> f64 {
    let (rows, columns) = (layer.rows.output, layer.columns.output);
    // Each tile of pixels goes through all the constants.
    let tiles = match layer.operation {
        _ if stored <= CACHED => 1,
        Operation::Expanded { expansion: Expansion::Winograd, .. } => {
            (rows.div_ceil(2) * columns.div_ceil(2)).div_ceil(4)
        }
        Operation::Convolution { paired: true, .. } => (rows * columns).div_ceil(2),
        Operation::Convolution { .. } | Operation::Expanded { .. } => (rows * columns).div_ceil(3),
        _ => rows * columns,
    };
    let is_long = matches!(layer.operation, Operation::Convolution { paired: true, .. })
        && PairLayout::of(&layer.shape(&(0..rows))).words() >= LONG_BLOCK;
    tiles as f64 * (stored + if is_long { BLOCK_CODE } else { 0 }) as f64
}
