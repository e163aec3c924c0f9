//! How the layers with interleaved weights divide their scratch.
//!
//! ```text
//! convolution: | patches that are put together | the same, merged |
//! depthwise:   | three addresses for each tap  | a pixel of zeros  |
//! ```

use crate::Isa;
use crate::layer::{Convolution, pair_words};

/// Whether each patch is one pixel's channels, and has whole words.
#[inline(always)]
pub(crate) fn reads_in_place(shape: &Convolution, is_int4: bool) -> bool {
    shape.window.rows.is_pointwise()
        && shape.window.columns.is_pointwise()
        && shape.depth().is_multiple_of(if is_int4 { 4 } else { 2 })
}

/// The words of a convolution's patches, and of the copy that merges them.
#[inline]
pub(crate) fn patch_words(shape: &Convolution, is_int4: bool, isa: Isa) -> [usize; 2] {
    let is_single = shape.window.rows.output == 1 && shape.window.columns.output == 1;
    let words = pair_words(shape.depth(), is_int4).saturating_mul(if is_single { 1 } else { 3 });
    [
        if reads_in_place(shape, is_int4) { 0 } else { words },
        if isa == Isa::Dsp && !is_single {
            words.saturating_mul(1 + usize::from(is_int4))
        } else {
            0
        },
    ]
}

/// The words of a depthwise layer's addresses, and of its zeros.
#[inline]
pub(crate) fn tap_words(shape: &Convolution) -> [usize; 2] {
    let zeros = if shape.window.is_padded() { shape.input_channels.div_ceil(2) } else { 0 };
    [shape.depth().saturating_mul(3), zeros]
}

/// All the words of scratch.
#[inline(always)]
pub fn scratch_words<const INT4: bool, const DEPTHWISE: bool>(
    shape: &Convolution,
    isa: Isa,
) -> usize {
    let [first, second] = match isa {
        _ if !DEPTHWISE => patch_words(shape, INT4, isa),
        Isa::Dsp | Isa::Helium => tap_words(shape),
        _ => return 0,
    };
    first.saturating_add(second)
}
