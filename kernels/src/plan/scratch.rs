//! The scratch that each instruction set needs, in bytes: a multiple of 4. It is compiled for
//! every target, so that a host can answer for a board, and it takes shapes that are not checked.
//!
//! A stock call gets what suits its loop. A step of a chain gets what the optimizer gave it, which
//! has to be at least what the `least_` functions say.

use super::depthwise as dsp;
pub use super::depthwise::is_dense as is_dense_on_dsp;
use super::im2col::{Plan, is_dense};
pub use super::{direct, gathered, helium, tiled};
use crate::Isa;
use crate::layer::{Convolution, saturated};

/// For a dense or grouped convolution.
#[inline]
pub fn convolution(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => Plan::new(shape, false).scratch_bytes,
        Isa::Helium => helium::convolution(shape),
        _ => tiled::tile_bytes(shape, isa),
    }
}

/// For a depthwise convolution.
#[inline]
pub fn depthwise(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Helium => helium::depthwise(shape),
        Isa::Dsp => depthwise_on_dsp(shape),
        _ if isa.is_tiled() && is_dense(shape) => tiled::tile_bytes(shape, isa),
        _ if isa.is_tiled() => 0,
        _ if is_dense(shape) => Plan::new(shape, true).scratch_bytes,
        _ => depthwise_patch(shape),
    }
}

#[inline(never)]
fn depthwise_on_dsp(shape: &Convolution) -> usize {
    if dsp::is_dense(shape) {
        Plan::new(shape, true).scratch_bytes
    } else {
        dsp::compact_bytes(&shape.window)
    }
}

fn depthwise_patch(shape: &Convolution) -> usize {
    saturated(shape.depth(), shape.output_channels).saturating_add(3) & !3
}

/// For up to `rows` rows of a linear layer.
pub fn linear(rows: usize, outputs: usize, isa: Isa) -> usize {
    match isa {
        Isa::Helium => helium::linear(rows, outputs),
        _ => 0,
    }
}

/// For a dense or grouped convolution whose bias is folded.
#[inline]
pub fn least_convolution(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => convolution(shape, isa),
        Isa::Helium => helium::least_convolution(shape, 0),
        _ => tiled::patch_bytes(shape),
    }
}

/// For a chain's general depthwise convolution.
#[inline]
pub fn least_depthwise(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Helium => helium::least_depthwise(shape),
        Isa::Dsp => dsp::compact_bytes(&shape.window),
        Isa::Portable => depthwise_patch(shape),
        _ => 0,
    }
}
