//! Turns the chains of a file back into whole layers, so that it can be optimized again.
//!
//! A chain's addresses hold only for its own plan, so this comes before anything else. Layers that
//! took turns may have overwritten their input as they went, which whole layers cannot. So each of
//! them first gets a tensor with no place, and copies at the end put the results where the chain left
//! them. Once the graph knows which tensors share data, [`join_raised`] removes the copies.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight::ops::chain::NAME;
use rushlight_kernels::chain::{Chain, Class, Entry, Kind, LayerRecord, OFFSET_BITS};

use crate::DType;
use crate::budget::Budget;
use crate::cost::{Costs, Estimate};
use crate::graph::{self, Graph};
use crate::ir::{
    Data, Instruction, Labels, Layer, Method, Operation, Step, Tensor, Value, ValueId,
};
use crate::kernel::{self, Band};

struct Raiser<'a> {
    method: &'a mut Method,
    costs: Costs,
    budget: Budget,
    /// Each constant as words, made once.
    words: HashMap<Data, Arc<[i32]>>,
    /// The layers that have been unpacked, by all that decides their operation.
    unpacked: HashMap<(Data, Vec<u8>), (Layer, usize)>,
}

/// The estimate of each step, by the instruction of its chain. A step's includes the moves after it.
pub type StepEstimates = HashMap<usize, Vec<Estimate>>;

/// A layer that has been read back.
#[derive(Clone)]
struct Raised {
    layer: Layer,
    kind: Kind,
    /// That of its [constants](crate::ir::Packed::segment).
    segment: usize,
    /// How many records it has.
    records: usize,
}

/// Replaces every call of a chain. `None` if one does not say what it computes, or the budget is spent.
pub fn raise(method: &mut Method, costs: Costs, budget: Budget) -> Option<StepEstimates> {
    let (words, unpacked, mut replacements, mut estimates): (_, _, HashMap<_, _>, StepEstimates) =
        Default::default();
    let mut raiser = Raiser { method, costs, budget, words, unpacked };
    for (index, instruction) in raiser.method.instructions.clone().into_iter().enumerate() {
        if let Instruction::Kernel(call) = instruction
            && call.operator == NAME
        {
            let (layers, steps) =
                raiser.chain(call.arguments[0], call.arguments[1], &call.labels)?;
            replacements.insert(index, layers);
            estimates.insert(index, steps);
        }
    }
    method.replace(replacements);
    Some(estimates)
}

/// Gives a place to each tensor that [`raise`] left without one.
pub fn join_raised(graph: &mut Graph) {
    graph.replace(|graph, _, instruction| {
        let &Instruction::Copy { from, to } = instruction else { return None };
        let extent = graph.extent(to)?;
        graph.place(from, extent.storage, extent.bytes.start);
        Some(Vec::new())
    });
    for instruction in graph.method.instructions.clone() {
        if let Instruction::Step(step) = instruction
            && graph.extent(step.call.output).is_none()
        {
            let storage = graph.add_storage(graph::Kind::Once, step.call.inputs[0]);
            graph.place(step.call.output, storage, 0);
        }
    }
}

impl Raiser<'_> {
    fn words(&mut self, id: ValueId) -> Option<(Data, Arc<[i32]>)> {
        let Value::Tensor(tensor) = &self.method.values[id.index()] else { return None };
        let data =
            tensor.data.clone().or_else(|| (tensor.bytes() == 0).then(|| Data::from(&[][..])))?;
        let words = self.words.entry(data.clone()).or_insert_with(|| {
            data.chunks_exact(4).map(bytemuck::pod_read_unaligned::<i32>).collect()
        });
        Some((data, words.clone()))
    }

    /// A tensor of `len` bytes at a chain's address.
    fn placed(&mut self, address: u32, dtype: DType, len: usize) -> Option<ValueId> {
        let (memory, offset) =
            ((address >> OFFSET_BITS) + 1, u64::from(address % (1 << OFFSET_BITS)));
        let fits = offset + len as u64 <= *self.method.memories.get(memory as usize)?;
        fits.then(|| self.method.add(Value::Tensor(Tensor::flat(dtype, len).at(memory, offset))))
    }

    fn chain(
        &mut self,
        table: ValueId,
        constants: ValueId,
        labels: &Labels,
    ) -> Option<(Vec<Instruction>, Vec<Estimate>)> {
        let ((_, table), (data, constants)) = (self.words(table)?, self.words(constants)?);
        self.budget.spend(16 * table.len() as u64)?;
        let chain = Chain::new(&table, &constants).ok()?;
        let (mut instructions, mut layers, mut first) = (Vec::new(), Vec::new(), 0);
        for group in
            chain.layers().split_inclusive(|record| record.flags & LayerRecord::JOINS_NEXT == 0)
        {
            let (mut outputs, mut copies, mut rest) = (HashMap::new(), Vec::new(), group);
            while !rest.is_empty() {
                let raised = self.layer(&chain, &data, rest)?;
                let (layer, records) = (raised.layer.clone(), rest.split_off(..raised.records)?);
                let sources =
                    records.iter().flat_map(|record| (0..2).map(move |slot| (record, slot)));
                let sources = sources.filter(|&(_, slot)| slot == 0 || records.len() == 1);
                let mut inputs = Vec::new();
                for ((record, slot), len) in sources.zip(layer.input_bytes()) {
                    inputs.push(match record.flags & LayerRecord::SOURCE_IS_LAYER[slot] {
                        0 => self.placed(record.sources[slot], layer.element, len)?,
                        _ => *outputs.get(&(record.sources[slot] as usize, len))?,
                    });
                }
                let (result, dtype, len) =
                    (records[0].result, layer.elements()[1], layer.output_bytes());
                let output = self.method.add(Value::Tensor(Tensor::flat(dtype, len)));
                if result != LayerRecord::NOWHERE {
                    copies.push(Instruction::Copy {
                        from: output,
                        to: self.placed(result, dtype, len)?,
                    });
                }
                first += records.len();
                outputs.insert((first - 1, len), output);
                layers.extend(std::iter::repeat_n(raised, records.len()));
                let step = Step::whole(layer, inputs, output).labelled(labels.of_layer(first - 1));
                instructions.push(Instruction::Step(step));
            }
            instructions.extend(copies);
        }
        Some((instructions, self.estimates(&chain, &layers)))
    }

    /// One for each step of a chain, given the layer of each record.
    fn estimates(&self, chain: &Chain<'_>, layers: &[Raised]) -> Vec<Estimate> {
        let (costs, mut steps) = (self.costs, Vec::new());
        for entry in chain.entries(0) {
            let step = match entry {
                Entry::Step(step, _) => step,
                Entry::Move(record) => {
                    steps
                        .last_mut()
                        .into_iter()
                        .for_each(|it| *it += costs.moving(record.len.into()));
                    continue;
                }
            };
            let Raised { ref layer, kind, segment, records } = layers[usize::from(step.layer)];
            let [first, rows, words] =
                [step.first_row, step.rows, step.scratch_words].map(usize::from);
            let band = &Band { layer, rows: first..first + rows, scratch: 4 * words, segment };
            steps.push(kernel::step(costs, kind, band).times(1.0 / records as f64));
        }
        steps
    }

    /// The layer that `records` start with. It has one of them, or is a concatenation with one for each piece.
    fn layer<'c>(
        &mut self,
        chain: &Chain<'c>,
        data: &Data,
        records: &'c [LayerRecord],
    ) -> Option<Raised> {
        let record = records.first()?;
        let (kind, [rows, columns]) = (record.kind()?, record.travels());
        let [inputs, outputs] =
            [record.input_channels, record.output_channels].map(|it| it as usize);
        if kind == Kind::Concatenate {
            let (mut widths, mut end) = (Vec::new(), 0);
            while end < outputs && widths.len() < 128 {
                let is_next = |it: &&LayerRecord| {
                    (it.kind, it.rows, it.detail as usize) == (record.kind, record.rows, end)
                };
                widths.push(records.get(widths.len()).filter(is_next)?.input_channels as usize);
                end += widths.last()?;
            }
            let (records, operation) = (widths.len(), Operation::Concatenate(widths));
            let layer = Layer::new([rows, columns], [outputs; 2], operation).checked()?;
            return Some(Raised { layer, kind, segment: 0, records });
        }

        // The bands of one layer, where each is stored as a layer, differ only in these.
        let shape = [1, 1, record.rows[2], 1, record.rows[4], 0];
        let flags = record.flags & LayerRecord::SHARES_WEIGHTS;
        let alike = LayerRecord { rows: shape, flags, sources: [0; 2], result: 0, ..*record };
        let key = (data.clone(), bytemuck::bytes_of(&alike).to_vec());
        if !self.unpacked.contains_key(&key) {
            let (weights, table) = match kind.class() {
                Class::Convolution => (inputs.checked_div(record.detail as u32 as usize)?, 0),
                Class::Linear | Class::Transposed => (inputs, 0),
                Class::Recurrent => {
                    (0, data.len().min(record.recurrent_macs() as usize) + (1 << 10))
                }
                _ => (0, 1 << 10),
            };
            let each = (rows.kernel * columns.kernel)
                .saturating_mul(weights)
                .saturating_add(weights.min(1) * 12);
            self.budget.spend(each.saturating_mul(outputs).saturating_add(table) as u64)?;
            self.unpacked.insert(key.clone(), kernel::unpack(record, chain.constants(record))?);
        }
        let (layer, segment) = self.unpacked[&key].clone();
        Some(Raised { layer: Layer { rows, ..layer }.checked()?, kind, segment, records: 1 })
    }
}
