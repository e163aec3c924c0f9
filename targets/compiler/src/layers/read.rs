//! Reads the calls of integer operators as layers. `spell.rs` is the inverse.

use std::sync::Arc;

use rushlight_kernels::chain::{Kind, LayerRecord, StoredConstants};
use rushlight_kernels::quantized::{
    Add, Addend, Axis, Extremum, Multiply, Prelu, Requantization, Rescaling, Sampling, Softmax,
    TransposedAxis, zero_point_of,
};
use rushlight_kernels::tensor::resolve_dim;

use super::spell::INT16_OPERATORS;
use crate::arguments::{Arguments, DIM_ORDER, MALFORMED, Reason};
use crate::builder::layer;
use crate::ir::{
    Binary, Filter, Layer, LoweredSoftmax, Operation, Output, Pooling, ValueId, image_of,
};
use crate::{DType, kernel};

const BROADCAST: Reason = "its operands are broadcast in a way that chains do not take";

/// Layers that follow each other, which one call stands for.
pub struct Lifted {
    pub layers: Vec<Layer>,
    /// The operands of the first, and the result of the last.
    pub inputs: Vec<ValueId>,
    pub output: ValueId,
    /// The kernel whose loop the call runs, unless that is each layer's general one.
    pub kind: Option<Kind>,
}

impl Lifted {
    pub fn one(layer: Layer, inputs: &[ValueId], output: ValueId) -> Self {
        Self { layers: vec![layer], inputs: inputs.to_vec(), output, kind: None }
    }

    /// Those of a call whose first argument is their input.
    pub fn of(args: &Arguments, layers: Vec<Layer>) -> Result<Self, Reason> {
        Ok(Self { layers, inputs: vec![args.id(0)?], output: args.id(args.out())?, kind: None })
    }
}

/// The call has lost its scratch arguments, and has those of the latest ExecuTorch.
pub fn read(args: &Arguments) -> Option<Result<Lifted, Reason>> {
    let call = args.call;
    match call.operator.as_str() {
        "rushlight::quantized_sum.v1" => return sum(args),
        "rushlight::requantize.v1" => return Some(requantize(args)),
        "rushlight::quantized_softmax.v1" if args.int(4) == Ok(0) => {
            return Some(softmax_to_int16(args));
        }
        "rushlight::softmax.v1" if args.is_none(2) => return Some(lowered_softmax(args, false)),
        "rushlight::log_softmax.v1" => return Some(lowered_softmax(args, true)),
        "rushlight::quantized_prelu.v1" => return Some(prelu(args)),
        "rushlight::quantized_resize.v1" => return Some(bilinear(args)),
        name if let Some(it) = INT16_OPERATORS.iter().find(|it| it.1 == name) => {
            return Some(stored(args, it.0));
        }
        _ => {}
    }
    let name = call.operator.strip_prefix("cortex_m::")?.strip_suffix(".out")?;
    let (name, nhwc) = name.strip_suffix("_nhwc").map_or((name, false), |name| (name, true));
    let layer = match name {
        "quantized_conv2d" => convolution(args, nhwc, false),
        "quantized_depthwise_conv2d" => convolution(args, nhwc, true),
        "quantized_transpose_conv2d" => transposed(args, nhwc),
        "quantized_linear" => linear(args),
        "quantized_avg_pool2d" => pool(args, nhwc, false),
        "quantized_max_pool2d" => pool(args, nhwc, true),
        "quantized_activation" => look_up(args),
        "softmax" => softmax(args),
        "quantized_add" => return Some(add(args)),
        "quantized_mul" => return Some(multiply(args)),
        "maximum" => return Some(binary(args, [0, 1], Binary::Extremum(Extremum::Maximum))),
        "minimum" => return Some(binary(args, [0, 1], Binary::Extremum(Extremum::Minimum))),
        "quantize_per_tensor" | "dequantize_per_tensor" => return None,
        _ => Err("chains have no layer of its kind"),
    };
    let kind = match name {
        "quantized_depthwise_conv2d" => Some(Kind::Depthwise),
        "quantized_linear" => Some(Kind::Linear),
        _ => None,
    };
    Some(layer.and_then(|layer| Ok(Lifted { kind, ..Lifted::of(args, vec![layer])? })))
}

/// An operator on int16, whose last argument before the output is a stored layer of that `kind`.
fn stored(args: &Arguments, kind: Kind) -> Result<Lifted, Reason> {
    let [inputs @ .., _, output] = &args.call.arguments[..] else { return Err(MALFORMED) };
    let words = args.constant::<i32>(inputs.len())?;
    let (record, constants) =
        words.split_at_checked(size_of::<LayerRecord>() / 4).ok_or(MALFORMED)?;
    let record: &LayerRecord = &bytemuck::cast_slice(record)[0];
    let layer = (record.kind == kind as u8)
        .then(|| kernel::unpack(record, StoredConstants::new(record, constants)));
    Ok(Lifted::one(layer.flatten().ok_or(MALFORMED)?.0, inputs, *output))
}

/// Only a sum over all pixels of one image, which a chain can take row by row.
fn sum(args: &Arguments) -> Option<Result<Lifted, Reason>> {
    let (input, pixels, channels): (_, usize, usize) =
        (args.tensor(0).ok()?, args.int(1).ok()?, args.int(2).ok()?);
    if pixels.checked_mul(channels)? as u64 != input.bytes() {
        return None;
    }
    let outermost = input.long_dims().next().map(|dim| input.sizes[dim] as usize);
    let rows = outermost.filter(|&rows| rows != 0 && pixels.is_multiple_of(rows)).unwrap_or(1);
    let lift = || {
        let pooling = Pooling::Sum { zero_point: args.zero_point(3)?, scale: args.scale(4)? };
        let operation = Operation::Global(pooling, Output::full(args.zero_point(6)?));
        Lifted::of(args, vec![Layer::over([rows, pixels / rows, channels], operation)])
    };
    Some(lift())
}

/// That of so many output `channels`. The bias is at 2, and from `first` on come
/// `input_offset, output_offset, multipliers, shifts, min, max`.
fn filter(args: &Arguments, first: usize, channels: usize) -> Result<Filter, Reason> {
    let (multipliers, shifts) =
        (args.constant::<i32>(first + 2)?, args.constant::<i32>(first + 3)?);
    let bias = if args.is_none(2) { vec![0; shifts.len()] } else { args.constant(2)? };
    if [multipliers.len(), shifts.len(), bias.len()] != [channels; 3] || channels == 0 {
        return Err(MALFORMED);
    }
    let scales = multipliers
        .into_iter()
        .zip(shifts)
        .map(|(multiplier, shift)| Requantization { multiplier, shift });
    let zero_point = zero_point_of(args.int(first)?).or(Err(MALFORMED))?;
    let output = args.range(args.zero_point(first + 1)?, [first + 4, first + 5])?;
    Ok(Filter::int8(args.constant(1)?, bias.into_iter().zip(scales), zero_point, output))
}

fn convolution(args: &Arguments, nhwc: bool, is_depthwise: bool) -> Result<Layer, Reason> {
    let ([batch, height, width, input_channels], [first, kernel @ .., last]) =
        (args.image(0, nhwc)?, args.image(1, true)?);
    let (stride, padding, dilation): ([_; 2], [_; 4], [_; 2]) =
        (args.ints(3)?, args.ints(4)?, args.ints(5)?);
    let axis = |at: usize, input| {
        Axis::new(input, kernel[at], stride[at], dilation[at], [padding[at], padding[at + 2]])
            .or(Err(MALFORMED))
    };
    let (rows, columns) = (*axis(0, height)?, *axis(1, width)?);
    let outputs = if is_depthwise { last } else { first };
    let filter = filter(args, 6 + usize::from(is_depthwise), outputs)?;
    let (groups, filter) = if is_depthwise {
        let multiplied = args.int::<usize>(6)?.saturating_mul(input_channels);
        if first != 1 || filter.weights.is_empty() || multiplied != outputs {
            return Err(MALFORMED);
        }
        (input_channels, filter.transposed(outputs))
    } else {
        (input_channels.checked_div(last).ok_or(MALFORMED)?, filter)
    };
    args.expect_image(nhwc, [batch, rows.output, columns.output, outputs])?;
    Ok(layer::convolution(DType::I8, [rows, columns], input_channels, filter, groups))
}

fn transposed(args: &Arguments, nhwc: bool) -> Result<Layer, Reason> {
    let ([batch, height, width, input_channels], [output_channels, kernel @ .., _]) =
        (args.image(0, nhwc)?, args.image(1, true)?);
    let [stride, padding, extra, dilation]: [[_; 2]; 4] =
        [args.ints(3)?, args.ints(4)?, args.ints(5)?, args.ints(6)?];
    let axis = |at: usize, input| {
        TransposedAxis::new(input, kernel[at], stride[at], dilation[at], [padding[at], extra[at]])
            .or(Err(MALFORMED))
    };
    let (rows, columns) = (axis(0, height)?.travel(), axis(1, width)?.travel());
    args.expect_image(nhwc, [batch, rows.output, columns.output, output_channels])?;
    Ok(layer::transposed([rows, columns], input_channels, filter(args, 7, output_channels)?))
}

fn linear(args: &Arguments) -> Result<Layer, Reason> {
    let [outputs, inputs] = args.tensor(1)?.sizes[..] else { return Err(MALFORMED) };
    let (outputs, inputs, weights) = (outputs as usize, inputs as usize, args.constant(1)?);
    // A kernel sum is the bias with the input's offset folded into it.
    let (bias, input_offset) = match [2, 3].map(|position| args.is_none(position)) {
        _ if weights.is_empty() => return Err(MALFORMED),
        [_, false] => (args.constant(3)?, 0),
        [false, _] => (args.constant(2)?, args.int(4)?),
        _ => (vec![0; outputs], args.int(4)?),
    };
    if bias.len() != outputs {
        return Err(MALFORMED);
    }
    let ([multiplier], [shift]) = (args.ints(7)?, args.ints(8)?);
    let channels = bias.into_iter().map(|bias| (bias, Requantization { multiplier, shift }));
    let zero_point = zero_point_of(input_offset).or(Err(MALFORMED))?;
    let output = args.range(args.zero_point(6)?, [10, 9])?;
    let filter = Filter::int8(weights, channels, zero_point, output);
    Ok(layer::linear([args.rows([inputs, outputs])?, inputs], filter, args.int(5)?))
}

fn pool(args: &Arguments, nhwc: bool, is_maximum: bool) -> Result<Layer, Reason> {
    let [batch, height, width, channels] = args.image(0, nhwc)?;
    let (pooling, output, dilation, ceil_mode) = match is_maximum {
        true if args.int::<i64>(6)? != args.int(7)? => return Err(MALFORMED),
        true => {
            (Pooling::Maximum, args.range(0, [8, 9])?.into(), args.ints(4)?, args.int::<i64>(5)?)
        }
        false => (Pooling::Average, Output::full(0), [1; 2], args.int(4)?),
    };
    let [kernel, stride, padding]: [[_; 2]; 3] = [args.ints(1)?, args.ints(2)?, args.ints(3)?];
    let axis = |at: usize, input| {
        Axis::pooling(input, kernel[at], stride[at], dilation[at], padding[at], ceil_mode != 0)
            .or(Err(MALFORMED))
    };
    let (rows, columns) = (*axis(0, height)?, *axis(1, width)?);
    args.expect_image(nhwc, [batch, rows.output, columns.output, channels])?;
    Ok(layer::pool(DType::I8, batch, [rows, columns], channels, (pooling, output)))
}

/// The sizes in memory of the operand at `position`, if its dimensions lie as those of the output do.
fn operand(args: &Arguments, position: usize) -> Result<Vec<usize>, Reason> {
    let (tensor, output) = (args.tensor(position)?, args.tensor(args.out())?);
    match tensor.sizes.len() == output.sizes.len() && output.bytes() > 0 {
        true if tensor.has_dim_order(output.order()) => Ok(tensor.sizes_in(&output.order())),
        true => Err(DIM_ORDER),
        false => Err(BROADCAST),
    }
}

/// Likewise, if it also has the output's sizes.
pub fn whole_operand(args: &Arguments, position: usize) -> Result<Vec<usize>, Reason> {
    let is_whole = args.tensor(position)?.sizes == args.tensor(args.out())?.sizes;
    if is_whole { operand(args, position) } else { Err(BROADCAST) }
}

pub fn binary(args: &Arguments, positions: [usize; 2], function: Binary) -> Result<Lifted, Reason> {
    let [left, right] = positions.map(|position| operand(args, position));
    let (layer, [first, second]) =
        layer::binary(&operand(args, args.out())?, [&left?, &right?], function);
    whole_operand(args, positions[first.operand])?;
    if second.is_expanded {
        return Err(BROADCAST);
    }
    let inputs = [args.id(positions[first.operand])?, args.id(positions[second.operand])?];
    Ok(Lifted::one(layer, &inputs, args.id(args.out())?))
}

fn add(args: &Arguments) -> Result<Lifted, Reason> {
    let addend = |at: usize| -> Result<_, Reason> {
        Ok(Addend { zero_point: args.zero_point(at)?, requantization: args.scale(at + 1)? })
    };
    let output = args.range(args.zero_point(8)?, [11, 12])?;
    let add = Add { left: addend(1)?, right: addend(5)?, requantization: args.scale(9)?, output };
    binary(args, [0, 4], Binary::Add(add))
}

fn multiply(args: &Arguments) -> Result<Lifted, Reason> {
    let product = Multiply {
        left_zero_point: args.zero_point(1)?,
        right_zero_point: args.zero_point(3)?,
        output_zero_point: args.zero_point(4)?,
        requantization: args.scale(5)?,
    };
    binary(args, [0, 2], Binary::Multiply(product))
}

/// Its slopes move into the layer, since no kernel takes them from elsewhere.
fn prelu(args: &Arguments) -> Result<Lifted, Reason> {
    let function = Binary::Prelu(Prelu {
        zero_points: [args.zero_point(2)?, args.zero_point(3)?],
        positive: args.scale(4)?,
        negative: args.scale(6)?,
        output: Output::full(args.zero_point(8)?).int8(),
    });
    let (slopes, own) = (args.constant::<i8>(1)?, binary(args, [0, 1], function)?);
    // A row-major constant lies as the layer reads it, since it has the output's dim order.
    (own.layers[0].input_bytes()[1] == slopes.len()).then_some(()).ok_or(BROADCAST)?;
    Lifted::of(args, vec![layer::with_constant(&own.layers[0], function, &slopes)])
}

fn lowered_softmax(args: &Arguments, is_logarithm: bool) -> Result<Lifted, Reason> {
    let length = *args.tensor(0)?.sizes.last().ok_or(MALFORMED)? as usize;
    let [first, limits] = if is_logarithm { [2, 5] } else { [5, 7] };
    let softmax = LoweredSoftmax {
        is_logarithm,
        scale: [args.int(first)?, args.int(first + 1)?],
        weights: args.constant(1)?.try_into().or(Err(MALFORMED))?,
        output: args.range(args.zero_point(4)?, [limits, limits + 1])?,
    };
    // A softmax without a mask still checks its rule for hidden rows.
    (is_logarithm || args.int::<u8>(3)? <= 2).then_some(()).ok_or(MALFORMED)?;
    let (pixels, operation) =
        (args.rows([length; 2])?, Operation::LoweredSoftmax(Arc::new(softmax)));
    let rows = Some(image_of(whole_operand(args, 0)?)).filter(|it| it[2] == length);
    Lifted::of(args, vec![Layer::over(rows.unwrap_or([pixels, 1, length]), operation)])
}

fn bilinear(args: &Arguments) -> Result<Lifted, Reason> {
    let ([batch, height, width, channels], sizes) =
        (args.image(0, false)?, args.ints::<usize, 2>(1)?);
    let (starts, steps): ([i64; 2], [i64; 2]) = (args.ints(2)?, args.ints(3)?);
    args.expect_image(false, [batch, sizes[0], sizes[1], channels])?;
    let axis = |at: usize, input| Sampling {
        input,
        output: sizes[at],
        start: starts[at],
        step: steps[at],
    };
    Lifted::of(
        args,
        vec![layer::bilinear([axis(0, height), axis(1, width)], channels).ok_or(MALFORMED)?],
    )
}

fn requantize(args: &Arguments) -> Result<Lifted, Reason> {
    let [element, output] = [args.tensor(0)?.dtype, args.tensor(args.out())?.dtype];
    if ![element, output].iter().all(|it| matches!(it, DType::I8 | DType::I16 | DType::I32)) {
        return Err(MALFORMED);
    }
    let by = Rescaling {
        input_zero_point: args.int(1)?,
        headroom: args.int(2)?,
        requantization: args.scale(3)?,
        output_zero_point: args.int(5)?,
    };
    let layer = Layer::over(image_of(whole_operand(args, 0)?), Operation::Requantize(by, output));
    Lifted::of(args, vec![Layer { element, ..layer }])
}

fn softmax_to_int16(args: &Arguments) -> Result<Lifted, Reason> {
    let length = *args.tensor(0)?.sizes.last().ok_or(MALFORMED)? as usize;
    let softmax = Softmax { scale: args.scale(1)?, least_difference: args.int(3)? };
    let image = [args.rows([length; 2])?, 1, length];
    Lifted::of(args, vec![Layer::over(image, Operation::SoftmaxToInt16(softmax))])
}

fn look_up(args: &Arguments) -> Result<Layer, Reason> {
    let table: [i8; 256] = args.constant(1)?.try_into().or(Err(MALFORMED))?;
    Ok(layer::look_up(&whole_operand(args, 0)?, table))
}

fn softmax(args: &Arguments) -> Result<Layer, Reason> {
    let (image, input) = (image_of(whole_operand(args, 0)?), args.tensor(0)?);
    let dim = resolve_dim(args.int(1)?, input.sizes.len()).or(Err(MALFORMED))?;
    if input.long_dims().last() != Some(dim) || input.sizes[dim] as usize != image[2] {
        return Err(DIM_ORDER);
    } else if args.int::<i64>(3)? != -128 {
        return Err(MALFORMED);
    }
    let softmax = Softmax { scale: args.scale(4)?, least_difference: args.int(6)? };
    Ok(Layer::over(image, Operation::Softmax(softmax)))
}
