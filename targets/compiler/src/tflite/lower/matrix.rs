//! Fully connected layers, and products of batches of matrices.

use super::filter::Weighted;
use super::prelude::*;
use crate::ir::pointwise;
use crate::tflite::calls::common_shape;
use crate::tflite::quantization::shortened;

/// `rows * weights' + bias` in floats.
pub fn linear(
    emitter: &mut Emitter,
    rows: &Operand,
    weights: &Operand,
    bias: Option<Operand>,
) -> Result<Operand> {
    let ([count, inputs], [outputs, depth]) = (rows.sizes()?, weights.sizes()?);
    well_formed(inputs == depth, SHAPES)?;
    emitter.call(
        "aten::linear.out",
        args![rows, weights, bias],
        describe(DType::F32, &[count, outputs]),
    )
}

/// Likewise in integers, with the quantization of the node's first two inputs.
fn quantized_linear(
    emitter: &mut Emitter,
    node: &Node,
    terms: Terms,
    [rows, weights]: [&Operand; 2],
    clamp: Clamp,
) -> Result<Operand> {
    let (sizes @ [count, inputs], [outputs, _]) = (rows.sizes()?, weights.sizes()?);
    let weighted = Weighted { terms, weights, is_depthwise: false, bias_type: Some(4), clamp };
    if rows.dtype() == DType::I8 && node.declared(1)?.scales.len() <= 1 {
        let offset = -node.grid(1)?.zero_point;
        return weighted
            .run(emitter, node, rows, |filter| Ok(layer::linear(sizes, filter, offset)));
    }
    // Only a convolution takes int16, or has a scale for each channel.
    let (weights, window) =
        (&weights.reshaped(&[outputs, 1, 1, inputs])?, [count, 1].map(pointwise));
    let layer = |filter| Ok(layer::convolution(rows.dtype(), window, inputs, filter, 1));
    Weighted { weights, ..weighted }.run(
        emitter,
        node,
        &rows.reshaped(&[1, count, 1, inputs])?,
        layer,
    )
}

pub fn fully_connected(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, dtype, clamp) = (node.input(0)?, node.input(0)?.dtype(), node.clamp(0)?);
    let weights = node.weights(1, dtype)?;
    ensure!(
        !node.options.flag(1)?,
        "its weights are shuffled: convert the model without that option"
    );
    let [outputs, inputs] = weights.sizes()?;
    let (count, terms) = (x.count() / inputs, Terms::USUAL);
    let rows = x.reshaped(&[count, inputs])?;
    let result = if dtype == DType::F32 {
        let bias = node.bias(emitter, terms, outputs)?;
        let result = linear(emitter, &rows, weights, bias)?;
        emitter.clamp(&result, clamp)?
    } else {
        quantized_linear(emitter, node, terms, [&rows, weights], clamp)?
    };
    let mut shape = if node.options.flag(2)? { x.shape() } else { rows.shape() };
    shape.pop();
    result.reshaped(&[shape, vec![outputs]].concat())
}

/// The batch of a stack of matrices, and that stack with the last two dimensions swapped if `swaps`.
fn matrices(emitter: &mut Emitter, x: &Operand, swaps: bool) -> Result<(Vec<usize>, Operand)> {
    let (rank, mut order) = (x.rank(), Vec::from_iter(0..x.rank()));
    well_formed(rank >= 2, SHAPES)?;
    if swaps {
        order.swap(rank - 2, rank - 1);
    }
    Ok((x.shape()[..rank - 2].to_vec(), emitter.permute(x, &order)?))
}

pub fn batch_matmul(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let dtype = node.input(0)?.dtype();
    let [left, right] =
        if dtype == DType::I16 { node.pair()? } else { [node.input(0)?, node.weights(1, dtype)?] };
    // The integer calls take the second operand by columns.
    let by_columns = dtype != DType::F32;
    let (left_batch, left) = matrices(emitter, left, node.options.flag(0)?)?;
    let (right_batch, right) = matrices(emitter, right, node.options.flag(1)? != by_columns)?;
    let [left_sizes, right_sizes] = [&left, &right].map(|it| it.shape().split_off(it.rank() - 2));
    let (rows, depth, columns) =
        (left_sizes[0], left_sizes[1], right_sizes[usize::from(!by_columns)]);
    well_formed(right_sizes[usize::from(by_columns)] == depth, SHAPES)?;
    let batch = common_shape(&left_batch, &right_batch)?;
    let shape = [&batch[..], &[rows, columns]].concat();

    if count(&right_batch) == 1 && dtype != DType::I16 {
        let (left, right) =
            (left.reshaped(&[left.count() / depth, depth])?, right.reshaped(&right_sizes)?);
        let product = match dtype {
            DType::I8 => {
                let channel_dim = right_batch.len() + usize::from(!node.options.flag(1)?);
                let terms = Terms { channel_dim, bias: Terms::NO_BIAS, ..Terms::USUAL };
                quantized_linear(emitter, node, terms, [&left, &right], Clamp::NONE)
            }
            _ => {
                let out = describe(dtype, &[left.count() / depth, columns]);
                emitter.call("aten::mm.out", args![left, right], out)
            }
        };
        return product?.reshaped(&shape);
    }
    let mut stack = |x: &Operand, sizes: &[usize]| {
        emitter.expand(x, &[&batch, sizes].concat())?.reshaped(&[&[count(&batch)], sizes].concat())
    };
    let (left, right) = (stack(&left, &left_sizes)?, stack(&right, &right_sizes)?);
    let out = describe(dtype, &[count(&batch), rows, columns]);
    if dtype == DType::F32 {
        return emitter.call("aten::bmm.out", args![left, right], out)?.reshaped(&shape);
    }
    let (a, b, output) = (node.grid(0)?, node.grid(1)?, node.output_grid()?);
    let scale = factor(a.scale * b.scale / output.scale);
    if dtype == DType::I16 {
        a.symmetric().and(b.symmetric()).and(output.symmetric())?;
        let args = args![left, right, shortened(scale), -32768, 32767];
        return emitter.call("rushlight::int16_matmul.v1", args, out)?.reshaped(&shape);
    }
    let args = args![left, -a.zero_point, right, -b.zero_point, output.zero_point, scale];
    emitter.call("cortex_m::quantized_batch_matmul.out", args, out)?.reshaped(&shape)
}
