//! The int8 layers that `optimize --for speed` writes for Helium. They run on every core.
//!
//! Each takes `input, constants, out`. All of a layer's constants are in one tensor of words, which
//! is quicker to read than a dozen arguments; [`FoldedConvolution`] and [`LinearChain`] give its
//! layout.

use rushlight_kernels::quantized::{Convolution, FoldedConvolution, LinearChain};
use rushlight_kernels::tensor::{DType, DTypes};
use rushlight_kernels::{Error, Isa};

use crate::ops::Kind::{self, Out, Tensor};
use crate::ops::cortex_m::image::{self, CHANNELS_LAST, NHWC, Order};
use crate::ops::cortex_m::{decoded, linear};
use crate::ops::decoder::{Constants, Decoder, Operands, Words};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Operator, Result};

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const KINDS: &[Kind] = &[Tensor, Tensor, Out];
    const INT8: DTypes = DTypes::of(&[DType::I8]);
    const {
        &[
            Operator::new("rushlight::folded_conv2d.v1", KINDS, convolution::<false>)
                .with_scratch(convolution_scratch::<false>)
                .with_decoder(
                    const { &Decoder::new(decode_convolution::<false>, run_convolution::<false>) },
                )
                .for_dtypes(INT8),
            Operator::new("rushlight::folded_depthwise_conv2d.v1", KINDS, convolution::<true>)
                .with_scratch(convolution_scratch::<true>)
                .with_decoder(
                    const { &Decoder::new(decode_convolution::<true>, run_convolution::<true>) },
                )
                .for_dtypes(INT8),
            Operator::new("rushlight::linear_chain.v1", KINDS, chain)
                .with_scratch(chain_scratch)
                .with_decoder(const { &Decoder::new(decode_chain, run_chain) })
                .for_dtypes(INT8),
        ]
    }
}

fn order<const DEPTHWISE: bool>(layer: &FoldedConvolution<DEPTHWISE>) -> Order {
    if layer.is_nhwc() { NHWC } else { CHANNELS_LAST }
}

fn output_sizes(batch: usize, shape: &Convolution) -> [usize; 4] {
    [batch, shape.window.rows.output(), shape.window.columns.output(), shape.output_channels]
}

fn convolution_scratch<const DEPTHWISE: bool>(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let layer = FoldedConvolution::<DEPTHWISE>::read(args.data(1)?)?;
    let [_, image @ ..] = image::sizes(&args.info(0)?, order(&layer))?;
    Ok(FoldedConvolution::<DEPTHWISE>::scratch_bytes(&layer.shape(image)?, planned_isa(isa)?))
}

fn convolution<const DEPTHWISE: bool>(call: &mut Call<'_>) -> Result<()> {
    let (input, layer) = (call.raw(0)?, FoldedConvolution::<DEPTHWISE>::read(call.data(1)?)?);
    let [batch, image @ ..] = image::sizes(input.info(), order(&layer))?;
    let shape = layer.shape(image)?;
    let output = image::output(call, order(&layer), output_sizes(batch, &shape))?;
    Ok(layer.run(&shape, input.data()?, output, call.scratch())?)
}

/// Words that begin with the offset and the length of the call's constants.
fn locate_constants(args: &Args<'_>) -> Result<Words> {
    let (constants, mut words) = (args.data::<i32>(1)?, Words::default());
    (words[0], words[1]) =
        (Constants::of(args).offset(constants, constants.len())?, constants.len() as u32);
    Ok(words)
}

/// The image's height, width and channels follow.
fn decode_convolution<const DEPTHWISE: bool>(args: &Args<'_>, output: usize) -> Result<Words> {
    let layer = FoldedConvolution::<DEPTHWISE>::read(args.data(1)?)?;
    let [batch, image @ ..] = image::sizes(&args.info(0)?, order(&layer))?;
    decoded::check_images(args, output, order(&layer), output_sizes(batch, &layer.shape(image)?))?;
    let mut words = locate_constants(args)?;
    [words[2], words[3], words[4]] = image.map(|size| size as u32);
    Ok(words)
}

fn run_convolution<const DEPTHWISE: bool>(
    &[offset, length, height, width, channels, ..]: &Words,
    operands: Operands<'_>,
) -> Result<()> {
    let layer =
        FoldedConvolution::<DEPTHWISE>::read(operands.constants.get(offset, length as usize)?)?;
    let shape = layer.shape([height as usize, width as usize, channels as usize])?;
    Ok(layer.run(&shape, operands.input()?, operands.output, operands.scratch)?)
}

fn chain_scratch(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let chain = LinearChain::read(args.data(1)?)?;
    let rows = args.info(0)?.numel().checked_div(chain.inputs).ok_or(Error::ShapeMismatch)?;
    Ok(chain.scratch_bytes(rows, planned_isa(isa)?)?)
}

fn chain(call: &mut Call<'_>) -> Result<()> {
    let (input, chain) = (call.raw(0)?, LinearChain::read(call.data(1)?)?);
    let output = linear::output(call, input.info(), [chain.outputs, chain.inputs])?;
    Ok(chain.run(input.data()?, output, call.scratch())?)
}

fn decode_chain(args: &Args<'_>, output: usize) -> Result<Words> {
    let chain = LinearChain::read(args.data(1)?)?;
    decoded::check_rows(args, output, [chain.outputs, chain.inputs])?;
    locate_constants(args)
}

fn run_chain(&[offset, length, ..]: &Words, operands: Operands<'_>) -> Result<()> {
    let chain = LinearChain::read(operands.constants.get(offset, length as usize)?)?;
    Ok(chain.run(operands.input()?, operands.output, operands.scratch)?)
}
