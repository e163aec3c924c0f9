//! The scratch that each instruction set needs, in bytes: a multiple of 4. It is compiled for
//! every target, so that a host can answer for a board, and it takes shapes that are not checked.
//!
//! A stock call gets what suits its loop. A step of a chain gets what the optimizer gave it, which
//! has to be at least what the `least_` functions say.

pub use super::plan::depthwise::{
    Loop as DepthwiseLoop, is_dense as is_dense_on_dsp, plane_cycles, sliding_stride, tap_cycles,
    tile_columns,
};
pub use super::plan::expanded::{has_even_runs, staged_triples};
pub use super::plan::helium::{has_fused_windows, is_one_tile, spread_height};
use super::plan::im2col::{Plan, is_dense};
use super::plan::{depthwise as dsp, expanded, helium, paired};
pub use super::plan::{in_place, tiled};
use crate::Isa;
use crate::layer::{Convolution, Expansion, saturated};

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
        Isa::Helium => helium::least_convolution(shape),
        _ => tiled::patch_bytes(shape),
    }
}

/// For one whose weights go by columns.
#[inline]
pub fn least_column_convolution(shape: &Convolution, isa: Isa) -> usize {
    if isa == Isa::Helium { helium::least_convolution(shape) } else { 0 }
}

/// For a convolution with paired weights.
#[inline]
pub fn least_paired_convolution(shape: &Convolution) -> usize {
    paired::patch_words(shape).saturating_mul(4)
}

/// For a convolution whose constants are in blocks.
#[inline]
pub fn least_blocked_convolution(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Dsp => paired::scratch_words(shape).saturating_mul(4),
        _ => least_paired_convolution(shape),
    }
}

/// For a convolution with expanded weights.
#[inline]
pub fn least_expanded_convolution(shape: &Convolution, expansion: Expansion, isa: Isa) -> usize {
    if isa == Isa::Dsp { expanded::scratch_words(shape, expansion).saturating_mul(4) } else { 0 }
}

/// For a depthwise convolution in a chain.
#[inline]
pub fn least_depthwise(shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Helium => helium::least_depthwise(shape),
        Isa::Dsp => dsp::scratch_words(shape).saturating_mul(4),
        Isa::Portable => depthwise_patch(shape),
        _ => 0,
    }
}

/// The least that a depthwise convolution needs whose output overlaps its input: a row of the output, and
/// what its loop needs for any single row.
#[inline]
pub fn least_overlapping_depthwise(shape: &Convolution, isa: Isa) -> usize {
    let row = shape.window.columns.output.saturating_mul(shape.output_channels);
    let own = match isa {
        Isa::Dsp => dsp::any_band_words(shape).saturating_mul(4),
        _ => least_depthwise(shape, isa),
    };
    own.saturating_add(row.saturating_add(3) & !3)
}
