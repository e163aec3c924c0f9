//! Drops copies whose result already lies in the input's bytes, or can be computed in place there.

use rushlight_kernels::index::Slice;
use rushlight_kernels::tensor::{DimOrder, Layout, resolve_dim};

use super::permutations::permutation;
use crate::graph::Graph;
use crate::ir::{Call, Tensor, Value, ValueId};

/// Makes reshapes, slices and splits aliases of their input where they are one run of its bytes.
pub fn alias_views(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let results = super::calls::pure_results(graph, call)?;
        let source = *call.arguments.first()?;
        let (input, extent) = (graph.tensor(source)?, graph.settled(source)?);
        let ids: Vec<ValueId> = results.iter().map(|&(id, _)| id).collect();
        let outputs = ids.iter().map(|&id| graph.tensor(id)).collect::<Option<Vec<_>>>()?;
        let parts = parts(graph, call, &input.layout()?, &outputs)?;

        let mut moves = Vec::new();
        for ((part, output), &(_, storage)) in parts.iter().zip(outputs).zip(&results) {
            let offset = extent.bytes.start + (part.offset() * input.dtype.width()) as u64;
            let fits = output.dtype == input.dtype && is_dense_as(part, &output.layout()?);
            (fits && graph.can_merge(storage, extent.storage, offset)).then_some(())?;
            moves.push((storage, offset));
        }
        (moves.len() == results.len()).then_some(())?;
        for (storage, offset) in moves {
            graph.merge(storage, extent.storage, offset);
        }
        Some(Vec::new())
    });
}

/// Whether `part` has the elements of the dense `output` in the same order. Dimensions of size 1
/// do not count, which covers squeezes and selections.
fn is_dense_as(part: &Layout, output: &Layout) -> bool {
    let is_long = |&(size, _): &(usize, isize)| size != 1;
    part.axes().filter(is_long).eq(output.axes().filter(is_long))
}

/// Where in `input` each output's elements lie, if the call only copies them.
fn parts(graph: &Graph, call: &Call, input: &Layout, outputs: &[&Tensor]) -> Option<Vec<Layout>> {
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
fn split(whole: &Layout, dim: usize, sizes: &[usize]) -> Option<Vec<Layout>> {
    let mut end = 0;
    let parts = sizes.iter().map(|&size| {
        end += size;
        whole.narrow(dim, end - size, size, 1).ok()
    });
    let parts = parts.collect::<Option<Vec<_>>>()?;
    (end == whole.axis(dim).ok()?.0).then_some(parts)
}

/// Has the pieces of a concatenation computed where the result wants them.
pub fn alias_concatenations(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let ("aten::cat.out", &[list, dim, out]) = (call.operator.as_str(), &call.arguments[..])
        else {
            return None;
        };
        let (output, extent) = (graph.tensor(out)?, graph.settled(out)?);
        let dim = resolve_dim(graph.int(dim)?, output.sizes.len()).ok()?;
        let ids = graph.literal(list)?.items();
        let pieces = ids.iter().map(|&id| graph.tensor(id)).collect::<Option<Vec<_>>>()?;
        let sizes = pieces.iter().map(|piece| Some(*piece.sizes.get(dim)? as usize));
        let parts = split(&output.layout()?, dim, &sizes.collect::<Option<Vec<_>>>()?)?;

        let mut moves = std::collections::BTreeMap::new();
        for ((part, piece), &id) in parts.iter().zip(pieces).zip(ids) {
            let storage = graph.own_storage(id)?;
            let offset = extent.bytes.start + (part.offset() * output.dtype.width()) as u64;
            let fits = piece.dtype == output.dtype && is_dense_as(part, &piece.layout()?);
            // A solid storage would make the whole result live from the first piece on.
            let movable =
                graph.can_merge(storage, extent.storage, offset) && !graph.storages[storage].solid;
            (fits && movable && moves.insert(storage, offset).is_none()).then_some(())?;
        }
        for (storage, offset) in moves {
            graph.merge(storage, extent.storage, offset);
        }
        Some(Vec::new())
    });
}
