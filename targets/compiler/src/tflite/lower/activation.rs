//! Functions of one element. In int8 each is a table, filled with TensorFlow Lite Micro's arithmetic.

use rushlight_kernels::quantized::Requantization;
use rushlight_kernels::quantized::fixed_point::{exponential, halve, inverse_root, reciprocal};
use rushlight_kernels::quantized::int16::UnaryFunction;

use super::int16;
use super::prelude::*;
use crate::tflite::quantization::radius;

/// A table of `function`, from the input's steps above zero to the output's.
fn tabulate(emitter: &mut Emitter, node: &Node, function: impl Fn(i32) -> i32) -> Result<Operand> {
    let (from, to) = (node.grid(0)?.zero_point, node.output_grid()?.zero_point);
    emitter.look_up(node.input(0)?, |x| function(x - from).saturating_add(to))
}

/// The input's scale over the output's.
fn ratio(node: &Node) -> Result<f64> {
    Ok(node.grid(0)?.scale / node.output_grid()?.scale)
}

/// The input, if it is float.
fn unquantized<'a>(node: &'a Node) -> Result<Option<&'a Operand>> {
    Ok(Some(node.input(0)?).filter(|x| x.dtype() == DType::F32))
}

/// An operator that PyTorch has too.
pub fn same_as(emitter: &mut Emitter, node: &Node, operator: &str) -> Result<Operand> {
    emitter.map(operator, node.input(0)?, args![])
}

pub fn square(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    emitter.multiply(node.input(0)?, node.input(0)?)
}

pub fn relu(emitter: &mut Emitter, node: &Node, clamp: Clamp) -> Result<Operand> {
    if let Some(x) = unquantized(node)? {
        return emitter.clamp(x, clamp);
    } else if int16::is_input(node) {
        return int16::scaled(emitter, node, UnaryFunction::Linear, [ratio(node)?; 2], clamp);
    }
    let (scale, output) = (factor(ratio(node)?), node.output_grid()?);
    let [min, max] = clamp.on(output).map(|limit| limit - output.zero_point);
    tabulate(emitter, node, |x| scale.apply(x).clamp(min, max))
}

pub fn leaky_relu(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let slope = f64::from(node.options.get::<f32>(0)?);
    if let Some(x) = unquantized(node)? {
        return emitter.map("aten::leaky_relu.out", x, args![slope]);
    } else if int16::is_input(node) {
        let factors = [ratio(node)?, ratio(node)? * slope];
        return int16::scaled(emitter, node, UnaryFunction::Linear, factors, Clamp::NONE);
    }
    let [above, below] = [factor(ratio(node)?), factor(ratio(node)? * slope.abs())];
    let sign = if slope < 0.0 { -1 } else { 1 };
    tabulate(emitter, node, |x| if x < 0 { sign * below.apply(x) } else { above.apply(x) })
}

pub fn abs(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    if unquantized(node)?.is_some() {
        return same_as(emitter, node, "aten::abs.out");
    } else if int16::is_input(node) {
        let factors = [ratio(node)?; 2];
        return int16::scaled(emitter, node, UnaryFunction::Magnitude, factors, Clamp::NONE);
    }
    let scale = factor(ratio(node)?);
    tabulate(emitter, node, |x| scale.apply(x.abs()))
}

pub fn elu(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    if let Some(x) = unquantized(node)? {
        return emitter.map("aten::elu.out", x, args![1, 1, 1]);
    }
    let (scale, inverse) = (node.grid(0)?.scale as f32, 1.0 / node.output_grid()?.scale as f32);
    tabulate(emitter, node, |x| {
        let real = scale * x as f32;
        (if real < 0.0 { real.exp() - 1.0 } else { real } * inverse).round() as i32
    })
}

/// An integer that is not positive gives the greatest output.
pub fn rsqrt(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    const FRACTION_BITS: i32 = 20;
    if unquantized(node)?.is_some() {
        return same_as(emitter, node, "aten::rsqrt.out");
    }
    let divisor = node.grid(0)?.scale.sqrt() * node.output_grid()?.scale;
    let gain = 2f64.powi(-FRACTION_BITS) / divisor;
    if int16::is_input(node) {
        return int16::scaled(emitter, node, UnaryFunction::InverseRoot, [gain; 2], Clamp::NONE);
    }
    let scale = factor(gain);
    tabulate(emitter, node, |x| match x {
        ..=0 => i32::MAX,
        _ => {
            let root = inverse_root(x as u32);
            scale.apply(Requantization { shift: root.shift + FRACTION_BITS, ..root }.apply(1))
        }
    })
}

/// A table of a function that levels out, from Q4.27 to Q0.31. It rounds to so many fraction `bits`.
fn saturating(
    emitter: &mut Emitter,
    node: &Node,
    bits: u32,
    zero_point: i32,
    function: fn(i32) -> i32,
) -> Result<Operand> {
    let input = node.grid(0)?;
    let scale = factor(input.scale * f64::from(1 << 27));
    let radius = radius(4, scale.shift);
    let steps = |x: i32| match x {
        _ if x != 0 && x.abs() >= radius => x.signum() << 8,
        _ => halve(function(scale.apply(x)), 31 - bits),
    };
    let result = emitter.look_up(node.input(0)?, |x| steps(x - input.zero_point) + zero_point)?;
    node.fixed_onto_output(emitter, &result, Grid::fixed(f64::from(1 << bits), zero_point))
}

/// `1 / (1 + x)` for `x` in `0..1`, both in Q0.31.
fn over_one_plus(x: i32) -> i32 {
    reciprocal(x as u32 | 1 << 31)
}

pub fn logistic(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    if unquantized(node)?.is_some() {
        return same_as(emitter, node, "aten::sigmoid.out");
    } else if int16::is_input(node) {
        return int16::saturating(emitter, node, UnaryFunction::Logistic);
    }
    saturating(emitter, node, 8, -128, |x| match x {
        0 => 1 << 30,
        1.. => over_one_plus(exponential::<4>(-x)),
        _ => i32::MAX - over_one_plus(exponential::<4>(x)),
    })
}

pub fn tanh(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    if unquantized(node)?.is_some() {
        return same_as(emitter, node, "aten::tanh.out");
    } else if int16::is_input(node) {
        return int16::saturating(emitter, node, UnaryFunction::Tanh);
    }
    // Reading Q4.27 as Q5.26 doubles it, and `tanh |x| = 2 / (1 + e^-2|x|) - 1`.
    saturating(emitter, node, 7, 0, |x| {
        (over_one_plus(exponential::<5>(-x.abs())) - (1 << 30)).saturating_mul(2) * x.signum()
    })
}

pub fn hard_swish(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    if let Some(x) = unquantized(node)? {
        let shifted = emitter.map("aten::add.Scalar_out", x, args![3.0, 1])?;
        let ramp = emitter.clamp(&shifted, Clamp::RELU6)?;
        let product = emitter.multiply(x, &ramp)?;
        return emitter.map("aten::div.Scalar_out", &product, args![6.0]);
    }
    // All of it is in 16 bits, with the input shifted left by 7. The ramp reaches 1 at a real 3.
    let fine = node.grid(0)?.scale as f32 / 128.0;
    let [linear, ramp] = [node.output_grid()?.scale as f32, 3.0 / 32768.0].map(|scale| {
        let Requantization { multiplier, shift } = factor((fine / scale).into());
        (i64::from(multiplier.saturating_add(1 << 15) >> 16), shift)
    });
    well_formed(linear.1 <= 0, "its output's scale is under 1/128 of its input's")?;
    let times = |a: i64, b: i64| (a * b + (1 << 14)) >> 15;
    let shifted = |value: i64, bits: i32| match bits {
        0.. => (value << bits).clamp(-32768, 32767),
        _ => halve(value as i32, bits.unsigned_abs()).into(),
    };
    tabulate(emitter, node, |x| {
        let x = i64::from(x) << 7;
        // A left shift leaves its last bit for after the product, so that only that can saturate.
        let slope = shifted(times(shifted(x, (ramp.1 - 1).max(0)), ramp.0), ramp.1.min(1));
        shifted(((slope + 32768) >> 1) * times(x, linear.0) / 32768, linear.1) as i32
    })
}
