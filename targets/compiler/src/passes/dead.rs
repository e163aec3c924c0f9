//! Removes calls whose results nothing reads, and scratch tensors that no kernel here uses.

use crate::graph::{Graph, Role};
use crate::ir::Call;

/// Leaves out the scratch tensors, which the exporter sized for CMSIS-NN.
pub fn drop_scratch(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let kept = graph.roles(call).filter(|&(_, role)| role != Role::Scratch).map(|(id, _)| id);
        Some(vec![Call::new(&call.operator, kept.collect::<Vec<_>>())])
    });
}

pub fn remove_dead_calls(graph: &mut Graph) {
    let mut reads: Vec<usize> = graph.uses().iter().map(|uses| uses.reads.len()).collect();
    let mut dead = vec![false; graph.len()];
    for index in (0..graph.len()).rev() {
        let Some(call) = graph.call(index) else { continue };
        let unread = |results: Vec<(_, usize)>| results.iter().all(|&(_, at)| reads[at] == 0);
        if super::pure_results(graph, call).is_some_and(unread) {
            dead[index] = true;
            for extent in graph.call_effects(call).reads.iter().filter_map(|&id| graph.extent(id)) {
                reads[extent.storage] -= 1;
            }
        }
    }
    graph.rewrite(|_, index, _| dead[index].then(Vec::new));
}
