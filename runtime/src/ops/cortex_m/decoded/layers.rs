//! The decoders of convolutions and linear layers.

use bytemuck::{Pod, Zeroable, must_cast, must_cast_ref};
use rushlight_kernels::quantized::{
    self, Convolution, Filter, Linear, Requantization, TransposedAxis, TransposedConvolution,
    zero_point_of,
};

use super::{
    Axes, check_images, check_rows, pack_range, pack_sizes, pack_window, unpack_range,
    unpack_window,
};
use crate::ErrorKind;
use crate::ops::cortex_m::convolution::Form;
use crate::ops::cortex_m::image::{CHANNELS_LAST, NHWC, Order};
use crate::ops::cortex_m::{linear, transposed};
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
    axes: Axes,
    /// The input's channels, the output's, and the groups.
    channels: [u16; 3],
    input_zero_point: [i8; 2],
    output: [i8; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LinearWords {
    weights: u32,
    bias: u32,
    inputs: u32,
    outputs: u32,
    /// Those of the input and of the weights.
    zero_points: [i8; 4],
    multiplier: i32,
    shift: i32,
    output: [i8; 4],
    unused: [u32; 5],
}

impl ConvolutionWords {
    /// `depth` is the number of weights of an output channel.
    fn pack(
        args: &Args<'_>,
        filter: &Filter,
        axes: Axes,
        channels: [usize; 3],
        depth: usize,
    ) -> Result<Words> {
        let (constants, outputs) = (Constants::of(args), channels[1]);
        Ok(must_cast(Self {
            weights: constants.offset(filter.weights, depth.saturating_mul(outputs))?,
            bias: constants.optional_offset(filter.bias, outputs)?,
            multipliers: constants.offset(filter.multipliers, outputs)?,
            shifts: constants.offset(filter.shifts, outputs)?,
            axes,
            channels: pack_sizes(channels)?,
            input_zero_point: [filter.input_zero_point, 0],
            output: pack_range(filter.output),
        }))
    }

    #[inline(always)]
    fn filter<'a>(&self, constants: Constants<'a>, depth: usize) -> Result<Filter<'a>> {
        let outputs = usize::from(self.channels[1]);
        Ok(Filter {
            weights: constants.get(self.weights, depth.wrapping_mul(outputs))?,
            bias: constants.optional(self.bias, outputs)?,
            multipliers: constants.get(self.multipliers, outputs)?,
            shifts: constants.get(self.shifts, outputs)?,
            input_zero_point: self.input_zero_point[0],
            is_folded: false,
            is_regular: false,
            output: unpack_range(self.output)?,
        })
    }
}

pub(in crate::ops) const fn convolution<const IS_NHWC: bool, const DEPTHWISE: bool>()
-> &'static Decoder {
    const {
        &Decoder::new(
            |args, output| decode_convolution(Form::of(IS_NHWC, DEPTHWISE), args, output),
            run_convolution::<DEPTHWISE>,
        )
    }
}

#[inline(never)]
fn decode_convolution(form: Form, args: &Args<'_>, output: usize) -> Result<Words> {
    let (batch, shape) = &form.shape(args)?;
    let Convolution { window, input_channels, output_channels, groups } = *shape;
    let sizes = [*batch, window.rows.output, window.columns.output, output_channels];
    check_images(args, output, form.order, sizes)?;
    let (filter, channels) = (form.filter(args, shape)?, [input_channels, output_channels, groups]);
    ConvolutionWords::pack(args, &filter, pack_window(&window)?, channels, shape.depth())
}

fn run_convolution<const DEPTHWISE: bool>(words: &Words, operands: Operands<'_>) -> Result<()> {
    let words: &ConvolutionWords = must_cast_ref(words);
    let kernel = if DEPTHWISE { quantized::depthwise } else { quantized::convolve };
    let [inputs, outputs, groups] = words.channels;
    let shape = Convolution {
        window: unpack_window(&words.axes)?,
        input_channels: inputs.into(),
        output_channels: outputs.into(),
        groups: groups.into(),
    };
    let (filter, input) = (words.filter(operands.constants, shape.depth())?, operands.input()?);
    Ok(kernel(&shape, &filter, input, operands.output, operands.scratch)?)
}

pub(in crate::ops) const fn transposed<const IS_NHWC: bool>() -> &'static Decoder {
    const {
        &Decoder::new(
            |args, output| {
                decode_transposed(if IS_NHWC { NHWC } else { CHANNELS_LAST }, args, output)
            },
            run_transposed,
        )
    }
}

#[inline(never)]
fn decode_transposed(order: Order, args: &Args<'_>, output: usize) -> Result<Words> {
    let (batch, shape) = &transposed::shape(args, order)?;
    let TransposedConvolution { rows, columns, input_channels, output_channels } = *shape;
    check_images(args, output, order, [*batch, rows.output(), columns.output(), output_channels])?;
    let axes = [pack_sizes(rows.to_array())?, pack_sizes(columns.to_array())?];
    let channels = [input_channels, output_channels, 1];
    ConvolutionWords::pack(args, &transposed::filter(args)?, axes, channels, shape.depth())
}

fn run_transposed(words: &Words, operands: Operands<'_>) -> Result<()> {
    let words: &ConvolutionWords = must_cast_ref(words);
    let axis = |numbers: [u16; 6]| {
        let [input, kernel, stride, dilation, padding, extra] = numbers.map(usize::from);
        TransposedAxis::new(input, kernel, stride, dilation, [padding, extra])
    };
    let shape = TransposedConvolution {
        rows: axis(words.axes[0])?,
        columns: axis(words.axes[1])?,
        input_channels: words.channels[0].into(),
        output_channels: words.channels[1].into(),
    };
    let (filter, input) = (words.filter(operands.constants, shape.depth())?, operands.input()?);
    Ok(quantized::transposed_convolve(&shape, &filter, input, operands.output, operands.scratch)?)
}

pub(in crate::ops) const LINEAR: &Decoder = &Decoder::new(decode_linear, run_linear);

fn decode_linear(args: &Args<'_>, output: usize) -> Result<Words> {
    let (layer, constants) = (linear::layer(args)?, Constants::of(args));
    check_rows(args, output, [layer.outputs, layer.inputs])?;
    Ok(must_cast(LinearWords {
        weights: constants.offset(layer.weights, layer.inputs.saturating_mul(layer.outputs))?,
        bias: constants.optional_offset(layer.bias, layer.outputs)?,
        inputs: layer.inputs as u32,
        outputs: layer.outputs as u32,
        zero_points: [
            zero_point_of(layer.input_offset)?,
            zero_point_of(layer.weight_offset)?,
            0,
            0,
        ],
        multiplier: layer.requantization.multiplier,
        shift: layer.requantization.shift,
        output: pack_range(layer.output),
        unused: [0; 5],
    }))
}

fn run_linear(words: &Words, operands: Operands<'_>) -> Result<()> {
    let (words, constants): (&LinearWords, _) = (must_cast_ref(words), operands.constants);
    let (inputs, outputs) = (words.inputs as usize, words.outputs as usize);
    let layer = Linear {
        inputs,
        outputs,
        weights: constants
            .get(words.weights, inputs.checked_mul(outputs).ok_or(ErrorKind::NoStorage)?)?,
        bias: constants.optional(words.bias, outputs)?,
        input_offset: -i32::from(words.zero_points[0]),
        weight_offset: -i32::from(words.zero_points[1]),
        requantization: Requantization { multiplier: words.multiplier, shift: words.shift },
        output: unpack_range(words.output)?,
    };
    Ok(quantized::linear(&layer, operands.input()?, operands.output, operands.scratch)?)
}
