//! Removes the channels that make no difference to any result, whatever the input.
//!
//! Training leaves filters whose output is a constant, such as a ReLU's that never fires. A layer that
//! mixes channels can add the constant's share to its bias instead, and has no need for a channel whose
//! weights are all zero. That is exact, since sums are integers. Where that layer pads its input, only a
//! constant that equals the padding can go, because the border would miss the share of another.
//!
//! Layers that treat each channel by itself hand channels on. The tensors that they connect are a
//! *family*, and lose the same channels.

use std::collections::HashMap;
use std::sync::Arc;

use super::ranges::{self, ANY, Bounds};
use crate::DType;
use crate::graph::{Graph, Kind};
use crate::ir::{Filter, Instruction, Layer, LayerCall, Operation, Step, Tensor, ValueId};

/// The loops take channels in fours, so no fewer are kept than the next multiple.
const GRAIN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Each output channel reads all input channels.
    Mixes,
    /// Each reads only its own.
    HandsOn,
}

/// A tensor that one layer writes whole.
struct Image {
    bounds: Vec<Bounds>,
    /// The image that stands for its family, or one that leads there.
    parent: usize,
}

/// A layer whose channels may change.
struct Node {
    call: Arc<LayerCall>,
    role: Role,
    /// The images of its operands, where they are one; and the bounds of the first.
    inputs: Vec<Option<usize>>,
    input_bounds: Vec<Bounds>,
    output: Option<usize>,
}

#[derive(Default)]
struct Network {
    images: Vec<Image>,
    /// By instruction.
    nodes: HashMap<usize, Node>,
    /// For each image that stands for a family, which of its channels make a difference.
    needed: Vec<Vec<bool>>,
}

/// Returns how many output channels of layers with weights it has removed.
pub fn remove_dead_channels(graph: &mut Graph) -> usize {
    let Some(network) = Network::of(graph) else { return 0 };
    let (mut removed, mut tensors) = (0, HashMap::new());
    graph.replace(|graph, index, _| {
        let node = network.nodes.get(&index)?;
        let layer = network.prune(node)?;
        removed +=
            layer.filter().map_or(0, |_| node.call.layer.output_channels - layer.output_channels);
        let mut tensor = |image: Option<usize>, old: ValueId, bytes: usize| match image {
            Some(image) if graph.tensor(old).is_some_and(|old| old.bytes() != bytes as u64) => {
                *tensors.entry(image).or_insert_with(|| {
                    let storage = graph.add_storage(Kind::Once, old);
                    graph.add_planned(Tensor::bytes_of(bytes), storage, 0)
                })
            }
            _ => old,
        };
        let inputs = node.inputs.iter().zip(&node.call.inputs).zip(layer.input_bytes());
        let inputs = inputs.map(|((&image, &old), bytes)| tensor(image, old, bytes)).collect();
        let output = tensor(node.output, node.call.output, layer.output_bytes());
        Some(vec![Instruction::Step(Step::whole(layer, inputs, output))])
    });
    removed
}

/// About how many steps the bounds of a layer's channels take, beside its weights.
fn channel_work(layer: &Layer) -> u64 {
    let each = if let Operation::LookUp(_) = layer.operation { 256 } else { 16 };
    each * layer.input_channels.max(layer.output_channels) as u64
}

fn role(layer: &Layer) -> Option<Role> {
    match layer.operation {
        _ if layer.element != DType::I8 => None,
        Operation::Convolution { groups: 1, .. } | Operation::Transposed(_) => Some(Role::Mixes),
        Operation::Convolution { groups, .. } => {
            ([layer.input_channels, layer.output_channels] == [groups; 2]).then_some(Role::HandsOn)
        }
        Operation::Pool(..)
        | Operation::Global(..)
        | Operation::LookUp(_)
        | Operation::Binary { period: None, .. } => Some(Role::HandsOn),
        _ => None,
    }
}

impl Network {
    /// `None` once the budget is spent.
    fn of(graph: &Graph) -> Option<Self> {
        let steps = || (0..graph.len()).filter_map(|index| Some((index, &graph.step(index)?.call)));
        let weights =
            || steps().filter_map(|(_, call)| call.layer.filter()).map(|filter| &filter.weights);
        let work = weights()
            .map(|it| it.len() as u64)
            .chain(steps().map(|(_, it)| channel_work(&it.layer)))
            .sum::<u64>();
        graph.budget.spend(6 * work)?;
        // Weights that several layers share would be stored once for each, if they changed.
        let mut users = HashMap::new();
        weights().for_each(|weights| *users.entry(weights).or_insert(0) += 1);
        let is_shared = |layer: &Layer| {
            layer.filter().is_some_and(|it| {
                users[&it.weights] > 1 && it.weights.iter().any(|&weight| weight != 0)
            })
        };

        let (mut network, mut by_storage, mut fixed) =
            (Self::default(), HashMap::new(), Vec::new());
        for (index, call) in steps() {
            let (layer, role) =
                (&call.layer, role(&call.layer).filter(|_| !is_shared(&call.layer)));
            let widths = if let Operation::Concatenate(widths) = &layer.operation {
                widths.clone()
            } else {
                vec![layer.input_channels; call.inputs.len()]
            };
            // A layer that mixes may read several pixels as one, as a linear layer does after a flatten.
            let image = |(&id, width): (&ValueId, usize)| {
                let image: usize = *by_storage.get(&graph.own_storage(id)?)?;
                let channels = network.images[image].bounds.len();
                (width == channels || role == Some(Role::Mixes) && width.is_multiple_of(channels))
                    .then_some(image)
            };
            let inputs: Vec<_> = call.inputs.iter().zip(widths).map(image).collect();
            let operands: Vec<_> = inputs
                .iter()
                .map(|image| image.map_or(vec![ANY], |it| network.images[it].bounds.clone()))
                .collect();
            let output = graph.own_storage(call.output).map(|storage| {
                by_storage.insert(storage, network.images.len());
                network.images.push(Image {
                    bounds: ranges::bounds(layer, &operands),
                    parent: network.images.len(),
                });
                network.images.len() - 1
            });
            let all = inputs.iter().copied().chain([output]);
            match (role, output) {
                (Some(Role::Mixes), _) => {}
                (Some(Role::HandsOn), Some(output)) if all.clone().all(|image| image.is_some()) => {
                    inputs.iter().flatten().for_each(|&input| network.join(input, output));
                }
                _ => {
                    fixed.extend(all.flatten());
                    continue;
                }
            }
            let input_bounds = operands.into_iter().next()?;
            network.nodes.insert(
                index,
                Node { call: call.clone(), role: role?, inputs, input_bounds, output },
            );
        }

        // Whatever else reads an image sees all of its channels.
        let uses = graph.uses();
        for (&storage, &image) in &by_storage {
            let is_known = |&(index, id): &(usize, ValueId)| {
                let operands = network
                    .nodes
                    .get(&index)
                    .into_iter()
                    .flat_map(|node| node.call.inputs.iter().zip(&node.inputs));
                operands.into_iter().any(|operand| operand == (&id, &Some(image)))
            };
            fixed.extend((!uses[storage].reads.iter().all(is_known)).then_some(image));
        }
        network.needed =
            network.images.iter().map(|image| vec![false; image.bounds.len()]).collect();
        for image in fixed {
            let family = network.family(image);
            network.needed[family].fill(true);
        }
        let mut order: Vec<_> = network
            .nodes
            .iter()
            .filter(|(_, node)| node.role == Role::Mixes)
            .map(|(&index, _)| index)
            .collect();
        order.sort_unstable_by(|a, b| b.cmp(a));
        // A residual connection leads back into a family, so one sweep may not find every need.
        while order.iter().filter(|&&index| network.mark_needs(index)).count() > 0 {
            graph.budget.spend(work)?;
        }
        Some(network)
    }

    fn family(&self, mut image: usize) -> usize {
        while self.images[image].parent != image {
            image = self.images[image].parent;
        }
        image
    }

    /// The earliest image stands for both families, which keeps the way to it short.
    fn join(&mut self, a: usize, b: usize) {
        let [a, b] = [a, b].map(|image| self.family(image));
        self.images[a.max(b)].parent = a.min(b);
    }

    fn is_needed(&self, image: Option<usize>, channel: usize) -> bool {
        image.is_none_or(|image| {
            self.needed[self.family(image)][channel % self.images[image].bounds.len()]
        })
    }

    fn is_constant(&self, image: Option<usize>, channel: usize) -> bool {
        image.is_some_and(
            |image| matches!(self.images[image].bounds[channel], [low, high] if low == high),
        )
    }

    /// Marks the input channels that a layer which mixes cannot do without. Returns whether any is new.
    fn mark_needs(&mut self, index: usize) -> bool {
        let node = &self.nodes[&index];
        let (layer, Some(input), Some(filter)) =
            (&node.call.layer, node.inputs[0], node.call.layer.filter())
        else {
            return false;
        };
        let is_foldable = |&[low, high]: &Bounds| {
            low == high && (low == filter.input_zero_point || !ranges::reads_padding(layer))
        };
        let foldable: Vec<bool> = node.input_bounds.iter().map(is_foldable).collect();
        let (family, mut is_new) = (self.family(input), false);
        for (channel, weights) in filter.weights.chunks(filter.depth()).enumerate() {
            if self.is_needed(node.output, channel) && !self.is_constant(node.output, channel) {
                for (at, _) in weights
                    .iter()
                    .enumerate()
                    .filter(|&(at, &weight)| weight != 0 && !foldable[at % foldable.len()])
                {
                    is_new |=
                        !std::mem::replace(&mut self.needed[family][at % foldable.len()], true);
                }
            }
        }
        is_new
    }

    /// Which of so many channels stay: the needed ones, and the first others up to a whole [`GRAIN`].
    fn kept(&self, image: Option<usize>, channels: usize) -> Vec<usize> {
        let Some(image) = image else { return (0..channels).collect() };
        let needed = &self.needed[self.family(image)];
        let count = needed.iter().filter(|&&is_needed| is_needed).count();
        let mut spare = 0..count.max(1).next_multiple_of(GRAIN) - count;
        let stays: Vec<bool> =
            needed.iter().map(|&is_needed| is_needed || spare.next().is_some()).collect();
        (0..channels).filter(|channel| stays[channel % stays.len()]).collect()
    }

    /// The layer with the channels that stay, unless it is unchanged.
    fn prune(&self, node: &Node) -> Option<Layer> {
        let mut layer = node.call.layer.clone();
        let (inputs, outputs) = (
            self.kept(node.inputs[0], layer.input_channels),
            self.kept(node.output, layer.output_channels),
        );
        // A channel that only fills a grain may come to hold anything, so no layer may go on reading it.
        let is_whole =
            |image, channels| (0..channels).all(|channel| self.is_needed(image, channel));
        if is_whole(node.inputs[0], layer.input_channels) && outputs.len() == layer.output_channels
        {
            return None;
        }
        match (layer.filter(), node.role) {
            (None, _) => {}
            (Some(filter), Role::Mixes) => {
                let pruned = self.mixing_filter(node, filter, &inputs, &outputs);
                layer = layer.with_filter(pruned);
            }
            (Some(filter), Role::HandsOn) => {
                let channels = Vec::from_iter(filter.channels());
                let weights =
                    outputs.iter().flat_map(|&channel| channels[channel]).copied().collect();
                let pruned = Filter { weights, ..filter.with_channels(&outputs) };
                layer.operation = Operation::convolution(pruned, outputs.len());
            }
        }
        Some(Layer { input_channels: inputs.len(), output_channels: outputs.len(), ..layer })
    }

    fn mixing_filter(
        &self,
        node: &Node,
        filter: &Filter,
        inputs: &[usize],
        outputs: &[usize],
    ) -> Filter {
        let (layer, mut pruned) = (&node.call.layer, filter.with_channels(outputs));
        let needed: Vec<bool> = (0..layer.input_channels)
            .map(|channel| self.is_needed(node.inputs[0], channel))
            .collect();
        let sums = ranges::sums(layer, filter, &node.input_bounds);
        for (&channel, bias) in outputs.iter().zip(&mut pruned.bias) {
            let taps = filter.weights[channel * filter.depth()..][..filter.depth()]
                .chunks(layer.input_channels);
            // A constant channel needs no input: any one of its sums gives the same value.
            let constant = sums[channel].filter(|_| self.is_constant(node.output, channel));
            for tap in taps {
                pruned.weights.extend(
                    inputs
                        .iter()
                        .map(|&at| if needed[at] && constant.is_none() { tap[at] } else { 0 }),
                );
                for (at, &weight) in tap.iter().enumerate().filter(|&(at, _)| !needed[at]) {
                    let value = i32::from(node.input_bounds[at % node.input_bounds.len()][0])
                        - i32::from(filter.input_zero_point);
                    *bias = (*bias as i32).wrapping_add(value * i32::from(weight)).into();
                }
            }
            *bias = constant.map_or(*bias, |[least, _]| least.into());
        }
        pruned
    }
}
