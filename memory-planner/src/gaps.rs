//! The addresses that are open to one unit, given the units that are placed.

use crate::model::{Model, UNPLACED, align_up, bank_base};
use crate::sort::{Pair, Sorter};
use crate::{Buffer, MAX_BANKS, MAX_BYTES};

/// Sorted, disjoint, half-open ranges of addresses at which a unit would collide.
pub(crate) struct Gaps<'s> {
    pub(crate) blocked: &'s [Pair],
    alignment: u64,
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
                len = block_pair(model, member, other, addresses[root], sorter, len);
            });
        }
        Self::merged(model, unit, sorter, len, steps)
    }

    /// The same when only the unit `fixed` is placed, at `address`.
    pub(crate) fn around(
        model: &Model<'_>,
        fixed: usize,
        address: u64,
        unit: usize,
        sorter: &'s mut Sorter<'_>,
    ) -> Self {
        let (mut len, mut steps) = (0, 8);
        for member in model.members(unit) {
            let Buffer { start, end, .. } = model.buffers[member];
            for other in model.members(fixed) {
                steps += 2;
                if model.buffers[other].start < end && start < model.buffers[other].end {
                    len = block_pair(model, member, other, address, sorter, len);
                }
            }
        }
        Self::merged(model, unit, sorter, len, steps)
    }

    fn merged(
        model: &Model<'_>,
        unit: usize,
        sorter: &'s mut Sorter<'_>,
        len: usize,
        steps: u64,
    ) -> Self {
        let len = merge(sorter, len);
        Self { blocked: &sorter.pairs[..len], alignment: model.alignment[unit], steps }
    }

    /// The lowest open address in `bank`, whatever its capacity.
    pub(crate) fn lowest(&self, bank: usize) -> u64 {
        let mut address = bank_base(bank);
        for &[from, to] in self.blocked {
            if address < from {
                break;
            }
            address = address.max(align_up(to, self.alignment));
        }
        address
    }
}

/// Blocks the addresses of `member`'s unit at which it collides with `other`, whose unit is at
/// `address`.
#[inline]
fn block_pair(
    model: &Model<'_>,
    member: usize,
    other: usize,
    address: u64,
    sorter: &mut Sorter<'_>,
    len: usize,
) -> usize {
    let level = address + model.aliases.shift[other] - model.aliases.shift[member];
    let clearance = model.clearance(member, other);
    let from = level.wrapping_add_signed(1 - clearance.below);
    let to = level.wrapping_add_signed(clearance.above);
    if clearance.level {
        let len = block(sorter, len, [from, to.min(level)]);
        block(sorter, len, [from.max(level + 1), to])
    } else {
        block(sorter, len, [from, to])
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
