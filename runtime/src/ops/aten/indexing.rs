//! Operators that read or write at positions that indices or a mask name.

use rushlight_kernels::Error;
use rushlight_kernels::index::broadcast::common_shape;
use rushlight_kernels::movement::cast;
use rushlight_kernels::movement::{self, Indexing, copy, take, taken_shape, views};
use rushlight_kernels::tensor::{self, Layout, Shape, resolve_dim};

use super::operands::copy_of_self;
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

family! {
    "aten::gather.out"(Tensor, Int, Tensor, Unused, Out) => gather;
    "aten::index_select.out"(Tensor, Int, Tensor, Out) => index_select;
    "aten::embedding.out"(Tensor, Tensor, Unused, Unused, Unused, Out) => embedding;
    "aten::index.Tensor_out"(Tensor, Tensors, Out) => index;
    "aten::index_put.out"(Tensor, Tensors, Tensor, Bool, Out) => index_put::<D>, in_place();
    "aten::index_put_"(InOut, Tensors, Tensor, Bool) => index_put::<D>;
    "aten::scatter.src_out"(Tensor, Int, Tensor, Tensor, Out) => |call| scatter::<0>(call, false),
        in_place();
    "aten::scatter_add.out"(Tensor, Int, Tensor, Tensor, Out) => |call| scatter::<D>(call, true),
        in_place();
    "aten::scatter.value_out"(Tensor, Int, Tensor, Scalar, Out) => scatter_value::<D>, in_place();
    "aten::select_scatter.out"(Tensor, Tensor, Int, Int, Out) => select_scatter::<D>, in_place();
    "aten::masked_select.out"(Tensor, Tensor, Out) => masked_select;
    "aten::masked_scatter.out"(Tensor, Tensor, Tensor, Out) => masked_scatter;
    "aten::nonzero.out"(Tensor, Out) => nonzero;
}

fn gather(call: &mut Call<'_>) -> Result<()> {
    let (input, dim, index) = (call.tensor(0)?, call.int(1)?, call.tensor(2)?);
    Ok(movement::gather(&input, dim, &index, &mut call.out(index.shape())?)?)
}

fn index_select(call: &mut Call<'_>) -> Result<()> {
    let (mut input, index) = (call.tensor(0)?, call.tensor(2)?);
    let dim = resolve_dim(call.int(1)?, input.shape().rank())?;
    Error::ShapeMismatch.unless(index.shape().rank() <= 1)?;
    let mut list = Layout::contiguous(&[index.layout().numel()])?;
    // A scalar is indexed as a vector of one element, and gives a scalar.
    if input.shape().rank() == 0 {
        Error::ShapeMismatch.unless(list.numel() == 1)?;
        (input, list) = (input.with_layout(list)?, Layout::contiguous(&[])?);
    }
    taken(call, &input, dim, &index.with_layout(list)?)
}

fn embedding(call: &mut Call<'_>) -> Result<()> {
    let (weight, indices) = (call.tensor(0)?, call.tensor(1)?);
    Error::ShapeMismatch.unless(weight.shape().rank() == 2)?;
    taken(call, &weight, 0, &indices)
}

fn taken(
    call: &mut Call<'_>,
    input: &tensor::Tensor<'_>,
    dim: usize,
    index: &tensor::Tensor<'_>,
) -> Result<()> {
    Ok(take(input, dim, index, &mut call.out(&taken_shape(input.shape(), dim, index.shape())?)?)?)
}

/// Calls `run` with the second argument as indices into `shape`.
fn with_indices(
    args: Args<'_>,
    shape: &Shape,
    run: impl FnOnce(&Indexing<'_, '_>) -> Result<()>,
) -> Result<()> {
    let list = args.list(1)?;
    let item = |i| list.optional(i, Args::tensor).map_err(|_| Error::InvalidArgument);
    run(&Indexing::new(shape, &item, list.len())?)
}

fn index(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    with_indices(**call, input.shape(), |indexing| {
        Ok(indexing.get(&input, &mut call.out(&indexing.shape()?)?)?)
    })
}

fn index_put<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (values, accumulate, mut out) = (call.tensor(2)?, call.bool(3)?, copy_of_self(call)?);
    with_indices(**call, &out.shape().clone(), |indexing| {
        Ok(indexing.put::<D>(&values, accumulate, &mut out)?)
    })
}

fn scatter<const D: u32>(call: &mut Call<'_>, accumulate: bool) -> Result<()> {
    let (dim, index, source) = (call.int(1)?, call.tensor(2)?, call.tensor(3)?);
    Ok(movement::scatter::<D>(&source, dim, &index, accumulate, &mut copy_of_self(call)?)?)
}

fn scatter_value<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (dim, index, value) = (call.int(1)?, call.tensor(2)?, call.scalar(3)?);
    Ok(movement::scatter_value::<D>(value, dim, &index, &mut copy_of_self(call)?)?)
}

fn select_scatter<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (source, mut out) = (call.tensor(1)?, copy_of_self(call)?);
    let slot = views::selected(out.layout(), call.int(2)?, call.int(3)?)?;
    Error::ShapeMismatch.unless(slot.shape() == source.shape())?;
    Ok(cast::<D>(&source, &mut out.with_layout(slot)?)?)
}

fn masked_select(call: &mut Call<'_>) -> Result<()> {
    let (input, mask) = (call.tensor(0)?, call.tensor(1)?);
    let mut out = call.out(&[movement::masked_len(&input, &mask)?])?;
    Ok(movement::masked_select(&input, &mask, &mut out)?)
}

fn masked_scatter(call: &mut Call<'_>) -> Result<()> {
    let (input, mask, source) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    let mut out = call.out(&common_shape(input.shape(), mask.shape())?)?;
    copy(&input, &mut out)?;
    Ok(movement::masked_scatter(&source, &mask, &mut out)?)
}

fn nonzero(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    let mut out = call.out(&[movement::count_set(&input)?, input.shape().rank()])?;
    Ok(movement::nonzero(&input, &mut out)?)
}
