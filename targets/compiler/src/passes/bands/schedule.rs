//! The order in which a chain's stages compute their bands, and the memory that this takes.
//!
//! Rows are counted in the order of computation, which is from the bottom in an upward schedule.

use std::ops::Range;

use super::chain::{Chain, Home};
use crate::passes::sliding::Window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Down,
    Up,
}

impl Direction {
    /// Converts between positions among `size` rows and the order of computation, either way.
    pub fn map(self, rows: &Range<usize>, size: usize) -> Range<usize> {
        match self {
            Self::Down => rows.clone(),
            Self::Up => size - rows.end..size - rows.start,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Band {
    pub stage: usize,
    pub rows: Range<usize>,
    /// The first of the stage's earlier rows that is still needed; `rows.start` if none is.
    pub kept_from: usize,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub direction: Direction,
    pub bands: Vec<Band>,
    /// The rows that each stream's buffer holds.
    pub capacities: Vec<usize>,
    /// Whether each stream's buffer ever keeps rows while it takes new ones.
    pub keeps_rows: Vec<bool>,
    /// The most bytes of copies and by-products that a band of each stage takes.
    temporaries: Vec<u64>,
    /// How far the overlapping output gets past the first input byte that is still needed.
    lead: u64,
}

struct Scheduler<'a> {
    chain: &'a Chain<'a>,
    steps: usize,
    /// The rows that each stage has computed.
    done: Vec<usize>,
    schedule: Schedule,
}

impl Schedule {
    /// Runs each stage in about `steps` bands, none before a later stage needs it.
    pub fn new(chain: &Chain, steps: usize, direction: Direction) -> Self {
        let streams = chain.streams.len();
        let (capacities, keeps_rows) = (vec![0; streams], vec![false; streams]);
        let (done, temporaries) = (vec![0; chain.stages.len()], vec![0; chain.stages.len()]);
        let schedule =
            Self { direction, bands: Vec::new(), capacities, keeps_rows, temporaries, lead: 0 };
        let mut scheduler = Scheduler { chain, steps, done, schedule };
        // Outputs that the chain also reads are pulled along by the others, and completed last.
        let outputs: Vec<_> =
            chain.outputs().filter_map(|(_, it)| Some((it.writer?, it))).collect();
        while let Some(&(stage, stream)) = outputs
            .iter()
            .filter(|(stage, stream)| scheduler.done[*stage] < stream.rows)
            .min_by_key(|(stage, stream)| {
                (
                    !stream.readers.is_empty(),
                    ((scheduler.done[*stage] as u64) << 24) / stream.rows as u64,
                )
            })
        {
            scheduler.compute_band(stage, stream.rows);
        }
        scheduler.schedule
    }

    /// Which of a stream's `size` rows are read for the `rows` of a result that has `of`.
    pub fn reads(
        &self,
        window: &Window,
        rows: &Range<usize>,
        of: usize,
        size: usize,
    ) -> Range<usize> {
        self.direction.map(&window.band(&self.direction.map(rows, of), size).0, size)
    }

    /// The calls that the schedule takes, counting one to move up the rows that a buffer keeps.
    pub fn calls(&self) -> usize {
        self.bands.iter().map(|band| 1 + usize::from(band.kept_from < band.rows.start)).sum()
    }

    /// About how many bytes the chain's buffers take at once, given each stage's scratch.
    pub fn working_bytes(&self, chain: &Chain, scratch: impl Iterator<Item = u64>) -> u64 {
        let buffer = |index: usize| self.capacities[index] as u64 * chain.streams[index].row_bytes;
        let keeps_rows = |index: &usize| self.keeps_rows[*index];
        let lasting: u64 = (0..chain.streams.len()).filter(keeps_rows).map(buffer).sum();
        // The other buffers are needed only around their own stages.
        let stages = chain.stages.iter().zip(&self.temporaries).zip(scratch);
        let passing = stages.map(|((stage, temporaries), scratch)| {
            let streams = stage.inputs.iter().copied().chain([stage.output]);
            streams.filter(|index| !keeps_rows(index)).map(buffer).sum::<u64>()
                + temporaries
                + scratch
        });
        lasting + passing.max().unwrap_or(0)
    }

    /// The bytes that the chain's outputs take beyond those of its inputs.
    pub fn output_bytes(&self, chain: &Chain) -> u64 {
        let outputs: u64 = chain.outputs().map(|(_, stream)| stream.bytes()).sum();
        let shared = chain.overlap.map_or(0, |pair| {
            let [output, input] = pair.map(|index| chain.streams[index].bytes());
            (output + input).saturating_sub(output.max(input + self.lead))
        });
        outputs - shared
    }
}

impl Scheduler<'_> {
    /// Computes the stage's next band, which ends at `limit` at the latest.
    fn compute_band(&mut self, index: usize, limit: usize) {
        let chain = self.chain;
        let (stage, start) = (&chain.stages[index], self.done[index]);
        let rows = start..limit.min(start + stage.layer.band_height(self.steps));
        let mut temporaries = stage.waste * rows.len() as u64;
        for (operand, &input) in stage.layer.operands.iter().zip(&stage.inputs) {
            let stream = &chain.streams[input];
            let read = self.schedule.reads(&operand.window, &rows, stage.layer.rows, stream.rows);
            while let Some(writer) = stream.writer.filter(|&writer| self.done[writer] < read.end) {
                self.compute_band(writer, read.end);
            }
            if stream.home == Home::Scattered {
                temporaries += stream.row_bytes * read.len() as u64;
            }
        }
        self.schedule.temporaries[index] = temporaries.max(self.schedule.temporaries[index]);

        let mut kept_from = start;
        if chain.streams[stage.output].home == Home::Buffer {
            kept_from = self.first_needed(stage.output).min(start);
            let capacity = &mut self.schedule.capacities[stage.output];
            *capacity = (rows.end - kept_from).max(*capacity);
            self.schedule.keeps_rows[stage.output] |= kept_from < start;
        }
        if let Some([output, input]) = chain.overlap.filter(|[output, _]| *output == stage.output) {
            let written = rows.end as u64 * chain.streams[output].row_bytes;
            let consumed = self.first_needed(input) as u64 * chain.streams[input].row_bytes;
            self.schedule.lead = written.saturating_sub(consumed).max(self.schedule.lead);
        }
        self.done[index] = rows.end;
        self.schedule.bands.push(Band { stage: index, rows, kept_from });
    }

    /// The first row of a stream that some stage has yet to read.
    fn first_needed(&self, stream: usize) -> usize {
        let stream = &self.chain.streams[stream];
        let next = stream.readers.iter().filter_map(|(reader, window)| {
            let (row, rows) = (self.done[*reader], self.chain.stages[*reader].layer.rows);
            (row < rows)
                .then(|| self.schedule.reads(window, &(row..row + 1), rows, stream.rows).start)
        });
        next.min().unwrap_or(stream.rows)
    }
}
