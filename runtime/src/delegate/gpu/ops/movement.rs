//! Copies, casts and fills. An operator that only gives a view costs no dispatch where the view is
//! already dense in its output's dim order.

use rushlight_kernels::index::{Dims, Slice};
use rushlight_kernels::movement::{expand_shape, padded_shape, repeat_shape, views};
use rushlight_kernels::tensor::{DimOrder, Layout, Scalar, resolve_dim};

use crate::delegate::gpu::call::{Call, Outputs, Table, only};
use crate::delegate::gpu::stream::DECLINED;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;
use crate::ops::aten::copies::shape_giver;
use crate::ops::aten::slicing::{along, onnx};

pub const OPERATORS: Table = &[
    (&["aten::_to_copy.out", "dim_order_ops::_to_dim_order_copy.out"], |call| {
        converted(call, &call.tensor(0)?)
    }),
    (&["aten::copy.out", "aten::fill.Tensor_out"], |call| assigned(call, 0)),
    (&["aten::copy_"], |call| assigned(call, shape_giver(call)?)),
    (
        &[
            "aten::alias_copy.out",
            "aten::clone.out",
            "aten::detach_copy.out",
            "aten::lift_fresh_copy.out",
            "dim_order_ops::_clone_dim_order.out",
        ],
        |call| only(call.tensor(0)?),
    ),
    (&["aten::view_copy.out"], |call| {
        let input = call.gpu.contiguous(&call.tensor(0)?)?;
        only(input.reshaped(&views::reshaped(input.numel(), &call.dims(1)?)?)?)
    }),
    (&["aten::unsqueeze_copy.out"], |call| {
        viewed(call, |it| Ok(it.unsqueeze(resolve_dim(call.int(1)?, it.rank() + 1)?)?))
    }),
    (&["aten::squeeze_copy.dim_out"], |call| {
        viewed(call, |it| Ok(views::squeezed(it, &[call.int(1)?])?))
    }),
    (&["aten::squeeze_copy.dims_out"], |call| {
        viewed(call, |it| Ok(views::squeezed(it, &call.dims(1)?)?))
    }),
    (&["aten::transpose_copy.int_out"], |call| {
        viewed(call, |it| Ok(views::transposed(it, call.int(1)?, call.int(2)?)?))
    }),
    (&["aten::t_copy.out"], |call| {
        DECLINED.unless(call.info(0)?.rank() <= 2)?;
        viewed(call, |it| Ok(views::transposed(it, 0, -1)?))
    }),
    (&["aten::select_copy.int_out"], |call| {
        viewed(call, |it| Ok(views::selected(it, call.int(1)?, call.int(2)?)?))
    }),
    (&["aten::diagonal_copy.out"], |call| {
        viewed(call, |it| Ok(views::diagonal(it, call.int(1)?, call.int(2)?, call.int(3)?)?))
    }),
    (&["aten::unfold_copy.out"], |call| {
        viewed(call, |it| Ok(views::unfolded(it, call.int(1)?, call.int(2)?, call.int(3)?)?))
    }),
    (&["aten::permute_copy.out"], |call| viewed(call, |it| permuted(it, &call.dims(1)?))),
    (&["aten::expand_copy.out"], |call| {
        viewed(call, |it| Ok(it.broadcast_to(&expand_shape(it.shape(), &call.dims(1)?)?)?))
    }),
    (&["aten::slice_copy.Tensor_out"], |call| sliced(call, |shape| along(call, shape, 1))),
    (&["rushlight::slice.out"], |call| sliced(call, |shape| onnx(call, shape, 1))),
    (&["aten::narrow_copy.out"], |call| {
        sliced(call, |shape| Ok(Slice::narrow(shape, call.int(1)?, call.int(2)?, call.int(3)?)?))
    }),
    (&["aten::flip.out"], |call| {
        sliced(call, |shape| Ok(Slice::flip(shape, Dims::new(call.dims(1)?, shape.len())?)?))
    }),
    (&["aten::split_with_sizes_copy.out"], split),
    (&["aten::repeat.out"], repeat),
    (&["aten::cat.out"], concatenate),
    (&["aten::constant_pad_nd.out"], pad),
    (&["aten::full.out"], |call| filled(call, &views::shape_of(&call.dims(0)?)?, call.scalar(1)?)),
    (&["aten::full_like.out", "aten::fill.Scalar_out"], |call| {
        filled(call, call.info(0)?.layout()?.shape(), call.scalar(1)?)
    }),
    (&["aten::scalar_tensor.out"], |call| filled(call, &[], call.scalar(0)?)),
];

/// The second argument, broadcast to the shape of the one at position `like`.
fn assigned(call: &Call<'_>, like: usize) -> Outputs {
    let (source, target) = (call.tensor(1)?, call.info(like)?.layout()?);
    converted(call, &source.view(source.layout.broadcast_to(target.shape())?))
}

fn converted(call: &Call<'_>, source: &Tensor) -> Outputs {
    let out = call.output(0)?;
    only(call.gpu.arrange(source, out.dtype(), out.dim_order())?)
}

fn viewed(call: &Call<'_>, view: impl FnOnce(&Layout) -> Result<Layout>) -> Outputs {
    let input = call.tensor(0)?;
    only(input.view(view(&input.layout)?))
}

fn sliced(call: &Call<'_>, slice: impl FnOnce(&[usize]) -> Result<Slice>) -> Outputs {
    viewed(call, |layout| Ok(slice(layout.shape())?.layout(layout)?))
}

fn permuted(layout: &Layout, dims: &[i64]) -> Result<Layout> {
    let order = dims.iter().map(|&dim| Ok(resolve_dim(dim, layout.rank())? as u8));
    Ok(layout.permute(DimOrder::new(&order.collect::<Result<Vec<_>>>()?)?)?)
}

fn filled(call: &Call<'_>, shape: &[usize], value: Scalar) -> Outputs {
    let out = call.allocate(shape)?;
    call.gpu.fill(value, &out).and_then(|()| only(out))
}

fn split(call: &Call<'_>) -> Outputs {
    let input = call.tensor(0)?;
    let (dim, mut start, mut parts) = (resolve_dim(call.int(2)?, input.rank())?, 0, Vec::new());
    for len in call.ints(1)?.iter() {
        let len = usize::try_from(len?).map_err(|_| DECLINED)?;
        parts.push(input.view(input.layout.narrow(dim, start, len, 1)?).into());
        start += len;
    }
    DECLINED.unless(start == input.layout.shape().size(dim)?).map(|()| parts)
}

/// Each dimension is split in two, of which the outer has stride 0 in the input.
fn repeat(call: &Call<'_>) -> Outputs {
    let input = call.tensor(0)?;
    let out = call.allocate(&repeat_shape(input.layout.shape(), &call.dims(1)?)?)?;
    DECLINED.unless(out.dtype == input.dtype)?;
    let added = std::iter::repeat_n((1, 0), out.rank().saturating_sub(input.rank()));
    let axes = added.chain(input.layout.axes()).zip(out.layout.axes());
    let (from, to): (Vec<_>, Vec<_>) = axes
        .flat_map(|((size, from), (whole, to))| {
            [((whole / size, 0), (whole / size, to * size as isize)), ((size, from), (size, to))]
        })
        .filter(|((size, _), _)| *size != 1)
        .unzip();
    let source = input.view(Layout::from_axes(from, input.layout.offset())?);
    call.gpu.copy_into(&source, &out.view(Layout::from_axes(to, 0)?)).and_then(|()| only(out))
}

fn concatenate(call: &Call<'_>) -> Outputs {
    // As in PyTorch, parts of shape `[0]` are ignored whatever the rank of the others.
    let mut parts = call.tensors(0)?;
    parts.retain(|part| part.shape() != [0]);
    let first = parts.first().ok_or(DECLINED)?.layout.shape();
    let dim = resolve_dim(call.int(1)?, first.rank())?;
    let lens = parts.iter().map(|part| Ok(part.layout.shape().size(dim)?));
    let lens = lens.collect::<Result<Vec<_>>>()?;
    let (out, mut start) = (call.allocate(&first.with_size(dim, lens.iter().sum())?)?, 0);
    for (part, len) in parts.iter().zip(lens) {
        let region = out.view(out.layout.narrow(dim, start, len, 1)?);
        DECLINED.unless(region.shape() == part.shape())?;
        call.gpu.copy_into(part, &region)?;
        start += len;
    }
    only(out)
}

/// Fills the result, then copies over it what negative amounts leave of the input.
fn pad(call: &Call<'_>) -> Outputs {
    let (input, amounts) = (call.tensor(0)?, call.ints(1)?.iter().collect::<Result<Vec<_>>>()?);
    let out = call.allocate(&padded_shape(input.layout.shape(), &amounts)?)?;
    DECLINED.unless(out.dtype == input.dtype)?;
    let (mut kept, mut inner) = (input.layout.clone(), out.layout.clone());
    for (dim, amounts) in (0..input.rank()).rev().zip(amounts.as_chunks::<2>().0) {
        let [before, after] = amounts.map(|amount| amount.min(0).unsigned_abs() as usize);
        let len = input.shape()[dim].checked_sub(before.saturating_add(after)).ok_or(DECLINED)?;
        kept = kept.narrow(dim, before, len, 1)?;
        inner = inner.narrow(dim, amounts[0].max(0) as usize, len, 1)?;
    }
    call.gpu.fill(call.scalar(2)?, &out)?;
    call.gpu.copy_into(&input.view(kept), &out.view(inner)).and_then(|()| only(out))
}
