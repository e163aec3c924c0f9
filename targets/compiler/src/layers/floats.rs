//! Reads the calls that compute in float32, or convert it, as layers.

use std::sync::Arc;

use rushlight_kernels::kernel::float::Function;
use rushlight_kernels::quantized::{Axis, OutputRange, Travel};
use rushlight_kernels::tensor::resolve_dim;

use super::read::{Lifted, binary, whole_operand};
use crate::DType::{F32, I8};
use crate::arguments::Arguments;
use crate::builder::layer;
use crate::graph::Uses;
use crate::ir::{
    Activation, Binary, Call, Conversion, FloatFilter, Layer, Limits, Operation, Output, Pooling,
    Tensor, Way, image_of, pointwise,
};

/// A shorter constant is stored several times over, so that its loop starts less often.
const LEAST_PERIOD: usize = 16;

pub fn is_float_convolution(call: &Call) -> bool {
    matches!(call.operator.as_str(), "aten::convolution.out" | "rushlight::convolution.v1")
}

pub fn read(args: &Arguments, uses: &[Uses]) -> Option<Lifted> {
    let name = args.call.operator.strip_prefix("aten::").unwrap_or(&args.call.operator);
    let is_one = |position| args.float(position) == Some(1.0);
    let limit =
        |position, none| if args.is_none(position) { Some(none) } else { args.float(position) };
    let layers = match name {
        _ if is_float_convolution(args.call) => convolution(args)?,
        "linear.out" => vec![linear(args, [0, 1], Some(2), false)?],
        "mm.out" => vec![linear(args, [0, 1], None, true)?],
        "addmm.out" if is_one(3) && is_one(4) => {
            return Some(Lifted::one(
                linear(args, [1, 2], Some(0), true)?,
                &[args.id(1).ok()?],
                args.id(5).ok()?,
            ));
        }
        "max_pool2d_with_indices.out" => {
            // Its indices are left out, so nothing may read them.
            uses[args.graph.own_storage(args.id(7).ok()?)?].reads.is_empty().then_some(())?;
            let layer = pool(args, Pooling::Maximum, args.ints(4).ok()?, [5, 6])?;
            return Some(Lifted::one(layer, &[args.id(0).ok()?], args.id(6).ok()?));
        }
        "avg_pool2d.out" => {
            let counts_padding =
                args.int::<i64>(5).ok()? != 0 && args.ints::<i64, 2>(3).ok()? != [0; 2];
            (!counts_padding && args.is_none(6)).then_some(())?;
            vec![pool(args, Pooling::Average, [1; 2], [4, 7])?]
        }
        "_adaptive_avg_pool2d.out" if args.ints(1) == Ok([1; 2]) => vec![mean(args, &[-2, -1])?],
        "mean.out" => vec![mean(args, &args.graph.ints(args.id(1).ok()?)?)?],
        "_native_batch_norm_legit_no_training.out" => {
            let (input, output) = (args.id(0).ok()?, args.id(7).ok()?);
            return Some(Lifted::one(batch_norm(args)?, &[input], output));
        }
        "relu.out" => vec![activation(args, Activation::Clamp(Limits::RELU))?],
        "hardtanh.out" | "clamp.out" => {
            let limits @ [min, max] = [limit(1, f32::NEG_INFINITY)?, limit(2, f32::INFINITY)?];
            (min <= max && !(args.is_none(1) && args.is_none(2))).then_some(())?;
            vec![activation(args, Activation::Clamp(Limits::of(limits)))?]
        }
        "sigmoid.out" => vec![activation(args, Activation::Sigmoid)?],
        "tanh.out" => vec![activation(args, Activation::Tanh)?],
        "_softmax.out" => vec![softmax(args, Activation::Softmax)?],
        "_log_softmax.out" => vec![softmax(args, Activation::LogSoftmax)?],
        "add.out" | "add.Scalar_out" if is_one(2) => return arithmetic(args, Function::Add),
        "sub.out" | "sub.Scalar_out" if is_one(2) => return arithmetic(args, Function::Subtract),
        "mul.out" | "mul.Scalar_out" => return arithmetic(args, Function::Multiply),
        "div.out" | "div.Scalar_out" => return arithmetic(args, Function::Divide),
        "maximum.out" => return arithmetic(args, Function::Maximum),
        "minimum.out" => return arithmetic(args, Function::Minimum),
        _ => return None,
    };
    Lifted::of(args, layers).ok()
}

fn in_floats(layer: Layer) -> Layer {
    Layer { element: F32, ..layer }
}

/// The elements of the constant at `position`, along these `axes`: each a size and a step, the outermost first.
fn gathered(args: &Arguments, position: usize, axes: &[[usize; 2]]) -> Option<Vec<i32>> {
    args.tensor(position).ok().filter(|it| it.dtype == F32 && !it.external)?;
    let (data, mut places) = (args.graph.constant::<i32>(args.id(position).ok()?)?, vec![0]);
    for &[size, step] in axes {
        places = places
            .into_iter()
            .flat_map(|start| (0..size).map(move |at| start + at * step))
            .collect();
    }
    places.into_iter().map(|at| data.get(at).copied()).collect()
}

/// A layer whose weights lie at `position`, with the dimensions of `order` as `[O, H, W, I / groups]`.
fn weighted(
    args: &Arguments,
    (position, order, bias): (usize, &[usize], Option<usize>),
    window: [Travel; 2],
    [inputs, groups]: [usize; 2],
) -> Option<Layer> {
    let axes = args.tensor(position).ok()?.axes().filter(|it| it.len() == order.len())?;
    let (weights, outputs) = (
        gathered(args, position, &Vec::from_iter(order.iter().map(|&dim| axes[dim])))?,
        axes[order[0]][0],
    );
    let bias = match bias.filter(|&at| !args.is_none(at)) {
        Some(at) => gathered(args, at, &args.tensor(at).ok()?.broadcast_axes(&[1, outputs])?)?,
        None => vec![0; outputs],
    };
    let filter = Arc::new(FloatFilter { weights, bias });
    Some(in_floats(Layer::new(
        window,
        [inputs, outputs],
        Operation::FloatConvolution { filter, groups, limits: Limits::NONE },
    )))
}

/// With `is_transposed`, the weights are `[I, O]`.
fn linear(
    args: &Arguments,
    [input, weights]: [usize; 2],
    bias: Option<usize>,
    is_transposed: bool,
) -> Option<Layer> {
    let (input, output) = (args.tensor(input).ok()?, args.tensor(args.out()).ok()?);
    let ((&inputs, outer), (&outputs, same)) =
        (input.sizes.split_last()?, output.sizes.split_last()?);
    (input.is_row_major() && output.is_row_major() && outer == same).then_some(())?;
    let (rows, order) = (
        outer.iter().map(|&it| it as usize).product(),
        if is_transposed { [1, 0] } else { [0, 1] },
    );
    let layer =
        weighted(args, (weights, &order, bias), [rows, 1].map(pointwise), [inputs as usize, 1])?;
    (layer.output_channels == outputs as usize).then_some(layer)
}

/// The batch, the height, the width and the channels of an image or a signal, and whether its channels are
/// innermost. If not, it is row-major.
fn image(tensor: &Tensor) -> Option<([usize; 4], bool)> {
    let (sizes, order) = match tensor.shape()[..] {
        [batch, channels, length] => ([batch, 1, length, channels], vec![0, 2, 1]),
        [batch, channels, height, width] => ([batch, height, width, channels], vec![0, 2, 3, 1]),
        _ => return None,
    };
    let is_last = tensor.has_dim_order(order);
    (is_last || tensor.is_row_major()).then_some((sizes, is_last))
}

/// An image whose channels are not innermost is copied to or from one whose are.
fn convolution(args: &Arguments) -> Option<Vec<Layer>> {
    let (is_stock, rank) =
        (args.call.operator.starts_with("aten::"), args.tensor(0).ok()?.sizes.len());
    (!is_stock || args.int::<i64>(6).ok()? == 0).then_some(())?;
    let ([batch, height, width, inputs], reads_last) = image(args.tensor(0).ok()?)?;
    let (result, writes_last) = image(args.tensor(args.out()).ok()?)?;
    let (kernel, count) =
        (args.tensor(1).ok().filter(|it| it.sizes.len() == rank)?.shape(), rank - 2);
    let [strides, padding, dilations] = [3, 4, 5].map(|at| args.graph.ints(args.id(at).ok()?));
    let (strides, padding, dilations) = (strides?, padding?, dilations?);
    let is_two_sided = !is_stock && padding.len() == 2 * count;
    let (before, after) =
        if is_two_sided { padding.split_at(count) } else { (&*padding, &*padding) };
    let travel = |at: usize, input| {
        let pick = |all: &[i64]| match all {
            [only] => usize::try_from(*only).ok(),
            _ => usize::try_from(*all.get(at).filter(|_| all.len() == count)?).ok(),
        };
        let axis = Axis::new(
            input,
            kernel[2 + at],
            pick(&strides)?,
            pick(&dilations)?,
            [pick(before)?, pick(after)?],
        )
        .ok()?;
        Some(Travel { dilation: if axis.kernel == 1 { 1 } else { axis.dilation }, ..*axis })
    };
    let window =
        [if count == 2 { travel(0, height)? } else { pointwise(1) }, travel(count - 1, width)?];
    let (order, groups) =
        (Vec::from_iter([0].into_iter().chain(2..rank).chain([1])), args.int(args.out() - 1).ok()?);
    let layer = weighted(args, (1, &order, Some(2)), window, [inputs, groups])?;
    let ([rows, columns], outputs) = (window.map(|it| it.output), layer.output_channels);
    (result == [batch, rows, columns, outputs] && kernel[1].checked_mul(groups) == Some(inputs))
        .then_some(())?;

    let transposing =
        |len, [outer, inner]: [usize; 2]| layer::copy(F32, len, 0, &[[inner, 1], [outer, inner]]);
    let mut layers = vec![layer];
    if !reads_last {
        layers.insert(0, transposing(inputs * height * width, [inputs, height * width])?);
    }
    if !writes_last {
        layers.push(transposing(rows * columns * outputs, [rows * columns, outputs])?);
    }
    Some(layers)
}

/// The positions are those of `ceil_mode` and of the output.
fn pool(
    args: &Arguments,
    pooling: Pooling,
    dilation: [usize; 2],
    [ceil_mode, out]: [usize; 2],
) -> Option<Layer> {
    let ([batch, height, width, channels], kernel) =
        (args.image(0, false).ok()?, args.ints::<usize, 2>(1).ok()?);
    let has_stride = !args.graph.ints(args.id(2).ok()?)?.is_empty();
    let (stride, padding) =
        (if has_stride { args.ints(2).ok()? } else { kernel }, args.ints::<usize, 2>(3).ok()?);
    let ceil_mode = args.int::<i64>(ceil_mode).ok()? != 0;
    let axis = |at: usize, input| {
        Axis::pooling(input, kernel[at], stride[at], dilation[at], padding[at], ceil_mode).ok()
    };
    let window = [*axis(0, height)?, *axis(1, width)?];
    let fits = args.image(out, false) == Ok([batch, window[0].output, window[1].output, channels]);
    fits.then(|| layer::pool(F32, batch, window, channels, (pooling, Output::full(0))))
}

/// Only one over all `dims` but the innermost.
fn mean(args: &Arguments, dims: &[i64]) -> Option<Layer> {
    let (input, output) = (args.tensor(0).ok()?, args.tensor(args.out()).ok()?);
    let dims = dims
        .iter()
        .map(|&dim| resolve_dim(dim, input.sizes.len()).ok())
        .collect::<Option<Vec<_>>>()?;
    let (long, image) =
        (Vec::from_iter(input.long_dims()), image_of(input.sizes_in(&input.order())));
    let (innermost, outer) = long.split_last()?;
    let keeps_channels =
        !dims.contains(innermost) && output.shape().iter().product::<usize>() == image[2];
    let reduces = !outer.is_empty()
        && outer.iter().all(|dim| dims.contains(dim))
        && input.sizes[*innermost] as usize == image[2];
    (keeps_channels && reduces).then(|| {
        in_floats(Layer::over(image, Operation::Global(Pooling::Average, Output::full(0))))
    })
}

/// A depthwise layer of one tap, if the channels are innermost.
fn batch_norm(args: &Arguments) -> Option<Layer> {
    let (input, output) = (args.tensor(0).ok()?, args.tensor(7).ok()?);
    let (image, channels) =
        (image_of(input.sizes_in(&input.order())), *input.sizes.get(1)? as usize);
    let has_no_statistics =
        [8, 9].iter().all(|&at| args.tensor(at).is_ok_and(|it| it.bytes() == 0));
    let is_innermost = input.long_dims().last() == Some(1) && image[2] == channels;
    (is_innermost && input.is_laid_out_as(output) && has_no_statistics).then_some(())?;
    let floats = |position, default: Option<f32>| match args.is_none(position) {
        true => Some(vec![default?; channels]),
        false => args.constant::<f32>(position).ok().filter(|it| it.len() == channels),
    };
    let (gains, offsets) = (floats(1, Some(1.0))?, floats(2, Some(0.0))?);
    let (means, variances, epsilon) = (floats(3, None)?, floats(4, None)?, args.float(6)?);
    let line = |at: usize| {
        let gain = gains[at] / (variances[at] + epsilon).sqrt();
        (gain.to_bits() as i32, (offsets[at] - means[at] * gain).to_bits() as i32)
    };
    let (weights, bias) = (0..channels).map(line).unzip();
    let filter = Arc::new(FloatFilter { weights, bias });
    Some(in_floats(Layer::over(
        image,
        Operation::FloatConvolution { filter, groups: channels, limits: Limits::NONE },
    )))
}

fn activation(args: &Arguments, function: Activation) -> Option<Layer> {
    Some(in_floats(Layer::over(
        image_of(whole_operand(args, 0).ok()?),
        Operation::Activation(function),
    )))
}

/// Only one along the innermost dimension.
fn softmax(args: &Arguments, function: Activation) -> Option<Layer> {
    let (layer, input) = (activation(args, function)?, args.tensor(0).ok()?);
    let dim = resolve_dim(args.int(1).ok()?, input.sizes.len()).ok()?;
    let is_innermost =
        input.long_dims().last() == Some(dim) && input.sizes[dim] as usize == layer.output_channels;
    (is_innermost && args.int::<i64>(2).ok()? == 0).then_some(layer)
}

/// A function of two tensors, or of a tensor and a constant that is broadcast in any way.
fn arithmetic(args: &Arguments, function: Function) -> Option<Lifted> {
    let (function, output) = (Binary::Float(function, Limits::NONE), args.tensor(args.out()).ok()?);
    let is_constant = |at: usize| args.graph.extent(args.call.arguments[at]).is_none();
    let (own, other, function) = match [0, 1].map(is_constant) {
        [false, false] => return binary(args, [0, 1], function).ok(),
        [false, true] => (0, 1, function),
        _ => (1, 0, function.commuted()?),
    };
    let image = image_of(whole_operand(args, own).ok()?);
    let whole = in_floats(Layer::over(image, Operation::Binary { function, period: None }));
    let mut constant = match args.tensor(other) {
        Err(_) => vec![args.float(other)?.to_bits() as i32],
        Ok(tensor) => {
            let axes = tensor.broadcast_axes(&output.shape())?;
            let axes = Vec::from_iter(
                output.long_dims().map(|dim| axes[dim]).skip_while(|&[_, step]| step == 0),
            );
            let len: usize = axes.iter().map(|&[size, _]| size).product();
            (4 * len as u64 <= tensor.bytes().max(4 * LEAST_PERIOD as u64)).then_some(())?;
            gathered(args, other, &axes)?
        }
    };
    let row = whole.columns.output * whole.output_channels;
    let times = (1..=LEAST_PERIOD / constant.len().max(1))
        .rfind(|times| row.is_multiple_of(times * constant.len()));
    constant = constant.repeat(times.unwrap_or(1));
    let layer = layer::with_constant(&whole, function, bytemuck::cast_slice(&constant));
    Some(Lifted::one(layer, &[args.id(own).ok()?], args.id(args.out()).ok()?))
}

/// Only where floats enter or leave a quantized method. `--integer` looks for the other conversions, and tools
/// read the scales of integer inputs and outputs off theirs. `quantizes_later` is whether any call after it does.
pub fn conversion(args: &Arguments, uses: &[Uses], quantizes_later: bool) -> Option<Lifted> {
    let way = match args.call.operator.as_str() {
        "cortex_m::quantize_per_tensor.out" => Way::Quantize,
        "rushlight::quantize.v1" => Way::QuantizeByDivision,
        "cortex_m::dequantize_per_tensor.out" => Way::Dequantize,
        _ => return None,
    };
    let (method, [input, output]) =
        (&args.graph.method, [args.id(0).ok()?, args.id(args.out()).ok()?]);
    let is_at_an_end = match way {
        Way::Dequantize => !quantizes_later && !method.inputs.contains(&input),
        _ => {
            uses[args.graph.extent(input)?.storage]
                .writers
                .iter()
                .all(|&at| args.graph.call(at).is_none())
                && !method.outputs.contains(&output)
        }
    };
    let (scale, zero_point) = (args.graph.number(args.id(1).ok()?)?, args.zero_point(2).ok()?);
    let (factor, range) = match way {
        Way::Quantize => ((1.0 / scale) as f32, args.range(zero_point, [3, 4]).ok()?),
        _ => (scale as f32, OutputRange::new(zero_point.into(), -128, 127).ok()?),
    };
    let operation = Operation::Convert(Conversion { way, factor: factor.to_bits() as i32, range });
    let layer = Layer::over(image_of(whole_operand(args, 0).ok()?), operation);
    let element = if way == Way::Dequantize { I8 } else { F32 };
    is_at_an_end.then(|| Lifted::one(Layer { element, ..layer }, &[input], output))
}
