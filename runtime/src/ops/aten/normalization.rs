//! Batch, layer and group normalization.

use rushlight_kernels::Error;
use rushlight_kernels::nn::{Normalization, Statistics};
use rushlight_kernels::tensor::DTypes;

use crate::ErrorKind;
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

family! {
    "aten::_native_batch_norm_legit_no_training.out"(
        Tensor, OptTensor, OptTensor, Tensor, Tensor, Float, Float, Out, Out, Out,
    ) for DTypes::FLOAT => |call| inference::<D>(call, call.float(6)?), in_place();
    "aten::_native_batch_norm_legit.out"(
        Tensor, OptTensor, OptTensor, Tensor, Tensor, Bool, Float, Float, Out, Out, Out,
    ) for DTypes::FLOAT => |call| {
        // Training would update the running statistics, which are not outputs here.
        Error::InvalidArgument.unless(!call.bool(5)?)?;
        inference::<D>(call, call.float(7)?)
    };
    "aten::_native_batch_norm_legit.no_stats_out"(
        Tensor, OptTensor, OptTensor, Bool, Float, Float, Out, Out, Out,
    ) for DTypes::FLOAT => |call| computed::<D>(call, Normalization::Batch, 1, call.float(5)?);
    "aten::native_group_norm.out"(
        Tensor, OptTensor, OptTensor, Int, Int, Int, Int, Float, Out, Out, Out,
    ) for DTypes::FLOAT =>
        |call| computed::<D>(call, Normalization::Group(call.int_as(6)?), 1, call.float(7)?);
    "aten::native_layer_norm.out"(Tensor, Ints, OptTensor, OptTensor, Float, Out, Out, Out)
        for DTypes::FLOAT => layer::<D>;
}

/// With running statistics. The two further outputs are empty in PyTorch.
fn inference<const D: u32>(call: &mut Call<'_>, epsilon: f64) -> Result<()> {
    let (weight, bias) = (call.optional(1, Args::tensor)?, call.optional(2, Args::tensor)?);
    let (mean, variance, info) = (call.tensor(3)?, call.tensor(4)?, call.info(0)?);
    let input = if call.is_output(0)? { None } else { Some(call.tensor(0)?) };
    let mut out = call.out(info.layout()?.shape())?;
    (1..3).try_for_each(|index| call.leave_empty(index))?;
    ErrorKind::Overlap.unless(input.is_some() || info.dtype() == out.dtype())?;
    let (parameters, statistics) =
        ([weight.as_ref(), bias.as_ref()], Statistics::Given([&mean, &variance]));
    Ok(Normalization::Batch.run::<D>(input.as_ref(), parameters, epsilon, statistics, &mut out)?)
}

/// With the input's own statistics. Weight and bias stand at `first` and after it.
fn computed<const D: u32>(
    call: &mut Call<'_>,
    normalization: Normalization,
    first: usize,
    epsilon: f64,
) -> Result<()> {
    let input = call.tensor(0)?;
    let (weight, bias) =
        (call.optional(first, Args::tensor)?, call.optional(first + 1, Args::tensor)?);
    let (shape, mut out) =
        (normalization.statistics_shape(input.shape())?, call.out(input.shape())?);
    let (mut mean, mut scale) =
        (call.output(1)?.into_tensor(&shape)?, call.output(2)?.into_tensor(&shape)?);
    let (parameters, statistics) =
        ([weight.as_ref(), bias.as_ref()], Statistics::Computed([&mut mean, &mut scale]));
    Ok(normalization.run::<D>(Some(&input), parameters, epsilon, statistics, &mut out)?)
}

fn layer<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, last) = (call.info(0)?, call.dims(1)?);
    let mut pairs = last.iter().rev().zip(input.sizes().iter().rev());
    Error::ShapeMismatch.unless(pairs.all(|(&named, &size)| named == i64::from(size)))?;
    computed::<D>(call, Normalization::Layer(last.len()), 2, call.float(4)?)
}
