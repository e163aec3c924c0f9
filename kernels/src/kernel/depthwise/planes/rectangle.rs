//! A part of the image that the kernel computes in one call.

use crate::kernel::depthwise::scratch::LANES;
use crate::layer::ConvolutionParts;

/// A rectangle's outputs in one direction, and the bytes from one to the next.
#[derive(Clone, Copy)]
pub(super) struct Outputs {
    pub count: usize,
    pub output_step: usize,
    pub window_step: usize,
}

impl Outputs {
    /// With steps that are so many times as long.
    #[inline(always)]
    pub fn times(&self, factor: usize) -> Self {
        let [output_step, window_step] =
            [self.output_step.wrapping_mul(factor), self.window_step.wrapping_mul(factor)];
        Self { output_step, window_step, ..*self }
    }
}

/// Likewise the taps of its windows that lie in the image.
#[derive(Clone, Copy)]
pub(super) struct Taps {
    pub count: usize,
    pub input_step: usize,
    pub weight_step: usize,
}

/// Outputs whose windows have the same taps in the image. Its addresses are those of the first channel.
#[derive(Clone, Copy)]
pub(super) struct Rectangle<'a> {
    pub parts: &'a ConvolutionParts<'a>,
    /// Along a line, and from line to line.
    pub along: Outputs,
    pub across: Outputs,
    /// In the direction in which an entry holds several, and in the other.
    pub inner: Taps,
    pub outer: Taps,
    /// The taps of an entry of the table.
    pub entry_taps: usize,
    /// Whether half an entry's taps lie in the padding at the start of a line, and at its end.
    pub is_padded: [bool; 2],
    /// The first output, its first tap in the image, and that tap's weight.
    pub output: *mut i8,
    pub input: *const i8,
    pub weights: *const i8,
    pub table: *mut i32,
}

impl Rectangle<'_> {
    /// Whether a strip has one four of each line, which makes fewer strips unless the lines are few.
    #[inline(always)]
    pub fn goes_across(&self) -> bool {
        self.along.count.div_ceil(LANES) <= 3 * self.across.count
    }
}
