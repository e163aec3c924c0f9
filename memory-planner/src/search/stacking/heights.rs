//! The lowest offset of each unit under the sides that hold, and which sides put it there.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::trail::choice_of;
use crate::model::{Model, align_up};
use crate::search::NONE;
use crate::search::budget::Budget;
use crate::workspace::{Workspace, words};

/// The log's length, for each choice that there is room for.
const LIFTS_A_CHOICE: usize = 4;

/// Why a side cannot be taken.
pub(super) enum Stuck {
    /// So many sides cannot hold together.
    Failure(usize),
    OutOfRoom,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Unit {
    offset: u64,
    extent: u64,
    alignment: u64,
    /// The lift that gave the offset.
    lift: u32,
    /// The first of the sides that hold and have this unit as `lower`.
    carries: u32,
}

/// Says that `upper` starts at least `distance` after `lower` starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Side {
    distance: i64,
    lower: u32,
    upper: u32,
    /// While the side holds: the next with the same `lower`.
    next: u32,
    /// While the side holds: the log's length before it did.
    lifts_before: u32,
}

/// One rise of the upper unit of `side`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lift {
    old_offset: u64,
    old_lift: u32,
    side: u32,
    /// The lift that had brought the lower unit to where it was.
    cause: u32,
    unit: u32,
}

pub(super) struct Heights<'w> {
    units: &'w mut [Unit],
    sides: &'w mut [Side],
    side_count: usize,
    log: &'w mut [Lift],
    lifts: usize,
    /// The number of sides that hold.
    depth: usize,
}

impl<'w> Heights<'w> {
    pub(super) const fn words(units: usize, room: usize) -> usize {
        words::<Unit>(units) + words::<Side>(2 * room) + words::<Lift>(LIFTS_A_CHOICE * room)
    }

    /// Has `room` for so many choices.
    pub(super) fn new(
        model: &Model<'_>,
        roots: &[u32],
        room: usize,
        workspace: &mut Workspace<'w>,
    ) -> Self {
        let units =
            workspace.take(roots.len(), Unit { lift: NONE, carries: NONE, ..Unit::zeroed() });
        for (unit, &root) in units.iter_mut().zip(roots) {
            (unit.extent, unit.alignment) =
                (model.extent[root as usize], model.alignment[root as usize]);
        }
        let sides = workspace.take_uninitialized(2 * room);
        let log = workspace.take_uninitialized(LIFTS_A_CHOICE * room);
        Self { units, sides, side_count: 0, log, lifts: 0, depth: 0 }
    }

    /// Forbids that the offset of `second` less that of `first` is in `collisions`. `None` if
    /// there is no room.
    pub(super) fn add_choice(
        &mut self,
        first: usize,
        second: usize,
        collisions: Range<i64>,
    ) -> Option<()> {
        let mask = self.units[first].alignment.min(self.units[second].alignment).cast_signed() - 1;
        let side = |lower: usize, upper: usize, distance: i64| Side {
            distance: (distance + mask) & !mask,
            lower: lower as u32,
            upper: upper as u32,
            ..Side::zeroed()
        };
        let sides =
            [side(first, second, collisions.end), side(second, first, 1 - collisions.start)];
        *self.sides[self.side_count..].first_chunk_mut()? = sides;
        self.side_count += 2;
        Some(())
    }

    pub(super) fn choices(&self) -> usize {
        self.side_count / 2
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    pub(super) fn offset(&self, unit: usize) -> u64 {
        self.units[unit].offset
    }

    /// The side of `choice` that units at the given offsets keep, or miss by less.
    pub(super) fn nearer_side(&self, choice: u32, offset: &dyn Fn(usize) -> u64) -> u32 {
        let shortfall = |side: u32| {
            let Side { distance, lower, upper, .. } = self.sides[side as usize];
            distance + offset(lower as usize).cast_signed() - offset(upper as usize).cast_signed()
        };
        2 * choice + u32::from(shortfall(2 * choice + 1) < shortfall(2 * choice))
    }

    /// Makes `side` hold, and lifts all that it must. Even after an error, it is to be popped.
    ///
    /// A failure's sides go to `lesson`. `seen` has a zero for each choice, before and after.
    pub(super) fn push(
        &mut self,
        side: u32,
        limit: u64,
        lesson: &mut [u32],
        seen: &mut [u8],
        budget: &mut Budget,
    ) -> Result<(), Stuck> {
        let (lower, before) = (self.sides[side as usize].lower, self.lifts);
        self.sides[side as usize].lifts_before = before as u32;
        self.sides[side as usize].next =
            core::mem::replace(&mut self.units[lower as usize].carries, side);
        self.depth += 1;
        budget.spend(6);
        self.enforce(side)?;
        // The log's new entries are the queue of units that have yet to lift what they carry.
        let mut next = before;
        while next < self.lifts {
            let index = self.log[next].unit;
            let unit = self.units[index as usize];
            budget.spend(5);
            if unit.lift as usize != next {
                // A later entry has lifted the unit further.
                next += 1;
                continue;
            }
            let overflows = unit.offset + unit.extent > limit;
            if overflows
                || (index == lower && self.is_on_a_rising_cycle(next as u32, before, budget))
            {
                let since = if overflows { 0 } else { before };
                return Err(Stuck::Failure(self.explain(next as u32, since, limit, lesson, seen)));
            }
            let mut carried = unit.carries;
            while carried != NONE {
                self.enforce(carried)?;
                carried = self.sides[carried as usize].next;
                budget.spend(2);
            }
            next += 1;
        }
        Ok(())
    }

    /// Takes back the last side that was pushed.
    pub(super) fn pop(&mut self, side: u32) {
        let Side { lower, next, lifts_before, .. } = self.sides[side as usize];
        for lift in self.log[lifts_before as usize..self.lifts].iter().rev() {
            let unit = &mut self.units[lift.unit as usize];
            (unit.offset, unit.lift) = (lift.old_offset, lift.old_lift);
        }
        self.lifts = lifts_before as usize;
        self.units[lower as usize].carries = next;
        self.depth -= 1;
    }

    #[inline]
    fn enforce(&mut self, side: u32) -> Result<(), Stuck> {
        let Side { distance, lower, upper, .. } = self.sides[side as usize];
        let Unit { offset, lift: cause, .. } = self.units[lower as usize];
        let (needed, unit) =
            (offset.saturating_add_signed(distance), &mut self.units[upper as usize]);
        if needed > unit.offset {
            *self.log.get_mut(self.lifts).ok_or(Stuck::OutOfRoom)? =
                Lift { old_offset: unit.offset, old_lift: unit.lift, side, cause, unit: upper };
            (unit.offset, unit.lift) = (align_up(needed, unit.alignment), self.lifts as u32);
            self.lifts += 1;
        }
        Ok(())
    }

    /// The sides that led to `lift`, the last first, as far back as position `since` of the log.
    fn causes(&self, lift: u32, since: usize) -> impl Iterator<Item = u32> {
        let entry = move |lift: u32| {
            self.log[..self.lifts].get(lift as usize).filter(|_| lift as usize >= since)
        };
        core::iter::successors(entry(lift), move |lift| entry(lift.cause)).map(|lift| lift.side)
    }

    /// Whether the sides that brought `lift` back to the unit where they began add up to a rise.
    /// If not, only alignment moved the unit, and it may yet settle.
    fn is_on_a_rising_cycle(&self, lift: u32, since: usize, budget: &mut Budget) -> bool {
        let distances = self.causes(lift, since).map(|side| self.sides[side as usize].distance);
        distances.inspect(|_| budget.spend(2)).fold(0, i64::saturating_add) > 0
    }

    /// Writes the sides that led to `lift` to `lesson`, and returns their number. It stops early
    /// at a tower that passes `limit` even from offset 0.
    fn explain(
        &self,
        lift: u32,
        since: usize,
        limit: u64,
        lesson: &mut [u32],
        seen: &mut [u8],
    ) -> usize {
        let mut height = self.units[self.log[lift as usize].unit as usize].extent.cast_signed();
        let mut len = 0;
        for side in self.causes(lift, since) {
            if core::mem::replace(&mut seen[choice_of(side)], 1) == 0 {
                lesson[len] = side;
                len += 1;
            }
            height = height.saturating_add(self.sides[side as usize].distance);
            if height > limit.cast_signed() {
                break;
            }
        }
        for &side in &lesson[..len] {
            seen[choice_of(side)] = 0;
        }
        len
    }
}
