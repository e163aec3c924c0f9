//! The scratch that each instruction set needs, in bytes: a multiple of 4. It is compiled for
//! every target, so that a host can answer for a board, and it takes shapes that are not checked.

use super::plan::im2col::{Plan, is_dense};
use super::plan::{self, helium};
use crate::Isa;
use crate::quantized::Convolution;

#[inline]
pub(crate) fn convolution(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => Plan::new(shape, false).scratch_bytes(),
        Isa::Helium => helium::convolution(shape),
    }
}

#[inline]
pub(crate) fn depthwise(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Helium => helium::depthwise(shape),
        _ if is_dense(shape) => Plan::new(shape, true).scratch_bytes(),
        // One patch.
        _ => shape.depth().saturating_mul(shape.input_channels).saturating_add(3) & !3,
    }
}

/// For the DSP extension's strips, unless the window is too large for them.
pub(crate) fn strips(shape: &Convolution) -> Option<usize> {
    plan::strips::scratch_words(shape).map(|words| 4 * words)
}

pub(crate) fn linear(rows: usize, _inputs: usize, outputs: usize, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => 0,
        Isa::Helium => helium::linear(rows, outputs),
    }
}
