//! How the DSP convolutions with expanded weights divide their scratch.
//!
//! ```text
//! Winograd: | 16 values of four tiles, for each pair of inputs | their products | a tile of bytes |
//! spaced:   | without lines, three sums a channel | three patches of bytes | staged triples of patches |
//! ```
//!
//! A window is put together as bytes only if it cannot be read where it lies.

use super::layout::Expansion;
use crate::Isa;
use crate::layer::{Convolution, Window};

/// The words of one step of Winograd's product: 16 values of four tiles.
pub(crate) const STEP_WORDS: usize = 64;

/// The words of the transformed inputs, and of two channels' products.
#[inline(always)]
pub(crate) fn transformed_words(shape: &Convolution) -> usize {
    (Expansion::winograd_steps(shape) + 2).saturating_mul(STEP_WORDS)
}

/// The words of the sums that last from one segment to the next.
#[inline(always)]
pub(crate) fn sum_words(shape: &Convolution, expansion: Expansion) -> usize {
    let blocks = if expansion == Expansion::Fitted { 0 } else { shape.output_channels.div_ceil(4) };
    blocks.saturating_mul(12)
}

/// The words of so many bytes of a window, and one more so that it is always copied.
#[inline(always)]
pub(crate) fn window_words(bytes: usize) -> usize {
    bytes.div_ceil(4) + 1
}

/// Whether a patch inside the image is runs of equal length at equal distances.
#[inline(always)]
pub fn has_even_runs(Window { rows, columns }: &Window) -> bool {
    columns.dilation == 1 || columns.kernel == 1 || rows.kernel == 1
}

/// The words before the staged triples.
#[inline(always)]
pub(crate) fn words_before_triples(shape: &Convolution, expansion: Expansion) -> usize {
    let gathers = shape.window.is_padded() || !has_even_runs(&shape.window);
    let patches = if gathers { 3 * window_words(shape.depth()) } else { 0 };
    sum_words(shape, expansion).saturating_add(patches)
}

/// The triples of patches that are staged at once in a scratch of so many `words`. They share the cost
/// of two calls.
#[inline(always)]
pub fn staged_triples(shape: &Convolution, expansion: Expansion, words: usize) -> usize {
    if expansion != Expansion::Fitted {
        return 1;
    }
    let room = words.saturating_sub(words_before_triples(shape, expansion));
    (room / 2 / shape.depth().max(1)).max(1)
}

/// The least words of scratch.
#[inline(always)]
pub(crate) fn scratch_words(shape: &Convolution, expansion: Expansion) -> usize {
    if expansion == Expansion::Winograd {
        let tile = window_words(shape.input_channels.saturating_mul(16));
        return transformed_words(shape).saturating_add(tile);
    }
    words_before_triples(shape, expansion).saturating_add(shape.depth().saturating_mul(2))
}

/// The bytes of scratch that a step needs.
#[inline]
pub fn least_scratch(shape: &Convolution, expansion: Expansion, isa: Isa) -> usize {
    if isa == Isa::Dsp { scratch_words(shape, expansion).saturating_mul(4) } else { 0 }
}
