//! Writes a group's schedule out as instructions.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::{Buffers, alignment};
use super::group::{Group, Home};
use super::schedule::{Event, Schedule};
use super::stage::{Rows, Task};
use crate::DType;
use crate::graph::{Graph, Kind};
use crate::ir::{Call, Instruction, LayerCall, Step, Tensor, Turn, Value, ValueId};

/// Where an event's memory lies in the block.
#[derive(Clone, Copy, Debug, Default)]
pub struct Places {
    /// The rows that its stream then holds.
    pub frame: u64,
    /// A step's scratch, or the running sums of a global pooling.
    pub scratch: u64,
    pub scratch_bytes: u64,
}

/// A group, with all that decides where and when its bands are computed.
pub struct Arrangement<'a> {
    pub group: &'a Group<'a>,
    pub schedule: &'a Schedule,
    pub memory: Memory<'a>,
}

#[derive(Clone, Copy)]
pub enum Memory<'a> {
    Blocks {
        buffers: &'a Buffers,
        /// The size of the working block.
        working_bytes: u64,
        /// Each member's scratch, which fits that block beside its buffers and its temporaries.
        scratch: &'a [u64],
    },
    /// The working block alone, in [pieces](super::pieces) with places for each event. All members are layers.
    Pieces(&'a [Places]),
}

/// Where a stream's rows lie now.
#[derive(Clone, Default)]
struct Frame {
    storage: usize,
    /// Where the frame starts in the storage, in bytes.
    offset: u64,
    /// The rows that it has room for, in the order of computation.
    rows: Range<usize>,
}

struct Emitter<'a, 'g> {
    graph: &'a mut Graph<'g>,
    it: &'a Arrangement<'a>,
    lasting: usize,
    working: usize,
    /// Where the next temporary of this turn goes in the working block.
    free: u64,
    frames: Vec<Frame>,
    instructions: Vec<Instruction>,
}

pub fn emit(graph: &mut Graph, it: &Arrangement) -> Vec<Instruction> {
    let group = it.group;
    let [lasting, working] =
        [(); 2].map(|()| graph.add_storage(Kind::Reused, group.members[0].stage.output.value));
    let frame = |rows: Rows| {
        let extent = graph.extent(rows.value)?;
        Some(Frame { storage: extent.storage, offset: extent.bytes.start, rows: 0..rows.count })
    };
    let frames = group
        .streams
        .iter()
        .map(|it| frame(it.rows).filter(|_| it.home == Home::Whole).unwrap_or_default());
    let frames: Vec<_> = frames.collect();
    let overlapping = group.overlap.iter().flatten().map(|&stream| frames[stream].storage);
    overlapping.chain([lasting, working]).for_each(|storage| graph.storages[storage].solid = true);
    graph
        .overlaps
        .extend(group.overlap.map(|pair| pair.map(|stream| group.streams[stream].rows.value)));

    let mut emitter =
        Emitter { graph, it, lasting, working, free: 0, frames, instructions: Vec::new() };
    match it.memory {
        Memory::Blocks { buffers, working_bytes, scratch } => {
            emitter.in_blocks(buffers, working_bytes, scratch)
        }
        Memory::Pieces(places) => emitter.in_pieces(places),
    }
    emitter.instructions
}

/// The scratch of a turn.
#[derive(Clone, Copy)]
struct Scratch {
    bytes: u64,
    /// The storage and the offset of the running sums, which a global pooling has in its place.
    sums: (usize, u64),
}

impl Emitter<'_, '_> {
    fn in_blocks(&mut self, buffers: &Buffers, working_bytes: u64, scratch: &[u64]) {
        let Arrangement { group, schedule, .. } = *self.it;
        for event in &schedule.events {
            match *event {
                Event::Band { member, ref rows, kept_from } => {
                    let stream = group.members[member].output;
                    let lasting = (self.lasting, buffers.lasting_offsets[stream]);
                    let slot =
                        buffers.slots[stream].map(|it| (self.working, it.offset(working_bytes)));
                    // The kept rows go to the front of a line buffer, unless they lie in it with room after them.
                    let kept = kept_from..rows.start;
                    let has_room = slot.is_none()
                        && rows.end <= self.frames[stream].rows.end
                        && !kept.is_empty();
                    if group.streams[stream].home == Home::Buffer && !has_room {
                        let (storage, offset) = slot.unwrap_or(lasting);
                        let rows = kept_from..kept_from + schedule.capacities[stream];
                        self.relocate(stream, &kept, Frame { storage, offset, rows });
                    }
                    self.free = buffers.taken[member][0];
                    self.compute(member, rows, Scratch { bytes: scratch[member], sums: lasting });
                }
                Event::Rest { stream, ref kept } if buffers.slots[stream].is_some() => {
                    let (storage, offset) = (self.lasting, buffers.lasting_offsets[stream]);
                    self.relocate(stream, kept, Frame { storage, offset, rows: kept.clone() });
                }
                Event::Rest { .. } => {}
            }
        }
    }

    fn in_pieces(&mut self, places: &[Places]) {
        let (&Arrangement { group, schedule, .. }, storage) = (self.it, self.working);
        for (event, places) in schedule.events.iter().zip(places) {
            let frame = |rows| Frame { storage, offset: places.frame, rows };
            match *event {
                Event::Band { member, ref rows, kept_from } => {
                    let (stream, step) = (group.members[member].output, self.instructions.len());
                    if group.streams[stream].home == Home::Buffer {
                        self.relocate(stream, &(kept_from..rows.start), frame(kept_from..rows.end));
                    }
                    self.free = places.scratch;
                    self.compute(
                        member,
                        rows,
                        Scratch { bytes: places.scratch_bytes, sums: (storage, places.scratch) },
                    );
                    // The step comes before the move.
                    self.instructions[step..].rotate_right(1);
                }
                Event::Rest { stream, ref kept } => {
                    self.relocate(stream, kept, frame(kept.clone()))
                }
            }
        }
    }

    /// Gives a stream a new frame, and copies `rows` there.
    fn relocate(&mut self, stream: usize, rows: &Range<usize>, frame: Frame) {
        let old = (!rows.is_empty()).then(|| self.position(stream, rows));
        self.frames[stream] = frame;
        let Some(from) = old else { return };
        let (to, len) = (
            self.position(stream, rows),
            rows.len() as u64 * self.it.group.streams[stream].row_bytes,
        );
        let mut bytes = |(storage, offset), len: u64| {
            self.graph.add_planned(Tensor::bytes_of(len as usize), storage, offset)
        };
        let source = bytes(from, len);
        let instruction = if self.it.group.is_all_layers {
            Instruction::Copy { from: source, to: bytes(to, len) }
        } else {
            // The operator's output has to enclose an input that it overlaps.
            let start = if from.0 == to.0 { from.1.min(to.1) } else { to.1 };
            let around = bytes(
                (to.0, start),
                if from.0 == to.0 { len + from.1.abs_diff(to.1) } else { len },
            );
            let offset = self.graph.add_int((to.1 - start) as i64);
            Instruction::Kernel(Call::new("rushlight::move_bytes.v1", [source, offset, around]))
        };
        self.instructions.push(instruction);
    }

    /// The storage and the offset at which `rows` of a stream lie now.
    fn position(&self, stream: usize, rows: &Range<usize>) -> (usize, u64) {
        let frame = &self.frames[stream];
        let within = rows.start - frame.rows.start..rows.end - frame.rows.start;
        let first = self.it.schedule.direction.map(&within, frame.rows.len()).start;
        (frame.storage, frame.offset + first as u64 * self.it.group.streams[stream].row_bytes)
    }

    /// A tensor over `rows` of a stream, shaped as a member sees it.
    fn view(&mut self, stream: usize, seen: Rows, rows: &Range<usize>) -> ValueId {
        let tensor = match seen.dim {
            Some(dim) => self.resized(seen.value, dim, rows.len()),
            None => Tensor::bytes_of(rows.len() * self.it.group.streams[stream].row_bytes as usize),
        };
        let (storage, offset) = self.position(stream, rows);
        self.graph.add_planned(tensor, storage, offset)
    }

    fn resized(&self, id: ValueId, dim: usize, rows: usize) -> Tensor {
        self.graph.tensor(id).expect("stages read and write tensors").with_size(dim, rows)
    }

    /// A tensor in the free part of the working block, which lasts for this turn.
    fn temporary(&mut self, tensor: Tensor) -> ValueId {
        let offset = self.free;
        self.free += tensor.bytes().next_multiple_of(alignment(self.it.group));
        self.graph.add_planned(tensor, self.working, offset)
    }

    fn compute(&mut self, index: usize, rows: &Range<usize>, scratch: Scratch) {
        let Arrangement { group, schedule, .. } = *self.it;
        let (member, stage) = (&group.members[index], group.members[index].stage);
        let mut parts = Vec::new();
        for (operand, &input) in stage.operands.iter().zip(&member.inputs) {
            let read = schedule.reads(operand, rows, stage.rows);
            parts.push(match group.streams[input].home {
                Home::Scattered => self.gather(
                    operand.rows,
                    &schedule.direction.map(&read, operand.rows.count),
                    stage.output.value,
                ),
                _ => self.view(input, operand.rows, &read),
            });
        }
        let written = if stage.is_global() {
            (rows.end == stage.rows).then_some(0..1)
        } else {
            Some(rows.clone())
        };
        let output = written.map(|rows| self.view(member.output, stage.output, &rows));
        let positions = schedule.direction.map(rows, stage.rows);
        let instruction = match &stage.task {
            // The order in which rows are summed does not matter, and the first step starts the sum.
            Task::Layer(call) if stage.is_global() => {
                Instruction::Step(self.step(index, call, rows.clone(), (&parts, output), scratch))
            }
            Task::Layer(call) => {
                Instruction::Step(self.step(index, call, positions, (&parts, output), scratch))
            }
            Task::Call { call, by_products, padded } => {
                let mut call = call.clone();
                for (operand, part) in stage.operands.iter().zip(parts) {
                    self.substitute(
                        &mut call.arguments[operand.position],
                        operand.rows.value,
                        part,
                    );
                }
                if let Some((mut sliding, window)) = padded.clone() {
                    sliding.windows[window].padding =
                        sliding.windows[window].band(&positions, stage.operands[0].rows.count).1;
                    sliding.write_padding(self.graph, &mut call);
                }
                for argument in &mut call.arguments {
                    if let Some(dim) = stage.output.dim.filter(|_| by_products.contains(argument)) {
                        *argument = self.temporary(self.resized(*argument, dim, rows.len()));
                    } else if *argument == stage.output.value {
                        *argument = output.unwrap_or(*argument);
                    }
                }
                call.scratch = (scratch.bytes > 0)
                    .then(|| self.temporary(Tensor::new(DType::U8, &[scratch.bytes as i32])));
                self.graph.storages[self.working].has_scratch |= scratch.bytes > 0;
                Instruction::Kernel(call)
            }
        };
        self.instructions.push(instruction);
    }

    /// The step that computes `rows` of a member from `parts` of its operands.
    fn step(
        &mut self,
        index: usize,
        call: &Arc<LayerCall>,
        rows: Range<usize>,
        (parts, output): (&[ValueId], Option<ValueId>),
        scratch: Scratch,
    ) -> Step {
        let group = self.it.group;
        let member = &group.members[index];
        let (mut inputs, mut sources) = (call.inputs.clone(), vec![None; call.inputs.len()]);
        for ((operand, &stream), &part) in
            member.stage.operands.iter().zip(&member.inputs).zip(parts)
        {
            (inputs[operand.position], sources[operand.position]) =
                (part, group.streams[stream].writer);
        }
        let scratch = match member.stage.is_global() {
            true => {
                let (storage, offset) = scratch.sums;
                let sums = Tensor::words_of(call.layer.output_channels);
                Some(self.graph.add_planned(sums, storage, offset))
            }
            false => (scratch.bytes > 0)
                .then(|| self.temporary(Tensor::words_of(scratch.bytes as usize / 4))),
        };
        // Among calls, each band is a chain's whole layer, since a table cannot refer to another.
        if let Some(output) = output.filter(|_| !group.is_all_layers) {
            let band = Step::whole(call.layer.band(&rows), inputs, output)
                .with_kernels(call.kernels.clone());
            return Step { scratch, ..band.labelled(call.labels.clone()) };
        }
        let is_buffered = group.streams[member.output].home == Home::Buffer;
        let turn = Turn { group: group.instructions.start, stage: index, sources, is_buffered };
        Step { call: call.clone(), rows, inputs, output, scratch, turn: Some(Arc::new(turn)) }
    }

    /// Puts `new` for `old` in an argument, which may be a list.
    fn substitute(&mut self, argument: &mut ValueId, old: ValueId, new: ValueId) {
        *argument = match self.graph.value(*argument) {
            Value::TensorList(items) => {
                let items = items.iter().map(|&item| if item == old { new } else { item });
                self.graph.method.add(Value::TensorList(items.collect()))
            }
            _ => new,
        };
    }

    /// Copies the `positions` of some rows into a tensor in the dim order of the result `like`.
    fn gather(&mut self, rows: Rows, positions: &Range<usize>, like: ValueId) -> ValueId {
        let dim = rows.dim.expect("a layer's operands lie in one piece");
        let mut tensor = self.resized(rows.value, dim, positions.len());
        if let Some(result) =
            self.graph.tensor(like).filter(|it| it.sizes.len() == tensor.sizes.len())
        {
            tensor.dim_order.clone_from(&result.dim_order);
        }
        let copy = self.temporary(tensor);
        let [dim, start, end, step] =
            [dim, positions.start, positions.end, 1].map(|it| self.graph.add_int(it as i64));
        let arguments = [rows.value, dim, start, end, step, copy];
        self.instructions
            .push(Instruction::Kernel(Call::new("aten::slice_copy.Tensor_out", arguments)));
        copy
    }
}
