//! The loops of Arm's DSP extension.

use super::{Loops, Native};
use crate::arch::dsp::elementwise::{self, add_turns, multiply_turns};
use crate::arch::dsp::{bytes, clamp, depthwise, dot, pool};
use crate::arch::portable;
use crate::driver::im2col;
use crate::layer::{Add, ConvolutionJob, LinearJob, Multiply, Source};
use crate::{Error, Result, plan};

impl Loops for Native {
    implement! {
        im2col::linear(job: &mut LinearJob) -> Result<()>;
        dot::dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;
        dot::dot(start: i32, input: &[i8], weights: &[i8]) -> i32;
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
    fn add_in_turns(add: &Add, left: Source, right: Source, output: &mut [i8]) -> Result<()> {
        let (turns, len) =
            (plan::add::Turns::of(add).ok_or(Error::InvalidQuantization)?, output.len());
        let is_whole = left.len(len) == len && right.len(len) == len;
        Error::ShapeMismatch.unless(is_whole && len.is_multiple_of(plan::add::TURN))?;
        let to = output.as_mut_ptr();
        // SAFETY: all three have that length, and a `Source` is the output or a borrow apart from it.
        unsafe { add_turns(&turns, [left.start(to), right.start(to)], to, len) };
        clamp(output, add.output);
        Ok(())
    }

    #[inline(always)]
    unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: it has this function's contract.
        unsafe { bytes::move_bytes(to, from, len) }
    }
}
