//! The loops of Cortex-M0, Cortex-M3 and RV32, with or without vectors.
//!
//! The files here hold the geometry, which those cores share. The arithmetic is in `micro`, which is
//! `packed` on a core with only 32-bit registers, and `vector` with RISC-V's vector extension. Both
//! provide these:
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

mod convolution;
mod depthwise;
#[cfg(not(rv32_vector))]
mod packed;
mod rows;
#[cfg(rv32_vector)]
mod vector;

#[cfg(not(rv32_vector))]
use packed as micro;
#[cfg(rv32_vector)]
use vector as micro;

use super::plan::tiled::{is_dense, tile_pixels};
use super::{Loops, Native};
use crate::layer::{Add, ConvolutionJob, LinearJob, Source};
use crate::{Error, Isa, Result};

/// The pixels of a tile.
const PIXELS: usize = tile_pixels(Isa::NATIVE);

/// The most channels whose sums, or folded biases, lie on the stack at once.
const BLOCK: usize = 64;

/// Some neighbouring output channels of a convolution. The three slices have an element for each.
struct Channels<'a> {
    /// From the first channel's first weight.
    weights: &'a [i8],
    /// The weights of one channel.
    depth: usize,
    /// From one channel's weights to the next's.
    channel_step: usize,
    /// From one weight of a channel to the next.
    weight_step: usize,
    /// Folded.
    bias: &'a [i32],
    multipliers: &'a [i32],
    shifts: &'a [i32],
    /// Whether every scale is known to be one that `micro::are_quick` accepts.
    are_quick: bool,
    zero_point: i8,
}

/// The pixels that a tile writes, of which there is at least one. Each has room for all its channels.
struct Outputs {
    /// The first channel of the first pixel.
    first: *mut i8,
    /// From one pixel to the next.
    step: usize,
    count: usize,
}

impl Loops for Native {
    #[inline(always)]
    fn convolve(job: &mut ConvolutionJob) -> Result<()> {
        // The job has proved every other length.
        convolution::convolve(job, false).ok_or(Error::ScratchTooSmall)
    }

    #[inline(always)]
    fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
        micro::start();
        if is_dense(job.shape, Isa::NATIVE) && micro::takes(job.filter) {
            return convolution::convolve(job, true).ok_or(Error::ScratchTooSmall);
        }
        Self::depthwise_tuned(job)
    }

    #[inline(always)]
    fn depthwise_tuned(job: &mut ConvolutionJob) -> Result<()> {
        micro::start();
        micro::depthwise(job);
        let range = job.filter.output;
        micro::clamp(job.buffers().0, range);
        Ok(())
    }

    #[inline(always)]
    fn linear(job: &mut LinearJob) -> Result<()> {
        rows::linear(job).ok_or(Error::ShapeMismatch)
    }

    #[inline(always)]
    fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
        micro::start();
        sums.fill(0);
        rows::add_dots(input, 0, weights, sums)
    }

    #[inline(always)]
    fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
        micro::start();
        micro::add(add, left, right, output);
    }

    #[cfg(rv32_vector)]
    #[inline(always)]
    unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
        micro::start();
        // SAFETY: it has this function's contract.
        unsafe { micro::move_bytes(to, from, len) }
    }
}
