//! Where the calls that only move elements take them from.

use rushlight_kernels::index::Slice;
use rushlight_kernels::tensor::{DimOrder, Layout, resolve_dim};

use crate::graph::Graph;
use crate::ir::{Call, Tensor, Value, ValueId};

/// Where in `input` each output's elements lie, if the call only copies them.
pub fn parts(
    graph: &Graph,
    call: &Call,
    input: &Layout,
    outputs: &[&Tensor],
) -> Option<Vec<Layout>> {
    let int = |index: usize| graph.int(*call.arguments.get(index)?);
    let bound = |index: usize| match graph.literal(*call.arguments.get(index)?)? {
        Value::None => Some(None),
        _ => int(index).map(Some),
    };
    let dim = |index| resolve_dim(int(index)?, input.rank()).ok();
    let sliced = |slice: rushlight_kernels::Result<Slice>| slice.ok()?.layout(input).ok();
    let shape = input.shape();
    let part = match call.operator.as_str() {
        "aten::alias_copy.out"
        | "aten::clone.out"
        | "aten::detach_copy.out"
        | "aten::expand_copy.out"
        | "aten::lift_fresh_copy.out"
        | "aten::squeeze_copy.dim_out"
        | "aten::squeeze_copy.dims_out"
        | "aten::unsqueeze_copy.out"
        | "aten::_to_copy.out"
        | "dim_order_ops::_clone_dim_order.out"
        | "dim_order_ops::_to_dim_order_copy.out" => input.clone(),
        "aten::view_copy.out" if input.is_contiguous() => {
            let reshaped = Layout::contiguous(outputs.first()?.layout()?.shape()).ok()?;
            (reshaped.numel() == input.numel()).then_some(reshaped)?
        }
        "aten::permute_copy.out" | "cortex_m::transpose.out" => {
            let dims: Vec<u8> = permutation(graph, call)?.1.iter().map(|&dim| dim as u8).collect();
            input.permute(DimOrder::new(&dims).ok()?).ok()?
        }
        "aten::transpose_copy.int_out" => input.transpose(dim(1)?, dim(2)?).ok()?,
        "aten::slice_copy.Tensor_out" => {
            sliced(Slice::along(shape, int(1)?, bound(2)?, bound(3)?, int(4)?))?
        }
        "aten::narrow_copy.out" => sliced(Slice::narrow(shape, int(1)?, int(2)?, int(3)?))?,
        "aten::select_copy.int_out" => sliced(Slice::narrow(shape, int(1)?, int(2)?, 1))?,
        "aten::split_copy.Tensor_out" | "aten::split_with_sizes_copy.out" => {
            let dim = dim(2)?;
            let sizes = outputs.iter().map(|output| Some(*output.sizes.get(dim)? as usize));
            return split(input, dim, &sizes.collect::<Option<Vec<_>>>()?);
        }
        "aten::unbind_copy.int_out" => return split(input, dim(1)?, &vec![1; outputs.len()]),
        _ => return None,
    };
    Some(vec![part])
}

/// Consecutive parts of `whole` along `dim`, if `sizes` add up to it.
pub fn split(whole: &Layout, dim: usize, sizes: &[usize]) -> Option<Vec<Layout>> {
    let mut end = 0;
    let parts = sizes.iter().map(|&size| {
        end += size;
        whole.narrow(dim, end - size, size, 1).ok()
    });
    let parts = parts.collect::<Option<Vec<_>>>()?;
    (end == whole.axis(dim).ok()?.0).then_some(parts)
}

/// The input, the input's dimension for each of the result's, and the result.
pub fn permutation(graph: &Graph, call: &Call) -> Option<(ValueId, Vec<usize>, ValueId)> {
    let ("aten::permute_copy.out" | "cortex_m::transpose.out", &[input, dims, out]) =
        (call.operator.as_str(), &call.arguments[..])
    else {
        return None;
    };
    let rank = graph.tensor(input)?.sizes.len();
    let dims = graph.ints(dims)?.into_iter().map(|dim| resolve_dim(dim, rank).ok());
    Some((input, dims.collect::<Option<_>>()?, out))
}

/// What a pad adds before and after each dimension, and the value that it adds.
pub fn padding(graph: &Graph, pad: &Call) -> Option<(Vec<[i64; 2]>, f64)> {
    let input = graph.tensor(*pad.arguments.first()?)?;
    let mut amounts = vec![[0, 0]; input.sizes.len()];
    let value = match (pad.operator.as_str(), &pad.arguments[..]) {
        ("aten::constant_pad_nd.out", &[_, pairs, value, _]) => {
            let pairs = graph.ints(pairs)?;
            let (pairs, []) = pairs.as_chunks::<2>() else { return None };
            (pairs.len() <= amounts.len()).then_some(())?;
            amounts.iter_mut().rev().zip(pairs).for_each(|(amount, pair)| *amount = *pair);
            value
        }
        ("cortex_m::pad.out", &[_, before, after, value, out]) => {
            let (before, after) = (graph.ints(before)?, graph.ints(after)?);
            // The amounts are in NHWC order wherever the input could be read that way.
            let channels_last = matches!(input.sizes[..], [_, 1, _, _] | [_, _, 1, 1])
                || input.dim_order.starts_with(&[0, 2]);
            let dims = if channels_last { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
            for (position, dim) in dims.into_iter().enumerate() {
                *amounts.get_mut(dim)? = [*before.get(position)?, *after.get(position)?];
            }
            (input.dim_order == graph.tensor(out)?.dim_order).then_some(value)?
        }
        _ => return None,
    };
    Some((amounts, graph.number(value)?))
}
