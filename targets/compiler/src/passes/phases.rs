//! Replaces a transposed convolution by ordinary ones, whose results are then interleaved.
//!
//! The outputs whose position leaves one remainder by the stride, a *phase*, are a convolution of stride
//! 1 with some of the taps. Stored so, they get the loops for rearranged weights, which the kernel for
//! transposed convolutions cannot use. A concatenation of channels interleaves the phases:
//!
//! ```text
//! columns: a "pixel" is | column phase 0 | column phase 1 | ...    each of the layer's channels
//! rows:    a "pixel" is | row phase 0    | row phase 1    | ...    each a whole row of the output
//! ```
//!
//! Neighbouring phases can also be the channels of one convolution, with zeros for the taps that a
//! phase lacks.

use std::ops::Range;

use rushlight_kernels::quantized::Travel;

use super::kernels::Offers;
use crate::budget::Budget;
use crate::graph::{Graph, Kind};
use crate::ir::{Filter, Instruction, Layer, Operation, Step, Tensor, ValueId};
use crate::objective::Prices;

/// The longest stride that is taken apart. Every phase adds a layer to the file.
const MOST_PHASES: usize = 4;

/// A layer, and the layers that compute its operands. One without any reads the input.
struct Tree {
    layer: Layer,
    operands: Vec<Tree>,
}

pub fn split_transposed(graph: &mut Graph, prices: Prices, offers: &mut Offers) {
    let ports = graph.method.inputs.iter().chain(&graph.method.outputs);
    let largest_port =
        ports.filter_map(|&id| graph.tensor(id)).map(Tensor::bytes).max().unwrap_or(0);
    graph.replace(|graph, _, instruction| {
        let Instruction::Step(step) = instruction else { return None };
        let layer @ Layer { operation: Operation::Transposed(filter), .. } = step.layer() else {
            return None;
        };
        if layer.rows.stride.max(layer.columns.stride) > MOST_PHASES {
            return None;
        }
        graph.budget.spend(32 * filter.weights.len() as u64)?;
        let (whole, budget) = (Tree { layer: layer.clone(), operands: Vec::new() }, &graph.budget);
        let own = whole.cost(prices, offers, budget);
        // With interleaved rows, the next layer cannot take turns with these, so the output exists whole.
        let room = largest_port as usize + offers.of(layer, budget)[0].scratch;
        let added =
            if layer.rows.stride > 1 { layer.output_bytes().saturating_sub(room) } else { 0 };
        // Taps of zeros may make the weights half as many again.
        let most = filter.weights.len() + (filter.weights.len() / 2).max(512);
        let merges = [[false, false], [false, true], [true, true]];
        let trees = merges.into_iter().filter_map(|merges| Tree::new(layer, filter, merges, most));
        let (cost, tree) = trees
            .map(|it| (it.cost(prices, offers, budget), it))
            .min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut steps = Vec::new();
        (cost + prices.ram * (added as f64) < own).then(|| {
            tree.emit(graph, step.inputs[0], step.call.output, &mut steps);
            steps
        })
    });
}

/// Some neighbouring phases along one axis, as a convolution.
struct Phases {
    travel: Travel,
    /// For each phase and each tap of the convolution, the tap of the transposed one, if there is one.
    taps: Vec<Vec<Option<usize>>>,
}

impl Phases {
    fn new(spread: Travel, phases: Range<usize>) -> Self {
        let Travel { input, output, kernel, stride, dilation, padding } = spread;
        // Output `stride * q + phase` reads input `q + offset` with a tap.
        let offset = |phase: usize, tap: usize| {
            let distance = (phase + padding) as i64 - (tap * dilation) as i64;
            (distance % stride as i64 == 0).then(|| distance / stride as i64)
        };
        let offsets =
            phases.clone().flat_map(|phase| (0..kernel).filter_map(move |tap| offset(phase, tap)));
        let first = offsets.clone().fold(0, i64::min);
        let count = (offsets.max().unwrap_or(0) - first) as usize + 1;
        let taps = phases.map(|phase| {
            let mut taps = vec![None; count];
            for tap in 0..kernel {
                offset(phase, tap).inspect(|offset| taps[(offset - first) as usize] = Some(tap));
            }
            taps
        });
        let (output, padding) = (output / stride, -first as usize);
        let travel = Travel { input, output, kernel: count, stride: 1, dilation: 1, padding };
        Self { travel, taps: taps.collect() }
    }

    /// All phases of an axis, in one convolution if they are `merged`, and else each in its own.
    fn all(spread: Travel, merged: bool) -> Option<Vec<Self>> {
        let Travel { output, kernel, stride, dilation, padding, .. } = spread;
        // The last two bound a convolution's taps by those of the transposed one.
        let suits = output.is_multiple_of(stride) && dilation == 1 && padding <= kernel;
        let each = if merged { stride } else { 1 };
        let phases = (0..stride).step_by(each).map(|first| Self::new(spread, first..first + each));
        suits.then(|| phases.collect())
    }
}

impl Tree {
    /// The layers for a transposed convolution, with the phases of the rows and of the columns perhaps
    /// merged. `None` if they cannot be, or would have over `most` weights.
    fn new(layer: &Layer, filter: &Filter, merges: [bool; 2], most: usize) -> Option<Self> {
        // The pixels of the next row follow a pixel's channels only in a signal.
        if merges[0] && layer.columns.output != layer.columns.stride {
            return None;
        }
        let (rows, columns) =
            (Phases::all(layer.rows, merges[0])?, Phases::all(layer.columns, merges[1])?);
        let taps =
            |all: &[Phases]| all.iter().map(|it| it.taps.len() * it.travel.kernel).sum::<usize>();
        let each = layer.input_channels * layer.output_channels;
        if (taps(&rows) * taps(&columns)).saturating_mul(each) > most {
            return None;
        }
        let [height, width] = [&rows, &columns].map(|all| all[0].travel.output);
        let of_row = |row: &Phases| {
            let pieces =
                columns.iter().map(|column| Self::convolution(layer, filter, [row, column]));
            Self::interleaved(pieces.collect::<Option<_>>()?, [height, width])
        };
        Self::interleaved(rows.iter().map(of_row).collect::<Option<_>>()?, [height, 1])
    }

    fn convolution(layer: &Layer, filter: &Filter, [rows, columns]: [&Phases; 2]) -> Option<Self> {
        let (inputs, phases) = (layer.input_channels, rows.taps.len() * columns.taps.len());
        let channels = Vec::from_iter((0..phases).flat_map(|_| 0..layer.output_channels));
        let mut own = filter.with_channels(&channels);
        for (down, across) in
            rows.taps.iter().flat_map(|it| columns.taps.iter().map(move |other| (it, other)))
        {
            for weights in filter.weights.chunks(filter.depth()) {
                for (row, column) in
                    down.iter().flat_map(|&it| across.iter().map(move |&other| (it, other)))
                {
                    let tap =
                        row.zip(column).map(|(row, column)| row * layer.columns.kernel + column);
                    own.weights.extend(
                        (0..inputs).map(|at| tap.map_or(0, |tap| weights[tap * inputs + at])),
                    );
                }
            }
        }
        let layer = Layer::new(
            [rows.travel, columns.travel],
            [inputs, channels.len()],
            Operation::convolution(own, 1),
        );
        Some(Self { layer: layer.checked()?, operands: Vec::new() })
    }

    /// Joins the channels of `pieces`, whose equal outputs count as images of this size.
    fn interleaved(mut pieces: Vec<Self>, [height, width]: [usize; 2]) -> Option<Self> {
        if pieces.len() == 1 {
            return pieces.pop();
        }
        let channels = pieces[0].layer.output_bytes() / (height * width);
        let operation = Operation::Concatenate(vec![channels; pieces.len()]);
        let layer = Layer::over([height, width, channels * pieces.len()], operation).checked()?;
        Some(Self { layer, operands: pieces })
    }

    /// The cycles of its layers, with the price of their constants.
    fn cost(&self, prices: Prices, offers: &mut Offers, budget: &Budget) -> f64 {
        let own = offers.least_cost(&self.layer, prices, budget);
        own + self.operands.iter().map(|it| it.cost(prices, offers, budget)).sum::<f64>()
    }

    fn emit(
        self,
        graph: &mut Graph,
        input: ValueId,
        output: ValueId,
        steps: &mut Vec<Instruction>,
    ) {
        let operand = |tree: Self| {
            let storage = graph.add_storage(Kind::Once, output);
            let result = graph.add_planned(Tensor::bytes_of(tree.layer.output_bytes()), storage, 0);
            tree.emit(graph, input, result, steps);
            result
        };
        let operands = Vec::from_iter(self.operands.into_iter().map(operand));
        let inputs = if operands.is_empty() { vec![input] } else { operands };
        steps.push(Instruction::Step(Step::whole(self.layer, inputs, output)));
    }
}
