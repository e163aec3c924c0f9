//! The int8 layers that `optimize --for speed` of 0.1.0 wrote. They run on every core.
//!
//! Each takes `input, constants`, a packed convolution then `nhwc`, and `out`. The kernels'
//! [`legacy`](rushlight_kernels::kernel::legacy) reads the constants.

use rushlight_kernels::kernel::legacy::{
    FoldedConvolution, Images, LinearChain, PackedConvolution, PackedDepthwise, PackedLinear,
};
use rushlight_kernels::quantized::{self, Convolution};
use rushlight_kernels::{Error, Isa};

use crate::ops::Kind::{self, Bool, Out, Tensor};
use crate::ops::cortex_m::image::{self, CHANNELS_LAST, NHWC, Order};
use crate::ops::cortex_m::linear;
use crate::ops::family::{INT8, family};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Result};

const LAYER: &[Kind] = &[Tensor, Tensor, Out];
const WITH_ORDER: &[Kind] = &[Tensor, Tensor, Bool, Out];

family! {
    "rushlight::folded_conv2d.v1": LAYER for INT8 => folded::<false>,
        with_scratch(folded_scratch::<false>);
    "rushlight::folded_depthwise_conv2d.v1": LAYER for INT8 => folded::<true>,
        with_scratch(folded_scratch::<true>);
    "rushlight::linear_chain.v1": LAYER for INT8 => linear_chain,
        with_scratch(linear_chain_scratch);
    "rushlight::packed_conv2d.v1": WITH_ORDER for INT8 => packed,
        with_scratch(|args, _| Ok(PackedConvolution::read(args.data(1)?)?.scratch_bytes()?));
    "rushlight::packed_depthwise_conv2d.v1": WITH_ORDER for INT8 => packed_depthwise,
        with_scratch(|args, isa| {
            Ok(PackedDepthwise::read(args.data(1)?)?.scratch_bytes(planned_isa(isa)?))
        });
    "rushlight::packed_linear.v1": LAYER for INT8 => packed_linear,
        with_scratch(|args, _| Ok(PackedLinear::read(args.data(1)?).map(|_| 0)?));
}

fn order(is_nhwc: bool) -> Order {
    if is_nhwc { NHWC } else { CHANNELS_LAST }
}

/// The layer, the batch, and the shape of one image's convolution.
fn folded_layer<'a>(
    args: &Args<'a>,
    is_depthwise: bool,
) -> Result<(FoldedConvolution<'a>, usize, Convolution)> {
    let layer = FoldedConvolution::read(args.data(1)?, is_depthwise)?;
    let [batch, image @ ..] = image::sizes(&args.info(0)?, order(layer.is_nhwc))?;
    let shape = layer.shape(image)?;
    Ok((layer, batch, shape))
}

fn folded_scratch<const DEPTHWISE: bool>(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let ((.., shape), isa) = (folded_layer(args, DEPTHWISE)?, planned_isa(isa)?);
    Ok(if DEPTHWISE { shape.depthwise_scratch_bytes(isa) } else { shape.scratch_bytes(isa) })
}

fn folded<const DEPTHWISE: bool>(call: &mut Call<'_>) -> Result<()> {
    let (layer, batch, shape) = folded_layer(call, DEPTHWISE)?;
    let sizes =
        [batch, shape.window.rows.output, shape.window.columns.output, shape.output_channels];
    let output = image::output(call, order(layer.is_nhwc), sizes)?;
    let kernel = if DEPTHWISE { quantized::depthwise } else { quantized::convolve };
    Ok(kernel(&shape, &layer.filter, call.data(0)?, output, call.scratch())?)
}

fn linear_chain_scratch(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let chain = LinearChain::read(args.data(1)?)?;
    let rows = args.info(0)?.numel().checked_div(chain.inputs).ok_or(Error::ShapeMismatch)?;
    Ok(chain.scratch_bytes(rows, planned_isa(isa)?)?)
}

fn linear_chain(call: &mut Call<'_>) -> Result<()> {
    let (input, chain) = (call.raw(0)?, LinearChain::read(call.data(1)?)?);
    let output = linear::output(call, input.info(), [chain.outputs, chain.inputs])?;
    Ok(chain.run(input.data()?, output, call.scratch())?)
}

/// The input and the output: batches of the images that the layer was packed for.
#[inline(never)]
fn batches<'a>(call: &mut Call<'a>, images: &Images) -> Result<(&'a [i8], &'a mut [i8])> {
    let (input, order) = (call.raw(0)?, order(call.bool(2)?));
    let ([batch, image @ ..], [height, width, channels]) =
        (image::sizes(input.info(), order)?, images.output);
    Error::ShapeMismatch.unless(image == images.input)?;
    Ok((input.data()?, image::output(call, order, [batch, height, width, channels])?))
}

fn packed(call: &mut Call<'_>) -> Result<()> {
    let layer = PackedConvolution::read(call.data(1)?)?;
    let (input, output) = batches(call, &layer.images)?;
    Ok(layer.run(input, output, call.scratch())?)
}

fn packed_depthwise(call: &mut Call<'_>) -> Result<()> {
    let layer = PackedDepthwise::read(call.data(1)?)?;
    let (input, output) = batches(call, &layer.images)?;
    Ok(layer.run(input, output, call.scratch())?)
}

fn packed_linear(call: &mut Call<'_>) -> Result<()> {
    let (input, layer) = (call.raw(0)?, PackedLinear::read(call.data(1)?)?);
    let output = linear::output(call, input.info(), [layer.outputs, layer.inputs])?;
    Ok(layer.run(input.data()?, output)?)
}
