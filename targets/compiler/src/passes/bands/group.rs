//! Consecutive stages that take turns, and the tensors that flow into, through and out of them.

use std::cmp::Reverse;
use std::ops::Range;

use super::stage::{Operand, Rows, Stage, Task};
use crate::graph::{Graph, Uses};

/// Where a stream's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In the tensor itself, each band a view of it.
    Whole,
    /// In a line buffer, which holds only the rows that are still needed.
    Buffer,
    /// In a tensor that has no view of them, so that each band is a copy.
    Scattered,
}

/// A tensor that a group reads or writes by rows.
#[derive(Clone, Debug)]
pub struct Stream<'a> {
    pub rows: Rows,
    pub row_bytes: u64,
    pub home: Home,
    /// The member that computes it.
    pub writer: Option<usize>,
    /// The members that read it, in order.
    pub readers: Vec<(usize, &'a Operand)>,
}

impl Stream<'_> {
    pub fn bytes(&self) -> u64 {
        self.rows.count as u64 * self.row_bytes
    }
}

/// A stage with the streams that it reads, one for each operand, and the one that it writes.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub stage: &'a Stage,
    pub inputs: Vec<usize>,
    pub output: usize,
}

#[derive(Clone, Debug)]
pub struct Group<'a> {
    pub instructions: Range<usize>,
    pub members: Vec<Member<'a>>,
    pub streams: Vec<Stream<'a>>,
    /// The whole output and the dying input that are to overlap.
    pub overlap: Option<[usize; 2]>,
    /// Whether every member is a layer, so that one chain holds all of the schedule.
    pub is_all_layers: bool,
}

impl<'a> Group<'a> {
    /// The group of `instructions`, if they are stages that read each other's results by rows.
    pub fn new(
        graph: &Graph,
        uses: &[Uses],
        stages: &'a [Option<Stage>],
        instructions: Range<usize>,
    ) -> Option<Self> {
        let (members, streams) = Default::default();
        let mut group = Self {
            instructions: instructions.clone(),
            members,
            streams,
            overlap: None,
            is_all_layers: true,
        };
        for stage in &stages[instructions.clone()] {
            group.add(graph, uses, stage.as_ref()?)?;
        }

        let mut dying = Vec::new();
        for (index, stream) in group.streams.iter_mut().enumerate() {
            let storage = graph.own_storage(stream.rows.value);
            let reads = storage.map_or(&[][..], |storage| &uses[storage].reads);
            let before = |end: usize| reads.partition_point(|&(index, _)| index < end);
            let inside = before(instructions.end) - before(instructions.start);
            let is_read_by_rows = inside == stream.readers.len();
            let ends_here = reads.last().is_some_and(|(index, _)| instructions.contains(index));
            if let Some(writer) = stream.writer {
                // A running sum is there only at the end, and lasts only within one chain.
                let is_early = group.members[writer].stage.is_global()
                    && !(inside == 0 && group.is_all_layers);
                (is_read_by_rows && !is_early).then_some(())?;
                if ends_here {
                    stream.home = Home::Buffer;
                }
            } else if ends_here && is_read_by_rows && stream.home == Home::Whole {
                dying.push(index);
            }
        }
        let size = |index: &usize| Reverse(group.streams[*index].bytes());
        let outputs = group.outputs().filter(|member| !member.stage.is_global());
        let output = outputs.map(|member| member.output).min_by_key(size);
        group.overlap = output.zip(dying.into_iter().min_by_key(size)).map(Into::into);
        Some(group)
    }

    /// The rows of the member that has the most.
    pub fn tallest(&self) -> usize {
        self.members.iter().map(|member| member.stage.rows).max().unwrap_or(1)
    }

    /// The members whose results outlive the group.
    pub fn outputs(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| self.streams[member.output].home == Home::Whole)
    }

    fn add(&mut self, graph: &Graph, uses: &[Uses], stage: &'a Stage) -> Option<()> {
        let (member, mut inputs) = (self.members.len(), Vec::new());
        for operand in &stage.operands {
            let stream = self.stream(graph, operand.rows)?;
            self.streams[stream].readers.push((member, operand));
            inputs.push(stream);
        }
        let output = self.stream(graph, stage.output)?;
        self.streams[output].writer = Some(member);
        if let Task::Call { by_products, .. } = &stage.task {
            self.is_all_layers = false;
            let is_unread =
                |&id| graph.own_storage(id).is_some_and(|storage| uses[storage].reads.is_empty());
            by_products.iter().all(is_unread).then_some(())?;
        }
        self.members.push(Member { stage, inputs, output });
        Some(())
    }

    /// Tensors of different shapes are one stream if their rows are the same bytes.
    fn stream(&mut self, graph: &Graph, rows: Rows) -> Option<usize> {
        let tensor = graph.tensor(rows.value)?;
        let extent = graph
            .extent(rows.value)
            .filter(|_| rows.dim.is_none_or(|dim| tensor.is_outermost(dim)));
        let is_same = |other: &Stream| match other.home {
            Home::Scattered => (other.rows.value, other.rows.dim) == (rows.value, rows.dim),
            _ => other.rows.count == rows.count && graph.extent(other.rows.value) == extent,
        };
        Some(self.streams.iter().position(is_same).unwrap_or_else(|| {
            let home = if extent.is_some() { Home::Whole } else { Home::Scattered };
            let row_bytes = tensor.bytes() / rows.count as u64;
            self.streams.push(Stream { rows, row_bytes, home, writer: None, readers: Vec::new() });
            self.streams.len() - 1
        }))
    }
}
