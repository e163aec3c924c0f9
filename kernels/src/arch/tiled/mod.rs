//! The loops of Cortex-M0, Cortex-M3, Xtensa and RV32, with or without vectors.
//!
//! `driver::tiled` holds the geometry, which those cores share. The arithmetic is in `micro`. That is
//! `vector` with RISC-V's vector extension. On a core with only 32-bit registers it is `packed`, which
//! takes its assembly from `thumb`, `rv32` or `xtensa`. Both kinds of `micro` provide these:
//!
//! | Function | Does |
//! |---|---|
//! | `start` | Prepares the core. It comes before any of the others. |
//! | `takes` | Says whether `multiply` and `depthwise` can apply a filter's scales |
//! | `are_quick` | Says whether scales need none of the extra steps that unusual ones do |
//! | `clamp` | Applies an activation's limits |
//! | `stage` | Copies a run of inputs of each pixel into a staged tile |
//! | `multiply` | Computes some [`Channels`] of a staged tile |
//! | `add_dots` | Adds the dot products of one input with rows of weights to their sums |
//! | `finish_row` | Requantizes the sums of one pixel |
//! | `depthwise`, `add` | Compute a whole layer |
//!
//! Results may be only saturated to int8, so an activation's limits are applied afterwards. No load
//! or store is wider than the alignment of its address.

mod depthwise;
#[cfg(not(rv32_vector))]
pub(crate) mod packed;
#[cfg(not(rv32_vector))]
mod packed_arguments;
#[cfg(not(any(target_arch = "arm", rv32_vector)))]
mod plain_taps;
#[cfg(all(target_arch = "riscv32", not(rv32_vector)))]
mod rv32;
mod saturate;
#[cfg(target_arch = "arm")]
mod thumb;
#[cfg(rv32_vector)]
pub(crate) mod vector;
#[cfg(mac16)]
mod xtensa;

#[cfg(not(rv32_vector))]
pub(crate) use packed as micro;
#[cfg(rv32_vector)]
pub(crate) use vector as micro;

use crate::Isa;
use crate::plan::tiled::tile_pixels;

/// The pixels of a tile.
pub(crate) const PIXELS: usize = tile_pixels(Isa::NATIVE);

/// Some neighbouring output channels of a convolution. The three slices have an element for each.
pub(crate) struct Channels<'a> {
    /// From the first channel's first weight.
    pub weights: &'a [i8],
    /// The weights of one channel.
    pub depth: usize,
    /// From one channel's weights to the next's.
    pub channel_step: usize,
    /// From one weight of a channel to the next.
    pub weight_step: usize,
    /// Folded.
    pub bias: &'a [i32],
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    /// Whether every scale is known to be one that `micro::are_quick` accepts.
    pub are_quick: bool,
    pub zero_point: i8,
}

/// The pixels that a tile writes, of which there is at least one. Each has room for all its channels.
pub(crate) struct Outputs {
    /// The first channel of the first pixel.
    pub first: *mut i8,
    /// From one pixel to the next.
    pub step: usize,
    pub count: usize,
}
