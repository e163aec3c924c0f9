//! Means, sums and extrema over whole dimensions.

use super::emit::{Emitter, View};
use super::form::{Form, Operand, Pending};
use super::grid::Target;
use super::movement::{picked, same_operator};
use super::node::Node;
use super::pooling::Pool;
use super::strides::{inverse, permuted};
use crate::builder::args;
use crate::ir::Value;

/// The dimensions that argument 1 lists. With none, a reduction takes them all.
fn reduced_dims(node: &Node, rank: usize) -> Option<Vec<usize>> {
    let is_whole =
        node.is_none(1) || node.tensor(1).is_some() || node.ints(1).is_some_and(|it| it.is_empty());
    match node.literal(1) {
        _ if is_whole || node.call.operator == "aten::mean.dtype_out" => Some((0..rank).collect()),
        Some(Value::Int(_)) => Some(vec![node.dim(1, rank)?]),
        _ => node.dims(1, rank),
    }
}

/// Runs a global pooling on NHWC images whose pixels are the positions along `dims`. The result has
/// the `sizes` of the reduction's.
fn reduce(
    emitter: &mut Emitter,
    (view, dims): (&View, &[usize]),
    sizes: &[usize],
    pool: impl FnOnce(&mut Emitter, Pool, View) -> Option<View>,
) -> Option<View> {
    let (own, mut order) = (view.sizes(), view.strides.order());
    // The reduced dimensions join the outermost long one among them.
    let start = order.iter().position(|dim| dims.contains(dim) && own[*dim] > 1).unwrap_or(0);
    let places = inverse(&order);
    order.sort_by_key(
        |dim| if dims.contains(dim) { 1 } else { 2 * usize::from(places[*dim] >= start) },
    );
    let (stored, first) =
        (permuted(&own, &order), order.iter().position(|dim| dims.contains(dim))?);
    let (outer, rest) = stored.split_at(first);
    let (pixels, inner) = rest.split_at(dims.len());
    let height = pixels.iter().copied().find(|&size| size > 1).unwrap_or(1);
    let width = pixels.iter().product::<usize>() / height;
    let images = view.permute(&order).reshape(&[
        outer.iter().product(),
        height,
        width,
        inner.iter().product(),
    ])?;
    let result = pool(emitter, Pool::global(height, width), images)?;
    result
        .reshape(&[outer, &vec![1; dims.len()], inner].concat())?
        .permute(&inverse(&order))
        .reshape(sizes)
}

/// `mean` or `sum`.
pub fn mean(node: &mut Node) -> Option<Form> {
    let (Operand { view, grid }, sizes) = (node.operand(0)?, node.sizes());
    let dims = reduced_dims(node, view.sizes().len())?;
    let count: usize = permuted(&view.sizes(), &dims).iter().product();
    let factor = if node.name == "sum" { count as f64 } else { 1.0 };
    Some(Form::Pending(Pending::new(&sizes.clone(), move |emitter, target| {
        reduce(emitter, (&view, &dims), &sizes, |emitter, pool, view| {
            pool.average(emitter, &Operand { view, grid }, factor, target)
        })
    })))
}

/// The largest or the smallest elements along some dimensions.
pub fn extreme(node: &mut Node) -> Option<Form> {
    let (input, sizes) = (node.form(0)?.in_rising_codes(node.emitter)?, node.sizes());
    if node.name.ends_with("min") {
        return same_operator(node, input);
    }
    let dims = reduced_dims(node, input.sizes().len())?;
    picked(node, vec![input], move |emitter, views| largest(emitter, &views[0], &dims, &sizes))
}

fn largest(emitter: &mut Emitter, view: &View, dims: &[usize], sizes: &[usize]) -> Option<View> {
    reduce(emitter, (view, dims), sizes, |emitter, pool, images| pool.maximum(emitter, &images))
}

/// `argmax` and `argmin`, and the `max` and `min` that give positions too. The positions are no codes,
/// so integer calls compute the original results at once.
pub fn positions(node: &mut Node) -> Option<Form> {
    // Equal elements have equal codes only on a grid, and the first of them wins.
    let (operand, results) = (node.operand(0)?, node.emitter.graph.results(node.call));
    let Target { grid, min, max } = operand.grid.into();
    let codes = node.emitter.ordered(&operand.view, grid.dtype, &operand.view.strides.order())?;
    let (dim, keeps_dim, extreme) = (node.id(1)?, node.id(2)?, node.name.trim_start_matches("arg"));
    let mut values = None;
    if let [out, _] = results[..] {
        let (dims, sizes) = (reduced_dims(node, operand.view.sizes().len())?, node.sizes());
        let view = match extreme {
            "max" => largest(node.emitter, &operand.view, &dims, &sizes)?,
            _ => node.emitter.call(
                "aten::amin.out",
                args![codes, &dims[..], keeps_dim],
                grid.dtype,
                &sizes,
            )?,
        };
        let source = node.emitter.ordered(&view, grid.dtype, &node.out.order())?;
        let args =
            args![source, grid.scale, grid.zero_point, min, max, i32::from(grid.dtype.code())];
        node.emitter.call_into("cortex_m::dequantize_per_tensor.out", args, out);
        values = Some(Form::Coded(Operand { view, grid }.into()));
    }
    let operator = format!("aten::arg{extreme}.out");
    node.emitter.call_into(&operator, args![codes, dim, keeps_dim], *results.last()?);
    node.is_replaced = true;
    values
}
