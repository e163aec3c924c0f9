//! The [decoders](Decoder) of convolutions and linear layers.

use bytemuck::{Pod, Zeroable, must_cast, must_cast_ref};
use rushlight_kernels::Error;
use rushlight_kernels::quantized::{
    self, Axis, Convolution, Filter, Linear, OutputRange, Requantization, Window,
};

use super::convolution::Form;
use super::image::{self, Order};
use super::linear;
use crate::ops::decoder::{Constants, Decoder, Operands, Words};
use crate::ops::{Args, Result};

/// Constants are given by their offsets.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ConvolutionWords {
    weights: u32,
    bias: u32,
    multipliers: u32,
    shifts: u32,
    /// For the rows and the columns: input, kernel, stride, dilation, padding before and after.
    axes: [[u16; 6]; 2],
    /// The input's channels, the output's, and the groups.
    channels: [u16; 3],
    input_offset: i16,
    output: [i8; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LinearWords {
    weights: u32,
    bias: u32,
    inputs: u32,
    outputs: u32,
    input_offset: i32,
    weight_offset: i32,
    multiplier: i32,
    shift: i32,
    output: [i8; 4],
    unused: [u32; 4],
}

fn narrow<T: TryFrom<i64>>(value: i64) -> Result<T> {
    Ok(T::try_from(value).map_err(|_| Error::SizeOverflow)?)
}

fn pack_range(range: OutputRange) -> [i8; 4] {
    let [zero_point, min, max] = range.to_array();
    [zero_point, min, max, 0]
}

#[inline(always)]
fn unpack_range([zero_point, min, max, _]: [i8; 4]) -> Result<OutputRange> {
    Ok(OutputRange::new(zero_point.into(), min.into(), max.into())?)
}

/// Fails unless the argument at `position` is the output of so many images.
pub(in crate::ops) fn check_images(
    args: &Args<'_>,
    position: usize,
    order: Order,
    (batch, shape): (usize, &Convolution),
) -> Result<()> {
    let Window { rows, columns } = &shape.window;
    let expected = [batch, rows.output(), columns.output(), shape.output_channels];
    Ok(Error::OutputShape.unless(image::sizes(&args.info(position)?, order)? == expected)?)
}

/// Fails unless the rows of the first argument have `inputs` elements, and the argument at
/// `position` has a row of `outputs` for each.
pub(in crate::ops) fn check_rows(
    args: &Args<'_>,
    position: usize,
    [outputs, inputs]: [usize; 2],
) -> Result<()> {
    let (input, output) = (args.info(0)?, args.info(position)?);
    Error::UnsupportedLayout.unless(input.is_contiguous() && output.is_contiguous())?;
    let ends = input.sizes().split_last().zip(output.sizes().split_last());
    Ok(Error::OutputShape.unless(ends.is_some_and(|((&a, outer), (&b, same))| {
        (a as usize, b as usize) == (inputs, outputs) && outer == same
    }))?)
}

pub(super) const fn convolution<const IS_NHWC: bool, const DEPTHWISE: bool>() -> &'static Decoder {
    const {
        &Decoder {
            decode: |args, output| decode_convolution(Form::of(IS_NHWC, DEPTHWISE), args, output),
            run: |words, operands| {
                let kernel = if DEPTHWISE { quantized::depthwise } else { quantized::convolve };
                run_convolution(must_cast_ref(words), operands, kernel)
            },
        }
    }
}

#[inline(never)]
fn decode_convolution(form: Form, args: &Args<'_>, output: usize) -> Result<Words> {
    let ((batch, shape), constants) = (form.shape(args)?, Constants::of(args));
    let (filter, channels) = (form.filter(args, &shape)?, shape.output_channels);
    check_images(args, output, form.order, (batch, &shape))?;
    let mut words = ConvolutionWords {
        weights: constants.offset(filter.weights, shape.depth().saturating_mul(channels))?,
        bias: constants.optional_offset(filter.bias, channels)?,
        multipliers: constants.offset(filter.multipliers, channels)?,
        shifts: constants.offset(filter.shifts, channels)?,
        input_offset: narrow(filter.input_offset.into())?,
        output: pack_range(filter.output),
        ..Zeroable::zeroed()
    };
    let (rows, columns) = (shape.window.rows.to_array(), shape.window.columns.to_array());
    let sizes = [&rows[..], &columns, &[shape.input_channels, channels, shape.groups]];
    let slots = words.axes.as_flattened_mut().iter_mut().chain(&mut words.channels);
    for (slot, &size) in slots.zip(sizes.into_iter().flatten()) {
        *slot = narrow(size as i64)?;
    }
    Ok(must_cast(words))
}

#[inline(never)]
fn run_convolution(
    words: &ConvolutionWords,
    Operands { constants, input, output, scratch }: Operands<'_>,
    kernel: super::convolution::Kernel,
) -> Result<()> {
    let axis = |&[input, kernel, stride, dilation, before, after]: &[u16; 6]| {
        let padding = [before.into(), after.into()];
        Axis::new(input.into(), kernel.into(), stride.into(), dilation.into(), padding)
    };
    let [inputs, channels, groups] = words.channels;
    let channels = usize::from(channels);
    let shape = Convolution {
        window: Window { rows: axis(&words.axes[0])?, columns: axis(&words.axes[1])? },
        input_channels: inputs.into(),
        output_channels: channels,
        groups: groups.into(),
    };
    let filter = Filter {
        weights: constants.get(words.weights, shape.depth().wrapping_mul(channels))?,
        bias: constants.get(words.bias, channels).ok(),
        multipliers: constants.get(words.multipliers, channels)?,
        shifts: constants.get(words.shifts, channels)?,
        input_offset: words.input_offset.into(),
        output: unpack_range(words.output)?,
    };
    Ok(kernel(&shape, &filter, input, output, scratch)?)
}

pub(super) const LINEAR: &Decoder = &Decoder { decode: decode_linear, run: run_linear };

fn decode_linear(args: &Args<'_>, output: usize) -> Result<Words> {
    let (layer, constants) = (linear::layer(args)?, Constants::of(args));
    check_rows(args, output, [layer.outputs, layer.inputs])?;
    Ok(must_cast(LinearWords {
        weights: constants.offset(layer.weights, layer.inputs.saturating_mul(layer.outputs))?,
        bias: constants.optional_offset(layer.bias, layer.outputs)?,
        inputs: layer.inputs as u32,
        outputs: layer.outputs as u32,
        input_offset: layer.input_offset,
        weight_offset: layer.weight_offset,
        multiplier: layer.requantization.multiplier,
        shift: layer.requantization.shift,
        output: pack_range(layer.output),
        unused: [0; 4],
    }))
}

fn run_linear(words: &Words, operands: Operands<'_>) -> Result<()> {
    let (words, constants): (&LinearWords, _) = (must_cast_ref(words), operands.constants);
    let (inputs, outputs) = (words.inputs as usize, words.outputs as usize);
    let layer = Linear {
        inputs,
        outputs,
        weights: constants.get(words.weights, inputs.wrapping_mul(outputs))?,
        bias: constants.get(words.bias, outputs).ok(),
        input_offset: words.input_offset,
        weight_offset: words.weight_offset,
        requantization: Requantization { multiplier: words.multiplier, shift: words.shift },
        output: unpack_range(words.output)?,
    };
    Ok(quantized::linear(&layer, operands.input, operands.output, operands.scratch)?)
}
