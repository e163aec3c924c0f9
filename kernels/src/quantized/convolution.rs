//! Two-dimensional convolution of a batch of images: dense, grouped and depthwise.

use crate::driver::{Loops, Native};
use crate::layer::{Convolution, ConvolutionJob, Filter, Measured};
use crate::plan::scratch;
use crate::{Error, Isa, Result};

impl Convolution {
    /// The bytes of scratch that [`convolve`] needs on `isa`. A band needs no more than its image.
    pub fn scratch_bytes(&self, isa: Isa) -> usize {
        scratch::convolution(self, isa)
    }

    /// The bytes of scratch that [`depthwise`] needs on `isa`. A band needs no more than its image.
    pub fn depthwise_scratch_bytes(&self, isa: Isa) -> usize {
        scratch::depthwise(self, isa)
    }
}

/// Runs `kernel` on each image of the batch.
#[cfg_attr(arm_helium, inline(always))]
pub(crate) fn each_image(
    shape: &Convolution,
    filter: &Filter,
    mut input: &[i8],
    mut output: &mut [i8],
    scratch: &mut [i32],
    kernel: fn(&mut ConvolutionJob) -> Result<()>,
) -> Result<()> {
    Error::InvalidQuantization.unless(Native::are_within(filter.shifts, 31))?;
    let sizes = Measured::new(shape)?;
    let [inputs, outputs] = sizes.lengths();
    while !output.is_empty() {
        let (image, result);
        (image, input) = input.split_at_checked(inputs).ok_or(Error::ShapeMismatch)?;
        (result, output) = output.split_at_mut_checked(outputs).ok_or(Error::OutputShape)?;
        kernel(&mut ConvolutionJob::new(sizes, filter, image, result, scratch)?)?;
    }
    Error::OutputShape.unless(input.is_empty())
}

/// The first `bytes` of `scratch`, as words.
#[inline(never)]
pub(crate) fn words(scratch: &mut [u8], bytes: usize) -> Result<&mut [i32]> {
    if bytes == 0 {
        return Ok(&mut []);
    }
    let scratch = scratch.get_mut(..bytes).ok_or(Error::ScratchTooSmall)?;
    bytemuck::try_cast_slice_mut(scratch).map_err(|_| Error::Misaligned)
}

/// Convolves a batch of NHWC images. `scratch` is aligned to 4.
#[cfg_attr(arm_helium, inline(always))]
pub fn convolve(
    shape: &Convolution,
    filter: &Filter,
    input: &[i8],
    output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    let scratch = words(scratch, shape.scratch_bytes(Isa::NATIVE))?;
    each_image(shape, filter, input, output, scratch, Native::convolve)
}

/// Convolves each channel of a batch of NHWC images on its own. `scratch` is aligned to 4.
#[cfg_attr(arm_helium, inline(always))]
pub fn depthwise(
    shape: &Convolution,
    filter: &Filter,
    input: &[i8],
    output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    Error::ShapeMismatch.unless(shape.groups == shape.input_channels && !filter.is_folded)?;
    let scratch = words(scratch, shape.depthwise_scratch_bytes(Isa::NATIVE))?;
    each_image(shape, filter, input, output, scratch, Native::depthwise)
}
