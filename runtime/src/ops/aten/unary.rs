//! Elementwise operators of one tensor, activations among them.

use rushlight_kernels::Error;
use rushlight_kernels::elementwise::functions::*;
use rushlight_kernels::elementwise::{self as kernels, Operator as Function, map};
use rushlight_kernels::movement::{copy, dropout, fill};
use rushlight_kernels::tensor::{DTypes, Scalar, resolve_dim};

use super::operands::{elementwise, exactly};
use crate::ops::Kind::{self, Out, Tensor};
use crate::ops::family::family;
use crate::ops::{Args, Call, Operator, Result};

family! {
    + plain::<D, Abs>("aten::abs.out");
    + plain::<D, Acos>("aten::acos.out");
    + plain::<D, Acosh>("aten::acosh.out");
    + plain::<D, Asin>("aten::asin.out");
    + plain::<D, Asinh>("aten::asinh.out");
    + plain::<D, Atan>("aten::atan.out");
    + plain::<D, Atanh>("aten::atanh.out");
    + plain::<D, Ceil>("aten::ceil.out");
    + plain::<D, Cos>("aten::cos.out");
    + plain::<D, Cosh>("aten::cosh.out");
    + plain::<D, Erf>("aten::erf.out");
    + plain::<D, Exp>("aten::exp.out");
    + plain::<D, Expm1>("aten::expm1.out");
    + plain::<D, Floor>("aten::floor.out");
    + plain::<D, IsInf>("aten::isinf.out");
    + plain::<D, IsNan>("aten::isnan.out");
    + plain::<D, Log>("aten::log.out");
    + plain::<D, Log10>("aten::log10.out");
    + plain::<D, Log1p>("aten::log1p.out");
    + plain::<D, Log2>("aten::log2.out");
    + plain::<D, LogicalNot>("aten::logical_not.out");
    + plain::<D, Neg>("aten::neg.out");
    + plain::<D, Reciprocal>("aten::reciprocal.out");
    + plain::<D, Relu>("aten::relu.out");
    + plain::<D, Round>("aten::round.out");
    + plain::<D, Rsqrt>("aten::rsqrt.out");
    + plain::<D, Sigmoid>("aten::sigmoid.out");
    + plain::<D, Sign>("aten::sign.out");
    + plain::<D, Sin>("aten::sin.out");
    + plain::<D, Sinh>("aten::sinh.out");
    + plain::<D, Sqrt>("aten::sqrt.out");
    + plain::<D, Tan>("aten::tan.out");
    + plain::<D, Tanh>("aten::tanh.out");
    + plain::<D, Trunc>("aten::trunc.out");
    + plain::<D, Conj>("aten::_conj_physical.out");
    + plain::<D, Conj>("aten::_conj_copy.out");
    "aten::bitwise_not.out"(Tensor, Out) for BitwiseXor::DTYPES => invert::<D>, in_place();
    + with::<D, LeakyRelu>("aten::leaky_relu.out", &[Tensor, Kind::Scalar, Out]);
    + with::<D, Elu>("aten::elu.out", &[Tensor, Kind::Scalar, Kind::Scalar, Kind::Scalar, Out]);
    "aten::hardtanh.out"(Tensor, Scalar, Scalar, Out) for DTypes::NUMBER => hardtanh::<D>,
        in_place();
    "aten::gelu.out"(Tensor, Str, Out) for Gelu::DTYPES => gelu::<D>, in_place();
    "aten::logit.out"(Tensor, OptScalar, Out) for Logit::DTYPES => logit::<D>, in_place();
    "aten::glu.out"(Tensor, Int, Out) for Gate::DTYPES => glu::<D>;
    "aten::native_dropout.out"(Tensor, Float, OptScalar, Out, Out) for DTypes::FLOAT =>
        native_dropout::<D>;
}

const fn plain<const D: u32, F: Function>(name: &'static str) -> Operator {
    with::<D, F>(name, &[Tensor, Out])
}

/// The scalars between the tensor and the output are the function's parameters.
const fn with<const D: u32, F: Function>(name: &'static str, kinds: &'static [Kind]) -> Operator {
    Operator::new(name, kinds, |call| {
        elementwise(call, &[0], |args, operands, out| {
            Ok(map::<D, F>(operands, &parameters(args)?, out)?)
        })
    })
    .for_dtypes(F::DTYPES)
    .in_place()
}

fn parameters(args: &Args<'_>) -> Result<heapless::Vec<Scalar, 3>> {
    let mut parameters = heapless::Vec::new();
    for position in 1..args.len().saturating_sub(1) {
        let _ = parameters.push(args.scalar(position)?);
    }
    Ok(parameters)
}

fn invert<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |_, operands, out| {
        let [input] = exactly(operands)?;
        Ok(kernels::invert::<D>(input, out)?)
    })
}

fn hardtanh<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |args, operands, out| {
        let [input] = exactly(operands)?;
        Ok(kernels::hardtanh::<D>(input, [args.scalar(1)?, args.scalar(2)?], out)?)
    })
}

fn gelu<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |args, operands, out| match args.string(1)? {
        b"none" => Ok(map::<D, Gelu>(operands, &[], out)?),
        b"tanh" => Ok(map::<D, GeluTanh>(operands, &[], out)?),
        _ => Err(Error::InvalidArgument.into()),
    })
}

fn logit<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |args, operands, out| {
        let eps = args.optional(1, Args::float)?.filter(|&eps| eps >= 0.0);
        Ok(kernels::logit::<D>(operands, eps, out)?)
    })
}

fn glu<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    let dim = resolve_dim(call.int(1)?, input.shape().rank())?;
    let shape = input.shape().with_size(dim, input.shape().size(dim)? / 2)?;
    Ok(kernels::glu::<D>(&input, dim, &mut call.out(&shape)?)?)
}

fn native_dropout<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, p) = (call.tensor(0)?, call.float(1)?);
    let (mut out, mut kept) =
        (call.out(input.shape())?, call.output(1)?.into_tensor(input.shape())?);
    if call.optional(2, Args::bool)? == Some(false) {
        fill::<D>(Scalar::Bool(true), &mut kept)?;
        return Ok(copy(&input, &mut out)?);
    }
    Ok(dropout::<D>((&input).into(), p, &mut || call.random(), &mut out, &mut kept)?)
}
