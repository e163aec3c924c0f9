//! The scratch that each instruction set needs, in bytes: a multiple of 4. It is compiled for
//! every target, so that a host can answer for a board, and it takes shapes that are not checked.

use super::plan::im2col::Plan;
use super::plan::{helium, strips};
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
    let direct = match isa {
        // Two offsets for each tap.
        Isa::Portable => (!strips::is_dense(shape)).then(|| shape.depth().saturating_mul(8)),
        Isa::Dsp => strips::scratch_words(shape).map(|words| 4 * words),
        Isa::Helium => Some(helium::depthwise(shape)),
    };
    direct.unwrap_or_else(|| Plan::new(shape, true).scratch_bytes())
}

pub(crate) fn linear(rows: usize, _inputs: usize, outputs: usize, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => 0,
        Isa::Helium => helium::linear(rows, outputs),
    }
}
