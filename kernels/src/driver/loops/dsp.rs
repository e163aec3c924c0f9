//! The loops of Arm's DSP extension.

use super::{Loops, Native};
use crate::arch::dsp::elementwise::{self, multiply_turns};
use crate::arch::dsp::{bytes, depthwise, dot, pool};
use crate::arch::portable;
use crate::driver::im2col;
use crate::layer::{Add, ConvolutionJob, LinearJob, Multiply, Source};
use crate::{Result, plan};

impl Loops for Native {
    implement! {
        im2col::linear(job: &mut LinearJob) -> Result<()>;
        dot::dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;
        elementwise::add(add: &Add, left: Source, right: Source, output: &mut [i8]);
        pool::accumulate(input: &[i8], sums: &mut [i32]);
    }

    #[inline(always)]
    fn convolve(job: &mut ConvolutionJob) -> Result<()> {
        im2col::convolve(job, false)
    }

    #[inline(always)]
    fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
        if plan::depthwise::is_dense(job.shape) {
            im2col::convolve(job, true)
        } else {
            depthwise::convolve(job)
        }
    }

    #[inline(always)]
    fn depthwise_direct(job: &mut ConvolutionJob) -> Result<()> {
        depthwise::convolve(job)
    }

    fn multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]) {
        // SAFETY: a loop's pointers lead to `count` elements.
        portable::elementwise::multiply(
            product,
            left,
            right,
            output,
            |it, operands, to, count| unsafe { multiply_turns(it, operands, to, count) },
        );
    }

    #[inline(always)]
    unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: it has this function's contract.
        unsafe { bytes::move_bytes(to, from, len) }
    }
}
