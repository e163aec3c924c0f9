//! Plain Rust, for hosts and for cores with no loops of their own.

mod depthwise;
mod dot;
mod group;
mod matrix;

use super::plan::im2col::is_dense;
use super::{Loops, Native, im2col};
use crate::Result;
use crate::layer::{Add, ConvolutionJob, LinearJob, Source};
pub(super) use dot::multiply_one;
pub(super) use matrix::{Product, widen};

impl Loops for Native {
    #[inline(always)]
    fn convolve(job: &mut ConvolutionJob) -> Result<()> {
        im2col::convolve(job, false)
    }

    #[inline(always)]
    fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
        if is_dense(job.shape) { im2col::convolve(job, true) } else { depthwise::direct(job) }
    }

    #[inline(always)]
    fn depthwise_tuned(job: &mut ConvolutionJob) -> Result<()> {
        depthwise::direct(job)
    }

    #[inline(always)]
    fn linear(job: &mut LinearJob) -> Result<()> {
        im2col::linear(job)
    }

    #[inline(always)]
    fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
        dot::dot_rows(input, weights, sums)
    }

    #[inline(always)]
    fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
        super::add::add(add, left, right, output);
    }
}

/// Calls `step` for `0..N`, with no loop up to 4: builds for size unroll nothing themselves.
#[inline(always)]
fn unroll<const N: usize>(mut step: impl FnMut(usize)) {
    if N > 4 {
        return (0..N).for_each(step);
    }
    step(0);
    if N > 1 {
        step(1);
    }
    if N > 2 {
        step(2);
    }
    if N > 3 {
        step(3);
    }
}
