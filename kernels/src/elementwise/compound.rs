//! Operators that choose among the table's functions by their arguments, or take several passes.

use super::functions::*;
use super::{Operand, common_dtype, map, map_as};
use crate::tensor::{DType, DTypes, Scalar, Tensor, TensorMut};
use crate::{Error, Result};

fn is_16_bit_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

fn is_one(scalar: Scalar) -> bool {
    // Bits are compared so that a board without double precision needs no library call.
    match scalar {
        Scalar::Float(value) => value.to_bits() == 1f64.to_bits(),
        _ => matches!(scalar, Scalar::Int(1) | Scalar::Bool(true)),
    }
}

/// `a + alpha * b`.
pub fn add_scaled<const D: u32>(
    [a, b]: [Operand<'_>; 2],
    alpha: Scalar,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    if is_one(alpha) {
        return map::<D, Add>(&[a, b], &[], out);
    }
    let common = common_dtype(&[a, b], out)?;
    let integral = common.is_integer() || common == DType::Bool;
    Error::InvalidArgument.unless(!integral || !matches!(alpha, Scalar::Float(_)))?;
    map_as::<D, AddScaled>(common, &[a, b, alpha.into()], &[], out)
}

/// `a - alpha * b`.
pub fn sub_scaled<const D: u32>(
    operands: [Operand<'_>; 2],
    alpha: Scalar,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    match alpha {
        _ if is_one(alpha) => map::<D, Sub>(&operands, &[], out),
        Scalar::Int(alpha) => add_scaled::<D>(operands, alpha.wrapping_neg().into(), out),
        Scalar::Float(alpha) => add_scaled::<D>(operands, (-alpha).into(), out),
        Scalar::Bool(_) => Err(Error::InvalidArgument),
    }
}

/// `a / b`, rounded towards zero.
pub fn truncated_quotient<const D: u32>(
    operands: [Operand<'_>; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    // PyTorch rounds the quotient of two tensors to 16 bits first, which can make it whole.
    if const { DTypes::from_bits(D).intersects(DTypes::of(&[DType::F16, DType::BF16])) }
        && is_16_bit_float(common_dtype(&operands, out)?)
        && !operands[1].is_single(out.layout())
    {
        map::<D, Div>(&operands, &[], out)?;
        return map::<D, Trunc>(&[Operand::Output], &[], out);
    }
    map::<D, DivTrunc>(&operands, &[], out)
}

/// `base` to the power `exponent`. The common scalar exponents need no logarithm.
pub fn power<const D: u32>(operands: [Operand<'_>; 2], out: &mut TensorMut<'_>) -> Result<()> {
    let common = common_dtype(&operands, out)?;
    if let [base, Operand::Scalar(exponent)] = operands {
        let (base, float) = (&[base], common.is_float());
        match exponent.to::<f64>() {
            2.0 => return map_as::<D, Square>(common, base, &[], out),
            3.0 if float => return map_as::<D, Cube>(common, base, &[], out),
            0.5 if common != DType::F16 => return map_as::<D, Sqrt>(common, base, &[], out),
            -0.5 if common != DType::F16 => return map_as::<D, Rsqrt>(common, base, &[], out),
            -1.0 if float => return map_as::<D, Reciprocal>(common, base, &[], out),
            exponent => {
                let valid = |[_, greatest]: [i64; 2]| (0.0..=greatest as f64).contains(&exponent);
                Error::InvalidArgument.unless(common.limits().is_none_or(valid))?;
            }
        }
    }
    map_as::<D, Pow>(common, &operands, &[], out)
}

/// Holds `input` between the bounds, of which there is at least one.
pub fn clamp<const D: u32>(
    input: Operand<'_>,
    mut bounds: [Option<Operand<'_>>; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    // An integer bound beyond the dtype's range must not wrap: it has no effect, or cannot be met.
    if let Some([least, greatest]) =
        input.dtype(out.dtype()).limits().filter(|_| out.dtype().is_integer())
    {
        if let [Some(Operand::Scalar(Scalar::Int(low))), _] = &mut bounds {
            Error::ValueOutOfRange.unless(*low <= greatest)?;
            *low = least.max(*low);
        }
        if let [_, Some(Operand::Scalar(Scalar::Int(high)))] = &mut bounds {
            Error::ValueOutOfRange.unless(*high >= least)?;
            *high = greatest.min(*high);
        }
    }
    let number = |bound: Option<Operand<'_>>, absent: f32| match bound {
        Some(Operand::Scalar(bound)) => Some(bound).filter(|bound| !bound.to::<f32>().is_nan()),
        Some(_) => None,
        None => Some(Scalar::Float(absent.into())),
    };
    let numbers = (number(bounds[0], f32::NEG_INFINITY), number(bounds[1], f32::INFINITY));
    match (bounds, numbers) {
        ([None, None], _) => Err(Error::InvalidArgument),
        (_, (Some(low), Some(high))) if input.dtype(out.dtype()).is_float() => {
            map::<D, Hardtanh>(&[input], &[low, high], out)
        }
        ([Some(low), None], _) => map::<D, Maximum>(&[input, low], &[], out),
        ([None, Some(high)], _) => map::<D, Minimum>(&[input, high], &[], out),
        ([Some(low), Some(high)], _) => map::<D, Clamp>(&[input, low, high], &[], out),
    }
}

/// `hardtanh`, which casts its bounds to the dtype of `input`.
pub fn hardtanh<const D: u32>(
    input: Operand<'_>,
    [low, high]: [Scalar; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let float = input.dtype(out.dtype()).is_float();
    let bound = |bound: Scalar| Some(if float { bound.into() } else { bound.to::<i64>().into() });
    clamp::<D>(input, [bound(low), bound(high)], out)
}

/// The inverse of the sigmoid, of values held at least `eps` from 0 and 1.
pub fn logit<const D: u32>(
    operands: &[Operand<'_>],
    eps: Option<f64>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let bounds = eps.map_or([f64::NEG_INFINITY, f64::INFINITY], |eps| match out.dtype() {
        DType::F64 => [eps, 1.0 - eps],
        _ => [eps, (1.0 - eps as f32).into()],
    });
    map::<D, Logit>(operands, &bounds.map(Scalar::Float), out)
}

/// Flips every bit of an integer, or a bool.
pub fn invert<const D: u32>(input: Operand<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    if input.dtype(out.dtype()) == DType::Bool {
        map::<D, BitwiseXor>(&[input, true.into()], &[], out)
    } else {
        map::<D, BitwiseNot>(&[input], &[], out)
    }
}

/// The first half of `input` along `dim`, times the sigmoid of the second half.
pub fn glu<const D: u32>(input: &Tensor<'_>, dim: usize, out: &mut TensorMut<'_>) -> Result<()> {
    let size = input.shape().size(dim)?;
    Error::ShapeMismatch.unless(size % 2 == 0)?;
    let half = |start| input.with_layout(input.layout().narrow(dim, start, size / 2, 1)?);
    map::<D, Gate>(&[(&half(0)?).into(), (&half(size / 2)?).into()], &[], out)
}
