//! How the DSP convolution with paired weights divides its scratch.
//!
//! ```text
//! | three patches, widened, word by word in turn | a spare word of each | three patches of bytes |
//! ```
//!
//! Only a patch that has padding, or whose last word would leave the input, is put together as bytes.

use crate::layer::{Convolution, PairLayout};

/// The words of one patch of bytes, with room to read the whole last word of its last run.
#[inline]
pub(crate) fn patch_words(shape: &Convolution) -> usize {
    shape.depth().div_ceil(4).saturating_add(1)
}

/// The words of the widened patches.
#[inline(always)]
pub(crate) fn widened_words(layout: &PairLayout) -> usize {
    layout.words().saturating_add(1).saturating_mul(3)
}

/// The words of scratch.
#[inline]
pub(crate) fn scratch_words(shape: &Convolution) -> usize {
    let layout = PairLayout::of(shape);
    let stages = !layout.length.is_multiple_of(4) || shape.window.is_padded();
    let staging = if stages { patch_words(shape).saturating_mul(3) } else { 0 };
    widened_words(&layout).saturating_add(staging)
}
