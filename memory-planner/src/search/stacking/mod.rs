//! A search for which unit lies above which, that learns from its failures.
//!
//! For two units, the differences of offsets at which they collide form ranges, which say all
//! there is to say about their aliases and overlaps. Each range is a *choice* with two *sides*:
//! stay below it, or above it. A side keeps one unit some distance above another, so a set of
//! sides gives each unit a lowest offset ([`heights`]). When a unit passes the limit, the few
//! sides that pushed it there cannot all hold, and a clause says so from then on ([`clauses`]).
//! This is conflict-driven clause learning over difference constraints. Offsets are never guessed,
//! and a failure sends the search back to its cause, however long the program is.

mod clauses;
mod heights;
mod queue;
mod trail;

use self::clauses::Clauses;
use self::heights::{Heights, Stuck};
use self::queue::Queue;
use self::trail::{Trail, choice_of, opposite};
use super::budget::Budget;
use super::{NONE, Outcome, luby};
use crate::gaps::Gaps;
use crate::model::{Model, bank_base, placement};
use crate::sort::Sorter;
use crate::workspace::{Workspace, words};

/// A problem with more choices than this for each buffer is left to the other solver.
const CHOICES_A_BUFFER: usize = 24;
/// No problem has more choices, which keeps the workspace's length within 32 bits.
const MAX_CHOICES: usize = 1 << 22;
/// Failures in the shortest run.
const FAILURES_A_RUN: u64 = 32;
/// A run lasts at least so many steps a choice, since the next must take them all again.
const RUN_STEPS_A_CHOICE: u64 = 64;

const fn max_choices(buffers: usize, overlaps: usize) -> usize {
    let pairs = if buffers / 2 < CHOICES_A_BUFFER { buffers / 2 } else { CHOICES_A_BUFFER };
    let choices = buffers * pairs + 2 * overlaps;
    if choices < MAX_CHOICES { choices } else { MAX_CHOICES }
}

pub(super) struct Stacking<'w> {
    units: &'w [u32],
    heights: Heights<'w>,
    trail: Trail<'w>,
    clauses: Clauses<'w>,
    queue: Queue<'w>,
    /// The sides that fail together, and then the clause that is learnt from them.
    lesson: &'w mut [u32],
    /// By choice: 1 while it is part of the analysis of a failure.
    seen: &'w mut [u8],
    /// The limit under which the clauses hold. They hold under any lower one too.
    limit: u64,
    tries: u32,
}

impl<'w> Stacking<'w> {
    pub(super) const fn words(buffers: usize, overlaps: usize) -> usize {
        let choices = max_choices(buffers, overlaps);
        Heights::words(buffers, choices)
            + Trail::words(choices)
            + Clauses::words(choices)
            + Queue::words(choices)
            + words::<u32>(buffers)
            + words::<u32>(choices)
            + words::<u8>(choices)
    }

    /// `None` if `units` have more choices than there is room or budget to list.
    pub(super) fn new(
        model: &Model<'_>,
        units: &'w [u32],
        sorter: &mut Sorter<'_>,
        workspace: &mut Workspace<'w>,
        budget: &mut Budget,
    ) -> Option<Self> {
        let room = max_choices(model.buffers.len(), model.problem.overlaps.len());
        let mut heights = Heights::new(model, units, room, workspace);
        list_choices(model, units, &mut heights, sorter, workspace.scope(), budget)?;
        let choices = heights.choices();
        Some(Self {
            units,
            heights,
            trail: Trail::new(choices, workspace),
            clauses: Clauses::new(choices, room, workspace),
            queue: Queue::new(choices, workspace),
            lesson: workspace.take(choices, 0),
            seen: workspace.take(choices, 0),
            limit: 0,
            tries: 0,
        })
    }

    /// The offset of unit number `index` in the plan just found.
    pub(super) fn offset(&self, index: usize) -> u64 {
        self.heights.offset(index)
    }

    /// Starts from the sides that `addresses` take. No unit is larger than `limit`.
    pub(super) fn solve(&mut self, limit: u64, addresses: &[u64], budget: &mut Budget) -> Outcome {
        self.prepare(limit, addresses, budget);
        let shortest_run = RUN_STEPS_A_CHOICE * self.seen.len() as u64;
        let (mut runs, mut failures, mut run_began) = (0, 0, budget.left());
        while !budget.is_spent() {
            match self.propagate(budget) {
                Ok(()) => match self.queue.next(&self.trail, budget) {
                    Some(choice) => self.trail.decide(choice),
                    None => return Outcome::Found,
                },
                Err(Stuck::OutOfRoom) => {
                    // The next try then starts afresh, from the other end.
                    self.limit = 0;
                    break;
                }
                Err(Stuck::Failure(_)) if self.trail.level() == 0 => return Outcome::Exhausted,
                Err(Stuck::Failure(len)) => {
                    self.learn(len, budget);
                    failures += 1;
                    if failures >= FAILURES_A_RUN * luby(runs)
                        && run_began - budget.left() >= shortest_run
                    {
                        self.undo_to(self.trail.end_of_level(0), budget);
                        (runs, failures, run_began) = (runs + 1, 0, budget.left());
                    }
                }
            }
        }
        Outcome::OutOfSteps
    }

    fn prepare(&mut self, limit: u64, addresses: &[u64], budget: &mut Budget) {
        self.undo_to(0, budget);
        if limit > self.limit {
            self.clauses.clear();
            // Against a chain's drift, each link lifts all before it. The drift may go either way.
            self.queue.reset(self.tries.is_multiple_of(2));
            self.tries += 1;
        }
        self.limit = limit;
        let offset = |index: usize| placement(addresses[self.units[index] as usize]).offset;
        for choice in 0..self.seen.len() as u32 {
            self.trail.prefer(self.heights.nearer_side(choice, &offset));
        }
        budget.spend(8 * self.seen.len() as u64);
    }

    /// Draws the consequences of the sides taken. A failure's sides are in `lesson`.
    fn propagate(&mut self, budget: &mut Budget) -> Result<(), Stuck> {
        while let Some(&side) = self.trail.sides().get(self.heights.depth()) {
            self.heights.push(side, self.limit, self.lesson, self.seen, budget)?;
            if let Err(clause) = self.clauses.propagate(side, &mut self.trail, budget) {
                let sides = self.clauses.sides(clause);
                for (slot, &side) in self.lesson.iter_mut().zip(sides) {
                    *slot = opposite(side);
                }
                return Err(Stuck::Failure(sides.len()));
            }
        }
        Ok(())
    }

    /// Traces the failure of the first `len` sides in `lesson` back to one side of the current
    /// level, and takes its opposite at the first level that implies it.
    fn learn(&mut self, len: usize, budget: &mut Budget) {
        let (mut kept, mut open) = (0, 0);
        for index in 0..len {
            self.note(self.lesson[index], &mut kept, &mut open);
        }
        let mut position = self.trail.sides().len();
        let pivot = loop {
            position -= 1;
            let side = self.trail.sides()[position];
            if core::mem::take(&mut self.seen[choice_of(side)]) == 0 {
                continue;
            }
            open -= 1;
            if open == 0 {
                break side;
            }
            let reason = self.trail.reason(side);
            budget.spend(4 * self.clauses.sides(reason).len() as u64);
            for index in 0..self.clauses.sides(reason).len() {
                let other = self.clauses.sides(reason)[index];
                if other != side {
                    self.note(opposite(other), &mut kept, &mut open);
                }
            }
        };
        for &side in &self.lesson[..kept] {
            self.seen[choice_of(side)] = 0;
        }
        // A clause watches its first two sides: the pivot's opposite, and the last to be ruled out.
        let latest = (0..kept).max_by_key(|&index| self.trail.level_of(self.lesson[index]));
        let level = latest.map_or(0, |index| self.trail.level_of(self.lesson[index]));
        self.lesson[kept] = opposite(pivot);
        self.lesson.swap(0, latest.unwrap_or(0));
        self.lesson[..=kept].rotate_right(1);
        budget.spend(32 + 4 * len as u64);

        self.undo_to(self.trail.end_of_level(level), budget);
        if kept == 0 {
            self.trail.imply(opposite(pivot), NONE);
        } else if let Some(clause) = self.clauses.add(&self.lesson[..=kept]) {
            self.trail.imply(opposite(pivot), clause);
        } else {
            self.undo_to(self.trail.end_of_level(0), budget);
            self.clauses.forget_the_longer_half(budget);
        }
    }

    /// Adds a side that holds to the analysis: to the clause, or if it is of the current level, to
    /// those that are still `open`. Sides of level 0 always hold, and need no mention.
    fn note(&mut self, side: u32, kept: &mut usize, open: &mut usize) {
        let level = self.trail.level_of(side);
        if level == 0 || core::mem::replace(&mut self.seen[choice_of(side)], 1) == 1 {
            return;
        }
        self.queue.bump(choice_of(side));
        if level == self.trail.level() {
            *open += 1;
        } else {
            self.lesson[*kept] = opposite(side);
            *kept += 1;
        }
    }

    /// Takes back all but the first `len` sides.
    fn undo_to(&mut self, len: usize, budget: &mut Budget) {
        while self.trail.sides().len() > len {
            let side = self.trail.pop();
            if self.heights.depth() > self.trail.sides().len() {
                self.heights.pop(side);
            }
            self.queue.reopen(choice_of(side));
            budget.spend(4);
        }
    }
}

/// Gives `heights` a choice for each range of collisions of each two units, in order of birth.
fn list_choices(
    model: &Model<'_>,
    units: &[u32],
    heights: &mut Heights<'_>,
    sorter: &mut Sorter<'_>,
    mut workspace: Workspace<'_>,
    budget: &mut Budget,
) -> Option<()> {
    let live = workspace.take(units.len(), 0u32);
    let mut live_count = 0;
    let origin = bank_base(0);
    for (index, &unit) in units.iter().enumerate() {
        let mut kept = 0;
        for slot in 0..live_count {
            let earlier = live[slot] as usize;
            let fixed = units[earlier] as usize;
            if model.span[fixed][1] <= model.span[unit as usize][0] {
                continue;
            }
            live[kept] = earlier as u32;
            kept += 1;
            let gaps = Gaps::around(model, fixed, origin, unit as usize, sorter);
            budget.spend(gaps.steps);
            if budget.is_spent() {
                return None;
            }
            for range in gaps.blocked {
                let [from, to] = range.map(|address| address.wrapping_sub(origin).cast_signed());
                heights.add_choice(earlier, index, from..to)?;
            }
        }
        live[kept] = index as u32;
        live_count = kept + 1;
    }
    Some(())
}
