//! The loops of Arm's Helium vector extension.

use super::{Loops, Native};
use crate::Result;
use crate::arch::helium::{add, convolution, copy, depthwise, elementwise, linear, pool};
use crate::arguments::strided;
use crate::layer::{
    Add, ConvolutionJob, Extremum, LinearJob, Multiply, PoolingRun, Quantization, Source,
};

impl Loops for Native {
    implement! {
        convolution::convolve(job: &mut ConvolutionJob) -> Result<()>;
        depthwise::depthwise(job: &mut ConvolutionJob) -> Result<()>;
        linear::linear(job: &mut LinearJob) -> Result<()>;
        linear::dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;
        add::add(add: &Add, left: Source, right: Source, output: &mut [i8]);
        elementwise::multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]);
        elementwise::extremum(kind: Extremum, left: Source, right: Source, output: &mut [i8]);
        elementwise::look_up(table: &[i8; 256], input: Source, output: &mut [i8]);
        elementwise::look_up_by_channel(tables: &[[i8; 256]], input: Source, output: &mut [i8]);
        elementwise::quantize_by_division(scale: f32, zero_point: i8, input: &[f32], output: &mut [i8]);
        elementwise::quantize(to: &Quantization, inverse: f32, input: &[f32], output: &mut [i8]);
        elementwise::dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]);
        elementwise::are_within(values: &[i32], limit: i32) -> bool;
        pool::average(run: &mut PoolingRun);
        pool::maximum(run: &mut PoolingRun, limits: [i8; 2]);
        pool::accumulate(input: &[i8], sums: &mut [i32]);
    }

    #[inline(always)]
    fn depthwise_direct(job: &mut ConvolutionJob) -> Result<()> {
        depthwise::direct(job)
    }

    #[inline(always)]
    unsafe fn copy_bytes(to: *mut u8, from: *const u8, axes: &[strided::Axis; 2]) -> bool {
        // SAFETY: it has this function's contract.
        unsafe { elementwise::copy_bytes(to, from, axes) }
    }

    #[inline(always)]
    unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: the caller vouches for both buffers. A copy from the front overwrites no byte
        // that it has yet to read, unless the target starts inside the source.
        unsafe {
            match to.addr().wrapping_sub(from.addr()) < len {
                true => copy::copy_backward(from.cast(), to.cast(), len),
                false => copy::copy(from.cast(), to.cast(), len),
            }
        }
    }
}
