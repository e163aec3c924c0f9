//! Operators that make a tensor. Its dtype and dim order are those that the program gives the output.

use rushlight_kernels::movement::{self, arange_len, fill, views};
use rushlight_kernels::tensor::{self, DTypes, TensorMut};

use crate::ops::family::family;
use crate::ops::{Call, Result};

family! {
    "aten::full.out"(Ints, Scalar, Out) => |call| full::<D>(call, call.scalar(1)?);
    "aten::ones.out"(Ints, Out) => |call| full::<D>(call, 1.into());
    "aten::zeros.out"(Ints, Out) => zeros;
    // Zeros, so that no result depends on what the arena held before.
    "aten::empty.out"(Ints, Unused, Out) => zeros;
    "dim_order_ops::_empty_dim_order.out"(Ints, Unused, Out) => zeros;
    "aten::full_like.out"(Tensor, Scalar, Unused, Out) => full_like::<D>;
    "aten::fill.Scalar_out"(Tensor, Scalar, Out) => full_like::<D>;
    "aten::scalar_tensor.out"(Scalar, Out) =>
        |call| Ok(fill::<D>(call.scalar(0)?, &mut call.out(&[])?)?);
    "aten::arange.out"(Scalar, Out) for DTypes::NUMBER =>
        |call| arange::<D>(call, [0.into(), call.scalar(0)?, 1.into()]);
    "aten::arange.start_out"(Scalar, Scalar, Scalar, Out) for DTypes::NUMBER =>
        |call| arange::<D>(call, [call.scalar(0)?, call.scalar(1)?, call.scalar(2)?]);
    "aten::rand.out"(Ints, Out) for DTypes::FLOAT => |call| {
        let mut out = sized(call)?;
        Ok(movement::uniform::<D>(&mut || call.random(), &mut out)?)
    };
    "aten::randn.out"(Ints, Out) for DTypes::FLOAT => |call| {
        let mut out = sized(call)?;
        Ok(movement::normal::<D>(&mut || call.random(), &mut out)?)
    };
}

/// The output, with the sizes in the first argument.
fn sized<'a>(call: &mut Call<'a>) -> Result<TensorMut<'a>> {
    call.out(&views::shape_of(&call.dims(0)?)?)
}

fn full<const D: u32>(call: &mut Call<'_>, value: tensor::Scalar) -> Result<()> {
    Ok(fill::<D>(value, &mut sized(call)?)?)
}

fn zeros(call: &mut Call<'_>) -> Result<()> {
    sized(call)?.parts().0.fill(0);
    Ok(())
}

fn full_like<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (like, value) = (call.info(0)?.layout()?, call.scalar(1)?);
    Ok(fill::<D>(value, &mut call.out(like.shape())?)?)
}

fn arange<const D: u32>(
    call: &mut Call<'_>,
    range @ [start, _, step]: [tensor::Scalar; 3],
) -> Result<()> {
    Ok(movement::arange::<D>(start, step, &mut call.out(&[arange_len(range)?])?)?)
}
