//! Removes calls whose results nothing reads, and scratch tensors that no kernel here uses.

use crate::graph::{Graph, Role};
use crate::ir::{Call, Instruction};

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
        let (results, operands) = match &graph.method.instructions[index] {
            Instruction::Kernel(call) => {
                let results = super::calls::pure_results(graph, call);
                (
                    results.map(|it| it.into_iter().map(|(_, at)| at).collect()),
                    graph.call_effects(call).reads,
                )
            }
            Instruction::Step(step) => {
                (graph.own_storage(step.call.output).map(|at| vec![at]), step.inputs.clone())
            }
            _ => continue,
        };
        if results.is_some_and(|results: Vec<usize>| results.iter().all(|&at| reads[at] == 0)) {
            dead[index] = true;
            for extent in operands.iter().filter_map(|&id| graph.extent(id)) {
                reads[extent.storage] -= 1;
            }
        }
    }
    graph.replace(|_, index, _| dead[index].then(Vec::new));
}
