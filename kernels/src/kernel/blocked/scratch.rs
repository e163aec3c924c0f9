//! How a convolution with blocked weights divides its scratch.
//!
//! ```text
//! plain Rust:    | a patch of bytes |
//! DSP extension: | two patches, widened, word by word in turn | a spare word of each | two of bytes |
//! ```
//!
//! There, only a patch that has padding, or whose last word would leave the input, is put together as
//! bytes.

use super::pairs::PairLayout;
use crate::Isa;
use crate::layer::Convolution;

/// The words of one patch of bytes, which is longer than its taps.
#[inline]
pub(crate) fn patch_words(shape: &Convolution) -> usize {
    shape.depth().div_ceil(4).saturating_add(1)
}

/// On the DSP extension, the words of both widened patches and of each one of bytes, for pairs of so
/// many `words`.
#[inline(always)]
pub(crate) fn parts(words: usize) -> [usize; 2] {
    [words.saturating_add(1).saturating_mul(2), words / 2 + 2]
}

/// The bytes of scratch that a step needs.
#[inline]
pub fn least_scratch(shape: &Convolution, isa: Isa) -> usize {
    if isa != Isa::Dsp {
        return patch_words(shape).saturating_mul(4);
    }
    let layout = PairLayout::of(shape);
    let [widened, patch] = parts(layout.words());
    let stages = layout.length % 4 >= 2 || shape.window.is_padded();
    widened.saturating_add(if stages { patch.saturating_mul(2) } else { 0 }).saturating_mul(4)
}
