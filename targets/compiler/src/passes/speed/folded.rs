//! For Helium: works out a layer's constants ahead of time, and joins linear layers into chains.
//!
//! Its kernels take weights in the file's own order, so what is left to gain is the folding of the
//! zero point and the reading of arguments, which is much of a small layer's time.

use std::collections::HashSet;

use rushlight_kernels::quantized::{FoldedConvolution, LinearChain};

use super::layers::{ConvolutionCall, LinearCall, add_words};
use crate::graph::{Graph, Uses};
use crate::ir::Call;

/// The most bytes between two layers of a chain. They lie in scratch, outside the memory plan.
const LONGEST_LINK: u64 = 512;

pub fn pack_convolution(graph: &mut Graph, call: &Call) -> Option<Vec<Call>> {
    let layer = ConvolutionCall::of(graph, call)?;
    let filter = layer.filter();
    let words = FoldedConvolution::write(layer.geometry, &filter, layer.depthwise);
    let (constants, nhwc) = (add_words(graph, words)?, graph.add_int(layer.nhwc.into()));
    let name = if layer.depthwise { "depthwise_conv2d" } else { "conv2d" };
    let arguments = [layer.input, layer.weights_id, constants, nhwc, layer.out];
    Some(vec![Call::new(&format!("rushlight::folded_{name}.v1"), arguments)])
}

/// Whether `next`, the instruction numbered `index`, is all that reads the short output of `layer`.
fn feeds(
    layer: &LinearCall,
    next: &LinearCall,
    index: usize,
    graph: &Graph,
    uses: &[Uses],
) -> bool {
    let storage = graph.own_storage(layer.out);
    next.input == layer.out
        && next.linear().inputs == layer.linear().outputs
        && graph.tensor(layer.out).is_some_and(|it| it.bytes() <= LONGEST_LINK)
        && storage.is_some_and(|storage| uses[storage].reads == [(index, layer.out)])
}

pub fn chain_linear_layers(graph: &mut Graph) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    // A chain holds its weights, so those that several calls share stay where they are.
    let (mut seen, mut shared) = (HashSet::new(), HashSet::new());
    for call in (0..graph.len()).filter_map(|index| graph.call(index)) {
        shared.extend(call.arguments.iter().copied().filter(|&id| !seen.insert(id)));
    }
    let layer = |graph: &Graph, index| {
        LinearCall::of(graph, graph.call(index)?).filter(|it| !shared.contains(&it.weights_id))
    };
    let mut end = 0;
    graph.rewrite(|graph, index, _| {
        if index < end {
            return Some(Vec::new());
        }
        let mut layers = vec![layer(graph, index)?];
        end = index + 1;
        while let Some(next) = layer(graph, end)
            && blocks[end] == blocks[end + 1]
            && feeds(layers.last()?, &next, end, graph, &uses)
            // One call cannot read and write the same memory.
            && graph.own_storage(next.out).is_some()
        {
            layers.push(next);
            end += 1;
        }
        let linears: Vec<_> = layers.iter().map(LinearCall::linear).collect();
        let Some(words) = add_words(graph, LinearChain::write(&linears)) else {
            end = 0;
            return None;
        };
        Some(vec![Call::new(
            "rushlight::linear_chain.v1",
            [layers[0].input, words, layers.last()?.out],
        )])
    });
}
