//! The loops that differ between instruction sets.
//!
//! [`Loops`] is the contract of an instruction set, and [`Native`] is the one that this build
//! implements it for, so firmware links no second implementation.

/// Implements each function of [`Loops`] by the one of the same name in a module.
#[cfg(not(tiled))]
macro_rules! implement {
    ($($module:ident::$name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $name($($argument: $kind),*) $(-> $result)? {
            $module::$name($($argument),*)
        }
    )*};
}

#[cfg(arm_dsp)]
mod dsp;
#[cfg(arm_helium)]
mod helium;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
mod portable;
#[cfg(tiled)]
pub(crate) mod tiled;

use crate::Result;
use crate::arch::clamp;
use crate::arch::portable::{elementwise, pool};
use crate::arguments::strided;
use crate::layer::{
    Add, ConvolutionJob, Extremum, LinearJob, Multiply, OutputRange, PoolingRun, Quantization,
    Source,
};

/// The instruction set of this build.
pub(crate) struct Native;

/// What an instruction set provides for int8. A loop with a default is one that plain Rust does well
/// enough on cores without vector registers.
///
/// Every implementation gives the same bits. One that takes a job fits its tiles to the job's
/// scratch, and fails only if that is less than [`scratch`](crate::plan::scratch) says.
pub(crate) trait Loops {
    /// A dense or grouped convolution.
    fn convolve(job: &mut ConvolutionJob) -> Result<()>;

    /// A depthwise convolution, by the loop that usually suits its shape.
    fn depthwise(job: &mut ConvolutionJob) -> Result<()>;

    /// The same by one loop for any shape, which needs the [least](crate::plan::scratch::least_depthwise) scratch.
    fn depthwise_direct(job: &mut ConvolutionJob) -> Result<()>;

    fn linear(job: &mut LinearJob) -> Result<()>;

    /// Sets each of `sums` to the dot product of `input` and one row of `weights`. `None` if a row is
    /// missing.
    fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;

    /// `left` is as long as `output`, which is not empty, and the length of `right` divides theirs.
    fn add(add: &Add, left: Source, right: Source, output: &mut [i8]);

    /// The operands are as for [`add`](Self::add).
    fn multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]) {
        elementwise::multiply(product, left, right, output, |_, _, _, _| 0);
    }

    /// It stops at the end of the shortest, unless `right` is one value for all.
    fn extremum(kind: Extremum, left: Source, right: Source, output: &mut [i8]) {
        elementwise::extremum(kind, left, right, output);
    }

    fn look_up(table: &[i8; 256], input: Source, output: &mut [i8]) {
        elementwise::look_up(table, input, output);
    }

    /// Each pixel has a channel for each of at most 256 `tables`, which its bytes index as unsigned.
    fn look_up_by_channel(tables: &[[i8; 256]], input: Source, output: &mut [i8]) {
        elementwise::look_up_by_channel(tables, input, output);
    }

    /// As [`quantize_by_division`](crate::quantized::quantize_by_division).
    fn quantize_by_division(scale: f32, zero_point: i8, input: &[f32], output: &mut [i8]) {
        elementwise::quantize_by_division(scale, zero_point, input, output);
    }

    fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
        elementwise::quantize(to, inverse_scale, input, output);
    }

    fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
        elementwise::dequantize(scale, zero_point, input, output);
    }

    fn average(run: &mut PoolingRun) {
        pool::average(run);
    }

    /// The largest of each window, held to a minimum and a maximum.
    fn maximum(run: &mut PoolingRun, limits: [i8; 2]) {
        pool::maximum(run);
        clamp(run.output(), OutputRange { zero_point: 0, min: limits[0], max: limits[1] });
    }

    /// Adds each whole pixel of `input` to `sums`, which has one for each channel.
    fn accumulate(input: &[i8], sums: &mut [i32]) {
        pool::accumulate(input, sums);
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
        unsafe { elementwise::copy_bytes(to, from, axes) }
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
