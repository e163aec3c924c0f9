//! The int8 layers that `optimize --for speed` writes for Helium. They run on every core.
//!
//! All but the weights of a convolution are in one tensor of words, which is quicker to read than
//! a dozen arguments. [`FoldedConvolution`] and [`LinearChain`] give its layout.

use rushlight_kernels::quantized::{Convolution, FoldedConvolution, LinearChain};
use rushlight_kernels::tensor::{DType, DTypes};
use rushlight_kernels::{Error, Isa};

use crate::TensorInfo;
use crate::ops::Kind::{self, Bool, Out, Tensor};
use crate::ops::cortex_m::convolution::{planned, shape_of};
use crate::ops::cortex_m::image::{self, CHANNELS_LAST, NHWC, Order};
use crate::ops::cortex_m::linear;
use crate::ops::{Args, Call, Operator, Result};

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    /// `input, weights, constants, nhwc, out`
    const CONVOLUTION: &[Kind] = &[Tensor, Tensor, Tensor, Bool, Out];
    const INT8: DTypes = DTypes::of(&[DType::I8]);
    const {
        &[
            Operator::new("rushlight::folded_conv2d.v1", CONVOLUTION, convolution::<false>)
                .with_scratch(|args, isa| Ok(at_load(args, false)?.scratch_bytes(planned(isa)?)))
                .for_dtypes(INT8),
            Operator::new(
                "rushlight::folded_depthwise_conv2d.v1",
                CONVOLUTION,
                convolution::<true>,
            )
            .with_scratch(|args, isa| {
                Ok(at_load(args, true)?.depthwise_scratch_bytes(planned(isa)?))
            })
            .for_dtypes(INT8),
            // `input, layers, out`
            Operator::new("rushlight::linear_chain.v1", &[Tensor, Tensor, Out], chain)
                .with_scratch(chain_scratch)
                .for_dtypes(INT8),
        ]
    }
}

fn order(args: &Args<'_>) -> Result<Order> {
    Ok(if args.bool(3)? { NHWC } else { CHANNELS_LAST })
}

/// The layer, the batch and the shape of one image's convolution.
#[inline(always)]
fn layer<'a>(
    args: &Args<'a>,
    input: &TensorInfo<'_>,
    order: Order,
    depthwise: bool,
) -> Result<(FoldedConvolution<'a>, usize, Convolution)> {
    let weights = args.raw(1)?;
    let [batch, height, width, inputs] = image::sizes(input, order)?;
    let sizes @ [first, rows, columns, last] = image::sizes(weights.info(), NHWC)?;
    let channels = if depthwise { last } else { first };
    let layer = FoldedConvolution::read(args.data(2)?, weights.data()?, channels, depthwise)?;
    let window = layer.window([height, width], [rows, columns])?;
    Ok((layer, batch, shape_of(window, inputs, sizes, depthwise)?))
}

#[inline(never)]
fn at_load(args: &Args<'_>, depthwise: bool) -> Result<Convolution> {
    Ok(layer(args, &args.info(0)?, order(args)?, depthwise)?.2)
}

fn convolution<const DEPTHWISE: bool>(call: &mut Call<'_>) -> Result<()> {
    let (input, order) = (call.raw(0)?, order(call)?);
    let (layer, batch, shape) = layer(call, input.info(), order, DEPTHWISE)?;
    let (height, width) = (shape.window.rows.output(), shape.window.columns.output());
    let output = image::output(call, order, [batch, height, width, shape.output_channels])?;
    let run = if DEPTHWISE { FoldedConvolution::depthwise } else { FoldedConvolution::convolve };
    Ok(run(&layer, &shape, input.data()?, output, call.scratch())?)
}

fn chain_scratch(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let chain = LinearChain::read(args.data(1)?)?;
    let rows = args.info(0)?.numel().checked_div(chain.inputs).ok_or(Error::ShapeMismatch)?;
    Ok(chain.scratch_bytes(rows, planned(isa)?)?)
}

fn chain(call: &mut Call<'_>) -> Result<()> {
    let (input, chain) = (call.raw(0)?, LinearChain::read(call.data(1)?)?);
    let output = linear::output(call, input.info(), [chain.outputs, chain.inputs])?;
    Ok(chain.run(input.data()?, output, call.scratch())?)
}
