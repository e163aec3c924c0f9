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

pub(crate) mod add;
pub(crate) mod blend;
pub(crate) mod convolution;
pub(crate) mod copy;
pub(crate) mod depthwise;
pub(crate) mod depthwise_3x3;
mod depthwise_pixel;
mod depthwise_tile;
pub(crate) mod elementwise;
pub(crate) mod few_pixels;
mod indirect;
pub(crate) mod int16;
pub(crate) mod interleaved;
pub(crate) mod line;
pub(crate) mod linear;
mod offset;
pub(crate) mod plane;
pub(crate) mod pointwise;
pub(crate) mod pool;
mod products;
pub(crate) mod recurrent;
mod requantize;
mod requantize_pixel;
mod spread;

use crate::layer::{Axis, Convolution, Window};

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

impl Axis {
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
