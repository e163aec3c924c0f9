//! A run of layers, and the tensors that flow into it, through it and out of it.

use std::cmp::Reverse;
use std::ops::Range;

use super::layer::{Layer, Operand};
use crate::graph::{Graph, Uses};
use crate::ir::ValueId;
use crate::passes::sliding::Window;

/// Where a stream's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In the tensor itself, each band a view of it.
    Whole,
    /// In a buffer that holds only the rows that are still needed.
    Buffer,
    /// In a tensor that has no view of them, so that each band is a copy.
    Scattered,
}

/// A tensor as a sequence of rows.
#[derive(Clone, Debug)]
pub struct Stream {
    pub value: ValueId,
    pub dim: usize,
    pub rows: usize,
    pub row_bytes: u64,
    pub home: Home,
    /// The layer of the chain that computes it.
    pub writer: Option<usize>,
    /// The layers of the chain that read it.
    pub readers: Vec<(usize, Window)>,
}

impl Stream {
    pub fn bytes(&self) -> u64 {
        self.rows as u64 * self.row_bytes
    }
}

/// A layer with the streams that it reads, one for each operand, and the one that it writes.
#[derive(Clone, Debug)]
pub struct Stage<'a> {
    pub layer: &'a Layer,
    pub inputs: Vec<usize>,
    pub output: usize,
    /// The bytes of its by-products for each row.
    pub waste: u64,
}

#[derive(Clone, Debug)]
pub struct Chain<'a> {
    pub instructions: Range<usize>,
    pub stages: Vec<Stage<'a>>,
    pub streams: Vec<Stream>,
    /// The whole output and the dying input that are to overlap.
    pub overlap: Option<[usize; 2]>,
}

impl<'a> Chain<'a> {
    /// The chain of `instructions`, if they are layers that read each other's results by rows.
    pub fn new(
        graph: &Graph,
        uses: &[Uses],
        layers: &'a [Option<Layer>],
        instructions: Range<usize>,
    ) -> Option<Self> {
        let (stages, streams) = Default::default();
        let mut chain = Self { instructions: instructions.clone(), stages, streams, overlap: None };
        for layer in &layers[instructions.clone()] {
            chain.add(graph, uses, layer.as_ref()?)?;
        }

        let mut dying = Vec::new();
        for (index, stream) in chain.streams.iter_mut().enumerate() {
            let storage = graph.own_storage(stream.value);
            let reads = storage.map_or(&[][..], |storage| &uses[storage].reads);
            let before = |end: usize| reads.partition_point(|&(index, _)| index < end);
            let inside = before(instructions.end) - before(instructions.start);
            let is_read_by_rows = inside == stream.readers.len();
            let ends_here = reads.last().is_some_and(|(index, _)| instructions.contains(index));
            if stream.writer.is_some() {
                is_read_by_rows.then_some(())?;
                if ends_here {
                    stream.home = Home::Buffer;
                }
            } else if ends_here && is_read_by_rows && stream.home == Home::Whole {
                dying.push(index);
            }
        }
        let size = |index: &usize| Reverse(chain.streams[*index].bytes());
        let output = chain.outputs().map(|(index, _)| index).min_by_key(size);
        chain.overlap = output.zip(dying.into_iter().min_by_key(size)).map(Into::into);
        Some(chain)
    }

    /// The streams that the chain leaves behind.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, &Stream)> {
        let is_output = |stream: &Stream| stream.writer.is_some() && stream.home == Home::Whole;
        self.streams.iter().enumerate().filter(move |(_, stream)| is_output(stream))
    }

    fn add(&mut self, graph: &Graph, uses: &[Uses], layer: &'a Layer) -> Option<()> {
        let stage = self.stages.len();
        let mut inputs = Vec::new();
        for &Operand { value, dim, window, .. } in &layer.operands {
            let stream = self.stream(graph, value, dim)?;
            self.streams[stream].readers.push((stage, window));
            inputs.push(stream);
        }
        let output = self.stream(graph, layer.output, layer.dim)?;
        self.streams[output].writer = Some(stage);
        let mut waste = 0;
        for &id in &layer.by_products {
            uses[graph.own_storage(id)?].reads.is_empty().then_some(())?;
            waste += graph.tensor(id)?.bytes() / layer.rows as u64;
        }
        self.stages.push(Stage { layer, inputs, output, waste });
        Some(())
    }

    fn stream(&mut self, graph: &Graph, value: ValueId, dim: usize) -> Option<usize> {
        let known = self.streams.iter().position(|it| (it.value, it.dim) == (value, dim));
        if known.is_some() {
            return known;
        }
        let tensor = graph.tensor(value)?;
        let rows = tensor.sizes[dim] as usize;
        let has_views = tensor.place.is_some() && tensor.is_outermost(dim);
        self.streams.push(Stream {
            value,
            dim,
            rows,
            row_bytes: tensor.bytes() / rows as u64,
            home: if has_views { Home::Whole } else { Home::Scattered },
            writer: None,
            readers: Vec::new(),
        });
        Some(self.streams.len() - 1)
    }
}
