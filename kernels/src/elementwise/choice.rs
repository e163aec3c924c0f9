//! The choice of the loop that runs an elementwise operator.

use super::buffered::{self, Codecs, Kernel};
use super::number::{Float, Integer};
use super::operator::{IN_F32, INTEGRAL, Job, Operator, Parameters, Values, Yields};
use super::promotion::common_dtype;
use super::{Operand, complex, direct, magnitude};
use crate::tensor::{DType, DTypes, Element, Scalar, TensorMut};
use crate::{Error, Result};

const IN_I32: DTypes = {
    use DType::*;
    DTypes::of(&[Bool, U8, I8, U16, I16, I32])
};
const IN_I64: DTypes = DTypes::of(&[DType::U32, DType::I64]);

/// Runs `O` on the operands, broadcast to `out`. The dtypes of all tensors are in the mask `D`.
pub fn map<const D: u32, O: Operator>(
    operands: &[Operand<'_>],
    parameters: &[Scalar],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    map_as::<D, O>(common_dtype(operands, out)?, operands, parameters, out)
}

/// Whether the operands of an operator, with tensors of `mask`, can compute in one of `dtypes`.
const fn reaches<O: Operator>(mask: u32, dtypes: DTypes) -> bool {
    let mut mask = DTypes::from_bits(mask);
    // A scalar can raise the operands to a dtype that no tensor has, unless the result has it.
    if matches!(O::YIELDS, Yields::Bool | Yields::Any) {
        mask = mask.with(DType::F32).with(DType::I64);
    }
    let needs_float = matches!(O::YIELDS, Yields::Float) && INTEGRAL.intersects(dtypes);
    !needs_float && DTypes::from_bits(mask.bits() & O::DTYPES.bits()).intersects(dtypes)
}

/// As [`map`], with the operands meeting in `common`.
pub fn map_as<const D: u32, O: Operator>(
    common: DType,
    operands: &[Operand<'_>],
    parameters: &[Scalar],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let job =
        &mut Job { operands, parameters, common, result: common, keeps_scalar: O::KEEPS_SCALAR };
    job.check(O::DTYPES, O::YIELDS, out.dtype())?;
    if const { O::IS_MAGNITUDE && DTypes::from_bits(D).contains(DType::Complex64) }
        && let [Operand::Tensor(input)] = operands
        && (input.dtype(), out.dtype()) == (DType::Complex64, DType::F32)
    {
        magnitude::run(input, out)
    } else if const { O::UNROLLED > 0 && DTypes::from_bits(D).contains(DType::F32) }
        && direct::run(job, out, direct::rows::<O>)?
    {
        Ok(())
    } else if const { reaches::<O>(D, IN_F32) } && IN_F32.contains(job.common) {
        through::<D, f32>(job, out, floats::<O, f32>)
    } else if const { reaches::<O>(D, DTypes::of(&[DType::F64])) } && job.common == DType::F64 {
        through::<D, f64>(job, out, floats::<O, f64>)
    } else if const { reaches::<O>(D, IN_I32) } && IN_I32.contains(job.common) {
        through::<D, i32>(job, out, integers::<O, i32>)
    } else if const { reaches::<O>(D, IN_I64) } && IN_I64.contains(job.common) {
        through::<D, i64>(job, out, integers::<O, i64>)
    } else if const { reaches::<O>(D, DTypes::of(&[DType::U64])) } && job.common == DType::U64 {
        through::<D, u64>(job, out, integers::<O, u64>)
    } else if const { reaches::<O>(D, DTypes::COMPLEX) } && DTypes::COMPLEX.contains(job.common) {
        complex::run::<D>(job, out, O::complex)
    } else {
        Err(Error::UnsupportedDtype)
    }
}

fn through<const D: u32, C: Element>(
    job: &Job<'_>,
    out: &mut TensorMut<'_>,
    kernel: Kernel<C>,
) -> Result<()> {
    buffered::run(job, out, kernel, &Codecs::of::<D>())
}

fn floats<O: Operator, F: Float>(
    &[a, b, c]: &Values<&[F]>,
    parameters: &Parameters<F>,
    out: &mut [F],
) -> Option<()> {
    for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *out = O::float([a, b, c], parameters);
    }
    Some(())
}

fn integers<O: Operator, I: Integer>(
    &[a, b, c]: &Values<&[I]>,
    parameters: &Parameters<I>,
    out: &mut [I],
) -> Option<()> {
    for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *out = O::integer([a, b, c], parameters)?;
    }
    Some(())
}
