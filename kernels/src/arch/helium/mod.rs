//! Arm's Helium vector extension: Cortex-M52, M55 and M85.
//!
//! The core runs a vector instruction in two cycles, and overlaps it with the next only if that
//! uses another of its three pipes: memory, multiply and integer. So every loop alternates pipes,
//! and then costs a cycle an instruction. A 16-term dot product needs the multiplier for two
//! cycles, which makes 0.125 cycles a MAC the floor, with room for one other instruction.
//!
//! Convolution and the linear layer leave 32-bit sums in scratch, and [`requantize`] narrows them.
//! The assembly is in naked functions under the C convention, whose callers check the extents.

/// The body of a naked function. The compiler also parses it without `-Ctarget-cpu`, to list its
/// symbols, so it names its own processor.
macro_rules! assembly {
    ($($body:tt)*) => { core::arch::naked_asm!(".cpu cortex-m55", $($body)*) };
}

/// Joins lines of assembly, so that a macro can stand for several.
macro_rules! lines {
    ($($line:expr),* $(,)?) => { concat!($($line, "\n"),*) };
}

/// Stands in for `concat` where a line of assembly is left out.
macro_rules! skip {
    ($line:expr) => {
        ""
    };
}

/// Runs `$pass`, whose two arguments each keep or skip one half of it, so that a vector's first half
/// overlaps the second half of the one before. lr and the flags tell the number of whole vectors.
/// `$rest` then sets r12 to the elements of `$bits` bits that remain, which are predicated.
macro_rules! pipelined {
    ($pass:ident, $bits:literal, $($rest:literal),+) => {
        lines!(
            "beq 3f",
            "sub lr, #1",
            $pass!(concat, skip),
            "wls lr, lr, 2f",
            "1:",
            $pass!(concat, concat),
            "le lr, 1b",
            "2:",
            $pass!(skip, concat),
            "3:",
            $($rest,)+
            concat!("wlstp.", $bits, " lr, r12, 5f"),
            "4:",
            $pass!(concat, skip),
            $pass!(skip, concat),
            "letp lr, 4b",
            "5:",
        )
    };
}

mod add;
pub(super) mod blend;
mod convolution;
mod copy;
mod depthwise;
mod depthwise_3x3;
mod depthwise_pixel;
mod depthwise_tile;
mod elementwise;
mod few_pixels;
mod gathered;
mod indirect;
pub(super) mod int16;
pub(super) mod interleaved;
pub(super) mod line;
mod linear;
mod offset;
mod pointwise;
mod pool;
mod products;
mod requantize;
mod requantize_across;
mod requantize_pixel;
mod spread;

use super::{Loops, Native, strided};
use crate::Result;
use crate::layer::{
    Add, Axis, Convolution, ConvolutionJob, Extremum, LinearJob, Multiply, OverlappingJob,
    PoolingRun, Quantization, Source, Window,
};

/// Implements each function of [`Loops`] by the one of the same name in a module.
macro_rules! implement {
    ($($module:ident::$name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $name($($argument: $kind),*) $(-> $result)? {
            $module::$name($($argument),*)
        }
    )*};
}

impl Loops for Native {
    implement! {
        convolution::convolve(job: &mut ConvolutionJob) -> Result<()>;
        convolution::convolve_by_columns(job: &mut ConvolutionJob) -> Result<()>;
        pointwise::convolve_one_tile(job: &mut ConvolutionJob) -> Result<()>;
        depthwise::depthwise(job: &mut ConvolutionJob) -> Result<()>;
        depthwise_3x3::depthwise_overlapping(job: &mut OverlappingJob) -> Result<()>;
        linear::linear(job: &mut LinearJob) -> Result<()>;
        linear::dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()>;
        add::add(add: &Add, left: Source, right: Source, output: &mut [i8]);
        elementwise::multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]);
        elementwise::extremum(kind: Extremum, left: &[i8], right: &[i8], output: &mut [i8]);
        elementwise::look_up(table: &[i8; 256], input: Source, output: &mut [i8]);
        elementwise::quantize(to: &Quantization, inverse: f32, input: &[f32], output: &mut [i8]);
        elementwise::dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]);
        elementwise::are_within(values: &[i32], limit: i32) -> bool;
        pool::average(run: &mut PoolingRun);
        pool::maximum(run: &mut PoolingRun, limits: [i8; 2]);
        pool::accumulate(input: &[i8], sums: &mut [i32]);
    }

    #[inline(always)]
    fn is_one_tile(pixels: usize, channels: [usize; 2], scratch: usize) -> bool {
        super::plan::helium::is_one_tile(pixels, channels, scratch)
    }

    #[inline(always)]
    fn depthwise_tuned(job: &mut ConvolutionJob) -> Result<()> {
        depthwise::depthwise(job)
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

/// An axis, with the bytes between neighbours along it.
#[derive(Clone, Copy)]
struct Direction<'a> {
    axis: &'a Axis,
    input: usize,
    output: usize,
    /// In a depthwise layer.
    weights: usize,
}

impl<'a> Direction<'a> {
    /// Down the rows, and along the columns.
    #[inline(always)]
    fn both(shape: &'a Convolution) -> (Self, Self) {
        let (Window { rows, columns }, input) = (&shape.window, shape.input_channels);
        let output = shape.output_channels;
        let down = Self {
            axis: rows,
            input: columns.input * input,
            output: columns.output * output,
            weights: columns.kernel * output,
        };
        (down, Self { axis: columns, input, output, weights: output })
    }
}

/// The size of the most even parts, of at most `most`, that make up `total`.
#[inline(always)]
fn even_part(total: usize, most: usize) -> usize {
    if total <= most { total } else { total.div_ceil(total.div_ceil(most.max(1)).max(1)) }
}

impl Axis {
    /// The most outputs that lie a dilation apart. Their windows fall on one grid of inputs, on
    /// which the convolution has no dilation.
    fn undilated_outputs(&self) -> usize {
        if self.dilation > 1 { self.output.div_ceil(self.dilation) } else { self.output }
    }

    /// The points of that grid that `outputs` of them read, from the first to the last.
    fn reach(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + self.kernel
    }

    /// The tile of at most `most` outputs, a dilation apart, that starts at `first`: that, and their number.
    #[inline(always)]
    fn tile(&self, first: usize, most: usize) -> (usize, usize) {
        let left = self.output - first;
        (first, most.min(if self.dilation > 1 { left.div_ceil(self.dilation) } else { left }))
    }

    /// Where the tile after that of `count` outputs from `first` on starts, unless all are covered.
    #[inline(always)]
    fn after_tile(&self, first: usize, count: usize) -> Option<usize> {
        let next = first + count * self.dilation;
        if next < self.output {
            return Some(next);
        }
        let phase = if self.dilation > 1 { first % self.dilation + 1 } else { return None };
        (phase < self.dilation.min(self.output)).then_some(phase)
    }

    /// Covers the outputs with tiles of at most `most` that lie a dilation apart. Yields the first
    /// output of each, and their number.
    fn tiles(&self, most: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut next = Some(0);
        core::iter::from_fn(move || {
            let (first, count) = self.tile(next?, most.max(1));
            next = self.after_tile(first, count);
            Some((first, count))
        })
    }
}
