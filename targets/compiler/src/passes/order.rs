//! Puts instructions that do not depend on each other into an order that the source has no part in.
//!
//! Of those whose operands are there, the one that reads the largest tensor goes first. So the readers of a large
//! tensor follow each other, as they must for it to need only a line buffer, and it is soon free again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use crate::graph::Graph;
use crate::ir::{Instruction, ValueId};

/// Returns whether that has moved any.
pub fn sort_by_operands(graph: &mut Graph) -> bool {
    let (timeline, blocks) = (graph.timeline(), graph.blocks());
    // Such an instruction changes nothing that an earlier one has read or written.
    let may_move = |index: usize| {
        let is_pure = match &graph.method.instructions[index] {
            Instruction::Kernel(call) => super::pure_results(graph, call).is_some(),
            other => matches!(other, Instruction::Step(_)),
        };
        let is_new = |&id: &ValueId| {
            graph.settled(id).is_some() || graph.tensor(id).is_some_and(|it| it.bytes() == 0)
        };
        is_pure && timeline[index + 1].writes.iter().all(is_new)
    };
    let (indices, movable) =
        (Vec::from_iter(0..graph.len()), Vec::from_iter((0..graph.len()).map(may_move)));
    let mut order = Vec::new();
    for run in indices.chunk_by(|&a, &b| movable[a] && movable[b] && blocks[a + 1] == blocks[b + 1])
    {
        let effects = |index: usize| [&timeline[index + 1].reads[..], &timeline[index + 1].writes];
        order.extend(
            sorted(graph, run[0]..run[0] + run.len(), effects).unwrap_or_else(|| run.to_vec()),
        );
    }
    graph.method.instructions =
        order.iter().map(|&index| graph.method.instructions[index].clone()).collect();
    order != indices
}

/// The indices of a `run` in their new order, unless the budget is spent. `effects` gives what one reads and writes.
fn sorted<'e>(
    graph: &Graph,
    run: Range<usize>,
    effects: impl Fn(usize) -> [&'e [ValueId]; 2],
) -> Option<Vec<usize>> {
    // Parts of one storage keep their order, and what reads any of them waits for all that came before.
    let mut last_writers = HashMap::new();
    let (mut waiting, mut followers) = (vec![0; run.len()], vec![Vec::new(); run.len()]);
    for (at, [reads, writes]) in run.clone().map(&effects).enumerate() {
        graph.budget.spend(64 + (reads.len() + writes.len()) as u64)?;
        let storage = |id: &ValueId| Some(graph.extent(*id)?.storage);
        for &writer in reads.iter().chain(writes).filter_map(|id| last_writers.get(&storage(id)?)) {
            waiting[at] += 1;
            Vec::push(&mut followers[writer], at);
        }
        last_writers.extend(writes.iter().filter_map(|id| Some((storage(id)?, at))));
    }
    let rank = |at: usize| {
        let bytes = |id: &ValueId| graph.extent(*id).map(|it| it.bytes.end - it.bytes.start);
        let [read, written] = effects(run.start + at).map(|ids| ids.iter().filter_map(bytes).max());
        (read, graph.step(run.start + at).is_some(), Reverse(written), Reverse(at))
    };
    let mut ready = BinaryHeap::from_iter((0..run.len()).filter(|&at| waiting[at] == 0).map(rank));
    let mut order = Vec::new();
    while let Some((.., Reverse(at))) = ready.pop() {
        order.push(run.start + at);
        for &follower in &followers[at] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then(|| rank(follower)));
        }
    }
    Some(order)
}
