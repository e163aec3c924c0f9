//! Runs instructions on bands of rows, so that large tensors overlap or never exist whole.
//!
//! A group is a run of consecutive stages that take turns: each computes a band once the rows that it
//! reads are there. A tensor that only the group reads then needs a line buffer of a few rows, and the
//! group's output can take the bytes of input rows that are done with.
//!
//! Bands cost cycles, and so does a lack of scratch. [`Search`] knows the fewest cycles for any limit
//! on the bytes that are live at once.

mod buffers;
mod drift;
mod emit;
mod group;
mod packing;
mod pieces;
mod price;
mod schedule;
mod stage;
mod ways;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use rushlight::Isa;

use self::buffers::Buffers;
use self::drift::Drift;
use self::emit::{Arrangement, Memory, emit};
use self::group::Group;
use self::pieces::Pieces;
use self::price::Pricer;
use self::schedule::{Direction, Schedule};
use self::stage::Stage;
use self::ways::{Banding, Layout, Stretch, Way};
use crate::graph::{Graph, Kind, Uses};
use crate::ir::{Instruction, Step, Tensor};

/// The most steps and calls that bands may add to a method.
const MAX_ADDED_EVENTS: u64 = 1 << 16;

/// Tensors that overlap cannot choose their place, and so may leave a gap on either side. This says
/// what is done about blocks that may fit neither gap. Any caution also leaves out the ways that
/// [need one gap](Way::needs_one_gap).
#[derive(Clone, Copy)]
pub enum Caution {
    Nothing,
    /// No more than that.
    Blocks,
    /// One group has to do with fewer bytes.
    Shrink(Suspect),
    /// The blocks of groups are kept small enough for half of the free memory.
    Buffers,
    /// So are those, and the results of instructions that run whole.
    Results,
}

/// A group's first instruction, and the most bytes that may be live while it runs.
#[derive(Clone, Copy)]
pub struct Suspect(usize, u64);

/// A method, with every way to run each stretch of it.
pub struct Search<'g> {
    graph: Graph<'g>,
    uses: Vec<Uses>,
    stages: Vec<Option<Stage>>,
    stretches: Vec<Stretch>,
    pricer: Pricer<'g>,
}

/// A way for each stretch of a method's division.
pub struct Division {
    ways: Vec<(Range<usize>, Way)>,
    pub cycles: u64,
    /// Its steps, copies and calls.
    pub events: u64,
}

impl Division {
    /// The most bytes that are live at once.
    pub fn peak(&self) -> u64 {
        self.ways.iter().map(|(_, way)| way.bytes).max().unwrap_or(0)
    }

    /// By how much its [`peak`](Self::peak) may be too high.
    pub fn slack(&self) -> u64 {
        self.ways.iter().map(|(_, way)| way.slack).max().unwrap_or(0)
    }

    /// Whether [`Caution::Blocks`] would change it.
    pub fn needs_one_gap(&self) -> bool {
        self.ways.iter().any(|(_, way)| way.needs_one_gap())
    }

    /// The groups that have blocks to place beside overlapping tensors, the most cramped first. Each
    /// is to give up so many `bytes`.
    pub fn suspects(&self, bytes: u64) -> impl Iterator<Item = Suspect> + use<> {
        let mut ways = self.ways.clone();
        ways.retain(|(_, way)| way.loose_bytes > 0 && way.banding.is_some());
        ways.sort_by_key(|(_, way)| Reverse(way.bytes + way.loose_bytes));
        ways.into_iter()
            .map(move |(range, way)| Suspect(range.start, way.bytes.saturating_sub(bytes)))
    }
}

impl<'g> Search<'g> {
    pub fn new(graph: Graph<'g>, isa: Isa, has_one_bank: bool) -> Self {
        let (uses, mut pricer) = (graph.uses(), Pricer::new(&graph, isa));
        let stages: Vec<_> =
            graph.method.instructions.iter().map(|it| Stage::of(&graph, it)).collect();
        let stretches = ways::stretches(&graph, &uses, &stages, &mut pricer, isa, has_one_bank);
        Self { graph, uses, stages, stretches, pricer }
    }

    /// The division with the fewest cycles of all.
    pub fn fastest(&self) -> Division {
        self.within(u64::MAX, Caution::Nothing).expect("every instruction can run whole")
    }

    /// The lowest limit of bytes that any division keeps to.
    pub fn least_limit(&self) -> u64 {
        let (mut low, mut high) = (0, self.fastest().peak());
        while low < high {
            let middle = low + (high - low) / 2;
            match self.within(middle, Caution::Nothing) {
                Some(division) => high = division.peak(),
                None => low = middle + 1,
            }
        }
        high
    }

    /// The fastest division that never has more than `limit` bytes live, among the most cautious.
    pub fn within(&self, limit: u64, caution: Caution) -> Option<Division> {
        // For the instructions before each: the risk and the cycles, with the last stretch and its way.
        type Best<'a> = Option<((u64, u64), Option<(&'a Stretch, &'a Way)>)>;
        let mut best: Vec<Best> = vec![None; self.graph.len() + 1];
        best[0] = Some(((0, 0), None));
        for stretch in &self.stretches {
            let Range { start, end } = stretch.instructions;
            let Some(((risk, cycles), _)) = best[start] else { continue };
            if !matches!(caution, Caution::Nothing) && stretch.ways[0].needs_one_gap() {
                continue;
            }
            let most = match caution {
                Caution::Shrink(Suspect(first, bytes)) if first == start => bytes.min(limit),
                _ => limit,
            };
            let fitting = &stretch.ways[..stretch.ways.partition_point(|way| way.bytes <= most)];
            // Without doubts, the last that fits is the best.
            let has_doubts = matches!(caution, Caution::Buffers | Caution::Results);
            for way in fitting.iter().rev().take(if has_doubts { fitting.len() } else { 1 }) {
                let doubt = match (caution, way.banding) {
                    (Caution::Nothing | Caution::Blocks | Caution::Shrink(_), _)
                    | (Caution::Buffers, None) => 0,
                    _ => way.loose_bytes,
                };
                let cost = (risk + (way.bytes + doubt).saturating_sub(limit), cycles + way.cycles);
                if best[end].is_none_or(|(known, _)| cost < known) {
                    best[end] = Some((cost, Some((stretch, way))));
                }
            }
        }
        let ((_, cycles), _) = best[self.graph.len()]?;
        let last = |end: usize| best[end]?.1;
        let path = std::iter::successors(last(self.graph.len()), |(stretch, _)| {
            last(stretch.instructions.start)
        });
        let mut ways: Vec<_> =
            path.map(|(stretch, way)| (stretch.instructions.clone(), *way)).collect();
        ways.reverse();
        let events: u64 = ways.iter().map(|(_, way)| way.events).sum();
        (events <= self.graph.len() as u64 + self.graph.share.of(MAX_ADDED_EVENTS))
            .then_some(Division { ways, cycles, events })
    }

    /// Whether a float matrix product then runs by rows. One of a few rows sums in another order.
    pub fn divides_float_product(&self, division: &Division) -> bool {
        let is_product =
            |name: &str| matches!(name, "aten::mm.out" | "aten::addmm.out" | "aten::linear.out");
        let banded = division.ways.iter().filter(|(_, way)| way.banding.is_some());
        let instructions = banded.flat_map(|(instructions, _)| instructions.clone());
        instructions.filter_map(|it| self.graph.call(it)).any(|call| is_product(&call.operator))
    }

    /// The method, divided so. Every step then has its scratch.
    pub fn divide(&mut self, division: &Division) -> Graph<'g> {
        let (mut graph, mut replacements) = (self.graph.clone(), HashMap::new());
        let mut drift = Drift::default();
        for (instructions, way) in &division.ways {
            let Some(Banding { pace, layout }) = way.banding else {
                if let Some(step) =
                    self.graph.step(instructions.start).filter(|_| way.working_bytes > 0)
                {
                    let storage = graph.add_storage(Kind::Reused, step.call.output);
                    let scratch = Some(graph.add_planned(
                        Tensor::words_of(way.working_bytes as usize / 4),
                        storage,
                        0,
                    ));
                    replacements.insert(
                        instructions.start,
                        vec![Instruction::Step(Step { scratch, ..step.clone() })],
                    );
                }
                continue;
            };
            let group = &Group::new(&self.graph, &self.uses, &self.stages, instructions.clone())
                .expect("it has a way");
            let downward = &Schedule::new(group, pace, Direction::Down);
            let schedule =
                &Schedule::new(group, pace, drift.direction(&self.graph, group, downward));
            let steps = if let Layout::Blocks { parked } = layout {
                let buffers = &Buffers::new(group, schedule, parked);
                let prices = self.pricer.members(&self.uses, &self.stages, group, schedule);
                // An upward schedule can differ a little from the downward one that was priced.
                let working_bytes = way.working_bytes.max(prices.by_working_bytes(buffers)[0].0);
                let scratch = |(member, ladder)| {
                    price::rung(ladder, working_bytes - prices.taken_by(member, buffers)).0
                };
                let scratch: &Vec<_> = &prices.ladders.iter().enumerate().map(scratch).collect();
                let memory = Memory::Blocks { buffers, working_bytes, scratch };
                emit(&mut graph, &Arrangement { group, schedule, memory })
            } else {
                let pieces = Pieces::new(group, schedule, &mut self.pricer);
                let memory = Memory::Pieces(&pieces.place(group, schedule, way.working_bytes));
                emit(&mut graph, &Arrangement { group, schedule, memory })
            };
            replacements.extend(instructions.clone().map(|index| (index, Vec::new())));
            replacements.insert(instructions.start, steps);
        }
        graph.method.replace(replacements);
        graph
    }
}
