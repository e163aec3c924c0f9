//! Operators that keep a tensor's elements in their order and change its borders.

use rushlight_kernels::Error;
use rushlight_kernels::movement::{self, Border, pad_border, pad_constant, padded_shape};
use rushlight_kernels::tensor::MAX_RANK;

use crate::ops::family::family;
use crate::ops::{Call, Result};

family! {
    "aten::constant_pad_nd.out"(Tensor, Ints, Scalar, Out) => constant::<D>;
    "aten::reflection_pad1d.out"(Tensor, Ints, Out) => |call| border(call, Border::Reflect, 1);
    "aten::reflection_pad2d.out"(Tensor, Ints, Out) => |call| border(call, Border::Reflect, 2);
    "aten::reflection_pad3d.out"(Tensor, Ints, Out) => |call| border(call, Border::Reflect, 3);
    "aten::replication_pad1d.out"(Tensor, Ints, Out) => |call| border(call, Border::Replicate, 1);
    "aten::replication_pad2d.out"(Tensor, Ints, Out) => |call| border(call, Border::Replicate, 2);
    "aten::replication_pad3d.out"(Tensor, Ints, Out) => |call| border(call, Border::Replicate, 3);
    "aten::roll.out"(Tensor, Ints, Ints, Out) => roll;
    "aten::tril.out"(Tensor, Int, Out) => tril;
}

fn amounts(call: &Call<'_>) -> Result<heapless::Vec<i64, { 2 * MAX_RANK }>> {
    let mut amounts = heapless::Vec::new();
    for amount in call.ints(1)?.iter() {
        amounts.push(amount?).map_err(|_| Error::RankTooLarge)?;
    }
    Ok(amounts)
}

fn constant<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, pads, value) = (call.tensor(0)?, amounts(call)?, call.scalar(2)?);
    Ok(pad_constant::<D>(
        &input,
        &pads,
        value,
        &mut call.out(&padded_shape(input.shape(), &pads)?)?,
    )?)
}

fn border(call: &mut Call<'_>, border: Border, dims: usize) -> Result<()> {
    let (input, pads) = (call.tensor(0)?, amounts(call)?);
    Error::InvalidArgument.unless(pads.len() == 2 * dims)?;
    Ok(pad_border(&input, &pads, border, &mut call.out(&padded_shape(input.shape(), &pads)?)?)?)
}

fn roll(call: &mut Call<'_>) -> Result<()> {
    let (input, shifts, dims) = (call.tensor(0)?, call.dims(1)?, call.dims(2)?);
    Ok(movement::roll(&input, &shifts, &dims, &mut call.out(input.shape())?)?)
}

fn tril(call: &mut Call<'_>) -> Result<()> {
    let (input, diagonal) = (call.tensor(0)?, call.int(1)?);
    Ok(movement::tril(&input, diagonal, &mut call.out(input.shape())?)?)
}
