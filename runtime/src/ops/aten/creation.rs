//! Operators that make a tensor. Its dtype and dim order are those that the program gives the output.

use rushlight_kernels::movement::{self, arange_len, fill, views};
use rushlight_kernels::tensor::{self, DTypes, TensorMut};

use crate::ops::Kind::{Ints, Out, Scalar, Tensor, Unused};
use crate::ops::{Call, Operator, Result};

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const {
        &[
            Operator::new("aten::full.out", &[Ints, Scalar, Out], |call| {
                full::<D>(call, call.scalar(1)?)
            }),
            Operator::new("aten::ones.out", &[Ints, Out], |call| full::<D>(call, 1.into())),
            Operator::new("aten::zeros.out", &[Ints, Out], zeros),
            // Zeros, so that no result depends on what the arena held before.
            Operator::new("aten::empty.out", &[Ints, Unused, Out], zeros),
            Operator::new("dim_order_ops::_empty_dim_order.out", &[Ints, Unused, Out], zeros),
            Operator::new("aten::full_like.out", &[Tensor, Scalar, Unused, Out], full_like::<D>),
            Operator::new("aten::fill.Scalar_out", &[Tensor, Scalar, Out], full_like::<D>),
            Operator::new("aten::scalar_tensor.out", &[Scalar, Out], |call| {
                Ok(fill::<D>(call.scalar(0)?, &mut call.out(&[])?)?)
            }),
            Operator::new("aten::arange.out", &[Scalar, Out], |call| {
                arange::<D>(call, [0.into(), call.scalar(0)?, 1.into()])
            })
            .for_dtypes(DTypes::NUMBER),
            Operator::new("aten::arange.start_out", &[Scalar, Scalar, Scalar, Out], |call| {
                arange::<D>(call, [call.scalar(0)?, call.scalar(1)?, call.scalar(2)?])
            })
            .for_dtypes(DTypes::NUMBER),
            Operator::new("aten::rand.out", &[Ints, Out], |call| {
                let mut out = sized(call)?;
                Ok(movement::uniform::<D>(&mut || call.random(), &mut out)?)
            })
            .for_dtypes(DTypes::FLOAT),
            Operator::new("aten::randn.out", &[Ints, Out], |call| {
                let mut out = sized(call)?;
                Ok(movement::normal::<D>(&mut || call.random(), &mut out)?)
            })
            .for_dtypes(DTypes::FLOAT),
        ]
    }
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
