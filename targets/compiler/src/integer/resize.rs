//! Resizing images.

use rushlight_kernels::quantized::Sampling;

use super::emit::{Emitter, View};
use super::form::{Form, Operand};
use super::movement::picked;
use super::node::Node;
use super::strides::{inverse, permuted};
use super::weighted::TO_NHWC;
use crate::DType;
use crate::builder::args;
use crate::ir::{Tensor, Value};

/// The factors that the call names for the rows and the columns, if it names any.
fn factors(node: &Node, position: usize) -> Option<[Option<f64>; 2]> {
    match node.literal(position)? {
        Value::None => Some([None; 2]),
        Value::DoubleList(bits) => {
            Some(<[u64; 2]>::try_from(&bits[..]).ok()?.map(|it| Some(f64::from_bits(it))))
        }
        _ => None,
    }
}

pub fn nearest(node: &mut Node) -> Option<Form> {
    let (input, factors) = (node.form(0)?, factors(node, 2)?);
    let [from, to]: [[usize; 4]; 2] =
        [input.sizes().try_into().ok()?, node.sizes().try_into().ok()?];
    node.emitter.graph.budget.spend(16 * (to[2] + to[3]) as u64)?;
    let sources = [2, 3].map(|dim| sources(from[dim], to[dim], factors[dim - 2]));
    picked(node, vec![input], move |emitter, views| {
        let rows = select(emitter, &views[0], 2, &sources[0])?;
        select(emitter, &rows, 3, &sources[1])
    })
}

/// The input position of each output, as PyTorch finds it in float32.
fn sources(input: usize, output: usize, factor: Option<f64>) -> Vec<usize> {
    let step =
        factor.filter(|&it| it > 0.0).map_or(input as f32 / output as f32, |it| (1.0 / it) as f32);
    let source = |at: usize| match output {
        _ if output == input => at,
        _ if output == 2 * input => at / 2,
        _ => ((at as f32 * step) as usize).min(input - 1),
    };
    (0..output).map(source).collect()
}

/// The positions `sources` along `dim`. Repeating each or taking every n-th needs no call.
fn select(emitter: &mut Emitter, view: &View, dim: usize, sources: &[usize]) -> Option<View> {
    let (mut sizes, count) = (view.sizes(), sources.len());
    let (times, step) = (count / sizes[dim], sizes[dim] / count);
    let follows =
        |source: &dyn Fn(usize) -> usize| sources.iter().copied().eq((0..count).map(source));
    if times * sizes[dim] == count && follows(&|at| at / times) {
        return Some(view.with(view.strides.repeat_each(dim, times)));
    } else if step > 0 && follows(&|at| at * step) {
        return emitter.moved(view, &|it| it.slice(dim, 0, count, step));
    }
    let (order, indices) =
        (view.strides.order(), Vec::from_iter(sources.iter().map(|&it| it as i32)));
    let (input, back) = (emitter.dense(&view.permute(&order))?, inverse(&order));
    sizes[dim] = count;
    let args = args![input, back[dim], Tensor::of(&[count as i32], &indices)];
    let (dtype, stored) = (emitter.dtype(view), permuted(&sizes, &order));
    let result = emitter.call("aten::index_select.out", args, dtype, &stored)?;
    Some(result.permute(&back))
}

/// It interpolates codes, so the result is rounded to the grid of its input.
pub fn bilinear(node: &mut Node) -> Option<Form> {
    let (Operand { view, grid }, aligns_corners) = (node.int8_operand(0)?, node.bool(2)?);
    let [from, to]: [[usize; 4]; 2] =
        [view.sizes().try_into().ok()?, node.sizes().try_into().ok()?];
    let factors = factors(node, 3)?;
    let (mut starts, mut steps) = (Vec::new(), Vec::new());
    for (dim, factor) in (2..).zip(factors) {
        let (input, output) = (from[dim] as f64, to[dim] as f64);
        let step = match factor {
            _ if input == output => 1.0,
            _ if aligns_corners => (input - 1.0) / (output - 1.0).max(1.0),
            Some(factor) if factor > 0.0 => 1.0 / factor,
            _ => input / output,
        };
        // The kernel cuts a position to 10 fraction bits. Half of the last makes that a rounding.
        let start = if aligns_corners { 0.0 } else { (step - 1.0) / 2.0 } + 0.5 / 1024.0;
        starts.push((start * Sampling::PIXEL as f64) as i64);
        steps.push((step * Sampling::PIXEL as f64).round() as i64);
    }
    let emitter = &mut *node.emitter;
    let input = emitter.ordered(&view, DType::I8, &TO_NHWC)?;
    let (view, out) = emitter.planned_in_order(DType::I8, &to, &TO_NHWC)?;
    emitter.call_into("rushlight::quantized_resize.v1", args![input, &to[2..], starts, steps], out);
    Some(Form::Coded(Operand { view, grid }.into()))
}
