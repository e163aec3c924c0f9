//! Elementwise operators of two or three operands, which broadcast and promote.

use rushlight_kernels::Error;
use rushlight_kernels::elementwise::functions::*;
use rushlight_kernels::elementwise::{self as kernels, Operand, Operator as Function, map};
use rushlight_kernels::movement::fill;
use rushlight_kernels::tensor::{DType, DTypes};

use super::operands::{elementwise, exactly};
use crate::ops::Kind::{self, Out, Scalar, Tensor};
use crate::ops::family::family;
use crate::ops::{Args, Call, Operator, Result};

const TENSORS: &[Kind] = &[Tensor, Tensor, Out];
const SCALAR: &[Kind] = &[Tensor, Scalar, Out];
const SCALED: &[Kind] = &[Tensor, Tensor, Scalar, Out];
const SCALED_SCALAR: &[Kind] = &[Tensor, Scalar, Scalar, Out];

family! {
    "aten::add.out": SCALED for Add::DTYPES => add::<D>, in_place();
    "aten::add.Scalar_out": SCALED_SCALAR for Add::DTYPES => add::<D>, in_place();
    "aten::sub.out": SCALED for Sub::DTYPES => |call| sub::<D>(call, &[0, 1]), in_place();
    "aten::sub.Scalar_out": SCALED_SCALAR for Sub::DTYPES => |call| sub::<D>(call, &[0, 1]),
        in_place();
    "aten::rsub.Scalar_out": SCALED_SCALAR for Sub::DTYPES => |call| sub::<D>(call, &[1, 0]),
        in_place();
    + plain::<D, Mul>("aten::mul.out", TENSORS);
    + plain::<D, Mul>("aten::mul.Scalar_out", SCALAR);
    + plain::<D, Div>("aten::div.out", TENSORS);
    + plain::<D, Div>("aten::div.Scalar_out", SCALAR);
    + plain::<D, DivFloor>("aten::floor_divide.out", TENSORS);
    + plain::<D, Atan2>("aten::atan2.out", TENSORS);
    + plain::<D, Maximum>("aten::maximum.out", TENSORS);
    + plain::<D, Minimum>("aten::minimum.out", TENSORS);
    + plain::<D, LogicalAnd>("aten::logical_and.out", TENSORS);
    + plain::<D, LogicalOr>("aten::logical_or.out", TENSORS);
    + plain::<D, LogicalXor>("aten::logical_xor.out", TENSORS);
    + plain::<D, Fmod>("aten::fmod.Tensor_out", TENSORS);
    + plain::<D, Fmod>("aten::fmod.Scalar_out", SCALAR);
    + plain::<D, Remainder>("aten::remainder.Tensor_out", TENSORS);
    + plain::<D, Remainder>("aten::remainder.Scalar_out", SCALAR);
    + plain::<D, Eq>("aten::eq.Tensor_out", TENSORS);
    + plain::<D, Eq>("aten::eq.Scalar_out", SCALAR);
    + plain::<D, Ne>("aten::ne.Tensor_out", TENSORS);
    + plain::<D, Ne>("aten::ne.Scalar_out", SCALAR);
    + plain::<D, Lt>("aten::lt.Tensor_out", TENSORS);
    + plain::<D, Lt>("aten::lt.Scalar_out", SCALAR);
    + plain::<D, Le>("aten::le.Tensor_out", TENSORS);
    + plain::<D, Le>("aten::le.Scalar_out", SCALAR);
    + plain::<D, Gt>("aten::gt.Tensor_out", TENSORS);
    + plain::<D, Gt>("aten::gt.Scalar_out", SCALAR);
    + plain::<D, Ge>("aten::ge.Tensor_out", TENSORS);
    + plain::<D, Ge>("aten::ge.Scalar_out", SCALAR);
    + plain::<D, BitwiseAnd>("aten::bitwise_and.Tensor_out", TENSORS);
    + plain::<D, BitwiseAnd>("aten::bitwise_and.Scalar_out", SCALAR);
    + plain::<D, BitwiseOr>("aten::bitwise_or.Tensor_out", TENSORS);
    + plain::<D, BitwiseOr>("aten::bitwise_or.Scalar_out", SCALAR);
    + plain::<D, BitwiseXor>("aten::bitwise_xor.Tensor_out", TENSORS);
    + plain::<D, BitwiseXor>("aten::bitwise_xor.Scalar_out", SCALAR);
    + plain::<D, ShiftLeft>("aten::bitwise_left_shift.Tensor_out", TENSORS);
    + plain::<D, ShiftLeft>("aten::bitwise_left_shift.Tensor_Scalar_out", SCALAR);
    + plain::<D, ShiftRight>("aten::bitwise_right_shift.Tensor_out", TENSORS);
    + plain::<D, ShiftRight>("aten::bitwise_right_shift.Tensor_Scalar_out", SCALAR);
    "aten::div.out_mode"(Tensor, Tensor, Str, Out) for DivFloor::DTYPES => divide::<D>, in_place();
    "aten::div.Scalar_mode_out"(Tensor, Scalar, Str, Out) for DivFloor::DTYPES => divide::<D>,
        in_place();
    "aten::pow.Tensor_Tensor_out": TENSORS for Pow::DTYPES => power::<D>, in_place();
    "aten::pow.Tensor_Scalar_out": SCALAR for Pow::DTYPES => power::<D>, in_place();
    + plain::<D, Pow>("aten::pow.Scalar_out", &[Scalar, Tensor, Out]);
    "aten::clamp.out"(Tensor, OptScalar, OptScalar, Out) for Clamp::DTYPES => clamp::<D>,
        in_place();
    "aten::clamp.Tensor_out"(Tensor, OptTensor, OptTensor, Out) for Clamp::DTYPES => clamp::<D>,
        in_place();
    "aten::where.self_out"(Tensor, Tensor, Tensor, Out) => select::<D>, in_place();
    "aten::masked_fill.Scalar_out": SCALED => masked_fill::<D>, in_place();
    "aten::bucketize.Tensor_out"(Tensor, Tensor, Bool, Bool, Out) for DTypes::REAL =>
        bucketize::<D>;
    "aten::bucketize.Scalar_out"(Scalar, Tensor, Bool, Bool, Out) for DTypes::REAL =>
        bucketize::<D>;
    "aten::allclose.out"(Tensor, Tensor, Float, Float, Bool, Unused, Out) for DTypes::REAL =>
        allclose::<D>;
}

const fn plain<const D: u32, F: Function>(name: &'static str, kinds: &'static [Kind]) -> Operator {
    Operator::new(name, kinds, |call| {
        elementwise(call, &[0, 1], |_, operands, out| {
            Ok(map::<D, F>(&exactly::<2>(operands)?, &[], out)?)
        })
    })
    .for_dtypes(F::DTYPES)
    .in_place()
}

fn add<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1], |args, operands, out| {
        Ok(kernels::add_scaled::<D>(exactly(operands)?, args.scalar(2)?, out)?)
    })
}

fn sub<const D: u32>(call: &mut Call<'_>, positions: &[usize]) -> Result<()> {
    elementwise(call, positions, |args, operands, out| {
        Ok(kernels::sub_scaled::<D>(exactly(operands)?, args.scalar(2)?, out)?)
    })
}

fn divide<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1], |args, operands, out| {
        let operands = exactly(operands)?;
        Ok(match args.optional(2, Args::string)? {
            None => map::<D, Div>(&operands, &[], out),
            Some(b"trunc") => kernels::truncated_quotient::<D>(operands, out),
            Some(b"floor") => map::<D, DivFloor>(&operands, &[], out),
            Some(_) => Err(Error::InvalidArgument),
        }?)
    })
}

fn power<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1], |_, operands, out| Ok(kernels::power::<D>(exactly(operands)?, out)?))
}

fn clamp<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1, 2], |args, operands, out| {
        let (input, bounds) = match *operands {
            [input, low, high] => (input, [Some(low), Some(high)]),
            [input, high] if args.is_none(1) => (input, [None, Some(high)]),
            [input, low] => (input, [Some(low), None]),
            _ => return Err(Error::InvalidArgument.into()),
        };
        Ok(kernels::clamp::<D>(input, bounds, out)?)
    })
}

fn select<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1, 2], |_, operands, out| {
        Ok(kernels::choose::<D>(exactly(operands)?, None, out)?)
    })
}

fn masked_fill<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[1, 2, 0], |_, operands, out| {
        let operands: [Operand<'_>; 3] = exactly(operands)?;
        Ok(kernels::choose::<D>(operands, Some(operands[2].dtype(out.dtype())), out)?)
    })
}

fn bucketize<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |args, operands, out| {
        let [input] = exactly(operands)?;
        Ok(kernels::bucketize::<D>(input, &args.tensor(1)?, args.bool(3)?, out)?)
    })
}

fn allclose<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let tolerances = [call.float(2)?, call.float(3)?];
    let close =
        kernels::allclose::<D>(&call.tensor(0)?, &call.tensor(1)?, tolerances, call.bool(4)?)?;
    let mut out = call.output(0)?;
    Error::DtypeMismatch.unless(out.dtype() == DType::Bool)?;
    Ok(fill::<D>(close.into(), &mut out.tensor()?)?)
}
