//! Makes one layer of two, where nothing else reads what lies between them.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight_kernels::quantized::Travel;

use crate::DType;
use crate::graph::Graph;
use crate::ir::{Activation, FloatFilter, Instruction, Layer, Limits, Operation, Pooling, Step};

pub fn fuse_layers(graph: &mut Graph) {
    // A convolution takes in its batch norm, and then its activation.
    if fuse_pairs(graph) {
        fuse_pairs(graph);
    }
}

/// Returns whether it has found any.
fn fuse_pairs(graph: &mut Graph) -> bool {
    let (uses, blocks, mut replacements) = (graph.uses(), graph.blocks(), HashMap::new());
    let mut fuse = |index: usize| {
        let second = graph.step(index)?;
        let between = &uses[graph.own_storage(second.inputs[0])?];
        let (&[writer], [_]) = (&between.writers[..], &between.reads[..]) else { return None };
        let first = graph.step(writer).filter(|_| !replacements.contains_key(&writer))?;
        // The one layer runs in the place of the second, so the first's operands must last until then.
        let last = first.inputs.iter().all(|&id| graph.settled(id).is_some());
        let is_whole = graph.own_storage(first.call.output).is_some();
        (last && is_whole && blocks[writer + 1] == blocks[index + 1]).then_some(())?;
        graph.budget.spend(first.layer().float_filter().map_or(0, |it| it.weights.len() as u64))?;
        let layer = fused(first.layer(), second.layer())?.checked()?;
        let step = Step::whole(layer, first.inputs.clone(), second.call.output);
        let own = if first.layer().only_moves() { second } else { first };
        let step = Instruction::Step(step.labelled(own.call.labels.clone()));
        replacements.extend([(writer, Vec::new()), (index, vec![step])]);
        Some(())
    };
    (0..graph.len()).for_each(|index| _ = fuse(index));
    let has_fused = !replacements.is_empty();
    graph.method.replace(replacements);
    has_fused
}

fn fused(first: &Layer, second: &Layer) -> Option<Layer> {
    match (&first.operation, &second.operation) {
        (_, &Operation::Activation(Activation::Clamp(limits))) => {
            let mut layer = first.clone();
            *layer.operation.limits_mut().filter(|it| **it == Limits::NONE)? = limits;
            Some(layer)
        }
        // A gain and an offset for each channel.
        (
            Operation::FloatConvolution { filter, groups, limits: Limits::NONE },
            Operation::FloatConvolution { filter: line, groups: channels, limits },
        ) if second.is_pointwise()
            && [first.output_channels, second.input_channels, second.output_channels]
                == [*channels; 3] =>
        {
            let (float, depth) =
                (|bits: i32| f32::from_bits(bits as u32), filter.weights.len() / channels);
            let scaled = |bits: i32, channel: usize| float(bits) * float(line.weights[channel]);
            let weights = filter.weights.iter().enumerate().map(|(at, &it)| scaled(it, at / depth));
            let bias = (0..*channels).map(|at| scaled(filter.bias[at], at) + float(line.bias[at]));
            let bits = |value: f32| value.is_finite().then_some(value.to_bits() as i32);
            let filter = Arc::new(FloatFilter {
                weights: weights.map(bits).collect::<Option<_>>()?,
                bias: bias.map(bits).collect::<Option<_>>()?,
            });
            Some(Layer {
                operation: Operation::FloatConvolution { filter, groups: *groups, limits: *limits },
                ..first.clone()
            })
        }
        // The least int8 changes no maximum, as long as each window also has an input.
        (Operation::Pad { value: i8::MIN, .. }, Operation::Pool(Pooling::Maximum, _)) => {
            let travel = |pad: Travel, pool: Travel| {
                let both = Travel { input: pad.input, padding: pad.padding + pool.padding, ..pool };
                let has_inputs =
                    both.dilation == 1 && both.padding.max(both.padding_after()) <= both.kernel / 2;
                (pad.output == pool.input && has_inputs).then_some(both)
            };
            let (rows, columns) =
                (travel(first.rows, second.rows)?, travel(first.columns, second.columns)?);
            let has_same_pixels =
                [first.input_channels, first.output_channels] == [second.input_channels; 2];
            (second.element == DType::I8 && has_same_pixels).then(|| Layer {
                rows,
                columns,
                ..second.clone()
            })
        }
        _ => None,
    }
}
