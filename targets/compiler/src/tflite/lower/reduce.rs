//! Reductions over axes, and running sums.

use rushlight_kernels::quantized::{Addend, MOST_TAPS, Requantization};

use super::arithmetic::{narrowing_of_total, widening};
use super::prelude::*;
use crate::ir::Pooling;

/// The dimensions that input 1 lists, in order and each once.
pub fn listed_dimensions(emitter: &Emitter, node: &Node) -> Result<Vec<usize>> {
    let (axes, rank) = (emitter.integers(node.list(1)?)?, node.input(0)?.rank());
    let mut dims =
        axes.into_iter().map(|axis| dimension(axis, rank)).collect::<Result<Vec<_>>>()?;
    dims.sort_unstable();
    dims.dedup();
    Ok(dims)
}

/// The one dimension of `x` that the input at `index` names.
pub fn named_dimension(emitter: &Emitter, node: &Node, index: usize, x: &Operand) -> Result<usize> {
    match emitter.integers(node.list(index)?)?[..] {
        [axis] => dimension(axis, x.rank()),
        _ => Err(malformed("it needs a single axis")),
    }
}

fn reduced_shape(x: &Operand, dims: &[usize], keeps_dims: bool) -> Vec<usize> {
    let size = |(dim, size)| if dims.contains(&dim) { keeps_dims.then_some(1) } else { Some(size) };
    x.shape().into_iter().enumerate().filter_map(size).collect()
}

/// One of PyTorch's reductions, whose arguments after `keepdim` are `rest`.
fn same_as(emitter: &mut Emitter, node: &Node, name: &str, rest: Vec<Arg>) -> Result<Operand> {
    let (x, dims, keeps_dims) =
        (node.input(0)?, listed_dimensions(emitter, node)?, node.options.flag(0)?);
    if dims.is_empty() {
        return Ok(x.clone());
    }
    let out = describe(x.dtype(), &reduced_shape(x, &dims, keeps_dims));
    emitter.call(name, [args![x, &dims[..], keeps_dims], rest].concat(), out)
}

pub fn sum(emitter: &mut Emitter, node: &Node, is_mean: bool) -> Result<Operand> {
    let x = node.input(0)?;
    if x.dtype() == DType::F32 {
        let name = if is_mean { "aten::mean.out" } else { "aten::sum.IntList_out" };
        return same_as(emitter, node, name, args![()]);
    }
    let (dims, sizes) = (listed_dimensions(emitter, node)?, x.shape());
    let shape = reduced_shape(x, &dims, node.options.flag(0)?);
    // The call sums over neighbouring dimensions, so any between them move in front.
    let end = dims.last().map_or(0, |last| last + 1);
    let outer = (0..end).filter(|dim| !dims.contains(dim));
    let order: Vec<_> = outer.chain(dims.iter().copied()).chain(end..x.rank()).collect();
    let (x, inner) = (emitter.permute(x, &order)?, count(&sizes[end..]));
    let terms: usize = dims.iter().map(|&dim| sizes[dim]).product();
    ensure!(terms <= MOST_TAPS, "it adds up more than {MOST_TAPS} elements");

    let (input, output) = (node.grid(0)?, node.output_grid()?);
    let mut scale = factor(input.scale / output.scale);
    if is_mean {
        // The count goes into the multiplier, which first gains as many bits as it will lose.
        let bits = (terms.ilog2() as i32).min(31 + scale.shift);
        let multiplier = ((i64::from(scale.multiplier) << bits) / terms as i64) as i32;
        scale = Requantization { multiplier, shift: scale.shift - bits };
    }
    if x.dtype() == DType::I16 {
        input.symmetric().and(output.symmetric())?;
    }
    let (dtype, rows) =
        (x.dtype(), dims.iter().map(|&dim| sizes[dim]).find(|&size| size > 1).unwrap_or(1));
    let (batch, window) = (x.count() / terms / inner, [rows, terms / rows].map(layer::covering));
    let sum = Pooling::Sum { zero_point: input.zero_point as i8, scale };
    let layer = layer::pool(dtype, batch, window, inner, (sum, Clamp::NONE.output(output, dtype)));
    emitter.layer(&layer, vec![emitter.as_computed(&x)], describe(dtype, &shape))
}

/// `name` is that of PyTorch's `argmax` or `argmin`.
pub fn position_of(emitter: &mut Emitter, node: &Node, name: &str) -> Result<Operand> {
    let (x, dtype) = (node.input(0)?, node.output_dtype()?);
    let dim = named_dimension(emitter, node, 1, x)?;
    well_formed(matches!(dtype, DType::I32 | DType::I64), "its output is not of integers")?;
    // One positive scale keeps the order of the elements, and positions have none.
    if node.declared(0)?.has_scale() {
        node.grid(0)?;
    }
    node.mark_output_read();
    emitter.call(name, args![x, dim, false], describe(dtype, &reduced_shape(x, &[dim], false)))
}

pub fn cumulative_sum(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (input, is_reversed) = (node.input(0)?, node.options.flag(1)?);
    let (dim, shape) = (named_dimension(emitter, node, 1, input)?, input.shape());
    let flip = |emitter: &mut Emitter, x: Operand| match is_reversed {
        true => emitter.call("aten::flip.out", args![&x, [dim]], describe(x.dtype(), &shape)),
        false => Ok(x),
    };
    let (mut x, is_int8) = (flip(emitter, input.clone())?, input.dtype() == DType::I8);
    if is_int8 {
        let rescaling = widening(node.grid(0)?, Addend::HEADROOM, 2.0 * node.grid(0)?.scale);
        x = emitter.requantize(&x, rescaling, DType::I32)?;
    }
    if node.options.flag(0)? {
        // An exclusive sum is that of the elements moved on by one place.
        let amounts: Vec<_> = (0..x.rank()).map(|at| [usize::from(at == dim), 0]).collect();
        x = emitter.pad(&x, &amounts, 0.into())?;
        x = emitter.narrow(&x, dim, 0, shape[dim])?;
    }
    x = emitter.call("aten::cumsum.out", args![&x, dim, ()], describe(x.dtype(), &shape))?;
    if is_int8 {
        x = emitter.requantize(
            &x,
            narrowing_of_total(node.grid(0)?, node.output_grid()?),
            DType::I8,
        )?;
    }
    flip(emitter, x)
}

/// `name` is that of PyTorch's `amax` or `amin`.
pub fn extreme(emitter: &mut Emitter, node: &Node, name: &str) -> Result<Operand> {
    same_as(emitter, node, name, args![])
}
