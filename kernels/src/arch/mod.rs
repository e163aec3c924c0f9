//! The loops that differ between instruction sets.
//!
//! [`Loops`] is the contract of an instruction set, and [`Native`] is the one that this build
//! implements it for, so firmware links no second implementation.
//!
//! Assembly checks nothing. A naked function that states no contract is private to its family, and
//! the `SAFETY` comment at its call says what it relies on.

#![allow(unsafe_code)]

#[cfg(not(arm_helium))]
mod add;
pub(crate) mod blend;
mod blocked;
mod broadcast;
mod columns;
mod crossed;
#[cfg(arm_dsp)]
mod dsp;
mod expanded;
pub(crate) mod float;
pub(crate) mod group;
#[cfg(arm_helium)]
mod helium;
#[cfg(not(any(arm_helium, tiled)))]
mod im2col;
pub(crate) mod int16;
pub(crate) mod interleaved;
pub(crate) mod line;
mod overlapping;
mod paired;
pub(crate) mod patches;
mod plan;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
mod portable;
#[cfg_attr(arm_helium, expect(unused, reason = "only the paired layers need it there"))]
mod requantizer;
pub(crate) mod rows;
mod scalar;
pub mod scratch;
pub(crate) mod strided;
#[cfg(tiled)]
mod tiled;

use crate::Result;
use crate::layer::{
    Add, BlockScaling, BlockedJob, ConvolutionJob, CrossedJob, ExpandedJob, Extremum, LinearJob,
    Multiply, OverlappingJob, PoolingRun, Quantization, Source,
};
pub(crate) use paired::{convolve as convolve_paired, linear as linear_paired};
pub(crate) use plan::add::adds_in_turns;
pub(crate) use requantizer::requantize_all;

/// The instruction set of this build.
pub(crate) struct Native;

/// What an instruction set provides for int8. A loop with a default is one that plain Rust does well
/// enough on cores without vector registers.
///
/// Every implementation gives the same bits. One that takes a job fits its tiles to the job's
/// scratch, and fails only if that is less than [`scratch`] says.
pub(crate) trait Loops {
    /// A dense or grouped convolution.
    fn convolve(job: &mut ConvolutionJob) -> Result<()>;

    /// Whether [`convolve_one_tile`](Self::convolve_one_tile) takes so many pixels of a pointwise layer
    /// with one group and a folded bias, given its input and output `channels` and its bytes of `scratch`.
    #[inline(always)]
    fn is_one_tile(_pixels: usize, _channels: [usize; 2], _scratch: usize) -> bool {
        false
    }

    /// Such a convolution, with less to do at its start.
    #[inline(always)]
    fn convolve_one_tile(job: &mut ConvolutionJob) -> Result<()> {
        Self::convolve(job)
    }

    /// A convolution with its constants in blocks. Only the DSP extension is quick at it.
    fn convolve_blocked(job: &mut BlockedJob, scaling: BlockScaling) -> Result<()> {
        blocked::convolve(job, scaling)
    }

    /// The same with weights `[O, W, H, I / groups]` and a folded bias. Only Helium is quick at it.
    fn convolve_by_columns(job: &mut ConvolutionJob) -> Result<()> {
        columns::convolve(job)
    }

    /// A dense convolution with expanded weights. Only the DSP extension is quick at it.
    fn convolve_expanded(job: &mut ExpandedJob) -> Result<()> {
        expanded::convolve(job)
    }

    /// One row of a linear layer with crossed weights. Only the DSP extension is quick at it.
    fn linear_crossed(job: &mut CrossedJob) {
        crossed::linear(job);
    }

    /// A depthwise convolution, in little code.
    fn depthwise(job: &mut ConvolutionJob) -> Result<()>;

    /// A depthwise convolution with few outputs for each input channel, by the quickest loop.
    fn depthwise_tuned(job: &mut ConvolutionJob) -> Result<()>;

    /// The same for regular scales and that [stride](scratch::sliding_stride), perhaps in less code.
    #[inline(always)]
    fn depthwise_sliding<const STRIDE: usize>(job: &mut ConvolutionJob) -> Result<()> {
        Self::depthwise_tuned(job)
    }

    /// A depthwise convolution that writes over its input. Only Helium is quick at it.
    fn depthwise_overlapping(job: &mut OverlappingJob) -> Result<()> {
        overlapping::by_rows(job)
    }

    fn linear(job: &mut LinearJob) -> Result<()>;

    /// Sets each of `sums` to the dot product of `input` and one row of `weights`. `None` if a row is
    /// missing.
    fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;

    /// The sums of three pairs of channels over `quads`, each first channel's before the second's.
    /// `None` if a pair lacks its two words for each quad.
    fn dot_pairs(quads: &[[i8; 4]], pairs: [&[i32]; 3]) -> Option<[[i32; 2]; 3]> {
        paired::dot_pairs(quads, pairs)
    }

    /// `left` is as long as `output`, which is not empty, and the length of `right` divides theirs.
    fn add(add: &Add, left: Source, right: Source, output: &mut [i8]);

    /// The same for operands of one length that [`adds_in_turns`], perhaps in less code.
    #[inline(always)]
    fn add_in_turns(add: &Add, left: Source, right: Source, output: &mut [i8]) -> Result<()> {
        Self::add(add, left, right, output);
        Ok(())
    }

    /// The operands are as for [`add`](Self::add).
    fn multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]) {
        scalar::multiply(product, left, right, output);
    }

    /// `right` is as long as `output`, or one value for all of it.
    fn extremum(kind: Extremum, left: &[i8], right: &[i8], output: &mut [i8]) {
        scalar::extremum(kind, left, right, output);
    }

    fn look_up(table: &[i8; 256], input: Source, output: &mut [i8]) {
        scalar::look_up(table, input, output);
    }

    fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
        scalar::quantize(to, inverse_scale, input, output);
    }

    fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
        scalar::dequantize(scale, zero_point, input, output);
    }

    fn average(run: &mut PoolingRun) {
        scalar::average(run);
    }

    /// The largest of each window, held to a minimum and a maximum.
    fn maximum(run: &mut PoolingRun, limits: [i8; 2]) {
        scalar::maximum(run, limits);
    }

    /// Adds each whole pixel of `input` to `sums`, which has one for each channel.
    fn accumulate(input: &[i8], sums: &mut [i32]) {
        scalar::accumulate(input, sums);
    }

    /// Whether none of `values` is further from zero than `limit`.
    #[inline(always)]
    fn are_within(values: &[i32], limit: i32) -> bool {
        values.iter().all(|value| (-limit..=limit).contains(value))
    }

    /// Copies a grid of bytes; false if this has no loop for its steps.
    ///
    /// # Safety
    ///
    /// The grid lies inside both buffers, which are disjoint.
    #[inline(always)]
    unsafe fn copy_bytes(to: *mut u8, from: *const u8, axes: &[strided::Axis; 2]) -> bool {
        // SAFETY: it has this function's contract.
        unsafe { scalar::copy_bytes(to, from, axes) }
    }

    /// Copies `len` bytes between buffers that may overlap.
    ///
    /// # Safety
    ///
    /// `from` is readable and `to` is writable for so many bytes.
    #[inline(always)]
    unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: it has this function's contract.
        unsafe { to.copy_from(from, len) }
    }
}
