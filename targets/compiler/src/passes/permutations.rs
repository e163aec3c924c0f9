//! Finds permutations that undo each other, as the exporter leaves between channels-last layers.

use crate::graph::Graph;
use crate::ir::Call;
use crate::movement::permutation;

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
