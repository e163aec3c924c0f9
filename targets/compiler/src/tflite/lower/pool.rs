//! Pooling. Padding takes no part in it.

use rushlight_kernels::quantized::Travel;

use super::convert::averaged;
use super::convolution::{self, strides};
use super::prelude::*;
use crate::ir::{Output, Pooling};

pub fn pool(emitter: &mut Emitter, node: &Node, is_maximum: bool) -> Result<Operand> {
    let (x, clamp) = (node.input(0)?, node.clamp(5)?);
    // The int16 layer has limits of its own, which serve if nothing is rescaled after it.
    let is_fused = x.dtype() == DType::I16 && node.keeps_scale(0)?;
    let pooling = if is_maximum { Pooling::Maximum } else { Pooling::Average };
    let pool = |emitter: &mut Emitter, x: &Operand| {
        if x.dtype() != DType::I16 {
            return slide(emitter, node, x, pooling);
        }
        let output =
            if is_fused { clamp } else { Clamp::NONE }.output(node.output_grid()?, DType::I16);
        let ([batch, _, _, channels], window) = (x.sizes()?, window(node, x)?);
        let out = describe(DType::I16, &[batch, window[0].output, window[1].output, channels]);
        let layer = layer::pool(DType::I16, batch, window, channels, (pooling, output));
        emitter.layer(&layer, vec![x.clone()], out)
    };
    let pooled = if is_maximum {
        let pooled = pool(emitter, x)?;
        node.onto_output(emitter, &pooled, 0)?
    } else {
        averaged(emitter, node, pool)?
    };
    match x.dtype() {
        DType::I8 => {
            let [min, max] = clamp.on(node.output_grid()?);
            emitter.look_up(&pooled, |x| x.clamp(min, max))
        }
        DType::I16 if is_fused || clamp == Clamp::NONE => Ok(pooled),
        DType::I16 => {
            let limits = clamp.on_int16(node.output_grid()?);
            emitter.clamp(&pooled, Clamp(limits.map(|limit| limit as f32)))
        }
        _ => emitter.clamp(&pooled, clamp),
    }
}

pub fn l2_pool(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let squares = emitter.multiply(node.input(0)?, node.input(0)?)?;
    let means = slide(emitter, node, &squares, Pooling::Average)?;
    let roots = emitter.map("aten::sqrt.out", &means, args![])?;
    emitter.clamp(&roots, node.clamp(5)?)
}

fn window(node: &Node, x: &Operand) -> Result<[Travel; 2]> {
    let ([_, height, width, _], kernel) =
        (x.sizes()?, [node.positive(4, 0)?, node.positive(3, 0)?]);
    convolution::window(node, [[height, width], kernel, strides(node)?, [1, 1]])
}

/// In int8 or in floats.
fn slide(emitter: &mut Emitter, node: &Node, x: &Operand, pooling: Pooling) -> Result<Operand> {
    let ([batch, _, _, channels], wanted) = (x.sizes()?, window(node, x)?);
    // The calls pad both ends alike. Rounding the size up gives an odd last row, but not at stride 1:
    // there the first end gets one too, and the output that this adds is cut off.
    let rounds_up = wanted.iter().any(|it| it.padding_after() != it.padding);
    let surplus = wanted.map(|it| if it.stride == 1 { it.padding_after() - it.padding } else { 0 });
    let window = [0, 1].map(|at| {
        let (it, more) = (wanted[at], surplus[at]);
        Travel { output: it.output + more, padding: it.padding + more, ..it }
    });
    let sizes = [batch, window[0].output, window[1].output, channels];
    let (x, out) = (x.as_image()?, describe_image(x.dtype(), sizes));
    let both = |field: fn(Travel) -> usize| window.map(field);
    let first = args![&x, both(|it| it.kernel), both(|it| it.stride), both(|it| it.padding)];
    let pooled = if x.dtype() == DType::I8 {
        let layer = layer::pool(DType::I8, batch, window, channels, (pooling, Output::full(0)));
        emitter.layer(&layer, vec![x], out)?
    } else if pooling == Pooling::Maximum {
        let (pooled, indices) = (emitter.planned(out)?, describe_image(DType::I64, sizes));
        let (indices, args) =
            (emitter.planned(indices)?, [first, args![[1, 1], rounds_up]].concat());
        emitter.call_into("aten::max_pool2d_with_indices.out", args, &[&pooled, &indices])?;
        pooled
    } else {
        emitter.call("aten::avg_pool2d.out", [first, args![rounds_up, false, ()]].concat(), out)?
    };
    let pooled = emitter.narrow(&pooled.row_major()?, 1, surplus[0], wanted[0].output)?;
    emitter.narrow(&pooled, 2, surplus[1], wanted[1].output)
}
