//! A depth-first search that fills a bank from the bottom up, with each unit as a rectangle.
//!
//! It takes its main ideas from MiniMalloc (Moffitt, ASPLOS 2023): visit only *canonical* plans,
//! in which everything rests on something; infer a floor for each *section* of time; drop plans
//! that leave a hole which a waiting buffer would fill; and solve apart the parts of the problem
//! that no waiting buffer connects. To these it adds restarts under changing orders, and a weight
//! for each section that steers the next run to where the last ones failed.
//!
//! A decision is binary: a block lies where it would come to rest now, or it is *banned* from
//! that level and must rest on a block that is still waiting.

mod infer;
mod rank;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::budget::Budget;
use super::{NONE, Outcome, luby};
use crate::model::{Model, align_up};
use crate::sort::Sorter;
use crate::workspace::{Workspace, words};

/// The orders of blocks that runs take in turn.
const ORDER_COUNT: u64 = 4;

const WAITING: u64 = u64::MAX;
/// The shortest run allows a failure for so many blocks, since a restart places them all again.
const BLOCKS_A_FAILURE: u64 = 5;
/// Smaller islands get the runs of one with so many blocks.
const SMALLEST_ISLAND: usize = 100;
/// A run that needs more decisions than this at once starts again.
const DECISIONS_A_BLOCK: usize = 8;
/// What one failure adds to a section's weight, and the weight that every section has anyway.
const FAILURE_WEIGHT: u64 = 16;

/// The rectangle around a unit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Block {
    /// Rounded up to the smallest alignment of any block.
    size: u64,
    /// The part of `size` that may lie past the limit.
    padding: u64,
    alignment: u64,
    /// Or [`WAITING`].
    offset: u64,
    /// Levels below this one are banned.
    allowed_from: u64,
    /// Where the block would come to rest now.
    rest: u64,
    /// The lowest offset that it can get: above `rest` if that is banned.
    lowest: u64,
    first: u32,
    end: u32,
    /// The place in this run's order of preference.
    rank: u32,
    /// 1 if the block can be placed now, since nothing that waits could get under it.
    is_ready: u32,
}

impl Block {
    fn sections(&self) -> Range<usize> {
        self.first as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Decision {
    /// The block's `allowed_from` before.
    allowed_from: u64,
    block: u32,
    /// 1 once the placement has failed and become a ban.
    is_ban: u32,
    /// The sections of the independent part in which the decision was taken.
    part: [u32; 2],
}

/// Blocks that share no section with any others.
struct Island {
    blocks: Range<usize>,
    sections: Range<usize>,
}

/// A section is a time at which no block can be added to those that are live together. The
/// arrays of `u64` and `topmost` and `ready` have an element a section.
pub(super) struct Skyline<'w> {
    /// In order of their first section.
    blocks: &'w mut [Block],
    decisions: &'w mut [Decision],
    depth: usize,
    /// The blocks that wait in the part at hand; `waiting_count` of them are valid.
    waiting: &'w mut [u32],
    waiting_count: usize,
    /// The end of the highest placed block.
    top: &'w mut [u64],
    /// That block.
    topmost: &'w mut [u32],
    /// The lowest offset of any waiting block.
    floor: &'w mut [u64],
    /// The sizes of the waiting blocks.
    load: &'w mut [u64],
    /// The number of ready blocks.
    ready: &'w mut [u32],
    weight: &'w mut [u64],
    sorter: Sorter<'w>,
    granule: u64,
    is_exact: bool,
    runs: u64,
}

impl<'w> Skyline<'w> {
    pub(super) const fn words(units: usize) -> usize {
        words::<Block>(units)
            + words::<Decision>(DECISIONS_A_BLOCK * units)
            + 3 * words::<u32>(units)
            + 4 * words::<u64>(units)
            + Sorter::words(units)
    }

    /// `units` are solid and in order of birth.
    pub(super) fn new(model: &Model<'_>, units: &[u32], workspace: &mut Workspace<'w>) -> Self {
        let count = units.len();
        let mut sorter = Sorter::new(count, workspace);
        let blocks = workspace.take(count, Block { offset: WAITING, ..Block::zeroed() });
        let each = || units.iter().map(|&unit| unit as usize);
        let granule = each().map(|unit| model.alignment[unit]).min().unwrap_or(1);
        for (index, (block, unit)) in blocks.iter_mut().zip(each()).enumerate() {
            block.size = align_up(model.extent[unit], granule);
            block.padding = block.size - model.extent[unit];
            block.alignment = model.alignment[unit];
            sorter.pairs[index] = [model.span[unit][1].into(), index as u64];
        }
        sorter.sort(count);
        // A section closes at the first death after a birth.
        let (mut sections, mut born) = (0, 0);
        for &[death, index] in &sorter.pairs[..count] {
            let births = units[born..]
                .iter()
                .take_while(|&&unit| u64::from(model.span[unit as usize][0]) < death)
                .count();
            for block in &mut blocks[born..born + births] {
                block.first = sections;
            }
            born += births;
            sections += u32::from(births > 0);
            blocks[index as usize].end = sections;
        }
        let sections = sections as usize;
        Self {
            blocks,
            decisions: workspace.take(DECISIONS_A_BLOCK * count, Decision::zeroed()),
            depth: 0,
            waiting: workspace.take(count, 0),
            waiting_count: 0,
            top: workspace.take(sections, 0),
            topmost: workspace.take(sections, NONE),
            floor: workspace.take(sections, 0),
            load: workspace.take(sections, 0),
            ready: workspace.take(sections, 0),
            weight: workspace.take(sections, 0),
            sorter,
            granule,
            is_exact: each().all(|unit| model.is_plain(unit)),
            runs: 0,
        }
    }

    /// Whether the rectangles are the units, so that no other solver can do better.
    pub(super) fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The offset of unit number `index` in the plan just found.
    pub(super) fn offset(&self, index: usize) -> u64 {
        self.blocks[index].offset
    }

    /// Solves one island after another, so that a restart in one does not undo those before it.
    /// An island whose last plan is within `limit` keeps it.
    pub(super) fn solve(&mut self, limit: u64, budget: &mut Budget) -> Outcome {
        let mut next = 0;
        while next < self.blocks.len() {
            let (count, sections) = first_connected(self.blocks[next..].iter());
            let island = Island { blocks: next..next + count, sections };
            let fits = |block: &Block| {
                block.offset != WAITING && block.offset + block.size - block.padding <= limit
            };
            if !self.blocks[island.blocks.clone()].iter().all(fits) {
                let outcome = self.solve_island(&island, limit, budget);
                if outcome != Outcome::Found {
                    return outcome;
                }
            }
            next += count;
        }
        Outcome::Found
    }

    fn solve_island(&mut self, island: &Island, limit: u64, budget: &mut Budget) -> Outcome {
        // Each placement looks at every block, so a smaller budget cannot reach a plan.
        if budget.left() < (island.blocks.len() as u64).pow(2) {
            return Outcome::OutOfSteps;
        }
        let mut run = 0;
        loop {
            self.restart(island, budget);
            // Every order has a run of each length.
            let failures = island.blocks.len().max(SMALLEST_ISLAND) as u64 / BLOCKS_A_FAILURE
                * luby(run / ORDER_COUNT);
            let outcome = self.run(&island.sections, limit, failures, budget);
            if outcome != Outcome::OutOfSteps || budget.is_spent() {
                return outcome;
            }
            run += 1;
        }
    }

    fn restart(&mut self, island: &Island, budget: &mut Budget) {
        for block in &mut self.blocks[island.blocks.clone()] {
            (block.offset, block.allowed_from) = (WAITING, 0);
        }
        for weight in &mut self.weight[island.sections.clone()] {
            *weight /= 2;
        }
        self.depth = 0;
        self.replay(&island.sections, budget);
        budget.spend(self.rank(island));
        self.runs += 1;
    }

    fn run(
        &mut self,
        everything: &Range<usize>,
        limit: u64,
        mut failures: u64,
        budget: &mut Budget,
    ) -> Outcome {
        let mut part = everything.clone();
        while !budget.is_spent() && self.depth < self.decisions.len() {
            budget.spend(self.list_waiting(&part));
            if self.waiting_count == 0 {
                if part == *everything {
                    return Outcome::Found;
                }
                part = everything.clone();
                continue;
            }
            let choice = self.infer(limit, &part).and_then(|()| {
                part = self.keep_first_part();
                self.choose(limit, &part).ok_or(part.start)
            });
            match choice {
                Ok(block) => self.place(block, &part),
                Err(section) => {
                    let Some(parent) = self.backtrack(section) else {
                        return Outcome::Exhausted;
                    };
                    if failures == 0 {
                        break;
                    }
                    (part, failures) = (parent, failures - 1);
                    self.replay(everything, budget);
                }
            }
        }
        Outcome::OutOfSteps
    }

    /// Lists the blocks that wait in `part`, and returns the steps that a decision on them takes.
    fn list_waiting(&mut self, part: &Range<usize>) -> u64 {
        let from = self.blocks.partition_point(|block| (block.first as usize) < part.start);
        let mut steps = 32 + 2 * part.len() as u64;
        self.waiting_count = 0;
        for (index, block) in self.blocks.iter().enumerate().skip(from) {
            if block.first as usize >= part.end {
                break;
            }
            steps += 1;
            if block.offset == WAITING {
                self.waiting[self.waiting_count] = index as u32;
                self.waiting_count += 1;
                steps += 20 + 2 * block.sections().len() as u64;
            }
        }
        steps
    }

    /// Narrows the waiting blocks to the first run that they connect, and returns its sections.
    fn keep_first_part(&mut self) -> Range<usize> {
        let waiting = self.waiting[..self.waiting_count].iter();
        let (count, part) = first_connected(waiting.map(|&index| &self.blocks[index as usize]));
        self.waiting_count = count;
        part
    }

    /// Among the lowest sections, takes the one with the fewest choices for its weight; and there,
    /// the ready block that meets the most walls of its valley, and then ranks first.
    fn choose(&mut self, limit: u64, part: &Range<usize>) -> Option<usize> {
        let waiting = || {
            self.waiting[..self.waiting_count]
                .iter()
                .map(|&index| (index as usize, &self.blocks[index as usize]))
        };
        let ready = || waiting().filter(|(_, block)| block.is_ready == 1);
        let level = ready().map(|(_, block)| block.rest).min()?;
        let lowest = || ready().filter(|(_, block)| block.rest == level);
        self.ready[part.clone()].fill(0);
        for (_, block) in lowest() {
            self.ready[block.sections()].iter_mut().for_each(|count| *count += 1);
        }
        let section =
            part.clone().filter(|&section| self.ready[section] > 0).min_by_key(|&section| {
                let slack = align_up(limit, self.granule) - level - self.load[section];
                let choices = u64::from(self.ready[section]) + u64::from(slack > 0);
                ((choices << 32) / (FAILURE_WEIGHT + self.weight[section]), slack)
            })?;
        let is_open = |section: usize| part.contains(&section) && self.floor[section] <= level;
        let best = lowest().filter(|(_, block)| block.sections().contains(&section)).min_by_key(
            |(_, block)| {
                let Range { start, end } = block.sections();
                (u32::from(is_open(start.wrapping_sub(1))) + u32::from(is_open(end)), block.rank)
            },
        );
        best.map(|(index, _)| index)
    }

    fn place(&mut self, index: usize, part: &Range<usize>) {
        let block = &mut self.blocks[index];
        block.offset = block.rest;
        let part = [part.start as u32, part.end as u32];
        self.decisions[self.depth] =
            Decision { allowed_from: block.allowed_from, block: index as u32, is_ban: 0, part };
        self.depth += 1;
        self.raise_top(index);
    }

    fn raise_top(&mut self, index: usize) {
        let block = &self.blocks[index];
        self.top[block.sections()].fill(block.offset + block.size);
        self.topmost[block.sections()].fill(index as u32);
    }

    /// Turns the last placement that bears on `section` into a ban, and returns its part. Parts
    /// nest or are disjoint, so a decision in a part without the section is not to blame.
    fn backtrack(&mut self, section: usize) -> Option<Range<usize>> {
        loop {
            let decision = self.decisions[..self.depth].last_mut()?;
            let block = &mut self.blocks[decision.block as usize];
            let offset = core::mem::replace(&mut block.offset, WAITING);
            let part = decision.part[0] as usize..decision.part[1] as usize;
            if decision.is_ban == 0 && part.contains(&section) {
                (decision.is_ban, block.allowed_from) = (1, offset + 1);
                return Some(part);
            }
            block.allowed_from = decision.allowed_from;
            self.depth -= 1;
        }
    }

    /// Finds the tops from the decisions. That keeps the workspace linear, as a log would not.
    fn replay(&mut self, sections: &Range<usize>, budget: &mut Budget) {
        self.top[sections.clone()].fill(0);
        self.topmost[sections.clone()].fill(NONE);
        for depth in 0..self.depth {
            let Decision { block, is_ban, .. } = self.decisions[depth];
            if is_ban == 0 {
                self.raise_top(block as usize);
                budget.spend(4 + self.blocks[block as usize].sections().len() as u64 / 4);
            }
        }
    }
}

/// How many of `blocks`, which are in order, are connected to the first, and their sections.
fn first_connected<'b>(mut blocks: impl Iterator<Item = &'b Block>) -> (usize, Range<usize>) {
    let (mut count, mut sections) = (1, blocks.next().map_or(0..0, Block::sections));
    for block in blocks {
        if block.sections().start >= sections.end {
            break;
        }
        (count, sections.end) = (count + 1, sections.end.max(block.sections().end));
    }
    (count, sections)
}
