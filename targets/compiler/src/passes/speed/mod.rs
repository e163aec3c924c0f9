//! Replaces int8 layers with operators whose weights are packed for one instruction set.

mod folded;
mod layers;
mod packed;

use rushlight::Isa;

use crate::graph::Graph;
use crate::ir::Call;

/// Returns the calls that replace a call, or `None` to keep it.
type Packer = fn(&mut Graph, &Call) -> Option<Vec<Call>>;

/// The packers of each instruction set. The first that takes a call has it.
const PACKERS: &[(Isa, Packer)] = &[];

pub fn pack_layers(graph: &mut Graph, isa: Isa) {
    if isa == Isa::Dsp {
        return packed::pack_layers(graph);
    }
    if isa == Isa::Helium {
        folded::fold_layers(graph);
    }
    graph.rewrite(|graph, _, call| {
        PACKERS.iter().filter(|(target, _)| *target == isa).find_map(|(_, pack)| pack(graph, call))
    });
}
