//! Runs calls now, with the runtime's own kernels: on constants, and on all codes to make a table.

use super::constant::Constant;
use super::emit::{stored, tensor};
use super::form::{Coded, Form};
use super::grid::{Grid, Target, all_codes};
use super::node::Node;
use crate::DType;
use crate::budget::Budget;
use crate::ir::{Call, Tensor, ValueId};
use crate::passes::{evaluate, is_elementwise};

/// The most steps that one call may take on all codes of int16.
const TABLE_STEPS: u64 = 1 << 23;

/// Runs the call, which has one result, with other tensors in place of its own.
fn run(
    node: &mut Node,
    out: Tensor,
    substitute: impl Fn(&Node, ValueId) -> Option<Tensor>,
) -> Option<Tensor> {
    let (&old_out, inputs) = node.call.arguments.split_last()?;
    if node.emitter.graph.results(node.call) != [old_out] {
        return None;
    }
    let arguments = node.substituted(inputs, |node, id| {
        substitute(node, id).map(|tensor| node.emitter.graph.add_constant(tensor))
    })?;
    let result = node.emitter.planned(out.clone());
    let (graph, call) =
        (&*node.emitter.graph, Call::new(&node.call.operator, [arguments, vec![result]].concat()));
    let data = evaluate(graph, &call, &graph.isolate(&call, &[result]))?.pop();
    Some(Tensor { data, ..out })
}

/// The grid of a `quantize` or a `dequantize` whose codes have this dtype. Those of uint8 are moved
/// into int8.
fn grid(node: &Node, dtype: DType) -> Option<Grid> {
    let zero_point = (node.number(2)? as i64).checked_sub(offset(dtype)?)?;
    Grid::new(node.number(1)?, zero_point, if dtype == DType::U8 { DType::I8 } else { dtype })
}

fn offset(dtype: DType) -> Option<i64> {
    match dtype {
        DType::I8 | DType::I16 => Some(0),
        DType::U8 => Some(128),
        _ => None,
    }
}

/// A call that reads only constants.
pub fn constant(node: &mut Node) -> Option<Form> {
    let constant = match node.name {
        "dequantize_per_tensor" | "dequantize_per_channel" => dequantized(node)?,
        "full_like" | "full" if node.out.dtype == DType::F32 => {
            let one = Constant::of(&Tensor::of(&[], &[node.number(1)? as f32]))?;
            one.with(one.strides.expand(&node.sizes())?)
        }
        _ if node.forms.values().any(|form| !matches!(form, Form::Constant(_))) => return None,
        _ => {
            let out = tensor(node.out.dtype, &node.sizes())?;
            node.emitter.graph.budget.spend(8 * out.bytes())?;
            Constant::of(&run(node, out, |node, id| match node.forms.get(&id)? {
                Form::Constant(constant) => constant.tensor(&node.emitter.graph.budget),
                _ => None,
            })?)?
        }
    };
    Some(Form::Constant(constant))
}

/// Weights keep their scales, from which a layer gets the integers back.
fn dequantized(node: &Node) -> Option<Constant> {
    let (codes, budget) = (node.constant(0)?, &node.emitter.graph.budget);
    let sizes = codes.strides.sizes();
    let (mut shape, mut common) = (vec![1; sizes.len()], None);
    if node.name == "dequantize_per_channel" {
        let dim = node.dim(3, sizes.len())?;
        shape[dim] = sizes[dim];
    } else {
        common = grid(node, codes.dtype);
    }
    let spread = |position: usize| {
        let values = node.numbers_or(position, shape.iter().product(), 0.0)?;
        let each = Constant::of(&tensor(DType::F64, &shape)?.data(&values))?;
        Some(each.with(each.strides.expand(&sizes)?))
    };
    Constant::dequantized([&codes, &spread(1)?, &spread(2)?], common, budget)
}

/// An elementwise call whose operands are scalars, or functions of the same codes.
pub fn table(node: &mut Node) -> Option<Form> {
    if !(is_elementwise(node.call) || matches!(node.name, "_to_copy" | "_to_dim_order_copy")) {
        return None;
    }
    let mut forms = node.call.arguments.iter().filter_map(|id| node.forms.get(id));
    let first =
        forms.find_map(|form| if let Form::Coded(it) = form { Some(it.clone()) } else { None })?;
    let is_int16 = node.emitter.dtype(&first.view) == DType::I16;
    // Lines follow a function of int16 better before it is rounded, so its `quantize` computes it.
    if is_int16 && node.name == "quantize_per_tensor" {
        return None;
    }
    // A table of int16 is charged by its entries, or a network of a hundred layers would spend it all.
    let graph = &mut *node.emitter.graph;
    graph.budget.spend(if is_int16 { 1 << 16 } else { 0 })?;
    let budget = is_int16.then(|| std::mem::replace(&mut graph.budget, Budget::new(TABLE_STEPS)));
    let table = run(node, Tensor::new(node.out.dtype, &first.table.sizes), |node, id| {
        let budget = &node.emitter.graph.budget;
        match node.forms.get(&id)? {
            Form::Coded(coded) if coded.view == first.view => Some(coded.table.clone()),
            Form::Constant(constant) => constant.uniform(budget)?.tensor(budget),
            _ => None,
        }
    });
    budget.into_iter().for_each(|budget| node.emitter.graph.budget = budget);
    let view = first.view.with(first.view.strides.expand(&node.sizes())?);
    let result = Coded { view, table: table?, grid: first.grid };
    let grid = match node.name {
        "dequantize_per_tensor" => grid(node, first.table.dtype),
        "mul" | "div" => scaled_grid(&first, &result).or(first.grid),
        _ => first.grid,
    };
    Some(Form::Coded(Coded { grid, ..result }))
}

/// The grid of an operand's elements once they are multiplied by a positive number, if that is what gave the `result`.
fn scaled_grid(operand: &Coded, result: &Coded) -> Option<Grid> {
    let (grid, results) = (operand.grid?, result.values()?);
    let pairs = operand.values()?.into_iter().zip(&results);
    let (largest, product) = pairs.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
    let scaled = Grid::new(grid.scale * product / largest, grid.zero_point.into(), grid.dtype)?;
    scaled.codes(&results, 0.0).map(|_| scaled)
}

/// The `quantize` that a pending operation has waited for.
pub fn quantize(node: &mut Node) -> Option<Form> {
    let (dtype, input) = (node.out.dtype, node.form(0)?);
    let (grid, offset) = (grid(node, dtype)?, offset(dtype)?);
    let limit = |position| {
        let limit = i16::try_from(node.int(position)?.checked_sub(offset)?).ok();
        limit.filter(|limit| all_codes(grid.dtype).contains(limit))
    };
    let target = Target { grid, min: limit(3)?, max: limit(4)? };
    if target.min > target.max {
        return None;
    }
    let view = input.quantize(node.emitter, target)?;
    let elements = Vec::from_iter(all_codes(grid.dtype).map(|code| code + offset as i16));
    Some(Form::Coded(Coded {
        view,
        table: stored(dtype, &[elements.len()], &elements)?,
        grid: None,
    }))
}
