//! Writes a chain's schedule out as calls.

use std::ops::Range;

use super::chain::{Chain, Home};
use super::schedule::{Band, Schedule};
use crate::graph::{Graph, Kind};
use crate::ir::{Call, Place, Tensor, Value, ValueId};

/// The rows that a stream's storage has room for, in the order of computation.
#[derive(Clone, Default)]
struct Frame {
    storage: usize,
    /// Where the frame starts in the storage, in bytes.
    offset: u64,
    rows: Range<usize>,
}

struct Emitter<'a, 'g> {
    graph: &'a mut Graph<'g>,
    chain: &'a Chain<'a>,
    schedule: &'a Schedule,
    frames: Vec<Frame>,
    calls: Vec<Call>,
}

pub fn emit(graph: &mut Graph, chain: &Chain, schedule: &Schedule) -> Vec<Call> {
    let mut frames = Vec::new();
    for (index, stream) in chain.streams.iter().enumerate() {
        let place = graph.tensor(stream.value).and_then(|tensor| tensor.place);
        frames.push(match (stream.home, place) {
            (Home::Buffer, _) => {
                let storage = graph.add_storage(Kind::Reused, stream.value);
                graph.storages[storage].solid = schedule.keeps_rows[index];
                Frame { storage, offset: 0, rows: 0..schedule.capacities[index] }
            }
            (Home::Whole, Some(Place { memory, offset })) => {
                Frame { storage: memory as usize, offset, rows: 0..stream.rows }
            }
            _ => Frame::default(),
        });
    }
    if let Some(pair) = chain.overlap {
        graph.overlaps.push(pair.map(|index| chain.streams[index].value));
        pair.iter().for_each(|&index| graph.storages[frames[index].storage].solid = true);
    }
    let mut emitter = Emitter { graph, chain, schedule, frames, calls: Vec::new() };
    for band in &schedule.bands {
        emitter.make_room(band);
        emitter.compute(band);
    }
    emitter.calls
}

impl Emitter<'_, '_> {
    /// Moves the rows that are still needed to the front of a buffer that the band would overrun.
    fn make_room(&mut self, band: &Band) {
        let stream = self.chain.stages[band.stage].output;
        let held = self.frames[stream].rows.clone();
        let kept = band.kept_from..band.rows.start;
        let is_buffer = self.chain.streams[stream].home == Home::Buffer;
        if !is_buffer || band.rows.end <= held.end && !kept.is_empty() {
            return;
        }
        let distance = kept.start - held.start;
        if !kept.is_empty() {
            let (from, around) =
                (self.view(stream, &kept), self.view(stream, &(held.start..kept.end)));
            let first = self.schedule.direction.map(&(0..kept.len()), kept.end - held.start).start;
            let offset =
                self.graph.add_int(first as i64 * self.chain.streams[stream].row_bytes as i64);
            self.calls.push(Call::new("rushlight::move_bytes.v1", [from, offset, around]));
        }
        self.frames[stream].rows = kept.start..held.end + distance;
    }

    fn compute(&mut self, band: &Band) {
        let stage = &self.chain.stages[band.stage];
        let layer = stage.layer;
        let mut call = layer.call.clone();
        let positions = self.schedule.direction.map(&band.rows, layer.rows);
        for (operand, &input) in layer.operands.iter().zip(&stage.inputs) {
            let stream = &self.chain.streams[input];
            let (read, padding) = operand.window.band(&positions, stream.rows);
            let part = match stream.home {
                Home::Scattered => self.gather(input, &read, layer.output),
                _ => self.view(input, &self.schedule.direction.map(&read, stream.rows)),
            };
            self.substitute(&mut call.arguments[operand.argument], operand.value, part);
            if let Some(mut sliding) = layer.padded.clone() {
                sliding.windows[layer.dim - sliding.first_dim].padding = padding;
                sliding.write_padding(self.graph, &mut call);
            }
        }
        for argument in &mut call.arguments {
            if *argument == layer.output {
                *argument = self.view(stage.output, &band.rows);
            } else if layer.by_products.contains(argument) {
                let tensor = self.resized(*argument, layer.dim, band.rows.len());
                *argument = self.temporary(tensor, layer.output);
            }
        }
        self.calls.push(call);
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

    fn resized(&self, id: ValueId, dim: usize, rows: usize) -> Tensor {
        self.graph.tensor(id).expect("layers read and write tensors").with_size(dim, rows)
    }

    /// A tensor over `rows` of a stream, where they lie now.
    fn view(&mut self, index: usize, rows: &Range<usize>) -> ValueId {
        let (stream, frame) = (&self.chain.streams[index], &self.frames[index]);
        let within = rows.start - frame.rows.start..rows.end - frame.rows.start;
        let first = self.schedule.direction.map(&within, frame.rows.len()).start;
        let tensor = self.resized(stream.value, stream.dim, rows.len());
        self.graph.add_planned(
            tensor,
            frame.storage,
            frame.offset + first as u64 * stream.row_bytes,
        )
    }

    /// Copies the `positions` of a stream into a tensor in the dim order of the result `like`.
    fn gather(&mut self, index: usize, positions: &Range<usize>, like: ValueId) -> ValueId {
        let stream = &self.chain.streams[index];
        let mut tensor = self.resized(stream.value, stream.dim, positions.len());
        if let Some(result) =
            self.graph.tensor(like).filter(|it| it.sizes.len() == tensor.sizes.len())
        {
            tensor.dim_order.clone_from(&result.dim_order);
        }
        let copy = self.temporary(tensor, like);
        let [dim, start, end, step] =
            [stream.dim, positions.start, positions.end, 1].map(|it| self.graph.add_int(it as i64));
        let arguments = [stream.value, dim, start, end, step, copy];
        self.calls.push(Call::new("aten::slice_copy.Tensor_out", arguments));
        copy
    }

    fn temporary(&mut self, tensor: Tensor, beside: ValueId) -> ValueId {
        let storage = self.graph.add_storage(Kind::Once, beside);
        self.graph.add_planned(tensor, storage, 0)
    }
}
