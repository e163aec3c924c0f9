//! The int8 operators that no `cortex_m` one rounds alike: conversions, sums, PReLU, quotients,
//! resizing, and functions of rows. `docs/format.md` describes their arguments.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{
    self, Integer, OutputRange, Prelu, Quotient, Requantization, Rescaling, Sampling, Softmax, Sum,
};
use rushlight_kernels::tensor::{DType, DTypes, Element};

use super::broadcast;
use crate::ops::cortex_m::elementwise::output_like;
use crate::ops::cortex_m::image::{self, CHANNELS_LAST};
use crate::ops::family::{INT8, family};
use crate::ops::{Args, Call, Result};

family! {
    "rushlight::quantize.v1"(Tensor, Float, Int, Out) for DTypes::of(&[DType::F32]) =>
        quantize::<D>;
    "rushlight::requantize.v1"(Tensor, Int, Int, Int, Int, Int, Out)
        for DTypes::of(&[DType::I8, DType::I16, DType::I32]) => requantize::<D>;
    "rushlight::quantized_sum.v1"(Tensor, Int, Int, Int, Int, Int, Int, Out) for INT8 => sum,
        with_scratch(|args, _| Ok(Sum::scratch_bytes(args.int_as(2)?)));
    "rushlight::quantized_prelu.v1"(Tensor, Tensor, Int, Int, Int, Int, Int, Int, Int, Out)
        for INT8 => prelu;
    "rushlight::quantized_div.v1"(Tensor, Tensor, Int, Int, Int, Int, Int, Int, Int, Out)
        for INT8 => quotient;
    "rushlight::quantized_resize.v1"(Tensor, Ints, Ints, Ints, Out) for INT8 => resize;
    "rushlight::quantized_softmax.v1"(Tensor, Int, Int, Int, Bool, Out) for INT8 => softmax;
    "rushlight::quantized_l2_norm.v1"(Tensor, Int, Out) for INT8 => l2_normalize;
}

/// The multiplier at `position`, and the shift after it.
pub(super) fn scale(args: &Args<'_>, position: usize) -> Result<Requantization> {
    Ok(Requantization { multiplier: args.int_as(position)?, shift: args.int_as(position + 1)? })
}

/// The zero point at `position`, and the minimum and the maximum after it.
pub(super) fn range(args: &Args<'_>, position: usize) -> Result<OutputRange> {
    let mut words = [0; 3];
    args.words(position, &mut words)?;
    Ok(OutputRange::new(words[0], words[1], words[2])?)
}

pub(super) const fn has_int16<const D: u32>() -> bool {
    DTypes::from_bits(D).contains(DType::I16)
}

/// The dtype of the output at `position`, which is also the first.
fn output_dtype(args: &Args<'_>, position: usize) -> Result<DType> {
    Ok(args.info(position)?.dtype())
}

fn quantize<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, scale, zero_point) = (call.raw(0)?, call.float(1)? as f32, call.int_as(2)?);
    let (info, input) = (input.info(), input.data()?);
    Ok(if has_int16::<D>() && output_dtype(call, 3)? == DType::I16 {
        quantized::quantize_by_division::<i16>(scale, zero_point, input, output_like(call, info)?)
    } else {
        quantized::quantize_by_division::<i8>(scale, zero_point, input, output_like(call, info)?)
    }?)
}

fn requantize<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    fn between<I: Integer + Element, O: Integer + Element>(call: &mut Call<'_>) -> Result<()> {
        let rescaling = Rescaling {
            input_zero_point: call.int_as(1)?,
            headroom: call.int_as(2)?,
            requantization: scale(call, 3)?,
            output_zero_point: call.int_as(5)?,
        };
        let input = call.raw(0)?;
        let output = output_like(call, input.info())?;
        Ok(quantized::requantize::<I, O>(&rescaling, input.data()?, output)?)
    }
    fn from<const D: u32, I: Integer + Element>(call: &mut Call<'_>) -> Result<()> {
        match output_dtype(call, 6)? {
            DType::I16 if has_int16::<D>() => between::<I, i16>(call),
            DType::I32 => between::<I, i32>(call),
            _ => between::<I, i8>(call),
        }
    }
    match call.info(0)?.dtype() {
        DType::I16 if has_int16::<D>() => from::<D, i16>(call),
        DType::I32 => from::<D, i32>(call),
        _ => from::<D, i8>(call),
    }
}

fn sum(call: &mut Call<'_>) -> Result<()> {
    let layer = Sum {
        terms: call.int_as(1)?,
        inner: call.int_as(2)?,
        input_zero_point: call.int_as(3)?,
        requantization: scale(call, 4)?,
        output_zero_point: call.int_as(6)?,
    };
    let output = call.output(0)?.into_data()?;
    Ok(quantized::sum(&layer, call.data(0)?, output, call.scratch())?)
}

fn prelu(call: &mut Call<'_>) -> Result<()> {
    let layer = Prelu {
        zero_points: [call.int_as(2)?, call.int_as(3)?],
        positive: scale(call, 4)?,
        negative: scale(call, 6)?,
        output: OutputRange::new(call.int_as(8)?, -128, 127)?,
    };
    broadcast::run(call, 1, &|operands, out| quantized::prelu(&layer, operands, out))
}

fn quotient(call: &mut Call<'_>) -> Result<()> {
    let zero_points = [call.int_as(2)?, call.int_as(3)?];
    let layer = Quotient { zero_points, requantization: scale(call, 4)?, output: range(call, 6)? };
    broadcast::run(call, 1, &|operands, out| quantized::quotient(&layer, operands, out))
}

fn resize(call: &mut Call<'_>) -> Result<()> {
    let [batch, height, width, channels] = image::sizes(&call.info(0)?, CHANNELS_LAST)?;
    let sizes: [usize; 2] = call.int_array(1)?;
    let (starts, steps): ([i64; 2], [i64; 2]) = (call.int_array(2)?, call.int_array(3)?);
    let axis = |at: usize, input| Sampling {
        input,
        output: sizes[at],
        start: starts[at],
        step: steps[at],
    };
    let output = image::output(call, CHANNELS_LAST, [batch, sizes[0], sizes[1], channels])?;
    let axes = [axis(0, height), axis(1, width)];
    Ok(quantized::resize_bilinear(&axes, channels, call.data(0)?, output)?)
}

/// The length of a row of the input, its elements, and those of the output.
fn rows<'a, T: Element>(call: &mut Call<'a>) -> Result<(usize, &'a [i8], &'a mut [T])> {
    let info = &call.info(0)?;
    Error::UnsupportedLayout.unless(info.is_contiguous())?;
    let length = info.sizes().last().map_or(1, |&size| size as usize);
    Ok((length, call.data(0)?, output_like(call, info)?))
}

fn softmax(call: &mut Call<'_>) -> Result<()> {
    let layer = Softmax { scale: scale(call, 1)?, least_difference: call.int_as(3)? };
    if call.bool(4)? {
        let (length, input, output) = rows(call)?;
        return Ok(quantized::log_softmax(&layer, length, input, output)?);
    }
    let (length, input, output) = rows(call)?;
    Ok(quantized::softmax_to_int16(&layer, length, input, output)?)
}

fn l2_normalize(call: &mut Call<'_>) -> Result<()> {
    let (length, input, output) = rows(call)?;
    Ok(quantized::l2_normalize(call.int_as(1)?, length, input, output)?)
}
