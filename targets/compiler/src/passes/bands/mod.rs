//! Runs layers on bands of rows, so that large tensors overlap or never exist whole.
//!
//! A chain is a run of consecutive layers that take turns: each computes a band once the rows that
//! it reads are there. A tensor that only the chain reads then needs a buffer of a few rows, and
//! the chain's output can take the bytes of input rows that are done with.
//!
//! The schedule is written out as ordinary calls on tensors that are views of those rows, so the
//! runtime checks each call as it checks any other.

mod chain;
mod choose;
mod emit;
mod layer;
mod schedule;

use std::collections::BTreeMap;

use rushlight::Isa;

use crate::graph::Graph;

/// How far a method is divided.
#[derive(Clone, Copy)]
pub struct Banding {
    /// The most layers in a chain.
    pub longest: usize,
    /// The fewest pixels in a band. A convolution sets up each output channel on every call.
    pub min_pixels: usize,
    pub caution: Caution,
}

/// What is kept small enough for half of the free memory. Tensors that overlap cannot choose their
/// place, and so may leave a gap on either side.
#[derive(Clone, Copy)]
pub enum Caution {
    Nothing,
    /// The buffers of chains.
    Buffers,
    /// Those, and the results of layers that run whole.
    Results,
}

/// Bands the layers that decide the method's peak memory on `isa`.
pub fn run_in_bands(graph: &mut Graph, banding: Banding, isa: Isa) {
    let layer = |index| layer::Layer::of(graph, graph.call(index)?, banding.min_pixels);
    let layers: Vec<_> = (0..graph.len()).map(layer).collect();
    let mut replacements = BTreeMap::new();
    for (chain, schedule) in choose::choose(graph, &layers, banding, isa) {
        replacements.extend(chain.instructions.clone().map(|index| (index, Vec::new())));
        replacements.insert(chain.instructions.start, emit::emit(graph, &chain, &schedule));
    }
    graph.rewrite(|_, index, _| replacements.remove(&index));
}
