//! The addresses that are open to one unit, given the units that are placed.

use core::ops::RangeInclusive;

use crate::model::{Model, UNPLACED, bank_base};
use crate::sort::{Pair, Sorter};
use crate::{MAX_BANKS, MAX_BYTES};

/// Sorted, disjoint, half-open ranges of addresses at which a unit would collide.
pub(crate) struct Gaps<'s> {
    blocked: &'s [Pair],
    alignment: u64,
    extent: u64,
    /// The work that finding them took.
    pub(crate) steps: u64,
}

impl<'s> Gaps<'s> {
    /// The pairs that the sorter must hold: a single buffer meets each other buffer once, and an
    /// overlap can split a range in two.
    pub(crate) const fn sorter_capacity(buffers: usize, overlaps: usize) -> usize {
        buffers + 2 * overlaps + 2 * MAX_BANKS
    }

    /// Exact, except that a unit whose aliases cut the addresses into more ranges than the sorter
    /// holds loses its narrowest gaps.
    pub(crate) fn find(
        model: &Model<'_>,
        addresses: &[u64],
        unit: usize,
        sorter: &'s mut Sorter<'_>,
    ) -> Self {
        let (mut len, mut steps) = (0, 0);
        for member in model.members(unit) {
            steps += 16;
            model.lifetimes.during(model.buffers[member].lifetime(), |other| {
                steps += 1;
                let root = model.root(other);
                if root == unit || addresses[root] == UNPLACED {
                    return;
                }
                steps += 4;
                // The unit's address at which the two buffers start together.
                let level =
                    addresses[root] + model.aliases.shift[other] - model.aliases.shift[member];
                let clearance = model.clearance(member, other);
                let from = level.wrapping_add_signed(1 - clearance.below);
                let to = level.wrapping_add_signed(clearance.above);
                if clearance.level {
                    len = block(sorter, len, [from, to.min(level)]);
                    len = block(sorter, len, [from.max(level + 1), to]);
                } else {
                    len = block(sorter, len, [from, to]);
                }
            });
        }
        let len = merge(sorter, len);
        Self {
            blocked: &sorter.pairs[..len],
            alignment: model.alignment[unit],
            extent: model.extent[unit],
            steps,
        }
    }

    /// From the bottom up, the runs of aligned addresses that keep the unit within the first
    /// `limit` bytes of `bank`.
    pub(crate) fn within(
        &self,
        bank: usize,
        limit: u64,
    ) -> impl Iterator<Item = RangeInclusive<u64>> {
        let (floor, ceiling) = (bank_base(bank), bank_base(bank) + limit - self.extent);
        let starts = core::iter::once(floor).chain(self.blocked.iter().map(|range| range[1]));
        let ends = self.blocked.iter().map(|range| range[0] - 1).chain([ceiling]);
        let mask = self.alignment - 1;
        starts
            .zip(ends)
            .map(move |(start, end)| (start.max(floor) + mask) & !mask..=end.min(ceiling) & !mask)
            .filter(|run| !run.is_empty())
    }
}

/// Adds `range` to the sorter's first `len` pairs, and returns their new number.
#[inline]
fn block(sorter: &mut Sorter<'_>, mut len: usize, range: Pair) -> usize {
    if range[0] >= range[1] {
        return len;
    }
    if len == sorter.pairs.len() {
        len = make_room(sorter);
    }
    sorter.pairs[len] = range;
    len + 1
}

/// Frees a good part of a full sorter, by closing ever wider gaps if it must. The gaps between
/// banks are too wide to close, and too few to need it.
#[cold]
fn make_room(sorter: &mut Sorter<'_>) -> usize {
    let capacity = sorter.pairs.len();
    let (mut len, mut narrow) = (merge(sorter, capacity), 1);
    while len > capacity - capacity / 4 {
        len = join(&mut sorter.pairs[..len], narrow);
        narrow = MAX_BYTES.min(2 * narrow);
    }
    len
}

/// Sorts the first `len` ranges, joins those that touch, and returns how many remain.
fn merge(sorter: &mut Sorter<'_>, len: usize) -> usize {
    sorter.sort(len);
    join(&mut sorter.pairs[..len], 0)
}

/// Joins sorted ranges that are at most `narrow` apart, and returns how many remain.
fn join(ranges: &mut [Pair], narrow: u64) -> usize {
    let mut last = 0;
    for index in 1..ranges.len() {
        let range = ranges[index];
        if range[0] <= ranges[last][1] + narrow {
            ranges[last][1] = ranges[last][1].max(range[1]);
        } else {
            last += 1;
            ranges[last] = range;
        }
    }
    ranges.len().min(last + 1)
}
