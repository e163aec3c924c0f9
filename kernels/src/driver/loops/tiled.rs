//! The loops of Cortex-M0, Cortex-M3 and RV32, with or without vectors.

use super::{Loops, Native};
use crate::arch::tiled::micro;
use crate::driver::tiled::{convolution, rows};
use crate::layer::{Add, ConvolutionJob, LinearJob, Source};
use crate::plan::tiled::is_dense;
#[cfg(not(rv32_vector))]
use crate::plan::tiled::slides;
use crate::{Error, Isa, Result};

/// Whether at most a third of the scales are not regular.
#[cfg(not(rv32_vector))]
fn mostly_regular(filter: &crate::layer::Filter) -> bool {
    let is_irregular = |(&multiplier, &shift): (&i32, &i32)| {
        !crate::layer::Requantization { multiplier, shift }.is_regular()
    };
    let scales = filter.multipliers.iter().zip(filter.shifts);
    scales.filter(|&it| is_irregular(it)).count() <= filter.shifts.len() / 3
}

/// A depthwise convolution by the loop that keeps a 3x3 window's weights in registers.
#[cfg(not(rv32_vector))]
#[inline(always)]
pub(crate) fn slide(job: &mut ConvolutionJob) -> Result<()> {
    Error::ShapeMismatch.unless(slides(job.shape))?;
    // SAFETY: the shape slides.
    unsafe { micro::slide(job) };
    let range = job.filter.output;
    micro::clamp(job.buffers().0, range);
    Ok(())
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
        #[cfg(not(rv32_vector))]
        if slides(job.shape) && mostly_regular(job.filter) {
            return slide(job);
        }
        Self::depthwise_direct(job)
    }

    #[inline(always)]
    fn depthwise_direct(job: &mut ConvolutionJob) -> Result<()> {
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
