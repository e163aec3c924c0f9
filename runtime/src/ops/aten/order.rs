//! Sorting, the greatest `k`, and distinct elements.

use rushlight_kernels::order::{self, Direction, Unique};
use rushlight_kernels::tensor::{DTypes, Selected, resolve_dim};

use crate::ops::family::family;
use crate::ops::scratch::{bytes_for, words};
use crate::ops::{Args, Call, Result};

family! {
    "aten::sort.values"(Tensor, Int, Bool, Out, Out) for DTypes::REAL => |call| sort::<D>(call, 1),
        with_scratch(|args, _| line_scratch(args, 0, args.int(1)?));
    // Every sort is stable, and every `topk` sorted.
    "aten::sort.values_stable"(Tensor, Unused, Int, Bool, Out, Out) for DTypes::REAL =>
        |call| sort::<D>(call, 2), with_scratch(|args, _| line_scratch(args, 0, args.int(2)?));
    "aten::topk.values"(Tensor, Int, Int, Bool, Unused, Out, Out) for DTypes::REAL => topk::<D>,
        // `k` may be computed while the method runs, but the output has its upper bound.
        with_scratch(|args, _| line_scratch(args, 5, args.int(2)?));
    "aten::_unique2.out"(Tensor, Unused, Bool, Bool, Out, Out, Out) for DTypes::REAL =>
        |call| sorted::<D>(call, None, [call.bool(2)?, call.bool(3)?]),
        with_scratch(|args, _| bytes_for(args.info(0)?.numel()));
    "aten::unique_dim.out"(Tensor, Int, Unused, Bool, Bool, Out, Out, Out) for DTypes::REAL =>
        |call| sorted::<D>(call, Some(call.int(1)?), [true; 2]),
        with_scratch(|args, _| line_scratch(args, 0, args.int(1)?));
    "aten::unique_consecutive.out"(Tensor, Bool, Bool, OptScalar, Out, Out, Out) for DTypes::REAL =>
        consecutive::<D>;
}

/// Scratch for the longest line along `dim` that the tensor at `position` can have.
fn line_scratch(args: &Args<'_>, position: usize, dim: i64) -> Result<usize> {
    let shape = args.info(position)?.shape();
    let len = order::sort_scratch_len(&shape, dim)?;
    bytes_for(if args.bound(position)?.is_some() { len.max(shape.numel()) } else { len })
}

fn direction(descending: bool) -> Direction {
    if descending { Direction::Descending } else { Direction::Ascending }
}

/// `at` is the position of `dim`, which `descending` follows.
fn sort<const D: u32>(call: &mut Call<'_>, at: usize) -> Result<()> {
    let (dim, descending) = (call.int(at)?, call.bool(at + 1)?);
    first::<D>(call, order::sort_scratch_len(&call.info(0)?.shape(), dim)?, dim, descending)
}

fn topk<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    first::<D>(call, call.int_as(1)?, call.int(2)?, call.bool(3)?)
}

fn first<const D: u32>(call: &mut Call<'_>, k: usize, dim: i64, descending: bool) -> Result<()> {
    let input = Selected::<D, _>(&call.tensor(0)?);
    let mut shape = input.0.shape().clone();
    if shape.rank() > 0 {
        shape = shape.with_size(resolve_dim(dim, shape.rank())?, k)?;
    }
    let (values, indices) = (&mut call.out(&shape)?, &mut call.output(1)?.into_tensor(&shape)?);
    Ok(order::topk(&input, k, dim, direction(descending), values, indices, words(call)?)?)
}

fn sorted<const D: u32>(call: &mut Call<'_>, dim: Option<i64>, wanted: [bool; 2]) -> Result<()> {
    let input = Selected::<D, _>(&call.tensor(0)?);
    let unique = Unique::sorted(&input, dim, words(call)?)?;
    write(call, &unique, wanted)
}

fn consecutive<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let input = Selected::<D, _>(&call.tensor(0)?);
    let dim = call.optional(3, Args::int)?;
    // Along a dimension, PyTorch fills all three outputs whatever is asked for.
    let wanted = [call.bool(1)? || dim.is_some(), call.bool(2)? || dim.is_some()];
    write(call, &Unique::consecutive(&input, dim)?, wanted)
}

fn write(call: &mut Call<'_>, unique: &Unique<'_>, [inverse, counts]: [bool; 2]) -> Result<()> {
    unique.values(&mut call.out(&unique.values_shape())?)?;
    if inverse {
        unique.inverse(&mut call.output(1)?.into_tensor(unique.inverse_shape())?)?;
    } else {
        call.leave_empty(1)?;
    }
    if counts {
        unique.counts(&mut call.output(2)?.into_tensor(&[unique.len()])?)?;
    } else {
        call.leave_empty(2)?;
    }
    Ok(())
}
