//! Layers whose constants are worked out ahead of time and stored as 32-bit words.
//!
//! The effect of the input's zero point is folded into the bias, which Helium's kernels otherwise
//! compute on every call. The words are untrusted: sizes and quantization are checked as they are
//! read, and a wrong folded bias only makes a wrong number. Their layout is a stored format.

mod chain;
mod convolution;
#[cfg(test)]
mod tests;

pub use chain::LinearChain;
pub use convolution::FoldedConvolution;

use crate::{Error, Result};

/// Takes the first `count` words.
#[inline(always)]
fn take<'a>(words: &mut &'a [i32], count: usize) -> Result<&'a [i32]> {
    words.split_off(..count).ok_or(Error::ShapeMismatch)
}

/// `bias + input_offset * sum(weight + weight_offset)` for each row of `weights`.
fn fold(
    weights: &[i8],
    rows: usize,
    bias: Option<&[i32]>,
    [input_offset, weight_offset]: [i32; 2],
) -> impl Iterator<Item = i32> {
    let depth = weights.len().checked_div(rows).unwrap_or(0).max(1);
    weights.chunks(depth).enumerate().map(move |(row, weights)| {
        let bias = bias.and_then(|bias| bias.get(row)).copied().unwrap_or(0);
        weights.iter().fold(bias, |sum, &weight| {
            sum.wrapping_add(input_offset.wrapping_mul(weight_offset.wrapping_add(weight.into())))
        })
    })
}

/// `bytes` as words, the last filled with zeros.
pub(super) fn pack(bytes: &[i8]) -> impl Iterator<Item = i32> {
    let word =
        |bytes: &[i8]| bytes.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte as u8));
    bytes.chunks(4).map(word)
}

/// Takes the words that [`pack`] made of `count` bytes, which are not none.
#[inline(always)]
fn take_bytes<'a>(words: &mut &'a [i32], count: usize) -> Result<&'a [i8]> {
    let bytes = bytemuck::must_cast_slice(take(words, count.div_ceil(4))?);
    bytes.get(..count).filter(|_| count != 0).ok_or(Error::ShapeMismatch)
}

/// A negative word becomes a size that nothing has.
#[inline(always)]
fn size(word: i32) -> usize {
    word as u32 as usize
}
