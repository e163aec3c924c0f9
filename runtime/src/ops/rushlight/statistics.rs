//! The int8 operators that divide by a sum: softmax, normalization and averages of windows.
//! Their tensors are row-major.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{
    HiddenRows, Normalization, OutputRange, Requantization, TabledSoftmax, WindowAverage,
};
use rushlight_kernels::tensor::cast_elements_mut;

use crate::TensorInfo;
use crate::ops::Kind::{self, Int, OptTensor, Out, Tensor};
use crate::ops::cortex_m::image::{self, NHWC};
use crate::ops::family::{INT8, family};
use crate::ops::scratch::bytes_for;
use crate::ops::{Args, Call, Result};

/// `input, weights, mask, hidden_rows, zero_point, multiplier, shift, min, max, out`
const SOFTMAX: &[Kind] = &[Tensor, Tensor, OptTensor, Int, Int, Int, Int, Int, Int, Out];

/// `input, weights, step, octave, zero_point, min, max, out`
const LOG_SOFTMAX: &[Kind] = &[Tensor, Tensor, Int, Int, Int, Int, Int, Out];

/// `input, gains, offsets, groups, epsilon, fraction, min, max, out`
const NORMALIZE: &[Kind] = &[Tensor, Tensor, Tensor, Int, Int, Int, Int, Int, Out];

/// `input, rows, columns, input_zero_point, zero_point, multiplier, shift, min, max, out`
const AVERAGE: &[Kind] = &[Tensor, Tensor, Tensor, Int, Int, Int, Int, Int, Int, Out];

family! {
    "rushlight::softmax.v1": SOFTMAX for INT8 => softmax;
    "rushlight::log_softmax.v1": LOG_SOFTMAX for INT8 => log_softmax;
    "rushlight::normalize.v1": NORMALIZE for INT8 => normalize;
    "rushlight::average_pool.v1": AVERAGE for INT8 => average,
        with_scratch(|args, _| bytes_for(image::sizes(&args.info(0)?, NHWC)?[3]));
}

fn row_major<'a>(args: &Args<'a>, position: usize) -> Result<TensorInfo<'a>> {
    let info = args.info(position)?;
    Error::UnsupportedLayout.unless(info.is_contiguous())?;
    Ok(info)
}

/// The output's scale and range, from `zero_point, multiplier, shift, min, max` at `first`.
fn output_scale(args: &Args<'_>, first: usize) -> Result<(Requantization, OutputRange)> {
    let mut words = [0; 5];
    args.words(first, &mut words)?;
    let [zero_point, multiplier, shift, min, max] = words;
    Ok((Requantization { multiplier, shift }, OutputRange::new(zero_point, min, max)?))
}

fn weights<'a>(args: &Args<'a>) -> Result<&'a [i32; 256]> {
    row_major(args, 1)?;
    Ok(args.data(1)?.try_into().map_err(|_| Error::ShapeMismatch)?)
}

fn softmax(call: &mut Call<'_>) -> Result<()> {
    const RULES: [HiddenRows; 3] = [HiddenRows::Zero, HiddenRows::Uniform, HiddenRows::Unmasked];
    let rule = *RULES.get(call.int_as::<usize>(3)?).ok_or(Error::InvalidArgument)?;
    let ((scale, output), info) = (output_scale(call, 4)?, call.info(0)?);
    let (layer, input) =
        (TabledSoftmax { weights: weights(call)?, output }, call.tensor(0)?.view()?);
    let mask = call.optional(2, |args, at| Ok(args.tensor(at)?.view()?))?;
    let output = call.int8_output(info.sizes(), info.dim_order())?;
    Ok(layer.probabilities(scale, &input, mask.as_ref().map(|mask| (mask, rule)), output)?)
}

fn log_softmax(call: &mut Call<'_>) -> Result<()> {
    let (info, mut words) = (row_major(call, 0)?, [0; 5]);
    call.words(2, &mut words)?;
    let [step, octave, zero_point, min, max] = words;
    let layer =
        TabledSoftmax { weights: weights(call)?, output: OutputRange::new(zero_point, min, max)? };
    let length = *info.sizes().last().ok_or(Error::ShapeMismatch)? as usize;
    let output = call.int8_output(info.sizes(), info.dim_order())?;
    Ok(layer.logarithms([step, octave], length, call.data(0)?, output)?)
}

fn normalize(call: &mut Call<'_>) -> Result<()> {
    let info = row_major(call, 0)?;
    let &[_, pixels, channels] = info.sizes() else { return Err(Error::ShapeMismatch.into()) };
    let has_channels = |position| call.info(position).is_ok_and(|it| it.sizes() == [channels]);
    Error::ShapeMismatch.unless(has_channels(1) && has_channels(2))?;
    let layer = Normalization {
        pixels: pixels as usize,
        groups: call.int_as(3)?,
        epsilon: call.int_as(4)?,
        gains: call.data(1)?,
        offsets: call.data(2)?,
        fraction: call.int_as(5)?,
        limits: [call.int_as(6)?, call.int_as(7)?],
    };
    let output = call.int8_output(info.sizes(), info.dim_order())?;
    Ok(layer.run(call.data(0)?, output)?)
}

fn average(call: &mut Call<'_>) -> Result<()> {
    let [batch, height, width, channels] = image::sizes(&call.info(0)?, NHWC)?;
    let table = |position| -> Result<&[[i32; 3]]> {
        Error::ShapeMismatch.unless(matches!(row_major(call, position)?.sizes(), [_, 3]))?;
        Ok(call.data(position)?.as_chunks().0)
    };
    let (windows, (scale, output)) = ([table(1)?, table(2)?], output_scale(call, 4)?);
    let pool = WindowAverage {
        image: [height, width],
        windows,
        zero_point: call.int_as(3)?,
        scale,
        output,
    };
    let output = image::output(call, NHWC, [batch, windows[0].len(), windows[1].len(), channels])?;
    let sums = call.scratch().get_mut(..bytes_for(channels)?).ok_or(Error::ScratchTooSmall)?;
    Ok(pool.run(call.data(0)?, output, cast_elements_mut(sums)?)?)
}
