//! Copies and casts: of a whole tensor, of a view of one, and of several joined or split.

use rushlight_kernels::Error;
use rushlight_kernels::elementwise::{Operand, part_of};
use rushlight_kernels::movement::cast;
use rushlight_kernels::movement::{Join, Shuffle, copy, copy_reshaped, views};
use rushlight_kernels::tensor::{self, DTypes, Layout, resolve_dim};

use super::operands::{elementwise, exactly};
use crate::ops::Kind::{self, Int, Out, Tensor, Unused};
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

const UNARY: &[Kind] = &[Tensor, Out];
const ALONG: &[Kind] = &[Tensor, Int, Out];
// The output's own dtype and dim order say all that the two options could.
const FORMATTED: &[Kind] = &[Tensor, Unused, Unused, Out];

family! {
    "dim_order_ops::_to_dim_order_copy.out": FORMATTED => converted::<D>, in_place();
    "aten::_to_copy.out": FORMATTED => converted::<D>, in_place();
    "dim_order_ops::_clone_dim_order.out": FORMATTED => cloned, in_place();
    "aten::clone.out"(Tensor, Unused, Out) => cloned, in_place();
    "aten::alias_copy.out": UNARY => cloned, in_place();
    "aten::detach_copy.out": UNARY => cloned, in_place();
    "aten::lift_fresh_copy.out": UNARY => cloned, in_place();
    "et_copy::_h2d_copy.out": UNARY => cloned, in_place();
    "et_copy::_d2h_copy.out": UNARY => cloned, in_place();
    "aten::copy.out"(Tensor, Tensor, Unused, Out) => assign::<D>, in_place();
    "aten::copy_"(InOut, Tensor, Bool) => overwrite::<D>, in_place();
    "aten::fill.Tensor_out"(Tensor, Tensor, Out) => assign::<D>, in_place();
    "aten::view_copy.out"(Tensor, Ints, Out) => reshape;
    "aten::unsqueeze_copy.out": ALONG => |call| {
        viewed(call, |args, layout| {
            Ok(layout.unsqueeze(resolve_dim(args.int(1)?, layout.rank() + 1)?)?)
        })
    };
    "aten::squeeze_copy.dim_out": ALONG =>
        |call| viewed(call, |args, layout| Ok(views::squeezed(layout, &[args.int(1)?])?));
    "aten::squeeze_copy.dims_out"(Tensor, Ints, Out) =>
        |call| viewed(call, |args, layout| Ok(views::squeezed(layout, &args.dims(1)?)?));
    "aten::t_copy.out": UNARY => |call| {
        viewed(call, |_, layout| {
            Error::ShapeMismatch.unless(layout.rank() <= 2)?;
            Ok(views::transposed(layout, 0, -1)?)
        })
    };
    "aten::transpose_copy.int_out"(Tensor, Int, Int, Out) => |call| {
        viewed(call, |args, layout| {
            Ok(views::transposed(layout, args.int(1)?, args.int(2)?)?)
        })
    };
    "aten::select_copy.int_out"(Tensor, Int, Int, Out) => |call| {
        viewed(call, |args, layout| {
            Ok(views::selected(layout, args.int(1)?, args.int(2)?)?)
        })
    };
    "aten::diagonal_copy.out"(Tensor, Int, Int, Int, Out) => |call| {
        viewed(call, |args, layout| {
            Ok(views::diagonal(layout, args.int(1)?, args.int(2)?, args.int(3)?)?)
        })
    };
    "aten::unfold_copy.out"(Tensor, Int, Int, Int, Out) => |call| {
        viewed(call, |args, layout| {
            Ok(views::unfolded(layout, args.int(1)?, args.int(2)?, args.int(3)?)?)
        })
    };
    "aten::as_strided_copy.out"(Tensor, Ints, Ints, OptScalar, Out) => |call| {
        viewed(call, |args, _| {
            let offset = args.optional(3, Args::int)?.unwrap_or(0);
            Ok(views::restrided(&args.dims(1)?, &args.dims(2)?, offset)?)
        })
    };
    "aten::view_as_real_copy.out": UNARY for DTypes::COMPLEX => as_real;
    "aten::pixel_shuffle.out": ALONG => |call| shuffle(call, Shuffle::ToSpace);
    "aten::pixel_unshuffle.out": ALONG => |call| shuffle(call, Shuffle::ToDepth);
    "aten::cat.out"(Tensors, Int, Out) => |call| join::<D>(call, false);
    "aten::stack.out"(Tensors, Int, Out) => |call| join::<D>(call, true);
    "aten::unbind_copy.int_out"(Tensor, Int, Outs) => unbind;
    "aten::split_copy.Tensor_out"(Tensor, Int, Int, Outs) => split;
    "aten::split_with_sizes_copy.out"(Tensor, Ints, Int, Outs) => split_with_sizes;
}

fn converted<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |_, operands, out| match exactly(operands)? {
        [Operand::Tensor(input)] => Ok(cast::<D>(input, out)?),
        _ => Ok(()),
    })
}

fn cloned(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |_, operands, out| match exactly(operands)? {
        [Operand::Tensor(input)] => Ok(copy(input, out)?),
        _ => Ok(()),
    })
}

/// The second argument, broadcast to the shape of the first.
fn assign<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    assign_as::<D>(call, 0)
}

/// As [`assign`], in place.
fn overwrite<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    assign_as::<D>(call, shape_giver(call)?)
}

/// The position of the argument whose shape `copy_` keeps. `scan` starts its carry with a `copy_`,
/// before the carry has a shape; so of two dynamic tensors with one upper bound, it is the source.
pub(crate) fn shape_giver(args: &Args<'_>) -> Result<usize> {
    let bound = args.bound(0)?;
    Ok(usize::from(bound.is_some() && bound == args.bound(1)?))
}

/// The second argument, broadcast to the shape of the one at position `like`.
fn assign_as<const D: u32>(call: &mut Call<'_>, like: usize) -> Result<()> {
    let (target, source) = (call.info(like)?.layout()?, call.info(1)?);
    let mut out = call.out(target.shape())?;
    if call.is_output(1)? {
        let same = source.dtype() == out.dtype() && source.layout()?.shape() == out.shape();
        return crate::ErrorKind::Overlap.unless(same);
    }
    Ok(cast::<D>(&call.tensor(1)?, &mut out)?)
}

fn reshape(call: &mut Call<'_>) -> Result<()> {
    let (mut input, mut out) = Default::default();
    let input = call.tensor_in(0, &mut input)?;
    let shape = views::reshaped(input.layout().numel(), &call.dims(1)?)?;
    Ok(copy_reshaped(input, call.out_in(&shape, &mut out)?)?)
}

/// Copies a view of the first argument.
fn viewed(call: &mut Call<'_>, view: fn(&Call<'_>, &Layout) -> Result<Layout>) -> Result<()> {
    let (mut input, mut out) = Default::default();
    let input = call.tensor_in(0, &mut input)?;
    let view = input.with_layout(view(call, input.layout())?)?;
    Ok(copy(&view, call.out_in(view.shape(), &mut out)?)?)
}

fn as_real(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    Error::UnsupportedDtype.unless(DTypes::COMPLEX.contains(input.dtype()))?;
    let layout = views::as_parts(input.layout())?;
    let parts = tensor::Tensor::from_bytes(part_of(input.dtype()), input.bytes(), layout)?;
    Ok(copy(&parts, &mut call.out(parts.shape())?)?)
}

fn shuffle(call: &mut Call<'_>, shuffle: Shuffle) -> Result<()> {
    let (input, factor) = (call.tensor(0)?, call.int(1)?);
    Ok(shuffle.run(&input, factor, &mut call.out(&shuffle.shape(input.shape(), factor)?)?)?)
}

fn join<const D: u32>(call: &mut Call<'_>, stack: bool) -> Result<()> {
    let list = call.list(0)?;
    let parts = &|i| list.tensor(i).map_err(|_| Error::InvalidArgument);
    let join = Join { parts, count: list.len(), dim: call.int(1)?, stack };
    Ok(join.run::<D>(&mut call.out(&join.shape()?)?)?)
}

fn unbind(call: &mut Call<'_>) -> Result<()> {
    viewed(call, |call, layout| {
        let dim = resolve_dim(call.int(1)?, layout.rank())?;
        Error::OutputShape.unless(call.list(2)?.len() == layout.shape().size(dim)?)?;
        Ok(layout.select(dim, call.part())?)
    })
}

fn split(call: &mut Call<'_>) -> Result<()> {
    viewed(call, |call, layout| {
        let (len, dim) = (call.int(1)?, resolve_dim(call.int(2)?, layout.rank())?);
        let size = layout.shape().size(dim)?;
        Error::InvalidArgument.unless(len > 0 || len == 0 && size == 0)?;
        let len = len.min(size as i64).max(1) as usize;
        Error::OutputShape.unless(call.list(3)?.len() == size.div_ceil(len).max(1))?;
        let start = call.part() * len;
        Ok(layout.narrow(dim, start, len.min(size - start), 1)?)
    })
}

fn split_with_sizes(call: &mut Call<'_>) -> Result<()> {
    viewed(call, |call, layout| {
        let (sizes, dim) = (call.ints(1)?, resolve_dim(call.int(2)?, layout.rank())?);
        Error::OutputShape.unless(call.list(3)?.len() == sizes.len())?;
        let len = usize::try_from(sizes.get(call.part())?).map_err(|_| Error::InvalidArgument)?;
        let start = call.claim(len);
        let is_last = call.part() + 1 == sizes.len();
        Error::ShapeMismatch
            .unless(!is_last || start.checked_add(len) == layout.shape().get(dim).copied())?;
        Ok(layout.narrow(dim, start, len, 1)?)
    })
}
