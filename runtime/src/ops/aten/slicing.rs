//! Copies that take part of a tensor, reorder it or repeat it.

use rushlight_kernels::index::{Dims, Slice};
use rushlight_kernels::movement;
use rushlight_kernels::movement::cast;
use rushlight_kernels::tensor::{self, DType, DTypes, Shape, TensorMut};
use rushlight_kernels::{Error, dispatch};

use super::operands::copy_of_self;
use crate::error::in_place;
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

family! {
    "aten::slice_copy.Tensor_out"(Tensor, Int, OptScalar, OptScalar, Int, Out) =>
        |call| sliced(call, |args, shape| along(args, shape, 1));
    "aten::narrow_copy.out"(Tensor, Int, Int, Int, Out) => |call| {
        sliced(call, |args, shape| {
            Ok(Slice::narrow(shape, args.int(1)?, args.int(2)?, args.int(3)?)?)
        })
    };
    "aten::flip.out"(Tensor, Ints, Out) => |call| {
        sliced(call, |args, shape| {
            Ok(Slice::flip(shape, Dims::new(args.dims(1)?, shape.len())?)?)
        })
    };
    "aten::slice_scatter.out"(Tensor, Tensor, Int, OptScalar, OptScalar, Int, Out) =>
        slice_scatter::<D>, in_place();
    "rushlight::slice.out"(Tensor, Ints, Ints, Ints, Ints, Out) =>
        |call| sliced(call, |args, shape| onnx(args, shape, 1));
    "rushlight::slice_grad.out"(Tensor, Ints, Ints, Ints, Ints, Ints, Out) => slice_grad;
    "aten::permute_copy.out"(Tensor, Ints, Out) =>
        |call| by_list(call, movement::permute_shape, movement::permute);
    "aten::expand_copy.out"(Tensor, Ints, Unused, Out) =>
        |call| by_list(call, movement::expand_shape, |input, _, out| movement::expand(input, out));
    "aten::repeat.out"(Tensor, Ints, Out) =>
        |call| by_list(call, movement::repeat_shape, |input, _, out| movement::repeat(input, out));
    "aten::repeat_interleave.Tensor_out"(Tensor, OptScalar, Out)
        for DTypes::of(&[DType::I32, DType::I64]) => repeat_interleave::<D>;
}

/// The slice that `dim, start, end, step` describe, from position `at` on.
pub(crate) fn along(args: &Args<'_>, shape: &[usize], at: usize) -> Result<Slice> {
    let (start, end) = (args.optional(at + 1, Args::int)?, args.optional(at + 2, Args::int)?);
    Ok(Slice::along(shape, args.int(at)?, start, end, args.int(at + 3)?)?)
}

/// The slice that `starts, ends, axes, steps` describe, from position `at` on.
pub(crate) fn onnx(args: &Args<'_>, shape: &[usize], at: usize) -> Result<Slice> {
    let (starts, ends) = (args.dims(at)?, args.dims(at + 1)?);
    Ok(Slice::onnx(shape, &starts, &ends, &args.dims(at + 2)?, &args.dims(at + 3)?)?)
}

fn sliced(call: &mut Call<'_>, slice: fn(&Args<'_>, &[usize]) -> Result<Slice>) -> Result<()> {
    let (mut input, mut out) = Default::default();
    let input = call.tensor_in(0, &mut input)?;
    let slice = slice(call, input.shape());
    let slice = in_place(&slice)?;
    Ok(movement::slice(input, slice, call.out_in(slice.output_shape(), &mut out)?)?)
}

fn slice_scatter<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (values, mut out) = (call.tensor(1)?, copy_of_self(call)?);
    let slice = along(call, out.shape(), 2)?;
    Error::ShapeMismatch.unless(values.shape() == slice.output_shape())?;
    let part = slice.layout(out.layout())?;
    Ok(cast::<D>(&values, &mut out.with_layout(part)?)?)
}

fn slice_grad(call: &mut Call<'_>) -> Result<()> {
    let (grad, shape) = (call.tensor(0)?, movement::views::shape_of(&call.dims(1)?)?);
    Ok(movement::slice_grad(&grad, &onnx(call, &shape, 2)?, &mut call.out(&shape)?)?)
}

/// Sizes the output by `shape` from the input and an `int[]`, and runs `kernel` on the three.
#[inline(always)]
fn by_list(
    call: &mut Call<'_>,
    shape: impl FnOnce(&[usize], &[i64]) -> rushlight_kernels::Result<Shape>,
    kernel: impl FnOnce(
        &tensor::Tensor<'_>,
        &[i64],
        &mut TensorMut<'_>,
    ) -> rushlight_kernels::Result<()>,
) -> Result<()> {
    let (mut input, mut out, mut list) = Default::default();
    let (input, list) = (call.tensor_in(0, &mut input)?, call.dims_in(1, &mut list)?);
    let shape = shape(input.shape(), list);
    let out = call.out_in(shape.as_ref().map_err(|&error| error)?, &mut out)?;
    Ok(kernel(input, list, out)?)
}

fn repeat_interleave<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (repeats, promised) = (call.tensor(0)?, call.optional(1, Args::int_as::<usize>)?);
    Error::ShapeMismatch.unless(repeats.shape().rank() == 1)?;
    dispatch!(D, repeats.dtype(), I in [i32, i64] => {
        let repeats = repeats.data::<I>()?;
        let shape = movement::repeat_interleave_shape(&[repeats.len()], repeats, 0)?;
        Error::InvalidArgument.unless(promised.is_none_or(|len| len == shape.numel()))?;
        Ok(movement::repeated_positions(repeats, &mut call.out(&shape)?)?)
    })
}
