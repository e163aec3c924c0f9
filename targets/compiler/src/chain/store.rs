//! Turns each run of steps in a planned graph into one call of `rushlight::chain.v1`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use bytemuck::Pod;
use rushlight::ops::chain::NAME;
use rushlight_kernels::chain::{Header, LayerRecord, MoveRecord, OFFSET_BITS, StepRecord};

use super::Constants;
use crate::graph::{Graph, Kind, Uses};
use crate::ir::{Call, Instruction, Labels, Layer, Operation, Place, Step, Tensor, Value, ValueId};

/// A chain ends at the first group of layers that starts after this many records. A group has at most
/// a few thousand, and a record's number has 16 bits.
const RECORDS: usize = 50_000;

struct Table<'a, 'g> {
    graph: &'a Graph<'g>,
    places: &'a HashMap<usize, Place>,
    layers: Vec<LayerRecord>,
    schedule: Vec<i32>,
    labels: Labels,
    /// What the records are meant to say.
    meant: Vec<Layer>,
}

/// Replaces the steps, whose storages lie at `places`, and adds their layers to `stored`. Returns the
/// tensor that stands for `constants` in the calls, which is empty until all of the program's chains
/// are stored.
pub fn store(
    graph: &mut Graph,
    places: &HashMap<usize, Place>,
    header: Header,
    constants: &mut Constants,
    stored: &mut Vec<Layer>,
) -> ValueId {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    let is_step = |index: usize| {
        matches!(
            graph.method.instructions.get(index),
            Some(Instruction::Step(_) | Instruction::Copy { .. })
        )
    };
    let (mut chains, mut next) = (HashMap::new(), 0);
    while next < graph.len() {
        let (start, mut table) = (
            next,
            Table {
                graph,
                places,
                layers: Vec::new(),
                schedule: Vec::new(),
                labels: Labels::default(),
                meant: Vec::new(),
            },
        );
        while is_step(next) && blocks[next + 1] == blocks[start + 1] && table.layers.len() < RECORDS
        {
            next = table.add_group(next, constants);
        }
        if next == start {
            next += 1;
            continue;
        }
        let header = Header { layers: table.layers.len() as u32, ..header };
        let words = [words_of(&[header]), words_of(&table.layers), &table.schedule].concat();
        stored.extend(table.meant);
        chains.insert(start, (words, ends(graph, &uses, start..next), table.labels));
    }

    let shared = graph.add_constant(Tensor::of::<i32>(&[0], &[]));
    graph.replace(|graph, index, instruction| {
        let Some((words, ends, labels)) = chains.remove(&index) else {
            return matches!(instruction, Instruction::Step(_) | Instruction::Copy { .. })
                .then(Vec::new);
        };
        let table = graph.add_constant(Tensor::of(&[words.len() as i32], &words));
        let [inputs, outputs] = ends.map(|ids| graph.method.add(Value::TensorList(ids)));
        Some(vec![Instruction::Kernel(Call {
            labels,
            ..Call::new(NAME, [table, shared, inputs, outputs])
        })])
    });
    shared
}

fn words_of<T: Pod>(records: &[T]) -> &[i32] {
    bytemuck::cast_slice(records)
}

/// The whole tensors that some steps read from before them, and those that they leave behind.
fn ends(graph: &Graph, uses: &[Uses], steps: Range<usize>) -> [Vec<ValueId>; 2] {
    let (mut inputs, mut outputs) = (BTreeSet::new(), BTreeSet::new());
    let storage = |id: ValueId| graph.extent(id).map(|extent| extent.storage);
    let is_state =
        |storage: usize| matches!(graph.storages[storage].kind, Kind::Pinned | Kind::Shared);
    let mut written = BTreeSet::new();
    for instruction in &graph.method.instructions[steps.clone()] {
        let Instruction::Step(step) = instruction else { continue };
        let is_inner =
            |at: usize| step.turn.as_ref().is_some_and(|turn| turn.sources[at].is_some());
        let bytes = |id| graph.extent(id).map(|it| (it.storage, it.bytes.start, it.bytes.end));
        let earlier = step
            .call
            .inputs
            .iter()
            .enumerate()
            .filter(|&(at, &id)| !is_inner(at) && !written.contains(&bytes(id)));
        inputs.extend(earlier.map(|(_, &id)| id));
        written.insert(bytes(step.call.output));
        let is_read_outside = |storage: usize| {
            let reads = &uses[storage].reads;
            is_state(storage)
                || reads
                    .first()
                    .into_iter()
                    .chain(reads.last())
                    .any(|(index, _)| !steps.contains(index))
        };
        outputs.extend(
            storage(step.call.output).is_some_and(is_read_outside).then_some(step.call.output),
        );
    }
    [inputs, outputs].map(Vec::from_iter)
}

impl Table<'_, '_> {
    fn address(&self, id: ValueId) -> u32 {
        let Some(extent) = self.graph.extent(id) else { return 0 };
        let Place { memory, offset } = self.places[&extent.storage];
        (memory - 1) << OFFSET_BITS | (offset + extent.bytes.start) as u32
    }

    fn len(&self, id: ValueId) -> u64 {
        self.graph.tensor(id).map_or(0, Tensor::bytes)
    }

    /// Adds the whole layer at instruction `start`, or the group of layers that starts there.
    /// Returns the instruction after it.
    fn add_group(&mut self, start: usize, constants: &mut Constants) -> usize {
        let instructions = &self.graph.method.instructions[start..];
        let group = |instruction: &Instruction| match instruction {
            Instruction::Step(step) => step.turn.as_ref().map(|turn| turn.group),
            _ => None,
        };
        let belongs = |it: &&Instruction| {
            matches!(it, Instruction::Copy { .. })
                || group(it).is_some() && group(it) == group(&instructions[0])
        };
        let instructions =
            &instructions[..1 + instructions[1..].iter().take_while(belongs).count()];

        let mut stages = BTreeMap::<_, Vec<_>>::new();
        for instruction in instructions {
            if let Instruction::Step(step) = instruction {
                stages
                    .entry(step.turn.as_ref().map_or(0, |turn| turn.stage))
                    .or_default()
                    .push(step);
            }
        }
        // The first and the last record of each stage.
        let mut records = HashMap::new();
        for (&stage, steps) in &stages {
            let first = self.layers.len();
            self.add_layer(steps, &records, constants);
            records.insert(stage, (first, self.layers.len() - 1));
        }
        self.layers.last_mut().into_iter().for_each(|last| last.flags &= !LayerRecord::JOINS_NEXT);

        for instruction in instructions {
            match instruction {
                Instruction::Step(step) => {
                    self.add_step(step, records[&step.turn.as_ref().map_or(0, |turn| turn.stage)].0)
                }
                &Instruction::Copy { from, to } => self.add_move(from, to),
                _ => {}
            }
        }
        start + instructions.len()
    }

    /// Adds the layer that `steps` are the bands of.
    fn add_layer(
        &mut self,
        steps: &[&Step],
        records: &HashMap<usize, (usize, usize)>,
        constants: &mut Constants,
    ) {
        let (call, turn) = (&steps[0].call, steps[0].turn.as_deref());
        let mut pieces = constants.store(&call.layer, &call.kernels[0]);
        self.meant.push(Layer::clone(&call.layer));
        if steps.iter().any(|step| self.graph.overwrites_input(step)) {
            pieces[0].flags |= LayerRecord::OVERLAPS_INPUT;
        }
        let mut operands = 0..call.inputs.len();
        let each = operands.len() / pieces.len();
        for mut record in pieces {
            for (slot, operand) in operands.by_ref().take(each).enumerate() {
                record.sources[slot] = match turn.and_then(|turn| turn.sources[operand]) {
                    Some(stage) => {
                        record.flags |= LayerRecord::SOURCE_IS_LAYER[slot];
                        records[&stage].1 as u32
                    }
                    None => self.address(call.inputs[operand]),
                };
            }
            let is_buffered = turn.is_some_and(|turn| turn.is_buffered);
            record.result =
                if is_buffered { LayerRecord::NOWHERE } else { self.address(call.output) };
            record.flags |= LayerRecord::JOINS_NEXT;
            self.labels.push(self.layers.len(), &call.labels);
            self.layers.push(record);
        }
    }

    fn add_step(&mut self, step: &Step, first_record: usize) {
        let layer = step.layer();
        // A whole layer has its whole input, whose first rows a transposed convolution may crop.
        let skipped = if step.turn.is_none() { layer.rows_read(&step.rows).start } else { 0 };
        let input = |at: usize| {
            self.address(step.inputs[at]) + (skipped * layer.input_rows()[at].unwrap_or(0)) as u32
        };
        let record = StepRecord {
            layer: first_record as u16,
            rows: step.rows.len() as u16,
            first_row: step.rows.start as u16,
            scratch_words: step.scratch.map_or(0, |id| self.len(id) / 4) as u16,
            input: input(0),
            output: step.output.map_or(0, |id| self.address(id)),
            extra: step.scratch.map_or(0, |id| self.address(id)),
        };
        let records: Vec<_> = match layer.operation {
            Operation::Concatenate(_) => {
                let piece = |at| StepRecord {
                    layer: (first_record + at) as u16,
                    input: input(at),
                    ..record
                };
                (0..step.inputs.len()).map(piece).collect()
            }
            _ if step.inputs.len() == 2 => vec![StepRecord { extra: input(1), ..record }],
            _ => vec![record],
        };
        self.schedule.extend(words_of(&records));
    }

    fn add_move(&mut self, from: ValueId, to: ValueId) {
        let pieces = moves(self.address(from), self.address(to), self.len(from) as u32);
        self.schedule.extend(words_of(&pieces));
    }
}

/// The records that move `len` bytes between two addresses. A long move goes in pieces, in the order
/// that overwrites none before it is read.
pub fn moves(from: u32, to: u32, len: u32) -> Vec<MoveRecord> {
    const PIECE: u32 = u16::MAX as u32 & !15;
    let piece = |at: u32| MoveRecord {
        mark: MoveRecord::MARK,
        len: PIECE.min(len - at) as u16,
        from: from + at,
        to: to + at,
    };
    let mut pieces: Vec<_> =
        (0..len).step_by(PIECE as usize).filter(|_| from != to).map(piece).collect();
    if to > from {
        pieces.reverse();
    }
    pieces
}
