//! Makes one look-up of int8 layers that together are a function of one tensor's elements, where that pays.
//!
//! The function may differ from channel to channel, as a camera's mean and deviation or a PReLU's slopes do. The
//! layers themselves compute the tables, so every result keeps its bits.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rushlight_kernels::kernel::look_up::MOST_TABLES;

use super::kernels::Offers;
use crate::DType;
use crate::graph::{Graph, Uses};
use crate::ir::{Instruction, Layer, Operation, Step, ValueId};
use crate::objective::Prices;

/// The most layers that become one.
const MOST_LAYERS: usize = 12;
/// About the bytes of a look-up's code. It has to earn them, unless it replaces another.
const CODE: f64 = 400.0;

type Table = [i8; 256];

/// Steps whose results only they read, but for the last one's. All else that they read is the `source`.
struct Function {
    steps: BTreeSet<usize>,
    source: ValueId,
    /// The elements after which it repeats.
    period: usize,
}

pub fn tabulate(graph: &mut Graph, prices: Prices, offers: &mut Offers) {
    let (uses, blocks, mut replacements) = (graph.uses(), graph.blocks(), HashMap::new());
    for last in (0..graph.len()).rev() {
        let Some(step) = graph.step(last).filter(|_| !replacements.contains_key(&last)) else {
            continue;
        };
        let all = Function::ending_at(graph, (&uses, &blocks), last);
        let gains = all.into_iter().filter_map(|it| Some((it.gain(graph, prices, offers)?, it)));
        let best = gains.filter(|it| it.0 > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, function)) = best else { continue };
        let Some(layer) = function.tables(graph).and_then(|it| function.layer(graph, it)) else {
            continue;
        };
        let look_up = Step::whole(layer, vec![function.source], step.call.output);
        replacements.extend(function.steps.into_iter().map(|index| (index, Vec::new())));
        replacements
            .insert(last, vec![Instruction::Step(look_up.labelled(step.call.labels.clone()))]);
    }
    graph.method.replace(replacements);
}

/// For a layer that takes each int8 element on its own: the elements after which its function repeats.
fn period(layer: &Layer) -> Option<usize> {
    let channels = layer.output_channels;
    match &layer.operation {
        _ if layer.elements() != [DType::I8; 2] || !layer.is_pointwise() => None,
        Operation::LookUp(_)
        | Operation::Requantize(..)
        | Operation::Binary { period: None, .. } => Some(1),
        Operation::ChannelLookUp(_) => Some(channels),
        Operation::WithConstant { constant, .. }
            if constant.iter().all(|it| *it == constant[0]) =>
        {
            Some(1)
        }
        Operation::WithConstant { constant, .. } => Some(constant.len()),
        Operation::Convolution { groups, .. } => {
            ([layer.input_channels, channels] == [*groups; 2]).then_some(channels)
        }
        _ => None,
    }
}

/// What such a layer gives for its operands' elements at position `at`.
fn apply(layer: &Layer, at: usize, [value, other]: [i8; 2]) -> Option<i8> {
    let entry = |table: &Table| table[(i32::from(value) + 128) as usize];
    Some(match &layer.operation {
        Operation::LookUp(table) => entry(table),
        Operation::ChannelLookUp(tables) => entry(&tables[at % tables.len()]),
        Operation::Requantize(by, _) => by.apply(value.into()).clamp(-128, 127) as i8,
        Operation::Binary { function, .. } => function.apply(value, other)?,
        Operation::WithConstant { function, constant } => {
            function.apply(value, constant[at % constant.len()])?
        }
        Operation::Convolution { filter, groups } => {
            let (channel, steps) =
                (at % groups, i32::from(value) - i32::from(filter.input_zero_point));
            let sum = (filter.bias[channel] as i32)
                .wrapping_add(steps * i32::from(filter.weights[channel]));
            filter.output.int8().narrow(filter.scales[channel].apply(sum))
        }
        _ => return None,
    })
}

impl Function {
    /// Those whose last step is `last`, from the shortest on.
    fn ending_at(graph: &Graph, (uses, blocks): (&[Uses], &[usize]), last: usize) -> Vec<Self> {
        let (mut all, mut steps, mut operands) = (Vec::new(), BTreeSet::new(), Vec::new());
        let joins = |index: usize, common: usize| {
            let step = graph.step(index).filter(|_| blocks[index + 1] == blocks[last + 1])?;
            let own = period(step.layer()).filter(|&it| it <= MOST_TABLES)?;
            (own == 1 || common == 1 || own == common).then_some((index, step, own.max(common)))
        };
        let mut next = joins(last, 1);
        while let Some((index, step, period)) = next.filter(|_| steps.len() < MOST_LAYERS) {
            steps.insert(index);
            operands.retain(|&id| graph.extent(id) != graph.extent(step.call.output));
            operands.extend(&step.inputs);
            // The look-up runs in the place of the last step, so the source must last until then.
            let (source, lasts) =
                (operands[0], index == last || graph.settled(operands[0]).is_some());
            if lasts && operands.iter().all(|&id| graph.extent(id) == graph.extent(source)) {
                all.push(Self { steps: steps.clone(), source, period });
            }
            let writers = operands.iter().filter_map(|&id| {
                let Uses { reads, writers } = &uses[graph.own_storage(id)?];
                let is_inner = reads.iter().all(|(reader, _)| steps.contains(reader));
                let &[writer] = &writers[..] else { return None };
                joins(writer, period).filter(|_| is_inner)
            });
            next = writers.max_by_key(|it| it.0);
        }
        all
    }

    fn layers<'g>(&self, graph: &'g Graph) -> impl Iterator<Item = &'g Layer> {
        self.steps.iter().filter_map(|&index| graph.step(index)).map(Step::layer)
    }

    /// The look-up with these `tables`, one for each element of the period.
    fn layer(&self, graph: &Graph, tables: Vec<Table>) -> Option<Layer> {
        let like = self.layers(graph).filter(|it| period(it) == Some(self.period)).last()?;
        let (rows, row) = (like.rows.output, like.columns.output * like.output_channels);
        match tables[..] {
            [table] => {
                Layer { operation: Operation::LookUp(Arc::new(table)), ..like.clone() }.checked()
            }
            _ => Layer::over(
                [rows, row / self.period, self.period],
                Operation::ChannelLookUp(tables.into()),
            )
            .checked(),
        }
    }

    /// The cycles that a look-up saves, less the price of its bytes.
    fn gain(&self, graph: &Graph, prices: Prices, offers: &mut Offers) -> Option<f64> {
        graph.budget.spend(512 * self.period as u64)?;
        let look_up = self.layer(graph, vec![[0; 256]; self.period])?;
        let is_like = |it: &Layer| {
            std::mem::discriminant(&it.operation) == std::mem::discriminant(&look_up.operation)
        };
        let code =
            if self.layers(graph).any(is_like) { 0.0 } else { CODE * (prices.flash + prices.code) };
        let mut cost = |layer| offers.least_cost(layer, prices, &graph.budget);
        Some(self.layers(graph).map(&mut cost).sum::<f64>() - cost(&look_up) - code)
    }

    fn tables(&self, graph: &Graph) -> Option<Vec<Table>> {
        graph.budget.spend((8 * 256 * self.period * self.steps.len()) as u64)?;
        let table = |at: usize| {
            let mut known = vec![(
                graph.extent(self.source),
                std::array::from_fn(|code| (code as i32 - 128) as i8),
            )];
            for step in self.steps.iter().filter_map(|&index| graph.step(index)) {
                let operand =
                    |id: &ValueId| known.iter().find(|it| it.0 == graph.extent(*id)).map(|it| it.1);
                let (first, second): (Table, Table) =
                    (operand(step.inputs.first()?)?, operand(step.inputs.last()?)?);
                let results =
                    first.into_iter().zip(second).map(|pair| apply(step.layer(), at, pair.into()));
                known.push((
                    graph.extent(step.call.output),
                    results.collect::<Option<Vec<_>>>()?.try_into().ok()?,
                ));
            }
            known.pop().map(|it| it.1)
        };
        (0..self.period).map(table).collect()
    }
}
