//! The int8 layers that `optimize --for speed` writes for the DSP extension. They run on every core.
//!
//! All of a layer's constants are in one tensor of words. [`PackedConvolution`], [`PackedDepthwise`]
//! and [`PackedLinear`] give its layout.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{Images, PackedConvolution, PackedDepthwise, PackedLinear};
use rushlight_kernels::tensor::{DType, DTypes};

use crate::ops::Kind::{self, Bool, Out, Tensor};
use crate::ops::cortex_m::image::{self, CHANNELS_LAST, NHWC};
use crate::ops::cortex_m::linear;
use crate::ops::scratch::planned_isa;
use crate::ops::{Call, Operator, Result};

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    /// `input, words, nhwc, out`
    const CONVOLUTION: &[Kind] = &[Tensor, Tensor, Bool, Out];
    const INT8: DTypes = DTypes::of(&[DType::I8]);
    const {
        &[
            Operator::new("rushlight::packed_conv2d.v1", CONVOLUTION, convolution)
                .with_scratch(|args, isa| {
                    Ok(PackedConvolution::read(args.data(1)?)?.scratch_bytes(planned_isa(isa)?)?)
                })
                .for_dtypes(INT8),
            Operator::new("rushlight::packed_depthwise_conv2d.v1", CONVOLUTION, depthwise)
                .with_scratch(|args, isa| {
                    Ok(PackedDepthwise::read(args.data(1)?)?.scratch_bytes(planned_isa(isa)?)?)
                })
                .for_dtypes(INT8),
            // `input, words, out`
            Operator::new("rushlight::packed_linear.v1", &[Tensor, Tensor, Out], linear)
                .with_scratch(|args, isa| {
                    Ok(PackedLinear::read(args.data(1)?)?.scratch_bytes(planned_isa(isa)?))
                })
                .for_dtypes(INT8),
        ]
    }
}

/// The input and the output: batches of the images that the layer was packed for.
#[inline(never)]
fn batches<'a>(call: &mut Call<'a>, images: &Images) -> Result<(&'a [i8], &'a mut [i8])> {
    let (input, order) = (call.raw(0)?, if call.bool(2)? { NHWC } else { CHANNELS_LAST });
    let ([batch, image @ ..], [height, width, channels]) =
        (image::sizes(input.info(), order)?, images.output);
    Error::ShapeMismatch.unless(image == images.input)?;
    Ok((input.data()?, image::output(call, order, [batch, height, width, channels])?))
}

fn convolution(call: &mut Call<'_>) -> Result<()> {
    let layer = PackedConvolution::read(call.data(1)?)?;
    let (input, output) = batches(call, &layer.images)?;
    Ok(layer.run(input, output, call.scratch())?)
}

fn depthwise(call: &mut Call<'_>) -> Result<()> {
    let layer = PackedDepthwise::read(call.data(1)?)?;
    let (input, output) = batches(call, &layer.images)?;
    Ok(layer.run(input, output, call.scratch())?)
}

fn linear(call: &mut Call<'_>) -> Result<()> {
    let (input, layer) = (call.raw(0)?, PackedLinear::read(call.data(1)?)?);
    let output = linear::output(call, input.info(), [layer.outputs, layer.inputs])?;
    Ok(layer.run(input.data()?, output, call.scratch())?)
}
