//! Sums, products, quotients and extrema of two tensors, and products of two matrices.

use super::emit::{Emitter, View, common_order};
use super::form::{Form, Operand, Pending, in_one_dtype};
use super::grid::{Target, requantization};
use super::movement::picked;
use super::node::Node;
use super::strides::inverse;
use crate::DType;
use crate::builder::layer::{self, BinaryScales};
use crate::builder::{Arg, args};
use crate::ir::{Binary, ValueId};
use crate::layers::StockCall;

/// Two operands as row-major tensors of one rank, for an operator that broadcasts them.
struct Pair {
    tensors: [ValueId; 2],
    /// The same, as views.
    views: [View; 2],
    /// Those of the operator's result.
    sizes: Vec<usize>,
    order: Vec<usize>,
    result: Vec<usize>,
}

impl Pair {
    fn new(emitter: &mut Emitter, views: [&View; 2], result: &[usize]) -> Option<Self> {
        let [a, b] = views.map(|view| Some(view.with(view.strides.expand(result)?.unexpanded())));
        let views = [a?, b?];
        let order = common_order(&views)?;
        let views = views.map(|view| view.permute(&order));
        let [a, b] = views.each_ref().map(View::sizes);
        let sizes: Vec<usize> = a.iter().zip(&b).map(|(&a, &b)| a.max(b)).collect();
        let tensors = [emitter.dense(&views[0])?, emitter.dense(&views[1])?];
        Some(Self { tensors, views, sizes, order, result: result.to_vec() })
    }

    fn call(&self, emitter: &mut Emitter, operator: &str, args: Vec<Arg>) -> Option<View> {
        self.restored(&emitter.call(operator, args, emitter.dtype(&self.views[0]), &self.sizes)?)
    }

    /// The operator's result, in the order and with the sizes of the original's.
    fn restored(&self, result: &View) -> Option<View> {
        let view = result.permute(&inverse(&self.order));
        Some(view.with(view.strides.expand(&self.result)?))
    }
}

/// The largest magnitude among the elements of a constant, or of a table.
fn magnitude(emitter: &Emitter, form: &Form) -> Option<f64> {
    Some(form.possible_values(emitter)?.into_iter().map(f64::abs).fold(0.0, f64::max))
}

/// An operand that lies on no grid is put on one, if that moves the result by half a step at most.
/// For an int16 result it always is.
pub fn binary(node: &mut Node) -> Option<Form> {
    let (forms, sizes) = ([node.form(0)?, node.form(1)?], node.sizes());
    let factor = match node.name {
        "add" => Some(node.number(2)?),
        "sub" => Some(-node.number(2)?),
        "mul" => None,
        _ => return None,
    };
    let [a, b] = forms.each_ref().map(|form| magnitude(node.emitter, form));
    let (a, b) = (a?, b?);
    let gains = factor.map_or([b, a], |factor| [1.0, factor.abs()]);
    let pending = Pending::new(&sizes.clone(), move |emitter, target| {
        let tolerance = if target.grid.is_int16() { f64::MAX } else { target.grid.scale / 2.0 };
        let [a, b] = [0, 1]
            .map(|at| forms[at].operand_within(emitter, tolerance / gains[at], target.grid.dtype));
        combine(emitter, [a?, b?], factor, &sizes, target)
    });
    Some(Form::Pending(pending))
}

/// `left + factor * right`, or without a factor their product, broadcast to `sizes`.
pub fn combine(
    emitter: &mut Emitter,
    operands: [Operand; 2],
    factor: Option<f64>,
    sizes: &[usize],
    target: Target,
) -> Option<View> {
    in_one_dtype(emitter, operands.each_ref(), target, |emitter, [left, right], target| {
        let scales = BinaryScales {
            element: target.grid.dtype,
            scales: [left.grid.scale, factor.unwrap_or(1.0) * right.grid.scale, target.grid.scale],
            zero_points: [left.grid.zero_point, right.grid.zero_point],
            output: target.output(),
            round: requantization,
        };
        let function = if factor.is_some() { scales.sum() } else { scales.product() }?;
        let pair = Pair::new(emitter, [&left.view, &right.view], sizes)?;
        let [a, b] = pair.views.each_ref().map(View::sizes);
        let (layer, sources) = layer::binary(&pair.sizes, [&a, &b], function);
        // In int8 a call broadcasts with no copy, and a single element with no loop over its repeats.
        let broadcasts = sources.iter().any(|it| it.is_expanded) || layer.period() == Some(1);
        if broadcasts && layer.element == DType::I8 {
            let call = StockCall::binary(function, &pair.tensors, Some(scales.output.limits))?;
            return pair.call(emitter, &call.operator, call.args);
        }
        let [first, second] = sources.map(|it| match &pair.views[it.operand] {
            view if it.is_expanded => Some(view.with(view.strides.expand(&pair.sizes)?)),
            view => Some(view.clone()),
        });
        let result = pair.restored(&emitter.layer(layer, &[&first?, &second?], &pair.sizes)?)?;
        match function {
            Binary::Multiply(_) => emitter.clamped(&result, target),
            _ => Some(result),
        }
    })
}

pub fn quotient(node: &mut Node) -> Option<Form> {
    // With a further argument, the quotient is rounded to a whole number.
    if node.call.operator != "aten::div.out" {
        return None;
    }
    let (left, right, sizes) = (node.int8_operand(0)?, node.int8_operand(1)?, node.sizes());
    Some(Form::Pending(Pending::new(&sizes.clone(), move |emitter, target| {
        let pair = Pair::new(emitter, [&left.view, &right.view], &sizes)?;
        let ([a, b], Target { grid, min, max }) = (pair.tensors, target);
        let scale = requantization(left.grid.scale / right.grid.scale / grid.scale)?;
        let args = args![
            a,
            b,
            left.grid.zero_point,
            right.grid.zero_point,
            scale,
            grid.zero_point,
            min,
            max
        ];
        pair.call(emitter, "rushlight::quantized_div.v1", args)
    })))
}

pub fn extremum(node: &mut Node) -> Option<Form> {
    let (forms, sizes, name) =
        (vec![node.form(0)?, node.form(1)?], node.sizes(), node.name.to_owned());
    let forms =
        forms.iter().map(|form| form.in_rising_codes(node.emitter)).collect::<Option<_>>()?;
    picked(node, forms, move |emitter, views| {
        extreme_of(emitter, &name, [&views[0], &views[1]], &sizes)
    })
}

/// The `maximum` or the `minimum` of two views, broadcast to `sizes`.
pub fn extreme_of(
    emitter: &mut Emitter,
    name: &str,
    views: [&View; 2],
    sizes: &[usize],
) -> Option<View> {
    let pair = Pair::new(emitter, views, sizes)?;
    let namespace = if emitter.dtype(views[0]) == DType::I8 { "cortex_m" } else { "aten" };
    pair.call(emitter, &format!("{namespace}::{name}.out"), pair.tensors.map(Arg::Tensor).into())
}

/// `mm` or `bmm` of two quantized tensors.
pub fn matmul(node: &mut Node) -> Option<Form> {
    if !matches!(node.name, "bmm" | "mm") {
        return None;
    }
    let (left, right, sizes) = (node.operand(0)?, node.operand(1)?, node.sizes());
    let batched = |view: &View| match view.sizes()[..] {
        [rows, columns] => view.reshape(&[1, rows, columns]),
        [_, _, _] => Some(view.clone()),
        _ => None,
    };
    let (rows, columns) = (batched(&left.view)?, batched(&right.view)?.permute(&[0, 2, 1]));
    let (a, b) = (rows.sizes(), columns.sizes());
    // Longer sums could overflow 32 bits.
    if (a[0], a[2]) != (b[0], b[2]) || a[2] > 1 << 15 {
        return None;
    }
    let pending = Pending::new(&sizes.clone(), move |emitter, target| {
        let operands =
            [&Operand { view: rows.clone(), ..left }, &Operand { view: columns.clone(), ..right }];
        let stacked = [a[0], a[1], b[1]];
        let product = in_one_dtype(emitter, operands, target, |emitter, [left, right], target| {
            let (a, b) = (emitter.dense(&left.view)?, emitter.dense(&right.view)?);
            let scale = requantization(left.grid.scale * right.grid.scale / target.grid.scale)?;
            if target.grid.is_int16() {
                let args = args![a, b, scale, target.min, target.max];
                return emitter.call("rushlight::int16_matmul.v1", args, DType::I16, &stacked);
            }
            let offsets = [left, right].map(|it| -i32::from(it.grid.zero_point));
            let args = args![a, offsets[0], b, offsets[1], target.grid.zero_point, scale];
            let product =
                emitter.call("cortex_m::quantized_batch_matmul.out", args, DType::I8, &stacked)?;
            emitter.clamped(&product, target)
        });
        product?.reshape(&sizes)
    });
    Some(Form::Pending(pending))
}
