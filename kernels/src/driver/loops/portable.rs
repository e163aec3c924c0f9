//! The loops of hosts, and of cores with none of their own.

use super::{Loops, Native};
use crate::Result;
use crate::arch::portable::{add, dot};
use crate::driver::{depthwise, im2col};
use crate::layer::{Add, ConvolutionJob, LinearJob, Source};
use crate::plan::im2col::is_dense;

impl Loops for Native {
    implement! {
        im2col::linear(job: &mut LinearJob) -> Result<()>;
        dot::dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;
        add::add(add: &Add, left: Source, right: Source, output: &mut [i8]);
    }

    #[inline(always)]
    fn convolve(job: &mut ConvolutionJob) -> Result<()> {
        im2col::convolve(job, false)
    }

    #[inline(always)]
    fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
        if is_dense(job.shape) { im2col::convolve(job, true) } else { depthwise::direct(job) }
    }

    #[inline(always)]
    fn depthwise_direct(job: &mut ConvolutionJob) -> Result<()> {
        depthwise::direct(job)
    }
}
