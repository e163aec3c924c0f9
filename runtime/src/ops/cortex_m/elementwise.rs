//! The operators whose output lies in memory as their input does.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::quantized::{self, Multiply, Quantized, Requantization, Softmax, Source};
use rushlight_kernels::tensor::{DType, DTypes, Element, cast_elements_mut, resolve_dim};

use super::add::zero_point;
use crate::TensorInfo;
use crate::ops::{Args, Call, Result};

/// The output, with the sizes of `input` and in its dim order.
pub(in crate::ops) fn output_like<'a, T: Element>(
    call: &mut Call<'a>,
    input: &TensorInfo<'_>,
) -> Result<&'a mut [T]> {
    Ok(cast_elements_mut(call.dense_output(&TensorInfo { dtype: T::DTYPE, ..*input })?)?)
}

type Run = fn(&mut Call<'_>) -> Result<()>;

/// `narrow` for int8 and `wide` for int16, if the mask `D` has it.
#[inline(always)]
fn by_width<const D: u32>(dtype: DType, narrow: Run, wide: Run) -> Result<Run> {
    match dtype {
        DType::I8 => Ok(narrow),
        DType::I16 if const { DTypes::from_bits(D).contains(DType::I16) } => Ok(wide),
        _ => Err(KernelError::UnsupportedDtype.into()),
    }
}

pub(super) fn quantize<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    fn to<T: Element + Quantized>(call: &mut Call<'_>) -> Result<()> {
        let (input, scale, zero_point) = (call.raw(0)?, call.float(1)?, call.int_as(2)?);
        let limits = [call.int_as(3)?, call.int_as(4)?];
        let output = output_like::<T>(call, input.info())?;
        Ok(quantized::quantize(scale, zero_point, limits, input.data()?, output)?)
    }
    by_width::<D>(call.dtype(5)?, to::<i8>, to::<i16>)?(call)
}

pub(super) fn dequantize<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    fn from<T: Element + Quantized>(call: &mut Call<'_>) -> Result<()> {
        let (input, scale, zero_point) = (call.raw(0)?, call.float(1)?, call.int_as(2)?);
        let output = output_like(call, input.info())?;
        Ok(quantized::dequantize(scale, zero_point, input.data::<T>()?, output)?)
    }
    by_width::<D>(call.dtype(5)?, from::<i8>, from::<i16>)?(call)
}

/// The `int` arguments of a multiplication.
pub(in crate::ops) fn numbers(args: &Args<'_>) -> Result<[i32; 5]> {
    let mut numbers = [0; 5];
    args.words(1, &mut numbers[..1])?;
    args.words(3, &mut numbers[1..]).map(|()| numbers)
}

/// The quantization that those [`numbers`] give.
pub(in crate::ops) fn product(
    &[left, right, output, multiplier, shift]: &[i32; 5],
) -> Result<Multiply> {
    Ok(Multiply {
        left_zero_point: zero_point(left)?,
        right_zero_point: zero_point(right)?,
        output_zero_point: zero_point(output)?,
        requantization: Requantization { multiplier, shift },
    })
}

pub(super) fn multiply(call: &mut Call<'_>) -> Result<()> {
    let product = product(&numbers(call)?)?;
    let ([left, right], output) = super::add::operands(call, [0, 2])?;
    Ok(quantized::multiply(&product, left, right, output)?)
}

pub(super) fn divide<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    fn of<T: Element + Quantized>(call: &mut Call<'_>) -> Result<()> {
        let (left, right) = (call.raw(0)?, call.raw(2)?);
        KernelError::ShapeMismatch.unless(left.info().sizes() == right.info().sizes())?;
        KernelError::UnsupportedLayout
            .unless(right.info().has_dim_order(left.info().dim_order()))?;
        let zero_points = [call.int_as(1)?, call.int_as(3)?, call.int_as(4)?];
        let scale = call.float(5)? as f32;
        let output = output_like::<T>(call, left.info())?;
        Ok(quantized::divide(zero_points, scale, left.data()?, right.data()?, output)?)
    }
    by_width::<D>(call.info(0)?.dtype(), of::<i8>, of::<i16>)?(call)
}

pub(super) fn activation(call: &mut Call<'_>) -> Result<()> {
    let info = call.info(0)?;
    let input = if call.is_output(0)? { Source::InPlace } else { Source::Slice(call.data(0)?) };
    KernelError::DtypeMismatch.unless(info.dtype() == DType::I8)?;
    let table = call.data(1)?.try_into().map_err(|_| KernelError::ShapeMismatch)?;
    Ok(quantized::look_up(table, input, output_like(call, &info)?)?)
}

/// The layer, and the length of a row of the input.
#[inline(always)]
pub(super) fn softmax_layer(args: &Args<'_>, info: &TensorInfo<'_>) -> Result<(Softmax, usize)> {
    let mut words = [0; 6];
    args.words(1, &mut words)?;
    let [dim, _, zero_point, multiplier, shift, least_difference] = words;
    let dim = resolve_dim(dim.into(), info.rank())?;
    let size = |dim: usize| info.sizes().get(dim).map_or(1, |&size| size as usize);
    // The elements along `dim` must be neighbours in memory.
    let mut inner = info.dim_order().iter().rev().map(|&dim| usize::from(dim));
    let innermost = inner.find(|&inner| inner == dim || size(inner) != 1).unwrap_or(dim);
    KernelError::UnsupportedLayout.unless(innermost == dim || size(dim) == 1)?;
    KernelError::InvalidQuantization.unless(zero_point == -128)?;
    Ok((Softmax { scale: Requantization { multiplier, shift }, least_difference }, size(dim)))
}

pub(super) fn softmax(call: &mut Call<'_>) -> Result<()> {
    let info = &call.info(0)?;
    let (layer, length) = softmax_layer(call, info)?;
    Ok(quantized::softmax::<{ crate::FULL }>(
        &layer,
        length,
        call.data(0)?,
        output_like(call, info)?,
    )?)
}
