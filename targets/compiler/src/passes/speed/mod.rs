//! Replaces int8 layers with operators whose weights are packed for one instruction set.

mod folded;
mod layers;
mod packed;

use rushlight::Isa;

use crate::graph::Graph;

/// Widened weights may make the method `room` bytes larger.
pub fn pack_layers(graph: &mut Graph, isa: Isa, room: u64) {
    match isa {
        Isa::Dsp => packed::pack_layers(graph, room),
        Isa::Helium => folded::fold_layers(graph),
        _ => {}
    }
}
