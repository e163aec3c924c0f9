//! Finds permutations that undo each other, as the exporter leaves between channels-last layers.

use rushlight_kernels::tensor::resolve_dim;

use crate::graph::Graph;
use crate::ir::{Call, ValueId};

/// Has the second of such a pair copy the first one's input, which makes it an alias.
pub fn cancel_permutations(graph: &mut Graph) {
    let uses = graph.uses();
    graph.rewrite(|graph, _, call| {
        let (between, second, out) = permutation(graph, call)?;
        let &[writer] = &uses[graph.own_storage(between)?].writers[..] else { return None };
        let (source, first, written) = permutation(graph, graph.call(writer)?)?;
        let undoes =
            second.iter().map(|&dim| first.get(dim).copied()).eq((0..first.len()).map(Some));
        (undoes && written == between && graph.settled(source).is_some()).then_some(())?;
        let identity = graph.add_ints(&Vec::from_iter(0..first.len() as i64));
        Some(vec![Call::new(&call.operator, [source, identity, out])])
    });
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
