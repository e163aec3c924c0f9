//! Two-dimensional convolution: dense, grouped and depthwise.

use core::ops::Deref;

use super::{OutputRange, Window, saturated};
use crate::{Error, Result};

/// The shape of a convolution of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// Its travel over the image.
    pub window: Window,
    /// The channels of an input pixel.
    pub input_channels: usize,
    /// The channels of an output pixel.
    pub output_channels: usize,
    /// It divides both channel counts, and equals `input_channels` in a depthwise layer.
    pub groups: usize,
}

/// The constants of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    /// `[O, H, W, I / groups]`, or `[H, W, O]` in a depthwise layer.
    pub weights: &'a [i8],
    /// One for each output channel.
    pub bias: Option<&'a [i32]>,
    /// One for each output channel.
    pub multipliers: &'a [i32],
    /// One for each output channel.
    pub shifts: &'a [i32],
    /// The input that stands for zero, and that padding holds.
    pub input_zero_point: i8,
    /// Whether the bias already has the zero point's share of the sum, so that inputs are
    /// multiplied as they are. That of a depthwise layer never has.
    pub is_folded: bool,
    /// Whether every scale is known to be [regular](super::Requantization::is_regular). If not,
    /// a loop looks at them each time.
    pub is_regular: bool,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

impl Convolution {
    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        let taps = saturated(self.window.rows.kernel, self.window.columns.kernel);
        saturated(taps, self.input_channels.checked_div(self.groups).unwrap_or(0))
    }

    /// The input channels and the output channels of one group, neither of which is zero.
    #[inline(always)]
    pub fn group_channels(&self) -> Result<[usize; 2]> {
        let per_group = |channels: usize| match channels.checked_div(self.groups) {
            Some(share) if share != 0 && share * self.groups == channels => Ok(share),
            _ => Err(Error::ShapeMismatch),
        };
        Ok([per_group(self.input_channels)?, per_group(self.output_channels)?])
    }

    /// How many bytes before its input the output of a depthwise layer starts, if the two overlap: a row
    /// of the input for each row of padding above it. Each row of the output then ends before the
    /// first that the next one reads. `None` if the output has longer rows, or other channels.
    #[inline(always)]
    pub fn lead(&self) -> Option<usize> {
        let Window { rows, columns } = &self.window;
        if columns.output > columns.input || self.output_channels != self.input_channels {
            return None;
        }
        columns.input.checked_mul(rows.padding)?.checked_mul(self.input_channels)
    }

    /// The elements of an input image and of an output image. If they are too many, no buffer has them.
    #[inline]
    pub fn lengths(&self) -> [usize; 2] {
        self.checked_lengths().unwrap_or([usize::MAX; 2])
    }

    /// The same for a step. A compiled model keeps nothing of a check that can only fail.
    #[inline(always)]
    pub(crate) fn checked_lengths(&self) -> Result<[usize; 2]> {
        let Window { rows, columns } = &self.window;
        Ok([
            product(product(rows.input, columns.input)?, self.input_channels)?,
            product(product(rows.output, columns.output)?, self.output_channels)?,
        ])
    }
}

/// A shape with the sizes that follow from it, which a chain's step so works out only once.
///
/// Holding one proves that the groups divide both channel counts, neither of which is zero, and that
/// the sizes are the shape's.
#[derive(Clone, Copy)]
pub(crate) struct Measured<'a> {
    shape: &'a Convolution,
    group_channels: [usize; 2],
    lengths: [usize; 2],
}

/// The product of two sizes.
#[inline(always)]
pub(crate) fn product(left: usize, right: usize) -> Result<usize> {
    left.checked_mul(right).ok_or(Error::ShapeMismatch)
}

impl<'a> Measured<'a> {
    #[inline(always)]
    pub fn new(shape: &'a Convolution) -> Result<Self> {
        let Convolution { input_channels, output_channels, .. } = shape;
        // Most layers need no division.
        let group_channels = match shape.groups {
            1 => [*input_channels, *output_channels],
            groups if groups == *input_channels && groups == *output_channels => [1; 2],
            _ => shape.group_channels()?,
        };
        Error::ShapeMismatch.unless(*input_channels != 0 && *output_channels != 0)?;
        Ok(Self { shape, group_channels, lengths: shape.checked_lengths()? })
    }

    #[inline(always)]
    pub fn shape(&self) -> &'a Convolution {
        self.shape
    }

    /// As [`Convolution::group_channels`].
    #[inline(always)]
    pub fn group_channels(&self) -> [usize; 2] {
        self.group_channels
    }

    /// As [`Convolution::lengths`].
    #[inline(always)]
    pub fn lengths(&self) -> [usize; 2] {
        self.lengths
    }

    /// As [`Convolution::depth`].
    #[inline(always)]
    pub fn depth(&self) -> Result<usize> {
        let Window { rows, columns } = &self.shape.window;
        product(product(rows.kernel, columns.kernel)?, self.group_channels[0])
    }
}

impl Filter<'_> {
    /// What is added to an input before it is multiplied.
    #[inline(always)]
    pub fn input_offset(&self) -> i32 {
        if self.is_folded { 0 } else { -i32::from(self.input_zero_point) }
    }

    /// Whether it has a bias, if any, and a scale for each of so many channels.
    #[inline(always)]
    pub(crate) fn has_channels(&self, channels: usize) -> bool {
        self.bias.is_none_or(|bias| bias.len() == channels)
            && self.multipliers.len() == channels
            && self.shifts.len() == channels
    }
}

/// What a job lets a loop read.
#[derive(Clone, Copy)]
pub(crate) struct ConvolutionParts<'a, F = Filter<'a>> {
    pub shape: &'a Convolution,
    pub filter: &'a F,
    /// The input channels of one group.
    pub group_inputs: usize,
    /// The output channels of one group.
    pub group_outputs: usize,
    pub input: &'a [i8],
}

impl<'a> ConvolutionParts<'a> {
    /// Checks all but the weights, beside an output of `outputs` elements.
    #[inline(always)]
    pub fn new(
        shape: &'a Convolution,
        filter: &'a Filter<'a>,
        input: &'a [i8],
        outputs: usize,
    ) -> Result<Self> {
        let [group_inputs, group_outputs] = shape.group_channels()?;
        let lengths = shape.lengths();
        Error::ShapeMismatch
            .unless(filter.has_channels(shape.output_channels) && input.len() == lengths[0])?;
        Error::OutputShape.unless(outputs == lengths[1])?;
        Ok(Self { shape, filter, group_inputs, group_outputs, input })
    }
}

/// A convolution of one image, with weights in their plain order.
///
/// Holding one proves that the groups divide both channel counts, neither of which is zero, and
/// that the weights, the bias, the scales, the input and the output have exactly the lengths that
/// the shape implies. It proves nothing of the scratch, which each loop measures itself.
pub(crate) struct ConvolutionJob<'a> {
    parts: ConvolutionParts<'a>,
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> ConvolutionJob<'a> {
    #[inline(always)]
    pub fn new(
        sizes: Measured<'a>,
        filter: &'a Filter<'a>,
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let Measured { shape, group_channels: [group_inputs, group_outputs], lengths } = sizes;
        let is_whole = filter.has_channels(shape.output_channels)
            && filter.weights.len() == product(sizes.depth()?, shape.output_channels)?;
        Error::ShapeMismatch
            .unless(is_whole && input.len() == lengths[0] && output.len() == lengths[1])?;
        let parts = ConvolutionParts { shape, filter, group_inputs, group_outputs, input };
        Ok(Self { parts, output, scratch })
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}

impl<'a> Deref for ConvolutionJob<'a> {
    type Target = ConvolutionParts<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.parts
    }
}
