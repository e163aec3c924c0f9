//! Two-dimensional convolution: dense, grouped and depthwise.

use super::requantize::zero_point_of;
use super::{OutputRange, Requantization, Window};
use crate::{Error, Isa, Result, arch};

/// The shape of a convolution of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// Its travel over the image.
    pub window: Window,
    /// The channels of an input pixel.
    pub input_channels: usize,
    /// The channels of an output pixel.
    pub output_channels: usize,
    /// It divides both channel counts, and equals `input_channels` for [`depthwise`].
    pub groups: usize,
}

/// The constants of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    /// `[O, H, W, I / groups]` for [`convolve`], `[H, W, O]` for [`depthwise`].
    pub weights: &'a [i8],
    /// One for each output channel.
    pub bias: Option<&'a [i32]>,
    /// One for each output channel.
    pub multipliers: &'a [i32],
    /// One for each output channel.
    pub shifts: &'a [i32],
    /// The negative of the input's zero point.
    pub input_offset: i32,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// A convolution of one image whose every slice has exactly the length that `shape` implies, none
/// of them zero but perhaps `input`, and whose quantization is within its limits.
pub(crate) struct ConvolutionJob<'a> {
    pub shape: &'a Convolution,
    pub filter: &'a Filter<'a>,
    /// The input channels of one group.
    pub group_inputs: usize,
    /// The output channels of one group.
    pub group_outputs: usize,
    /// The value of a padding element.
    pub zero_point: i8,
    pub input: &'a [i8],
    pub output: &'a mut [i8],
    /// At least as long as the size function says.
    pub scratch: &'a mut [i32],
}

impl Convolution {
    /// The bytes of scratch that [`convolve`] needs on `isa`. A band needs no more than its image.
    pub fn scratch_bytes(&self, isa: Isa) -> usize {
        arch::scratch::convolution(self, isa)
    }

    /// The bytes of scratch that [`depthwise`] needs on `isa`. A band needs no more than its image.
    pub fn depthwise_scratch_bytes(&self, isa: Isa) -> usize {
        arch::scratch::depthwise(self, isa)
    }

    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        let taps = self.window.rows.kernel.saturating_mul(self.window.columns.kernel);
        taps.saturating_mul(self.input_channels.checked_div(self.groups).unwrap_or(0))
    }

    /// Checks everything, then runs `kernel` on each image of the batch.
    pub(super) fn run(
        &self,
        filter: &Filter,
        mut input: &[i8],
        mut output: &mut [i8],
        scratch: &mut [i32],
        kernel: fn(&mut ConvolutionJob),
    ) -> Result<()> {
        let Self { window: Window { rows, columns }, input_channels, output_channels, groups } =
            self;
        let per_group = |channels: usize| match channels.checked_div(*groups) {
            Some(share) if share != 0 && share * groups == channels => Ok(share),
            _ => Err(Error::ShapeMismatch),
        };
        let (group_inputs, group_outputs) =
            (per_group(*input_channels)?, per_group(*output_channels)?);
        Error::ShapeMismatch.unless(
            filter.weights.len() == self.depth().saturating_mul(*output_channels)
                && filter.bias.is_none_or(|bias| bias.len() == *output_channels)
                && filter.multipliers.len() == *output_channels
                && filter.shifts.len() == *output_channels,
        )?;
        Requantization::check_shifts(filter.shifts)?;
        let zero_point = zero_point_of(filter.input_offset)?;

        let inputs = rows.input.saturating_mul(columns.input).saturating_mul(*input_channels);
        let outputs = rows.output.saturating_mul(columns.output).saturating_mul(*output_channels);
        while !output.is_empty() {
            let (image, result);
            (image, input) = input.split_at_checked(inputs).ok_or(Error::ShapeMismatch)?;
            (result, output) = output.split_at_mut_checked(outputs).ok_or(Error::OutputShape)?;
            kernel(&mut ConvolutionJob {
                shape: self,
                filter,
                group_inputs,
                group_outputs,
                zero_point,
                input: image,
                output: result,
                scratch,
            });
        }
        Error::OutputShape.unless(input.is_empty())
    }
}

/// The first `bytes` of `scratch`, as words.
pub(crate) fn words(scratch: &mut [u8], bytes: usize) -> Result<&mut [i32]> {
    if bytes == 0 {
        return Ok(&mut []);
    }
    let scratch = scratch.get_mut(..bytes).ok_or(Error::ScratchTooSmall)?;
    bytemuck::try_cast_slice_mut(scratch).map_err(|_| Error::Misaligned)
}

/// Convolves a batch of NHWC images. `scratch` is aligned to 4.
pub fn convolve(
    shape: &Convolution,
    filter: &Filter,
    input: &[i8],
    output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    let scratch = words(scratch, shape.scratch_bytes(Isa::NATIVE))?;
    shape.run(filter, input, output, scratch, arch::native::convolve)
}

/// Convolves each channel of a batch of NHWC images on its own. `scratch` is aligned to 4.
pub fn depthwise(
    shape: &Convolution,
    filter: &Filter,
    input: &[i8],
    output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    Error::ShapeMismatch.unless(shape.groups == shape.input_channels)?;
    let scratch = words(scratch, shape.depthwise_scratch_bytes(Isa::NATIVE))?;
    shape.run(filter, input, output, scratch, arch::native::depthwise)
}
