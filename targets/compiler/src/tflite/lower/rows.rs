//! Functions of whole rows, along the last dimension.

use rushlight_kernels::quantized::{Requantization, Softmax};

use super::int16;
use super::prelude::*;
use crate::ir::{Layer, Operation};
use crate::tflite::quantization::radius;

/// From a difference of int8 inputs to an exponent in Q5.26, and the least difference that fits that.
fn exponent(input: Grid, beta: f64) -> (Requantization, i32) {
    let scale = factor((beta * input.scale * f64::from(1 << 26)).clamp(1.0, i32::MAX.into()));
    (scale, -radius(5, scale.shift))
}

/// A call whose first argument is `x`, with a result of the same shape.
fn along_rows(
    emitter: &mut Emitter,
    name: &str,
    x: &Operand,
    rest: Vec<Arg>,
    dtype: DType,
) -> Result<Operand> {
    emitter.call(name, [args![x], rest].concat(), describe(dtype, &x.shape()))
}

pub fn softmax(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, beta) = (&node.input(0)?.with_rank(1)?, f64::from(node.options.get::<f32>(0)?));
    well_formed(beta.is_finite() && beta >= 0.0, "its beta is not a positive number")?;
    if x.dtype() == DType::F32 {
        let x =
            if beta == 1.0 { x } else { &emitter.map("aten::mul.Scalar_out", x, args![beta])? };
        return along_rows(emitter, "aten::_softmax.out", x, args![-1, false], DType::F32);
    } else if x.dtype() == DType::I16 {
        return int16::softmax(emitter, node, x, beta);
    }
    let (scale, least) = exponent(node.grid(0)?, beta);
    if node.output_dtype()? == DType::I16 {
        let rest = args![scale, least, false];
        let result = along_rows(emitter, "rushlight::quantized_softmax.v1", x, rest, DType::I16)?;
        return node.fixed_onto_output(emitter, &result, Grid::fixed(65536.0, -32768));
    }
    let (shape, softmax) =
        (x.shape(), Operation::Softmax(Softmax { scale, least_difference: least }));
    let length = shape[x.rank() - 1];
    let layer = Layer::over([x.count() / length, 1, length], softmax);
    let result = emitter.layer(&layer, vec![x.clone()], describe(DType::I8, &shape))?;
    node.fixed_onto_output(emitter, &result, Grid::fixed(256.0, -128))
}

pub fn log_softmax(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let x = &node.input(0)?.with_rank(1)?;
    if x.dtype() == DType::F32 {
        return along_rows(emitter, "aten::_log_softmax.out", x, args![-1, false], DType::F32);
    }
    let (scale, least) = exponent(node.grid(0)?, 1.0);
    let rest = args![scale, least, true];
    let result = along_rows(emitter, "rushlight::quantized_softmax.v1", x, rest, DType::I8)?;
    node.fixed_onto_output(emitter, &result, Grid::fixed(16.0, 127))
}

pub fn l2_normalize(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    const LEAST_NORM: f64 = 1e-6;
    let x = &node.input(0)?.with_rank(1)?;
    well_formed(node.clamp(0)? == Clamp::NONE, "it has a fused activation")?;
    if x.dtype() == DType::I8 {
        let rest = args![node.grid(0)?.zero_point];
        let result = along_rows(emitter, "rushlight::quantized_l2_norm.v1", x, rest, DType::I8)?;
        return node.fixed_onto_output(emitter, &result, Grid::fixed(128.0, 0));
    }
    let (squares, last) = (emitter.multiply(x, x)?, x.rank() - 1);
    let out = describe(DType::F32, &[&x.shape()[..last], &[1]].concat());
    let sums = emitter.call("aten::sum.IntList_out", args![squares, [last], true, ()], out)?;
    let norms = emitter.map("aten::sqrt.out", &sums, args![])?;
    let norms = emitter.map("aten::clamp.out", &norms, args![LEAST_NORM, ()])?;
    emitter.zip("aten::div.out", [x, &norms], args![])
}
