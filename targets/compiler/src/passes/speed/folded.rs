//! For Helium: works out a layer's constants ahead of time, and joins linear layers into chains.
//!
//! Its kernels take weights in the file's own order, so what is left to gain is the folding of the
//! zero point and the reading of arguments, which is much of a small layer's time.

use rushlight_kernels::quantized::{FoldedConvolution, LinearChain};

use super::layers::{ConvolutionCall, LinearCall, add_words, data, shared_data};
use crate::graph::{Graph, Uses};
use crate::ir::{Call, ValueId};

/// The most bytes between two layers of a chain. They lie in scratch, outside the memory plan.
const LONGEST_LINK: u64 = 512;

pub fn fold_layers(graph: &mut Graph) {
    // A folded layer holds its weights, so those that several calls share stay where they are.
    let shared = shared_data(graph);
    let owns = |graph: &Graph, weights| data(graph, weights).is_some_and(|it| !shared.contains(it));
    chain_linear_layers(graph, owns);
    graph.rewrite(|graph, _, call| {
        let layer = ConvolutionCall::of(graph, call).filter(|it| owns(graph, it.weights_id))?;
        fold_convolution(graph, &layer).map(|call| vec![call])
    });
}

fn fold_convolution(graph: &mut Graph, layer: &ConvolutionCall) -> Option<Call> {
    let weights = graph.tensor(layer.weights_id).filter(|it| it.long_dims().is_sorted())?;
    let (sizes, filter) = (weights.sizes[..].try_into().ok()?, layer.filter());
    let (name, words) = if layer.depthwise {
        let words = FoldedConvolution::<true>::write(layer.nhwc, sizes, layer.geometry, &filter);
        ("rushlight::folded_depthwise_conv2d.v1", add_words(graph, words)?)
    } else {
        let words = FoldedConvolution::<false>::write(layer.nhwc, sizes, layer.geometry, &filter);
        ("rushlight::folded_conv2d.v1", add_words(graph, words)?)
    };
    Some(Call::new(name, [layer.input, words, layer.out]))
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

fn chain_linear_layers(graph: &mut Graph, owns: impl Fn(&Graph, ValueId) -> bool) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    let layer = |graph: &Graph, index| {
        LinearCall::of(graph, graph.call(index)?).filter(|it| owns(graph, it.weights_id))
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
