//! Convolutions: dense or grouped, depthwise, and transposed.

use rushlight_kernels::quantized::{Axis, Travel};

use super::filter::Weighted;
use super::prelude::*;
use crate::tflite::calls::INT16_LIMITS;

/// How a window travels along the rows and the columns. Slot 0 of the options says whether the padding is
/// `SAME`, which puts an odd row last.
pub fn window(
    node: &Node,
    [inputs, kernel, strides, dilations]: [[usize; 2]; 4],
) -> Result<[Travel; 2]> {
    let is_same = node.options.get::<u8>(0)? == 0;
    let travel = |at: usize| {
        let (input, kernel, stride, dilation) =
            (inputs[at], kernel[at], strides[at], dilations[at]);
        let span = (kernel - 1) * dilation + 1;
        let starts = if is_same { input } else { (input + 1).saturating_sub(span) };
        well_formed(starts != 0, "its window is larger than its input")?;
        let output = starts.div_ceil(stride);
        let total = ((output - 1) * stride + span).saturating_sub(input);
        let is_within = (input + total).max(stride).max(dilation) <= Axis::LIMIT;
        ensure!(is_within, "its window travels over more than {} positions", Axis::LIMIT);
        Ok(Travel { input, output, kernel, stride, dilation, padding: total / 2 })
    };
    Ok([travel(0)?, travel(1)?])
}

/// The strides along the rows and the columns, which all options with a window keep in the same slots.
pub fn strides(node: &Node) -> Result<[usize; 2]> {
    Ok([node.positive(2, 0)?, node.positive(1, 0)?])
}

pub fn convolve(emitter: &mut Emitter, node: &Node, is_depthwise: bool) -> Result<Operand> {
    let (x, dtype) = (node.input(0)?, node.input(0)?.dtype());
    let weights = node.weights(1, dtype)?;
    let ([batch, height, width, inputs], [first, rows, columns, last]) =
        (x.sizes()?, weights.sizes()?);
    let (channels, groups) = if is_depthwise { (last, inputs) } else { (first, inputs / last) };
    let fits = if is_depthwise { first == 1 } else { inputs % last == 0 };
    well_formed(fits && channels % groups == 0, SHAPES)?;

    // A depthwise layer's options have its multiplier before these.
    let slot = 3 + usize::from(is_depthwise);
    let (clamp, strides) = (node.clamp(slot)?, strides(node)?);
    let dilations = [node.positive(slot + 2, 1)?, node.positive(slot + 1, 1)?];
    let window = window(node, [[height, width], [rows, columns], strides, dilations])?;
    let terms = Terms { channel_dim: if is_depthwise { 3 } else { 0 }, ..Terms::USUAL };
    if dtype != DType::F32 {
        let bias_type = (!is_depthwise).then_some(6);
        let layer = |filter| Ok(layer::convolution(dtype, window, inputs, filter, groups));
        return Weighted { terms, weights, is_depthwise, bias_type, clamp }
            .run(emitter, node, x, layer);
    }

    let out = describe_image(dtype, [batch, window[0].output, window[1].output, channels]);
    let (x, bias) = (x.as_image()?, node.bias(emitter, terms, channels)?);
    let sides @ [before, after] =
        [window.map(|it| it.padding), window.map(|it| it.padding_after())];
    let padding = if before == after { &before } else { sides.as_flattened() };
    // PyTorch's weights are `[O, I, H, W]`.
    let weights =
        emitter.permute(weights, if is_depthwise { &[3, 0, 1, 2] } else { &[0, 3, 1, 2] })?;
    let (name, rest) = match before == after {
        true => ("aten::convolution.out", args![false, [0, 0], groups]),
        false => ("rushlight::convolution.v1", args![groups]),
    };
    let args = [args![x, weights, bias, strides, padding, dilations], rest].concat();
    let result = emitter.call(name, args, out)?.row_major()?;
    emitter.clamp(&result, clamp)
}

pub fn transposed(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, dtype) = (node.input(2)?, node.input(2)?.dtype());
    let weights = node.weights(1, dtype)?;
    let ([batch, height, width, inputs], [channels, rows, columns, last]) =
        (x.sizes()?, weights.sizes()?);
    let shape = node.requested_shape(emitter.integers(node.list(0)?))?;
    let &[_, out_height @ (1..), out_width @ (1..), _] = &shape[..] else {
        return Err(malformed(SHAPES));
    };
    let (wanted, kernel, strides) = ([out_height, out_width], [rows, columns], strides(node)?);
    ensure!(strides.iter().all(|&stride| stride <= 256), "its stride is over the limit of 256");
    // It is the gradient of the convolution that takes the output to the input.
    let window = window(node, [wanted, kernel, strides, [1, 1]])?;
    well_formed(window.map(|it| it.output) == [height, width] && inputs == last, SHAPES)?;
    let axes = window.map(|it| Travel { input: it.output, output: it.input, ..it });
    let (terms, clamp) = (Terms { input: 2, bias: 3, ..Terms::USUAL }, node.clamp(3)?);

    // The calls crop both ends alike, and may add to the last. What is still too much is cut off.
    let cropped = axes.map(|it| (it.input - 1) * it.stride + it.kernel - 2 * it.padding);
    let made = [0, 1].map(|at| Travel { output: wanted[at].max(cropped[at]), ..axes[at] });
    let weighted = Weighted { terms, weights, is_depthwise: false, bias_type: None, clamp };
    let mut starts = [0; 2];
    let result = if dtype == DType::F32 {
        let out = describe_image(dtype, [batch, made[0].output, made[1].output, channels]);
        let (x, bias) = (x.as_image()?, node.bias(emitter, terms, channels)?);
        let weights = emitter.permute(weights, &[3, 0, 1, 2])?;
        let (before, extra) =
            (axes.map(|it| it.padding), [0, 1].map(|at| made[at].output - cropped[at]));
        let args = args![x, weights, bias, strides, before, [1, 1], true, extra, 1];
        let result = emitter.call("aten::convolution.out", args, out)?.row_major()?;
        emitter.clamp(&result, clamp)?
    } else if dtype == DType::I8 {
        weighted.run(emitter, node, x, |filter| Ok(layer::transposed(made, inputs, filter)))?
    } else {
        let budget = emitter.budget;
        let cells = weighted.run(emitter, node, x, |filter| {
            Ok(layer::transposed_by_cells(axes, inputs, filter, budget).ok_or(INT16_LIMITS)?)
        })?;
        let [_, down, across, _] = cells.sizes()?;
        let cells = cells.reshaped(&[batch, down, across, strides[0], strides[1] * channels])?;
        starts = axes.map(|it| it.padding);
        let image = emitter.permute(&cells, &[0, 1, 3, 2, 4])?;
        image.reshaped(&[batch, down * strides[0], across * strides[1], channels])?
    };
    let result = emitter.narrow(&result, 1, starts[0], out_height)?;
    emitter.narrow(&result, 2, starts[1], out_width)
}
