//! The operators that take any dim order: extrema with broadcasting, padding and transposition.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::index::broadcast::common_shape;
use rushlight_kernels::quantized::{self, Extremum};
use rushlight_kernels::tensor::{DimOrder, MAX_RANK, View, resolve_dim};

use crate::ops::family::{INT8, family};
use crate::ops::{Call, Result};

family! {
    "cortex_m::minimum.out"(Tensor, Tensor, Out) for INT8 =>
        |call| extremum(call, Extremum::Minimum);
    "cortex_m::maximum.out"(Tensor, Tensor, Out) for INT8 =>
        |call| extremum(call, Extremum::Maximum);
    "cortex_m::pad.out"(Tensor, Ints, Ints, Int, Out) for INT8 => pad;
    "cortex_m::transpose.out"(Tensor, Ints, Out) for INT8 => transpose;
}

fn extremum(call: &mut Call<'_>, kind: Extremum) -> Result<()> {
    let (left, right) = (call.tensor(0)?.view()?, call.tensor(1)?.view()?);
    let mut out = call.out(&common_shape(left.shape(), right.shape())?)?;
    Ok(quantized::extremum(kind, &left, &right, &mut out.view_mut()?)?)
}

fn pad(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?.view()?;
    let (shape, value) = (input.shape(), call.int_as(3)?);
    // The exporter lists four pads in NHWC order if the input could be read that way, as one with
    // a single channel or pixel can. Otherwise the last of them belong to its dimensions.
    let channels_last = matches!(**shape, [_, 1, _, _] | [_, _, 1, 1])
        || shape.rank() == 4 && call.info(0)?.dim_order().starts_with(&[0, 2]);
    let absent = 4usize.checked_sub(shape.rank()).ok_or(KernelError::RankTooLarge)?;
    let pads = |position| -> Result<[isize; 4]> {
        let [n, h, w, c] = call.int_array(position)?;
        let pads = if channels_last { [n, c, h, w] } else { [n, h, w, c] };
        KernelError::InvalidArgument.unless(pads.iter().take(absent).all(|&pad| pad == 0))?;
        Ok(pads)
    };
    let (mut kept, mut starts, mut sizes) = (input.layout().clone(), [0; 4], [0; 4]);
    let sides = pads(1)?.into_iter().zip(pads(2)?).skip(absent).zip(shape.iter());
    for (dim, ((before, after), &size)) in sides.enumerate() {
        // A negative pad crops.
        let [first, last] = [before, after].map(|pad| pad.min(0).unsigned_abs());
        let len = size.checked_sub(first.saturating_add(last));
        let len = len.ok_or(KernelError::InvalidArgument)?;
        if len != size {
            kept = kept.narrow(dim, first, len, 1)?;
        }
        let [before, after] = [before, after].map(|pad| pad.max(0) as usize);
        (starts[dim & 3], sizes[dim & 3]) =
            (before, len.saturating_add(before).saturating_add(after));
    }
    let rank = shape.rank().min(4);
    let (kept, mut out) = (View::with_layout(input.data(), kept)?, call.out(&sizes[..rank])?);
    Ok(quantized::pad(&kept, &starts[..rank], value, &mut out.view_mut()?)?)
}

fn transpose(call: &mut Call<'_>) -> Result<()> {
    let (input, mut order) = (call.tensor(0)?.view()?, [0; MAX_RANK]);
    let dims = call.dims(1)?;
    for (slot, &dim) in order.iter_mut().zip(&dims) {
        *slot = resolve_dim(dim, input.shape().rank())? as u8;
    }
    let order = DimOrder::new(order.get(..dims.len()).unwrap_or_default())?;
    let mut out = call.out(input.layout().permute(order)?.shape())?;
    Ok(quantized::transpose(&input, order, &mut out.view_mut()?)?)
}
