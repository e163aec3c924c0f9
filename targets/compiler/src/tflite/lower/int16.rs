//! Functions of one element and of a row in int16, with TensorFlow Lite Micro's arithmetic.

use rushlight_kernels::quantized::int16::{SOFTMAX_POINTS, Unary, UnaryFunction};

use super::prelude::*;
use crate::kernel::scale_words;

/// What the logistic function, tanh and softmax write on.
const Q15: Grid = Grid::fixed(32768.0, 0);

/// Whether the node's first input is int16.
pub fn is_input(node: &Node) -> bool {
    node.input(0).is_ok_and(|x| x.dtype() == DType::I16)
}

fn apply(
    emitter: &mut Emitter,
    node: &Node,
    function: UnaryFunction,
    scales: [[i32; 2]; 2],
    output: Grid,
    clamp: Clamp,
) -> Result<Operand> {
    let x = node.input(0)?;
    let zero_points = [node.grid(0)?, output].map(|grid| grid.zero_point as i16);
    let unary =
        Unary { function: function as i32, zero_points, limits: clamp.on_int16(output), scales };
    let layer = layer::unary(&x.shape(), [DType::I16; 2], unary, Vec::new());
    emitter.layer(&layer, vec![x.clone()], describe(DType::I16, &x.shape()))
}

/// A function with a factor for what is not negative, and one for the rest.
pub fn scaled(
    emitter: &mut Emitter,
    node: &Node,
    function: UnaryFunction,
    factors: [f64; 2],
    clamp: Clamp,
) -> Result<Operand> {
    apply(emitter, node, function, factors.map(factor).map(scale_words), node.output_grid()?, clamp)
}

/// The logistic function, or tanh.
pub fn saturating(emitter: &mut Emitter, node: &Node, function: UnaryFunction) -> Result<Operand> {
    // The table's positions are 12,288ths. A scale that is all but 2^-12, or for tanh 2^-11, counts as that.
    let steps = node.grid(0)?.scale * 4096.0;
    let is_near = |power: f64| (steps.log2() - power).abs() < 1e-3;
    let position = if is_near(0.0) || is_near(1.0) && function == UnaryFunction::Tanh {
        [3 * steps.round() as i32, 0]
    } else {
        let at = |shift: i32| 3.0 * steps * 2f64.powi(shift);
        let shift = (0..31).find(|&shift| at(shift) > 32767.0 / 2.0).unwrap_or(31);
        [at(shift) as i32, shift]
    };
    let result = apply(emitter, node, function, [position, [0; 2]], Q15, Clamp::NONE)?;
    node.fixed_onto_output(emitter, &result, Q15)
}

/// The points of a function over `inputs`, in Q0.15. Each is moved by half of what the line to the
/// next misses in its middle. All of it is in float32, whose roundings decide some points.
fn points([first, last]: [f32; 2], function: fn(f32) -> f32) -> impl Iterator<Item = i16> {
    let (step, unit) = ((last - first) / 512.0, 2.0f32 / 65535.0);
    let scale = 65536.0 / (unit * 32767.0 - unit * -32768.0);
    let at = move |input: f32| function(input) * scale;
    let lines = (0..512).map(move |index| {
        let [start, end] = [index, index + 1].map(|index| first + index as f32 * step);
        let point = at(start).round();
        let miss = ((at(end) + point) / 2.0).round() - at(start + step / 2.0).round();
        point - (miss / 2.0).round()
    });
    lines.chain([at(last).round()]).map(|point| point as i16)
}

/// Its two tables have to hold the very points of TensorFlow Lite Micro's.
pub fn softmax(emitter: &mut Emitter, node: &Node, x: &Operand, beta: f64) -> Result<Operand> {
    let fits = x.shape().last().is_some_and(|&length| length <= 1 << 16);
    ensure!(fits, "in int16 a row may have 65,536 elements: divide it");
    let exponentials = points([10.0f32 / 65535.0 * -65535.0, 0.0], f32::exp);
    let reciprocals = points([0.0, 1.0f32 / 65535.0 * 65535.0], |x| 1.0 / (1.0 + x));
    let tables =
        Operand::constant(&[2, SOFTMAX_POINTS], &Vec::from_iter(exponentials.chain(reciprocals)));
    let scale = factor(node.grid(0)?.scale * beta / (10.0 / 65535.0));
    let out = describe(DType::I16, &x.shape());
    let result = emitter.call("rushlight::int16_softmax.v1", args![x, tables, scale], out)?;
    node.fixed_onto_output(emitter, &result, Q15)
}
