//! Runs layers on bands of rows, so that large tensors overlap or never exist whole.
//!
//! A chain is a run of consecutive layers that take turns: each computes a band once the rows that
//! it reads are there. A tensor that only the chain reads then needs a buffer of a few rows, and
//! the chain's output can take the bytes of input rows that are done with.
//!
//! The schedule is written out as ordinary calls on tensors that are views of those rows. The
//! runtime needs nothing new for it, and checks each call as it checks any other.

mod chain;
mod choose;
mod emit;
mod layer;
mod schedule;

use std::collections::BTreeMap;

use crate::graph::Graph;

/// Bands the layers that decide the method's peak memory, in chains of at most `longest`.
pub fn run_in_bands(graph: &mut Graph, longest: usize) {
    let layers: Vec<_> =
        (0..graph.len()).map(|index| layer::Layer::of(graph, graph.call(index)?)).collect();
    let mut replacements = BTreeMap::new();
    for (chain, schedule) in choose::choose(graph, &layers, longest) {
        replacements.extend(chain.instructions.clone().map(|index| (index, Vec::new())));
        replacements.insert(chain.instructions.start, emit::emit(graph, &chain, &schedule));
    }
    graph.rewrite(|_, index, _| replacements.remove(&index));
}
