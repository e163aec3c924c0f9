//! The packed and folded layers that 0.1.0 stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use rushlight_kernels::kernel::legacy::{
    FoldedConvolution, Images, LinearChain, PackedChannel, PackedConvolution, PackedDepthwise,
    PackedLinear, Part,
};
use rushlight_kernels::quantized::{self, Convolution, OutputRange, Requantization, Travel};

use crate::arguments::{Arguments, MALFORMED, Reason};
use crate::graph::Graph;
use crate::ir::{Filter, Layer, Operation};

const UNUSUAL: Reason = "its stored constants have no equal in a chain";

/// The layers of such a call, whose first argument is their input. `None` for any other call.
pub fn read_call(args: &Arguments) -> Option<Result<Vec<Layer>, Reason>> {
    let read: fn(&Arguments, &[i32]) -> Result<Vec<Layer>, Reason> =
        match args.call.operator.strip_prefix("rushlight::")? {
            "folded_conv2d.v1" => |args, words| folded(args, words, false),
            "folded_depthwise_conv2d.v1" => |args, words| folded(args, words, true),
            "linear_chain.v1" => linear_chain,
            "packed_conv2d.v1" => packed,
            "packed_depthwise_conv2d.v1" => packed_depthwise,
            "packed_linear.v1" => packed_linear,
            _ => return None,
        };
    Some(args.constant(1).and_then(|words| read(args, &words)))
}

/// The layer, if the call's tensors are batches of its images.
fn between_images(args: &Arguments, nhwc: bool, layer: Layer) -> Result<Vec<Layer>, Reason> {
    let [batch, image @ ..] = args.image(0, nhwc)?;
    args.expect_image(
        nhwc,
        [batch, layer.rows.output, layer.columns.output, layer.output_channels],
    )?;
    if image == [layer.rows.input, layer.columns.input, layer.input_channels] {
        Ok(vec![layer])
    } else {
        Err(MALFORMED)
    }
}

fn convolution(
    shape: &Convolution,
    stored: &quantized::Filter,
    is_depthwise: bool,
) -> Result<Layer, Reason> {
    let Convolution { window, input_channels, output_channels, groups } = *shape;
    let filter = Filter::from_stored(stored).ok_or(MALFORMED)?;
    let filter = if is_depthwise { filter.transposed(output_channels) } else { filter };
    let (window, channels) = ([*window.rows, *window.columns], [input_channels, output_channels]);
    Ok(Layer::new(window, channels, Operation::convolution(filter, groups)))
}

fn folded(args: &Arguments, words: &[i32], is_depthwise: bool) -> Result<Vec<Layer>, Reason> {
    let layer = FoldedConvolution::read(words, is_depthwise).or(Err(MALFORMED))?;
    let [_, image @ ..] = args.image(0, layer.is_nhwc)?;
    let shape = layer.shape(image).or(Err(MALFORMED))?;
    between_images(args, layer.is_nhwc, convolution(&shape, &layer.filter, is_depthwise)?)
}

fn packed_depthwise(args: &Arguments, words: &[i32]) -> Result<Vec<Layer>, Reason> {
    let layer = PackedDepthwise::read(words).or(Err(MALFORMED))?;
    between_images(args, args.int::<i64>(2)? != 0, convolution(&layer.shape, &layer.filter, true)?)
}

fn linear_layer(rows: usize, filter: Filter, weight_offset: i32) -> Layer {
    let (inputs, output_channels) = (filter.depth(), filter.bias.len());
    let operation = Operation::linear(filter, weight_offset);
    Layer { output_channels, ..Layer::over([rows, 1, inputs], operation) }
}

fn linear_chain(args: &Arguments, words: &[i32]) -> Result<Vec<Layer>, Reason> {
    let mut chain = LinearChain::read(words).or(Err(MALFORMED))?;
    let (rows, mut layers) = (args.rows([chain.inputs, chain.outputs])?, Vec::new());
    while let Some(layer) = chain.pop().or(Err(MALFORMED))? {
        layers.push(linear_layer(
            rows,
            Filter::from_linear(&layer, 0).ok_or(MALFORMED)?,
            layer.weight_offset,
        ));
    }
    Ok(layers)
}

/// What gives the outputs of a packed channel: its folded bias, a scale, and an offset of the sum. A
/// channel whose output is constant has no bias, and its weights have to go.
///
/// Most have the usual scale. One with next to no weights, whose own scale was tiny, was stored as a
/// constant, or as a step between two outputs at the sum zero.
fn unpack_scale(
    channel: &PackedChannel,
    range: OutputRange,
) -> Result<(Option<i32>, Requantization, i32), Reason> {
    let ([multiplier, rounding, shift], zero_point) =
        (channel.scale, i32::from(range.to_array()[0]));
    if !(1..=23).contains(&shift) || channel.doubled_bias % 2 != 0 {
        return Err(UNUSUAL);
    }
    let (bias, level) = (channel.doubled_bias / 2, (rounding >> shift) - zero_point);
    let quarter = |shift| Requantization { multiplier: 1 << 30, shift };
    match rounding.trailing_zeros() as i32 - shift {
        _ if level.abs() > 255 => Err(UNUSUAL),
        -1 if multiplier == 0 => Ok((None, quarter(-2), 8 * level)),
        -1 if multiplier > 0 && level == 0 => {
            Ok((Some(bias), Requantization { multiplier, shift: -shift }, 0))
        }
        0.. if (multiplier, shift) == (i32::MAX, 23) => {
            // The least sum that `quarter(-22)` takes to `level`; ties round away from zero.
            let least = 2 * ((level << 22) - (1 << 21) + i32::from(level <= 0)) - 1;
            Ok((Some(bias), quarter(-22), least))
        }
        _ => Err(UNUSUAL),
    }
}

/// Halves the doubled `weights` of a packed channel. Returns its bias, without the input's
/// zero point folded in, and its scale.
fn unpack(
    channel: &PackedChannel,
    weights: &mut [i32],
    zero_point: i8,
    range: OutputRange,
) -> Result<(i32, Requantization), Reason> {
    let (bias, scale, offset) = unpack_scale(channel, range)?;
    if weights.iter().any(|weight| weight % 2 != 0) {
        return Err(UNUSUAL);
    }
    weights.iter_mut().for_each(|weight| *weight = if bias.is_some() { *weight / 2 } else { 0 });
    let share =
        weights.iter().fold(0i32, |sum, weight| sum.wrapping_add(weight * i32::from(zero_point)));
    Ok((bias.unwrap_or(0).wrapping_add(offset).wrapping_add(share), scale))
}

fn narrow(weights: impl IntoIterator<Item = i32>) -> Result<Vec<i8>, Reason> {
    weights.into_iter().map(|weight| weight.try_into().or(Err(UNUSUAL))).collect()
}

fn packed_linear(args: &Arguments, words: &[i32]) -> Result<Vec<Layer>, Reason> {
    let layer = PackedLinear::read(words).or(Err(MALFORMED))?;
    let (mut all, mut constants) = (Vec::new(), Vec::new());
    for index in 0..layer.outputs {
        let channel = layer.channel(index).ok_or(MALFORMED)?;
        let mut weights: Vec<_> =
            (0..layer.inputs).map(|at| channel.doubled_weight(0, at)).collect();
        constants.push(unpack(&channel, &mut weights, 0, layer.range)?);
        all.extend(weights);
    }
    // The weights' zero point went into them.
    let (least, most) = all.iter().fold((0, 0), |(least, most), &it| (it.min(least), it.max(most)));
    let offset = (most - 127).max(0) + (least + 128).min(0);
    let filter =
        Filter::int8(narrow(all.into_iter().map(|it| it - offset))?, constants, 0, layer.range);
    Ok(vec![linear_layer(args.rows([layer.inputs, layer.outputs])?, filter, offset)])
}

/// The constants of one part, with weights `[O, H, W, I]`.
fn part_filter(part: &Part, images: &Images) -> Result<Filter, Reason> {
    let (input_zero_point, output) = (images.input_zero_point, images.range);
    let (mut all, mut constants) = (Vec::new(), Vec::new());
    for index in 0..part.outputs {
        let (channel, mut weights) = (part.channel(index).ok_or(MALFORMED)?, Vec::new());
        for row in 0..part.window.rows.kernel {
            for (start, first) in
                (0..part.window.columns.kernel).map(|column| part.place(row, column))
            {
                weights.extend(
                    (first..first + part.channels).map(|at| channel.doubled_weight(start, at)),
                );
            }
        }
        constants.push(unpack(&channel, &mut weights, input_zero_point, output)?);
        all.extend(weights);
    }
    Ok(Filter::int8(narrow(all)?, constants, input_zero_point, output))
}

fn packed(args: &Arguments, words: &[i32]) -> Result<Vec<Layer>, Reason> {
    let mut stored = PackedConvolution::read(words).or(Err(MALFORMED))?;
    let (images, mut parts) = (stored.images, Vec::new());
    while let Some(part) = stored.pop().or(Err(MALFORMED))? {
        parts.push((part_filter(&part, &images)?, part));
    }
    let layer =
        groups(&images, &parts).or_else(|| phases(args.graph, &images, &parts)).ok_or(UNUSUAL)?;
    between_images(args, args.int::<i64>(2)? != 0, layer)
}

/// The convolution whose groups the parts are.
fn groups(images: &Images, parts: &[(Filter, Part)]) -> Option<Layer> {
    let ((first, model), [_, width, output_channels]) = (parts.first()?, images.output);
    let mut filter = Filter { weights: Vec::new(), bias: Vec::new(), scales: Vec::new(), ..*first };
    for (index, (own, part)) in parts.iter().enumerate() {
        let place = (part.first_channel, part.first_output, part.output_steps);
        let expected = (
            index * model.channels,
            index * model.outputs,
            [width * output_channels, output_channels],
        );
        if (part.window, part.channels, part.outputs, place)
            != (model.window, model.channels, model.outputs, expected)
        {
            return None;
        }
        filter.weights.extend(&own.weights);
        filter.bias.extend(&own.bias);
        filter.scales.extend(&own.scales);
    }
    let (window, operation) =
        ([*model.window.rows, *model.window.columns], Operation::convolution(filter, parts.len()));
    Some(Layer::new(window, [images.input[2], output_channels], operation))
}

/// The transposed convolution whose phases the parts are.
///
/// Tap `t` of the phase that starts at output `y` takes input `i` to output
/// `stride * i + y + stride * (padding - t * dilation)`, which so is that tap's place in the kernel.
fn phases(graph: &Graph, images: &Images, parts: &[(Filter, Part)]) -> Option<Layer> {
    let ((first, model), [_, width, outputs], inputs) =
        (parts.first()?, images.output, images.input[2]);
    let strides = [model.output_steps[0] / (width * outputs), model.output_steps[1] / outputs];
    let mut taps = BTreeMap::new();
    for (index, (filter, part)) in parts.iter().enumerate() {
        let origin = [index.checked_div(strides[1])?, index % strides[1]];
        let axes = [part.window.rows, part.window.columns];
        let is_phase = parts.len() == strides[0].saturating_mul(strides[1])
            && (part.channels, part.outputs) == (inputs, outputs)
            && part.output_steps == [strides[0] * width * outputs, strides[1] * outputs]
            && part.first_output == (origin[0] * width + origin[1]) * outputs
            && (0..2).all(|at| {
                axes[at].stride == 1
                    && axes[at].output
                        == images.output[at].saturating_sub(origin[at]).div_ceil(strides[at])
            })
            && (&filter.bias, &filter.scales) == (&first.bias, &first.scales);
        if !is_phase {
            return None;
        }
        for (at, weights) in
            filter.weights.chunks(inputs).enumerate().filter(|(_, it)| it.iter().any(|&it| it != 0))
        {
            let count = axes[0].kernel * axes[1].kernel;
            let tap = [at % count / axes[1].kernel, at % axes[1].kernel];
            let place = |k: usize| {
                origin[k] as i64
                    + strides[k] as i64
                        * (axes[k].padding as i64 - (tap[k] * axes[k].dilation) as i64)
            };
            taps.insert((at / count, [place(0), place(1)]), weights);
        }
    }
    let travel = |k: usize| {
        let places = || taps.keys().map(|(_, place)| place[k]);
        let least = places().min().unwrap_or(0).min(0);
        let dilation =
            places().fold(0, |divisor, place| gcd(divisor, (place - least) as usize)).max(1);
        let kernel = (places().max().unwrap_or(0) - least) as usize / dilation + 1;
        Travel {
            input: images.input[k],
            output: images.output[k],
            kernel,
            stride: strides[k],
            dilation,
            padding: -least as usize,
        }
    };
    let (rows, columns) = (travel(0), travel(1));
    let len =
        [rows.kernel, columns.kernel, inputs].into_iter().try_fold(outputs, usize::checked_mul)?;
    graph.budget.spend(len as u64)?;
    let mut weights = vec![0; len];
    for ((output, [y, x]), own) in taps {
        let tap = |place: i64, it: Travel| (place + it.padding as i64) as usize / it.dilation;
        let at =
            ((output * rows.kernel + tap(y, rows)) * columns.kernel + tap(x, columns)) * inputs;
        weights[at..at + inputs].copy_from_slice(own);
    }
    let operation = Operation::Transposed(Arc::new(Filter { weights, ..first.clone() }));
    Some(Layer::new([rows, columns], [inputs, outputs], operation))
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
