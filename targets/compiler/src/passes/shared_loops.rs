//! Gives small linear layers the loop that a network's convolutions link anyway.
//!
//! The loop for crossed weights takes 1.6 KB of code. For a classifier at the end of a convolutional
//! network, it saves next to no time.

use rushlight::Isa;

use super::forms::cycles;
use crate::chain::blocks::can_block;
use crate::graph::Graph;
use crate::ir::{Instruction, Layer, Operation, Step};

/// The loop has to save one in so many of the cycles of all layers.
const WORTH_LINKING: u64 = 500;

pub fn share_loops(graph: &mut Graph, isa: Isa) {
    let layers = || (0..graph.len()).filter_map(|index| graph.step(index)).map(Step::layer);
    let mut linked = Vec::new();
    for layer in layers() {
        if let Operation::Convolution { filter, paired: true, .. } = &layer.operation {
            linked.extend(Some(filter.likely_scaling()).filter(|it| !linked.contains(it)));
        }
    }
    let in_blocks = |layer: &Layer| match &layer.operation {
        Operation::Crossed(filter)
            if linked.contains(&filter.likely_scaling()) && can_block(filter, 1) =>
        {
            let operation =
                Operation::Convolution { filter: filter.clone(), groups: 1, paired: true };
            Layer { operation, ..layer.clone() }.checked()
        }
        _ => None,
    };
    let mut lost = 0;
    for layer in layers().filter(|it| matches!(it.operation, Operation::Crossed(_))) {
        // One layer that keeps the loop links it for all.
        let is_affordable =
            graph.budget.spend(layer.filter().map_or(0, |it| it.weights.len()) as u64);
        let Some(other) = is_affordable.and_then(|()| in_blocks(layer)) else { return };
        lost += cycles(&other, isa).saturating_sub(cycles(layer, isa));
    }
    if lost > layers().map(|layer| cycles(layer, isa)).sum::<u64>() / WORTH_LINKING {
        return;
    }
    graph.replace(|_, _, instruction| {
        let Instruction::Step(step) = instruction else { return None };
        let layer = in_blocks(step.layer())?;
        Some(vec![Instruction::Step(Step::whole(layer, step.inputs.clone(), step.call.output))])
    });
}
