//! A validated problem, indexed for planning.
//!
//! A *unit* is a buffer that is no alias together with all its aliases: a rigid shape in time and
//! space, named by its root buffer. Plans give each unit an *address*, which is an offset with the
//! bank in the bits above it, so that buffers in different banks are simply far apart.

use crate::aliases::Aliases;
use crate::lifetimes::Lifetimes;
use crate::problem::Condition;
use crate::sort::{Pair, Sorter};
use crate::workspace::{Workspace, words};
use crate::{Buffer, Error, MAX_BYTES, Placement, Problem};

/// The address of a unit that has none yet.
pub(crate) const UNPLACED: u64 = u64::MAX;
/// Addresses from one bank to the next.
const BANK_STRIDE: u64 = 4 * MAX_BYTES;
const NONE: u32 = u32::MAX;

/// The address of offset 0 of `bank`. Even the first leaves room to subtract any size.
pub(crate) const fn bank_base(bank: usize) -> u64 {
    (bank as u64 + 1) * BANK_STRIDE
}

pub(crate) const fn placement(address: u64) -> Placement {
    Placement::new((address / BANK_STRIDE - 1) as usize, address % BANK_STRIDE)
}

/// The first multiple of the power of two `alignment` from `value` on.
pub(crate) const fn align_up(value: u64, alignment: u64) -> u64 {
    (value + alignment - 1) & !(alignment - 1)
}

/// How close the starts of two buffers that are live together may come.
#[derive(Clone, Copy)]
pub(crate) struct Clearance {
    /// The first may start this far below the second's start, or further. Negative if it may also
    /// start somewhat above.
    pub(crate) below: i64,
    /// The first may start this far above the second's start, or further.
    pub(crate) above: i64,
    /// Both may start at the same address.
    pub(crate) level: bool,
}

pub(crate) struct Model<'w> {
    pub(crate) problem: Problem<'w>,
    pub(crate) buffers: &'w [Buffer],
    pub(crate) aliases: Aliases<'w>,
    pub(crate) lifetimes: Lifetimes<'w>,
    /// By root: the bytes from the unit's address to its highest end.
    pub(crate) extent: &'w [u64],
    /// By root: the strictest alignment.
    pub(crate) alignment: &'w [u64],
    /// By root: the first start and the last end of the solid members.
    pub(crate) span: &'w [[u32; 2]],
    /// By root: the banks that all members allow.
    pub(crate) banks: &'w [u32],
    /// By root: the highest priority.
    pub(crate) priority: &'w [u32],
    /// A power of two that divides the offset of every solid buffer in every plan.
    pub(crate) granule: u64,
    next_member: &'w [u32],
    /// For both ends of each overlap, the key `buffer << 32 | partner` and the overlap's index.
    links: &'w [Pair],
    /// Where each buffer's links begin, and then their total.
    first_link: &'w [u32],
}

impl<'w> Model<'w> {
    pub(crate) const fn words(buffers: usize, overlaps: usize) -> usize {
        Aliases::words(buffers)
            + Lifetimes::words(buffers)
            + 3 * words::<u64>(buffers)
            + 4 * words::<u32>(buffers + 1)
            + words::<Pair>(2 * overlaps)
    }

    /// `problem` is validated, and `sorter` holds a pair a buffer and two an overlap.
    pub(crate) fn new(
        problem: Problem<'w>,
        sorter: &mut Sorter<'_>,
        workspace: &mut Workspace<'w>,
    ) -> Result<Self, Error> {
        let (buffers, count) = (problem.buffers, problem.buffers.len());
        let aliases = Aliases::resolve(buffers, workspace)?;
        let extent = workspace.take(count, 0u64);
        let alignment = workspace.take(count, 1u64);
        let span = workspace.take(count, [u32::MAX, 0]);
        let banks = workspace.take(count, problem.all_banks());
        let priority = workspace.take(count, 0u32);
        let next_member = workspace.take(count, NONE);
        for (buffer, spec) in buffers.iter().enumerate() {
            let (root, offset) = (aliases.root[buffer] as usize, aliases.shift[buffer]);
            if !offset.is_multiple_of(spec.alignment) {
                return Err(Error::MisalignedAlias { buffer, offset });
            }
            banks[root] &= spec.banks;
            if banks[root] == 0 {
                return Err(Error::NoBank { buffer });
            }
            extent[root] = extent[root].max(offset + spec.size);
            alignment[root] = alignment[root].max(spec.alignment);
            priority[root] = priority[root].max(spec.priority);
            if spec.is_solid() {
                span[root] = [span[root][0].min(spec.start), span[root][1].max(spec.end)];
            }
            if root != buffer {
                next_member[buffer] = core::mem::replace(&mut next_member[root], buffer as u32);
            }
        }
        let lifetimes = Lifetimes::new(buffers, sorter, workspace);
        let offset_bits = lifetimes.by_start.iter().fold(MAX_BYTES, |bits, &buffer| {
            bits | alignment[aliases.root[buffer as usize] as usize]
                | aliases.shift[buffer as usize]
        });
        let granule = 1 << offset_bits.trailing_zeros();
        let (links, first_link) = index_overlaps(&problem, sorter, workspace);
        Ok(Self {
            problem,
            buffers,
            aliases,
            lifetimes,
            extent,
            alignment,
            span,
            banks,
            priority,
            granule,
            next_member,
            links,
            first_link,
        })
    }

    pub(crate) fn root(&self, buffer: usize) -> usize {
        self.aliases.root[buffer] as usize
    }

    pub(crate) fn units(&self) -> impl Iterator<Item = usize> {
        (0..self.buffers.len()).filter(|&buffer| self.buffers[buffer].alias.is_none())
    }

    pub(crate) fn has_aliases(&self, unit: usize) -> bool {
        self.next_member[unit] != NONE
    }

    /// Whether `unit` is one buffer that may overlap nothing.
    pub(crate) fn is_plain(&self, unit: usize) -> bool {
        !self.has_aliases(unit) && self.links(unit).is_empty()
    }

    /// The solid buffers of `unit`.
    pub(crate) fn members(&self, unit: usize) -> impl Iterator<Item = usize> {
        let next = |&member: &usize| {
            Some(self.next_member[member]).filter(|&m| m != NONE).map(|m| m as usize)
        };
        core::iter::successors(Some(unit), next).filter(|&member| self.buffers[member].is_solid())
    }

    /// The time from the unit's first birth to its last death.
    pub(crate) fn duration(&self, unit: usize) -> u64 {
        self.span[unit][1].saturating_sub(self.span[unit][0]).into()
    }

    /// The banks that `unit` may use, the most preferred first.
    pub(crate) fn allowed_banks(&self, unit: usize) -> impl Iterator<Item = usize> {
        (0..self.problem.banks.len()).filter(move |bank| (self.banks[unit] >> bank) & 1 == 1)
    }

    pub(crate) fn capacity(&self, bank: usize) -> u64 {
        self.problem.banks[bank].capacity
    }

    fn links(&self, buffer: usize) -> &[Pair] {
        &self.links[self.first_link[buffer] as usize..self.first_link[buffer + 1] as usize]
    }

    /// The buffers that `buffer` has an overlap with, each once.
    pub(crate) fn partners(&self, buffer: usize) -> impl Iterator<Item = usize> {
        self.links(buffer).chunk_by(|a, b| a[0] == b[0]).map(|links| links[0][0] as u32 as usize)
    }

    /// What all the overlaps between `first` and `second` allow together.
    #[inline]
    pub(crate) fn clearance(&self, first: usize, second: usize) -> Clearance {
        let sizes = [first, second].map(|buffer| self.buffers[buffer].size as i64);
        let mut clearance = Clearance { below: sizes[0], above: sizes[1], level: false };
        let (links, key) = (self.links(first), link_key(first, second));
        let from = links.partition_point(|link| link[0] < key);
        for link in links[from..].iter().take_while(|link| link[0] == key) {
            let overlap = &self.problem.overlaps[link[1] as usize];
            let (lower, distance) = match overlap.condition {
                Condition::SameOffset => {
                    clearance.level = true;
                    continue;
                }
                Condition::StartsBefore(distance) => {
                    (overlap.output, distance.min(MAX_BYTES) as i64)
                }
                Condition::EndsAfter(distance) => {
                    let shrinkage = self.buffers[overlap.input].size as i64
                        - self.buffers[overlap.output].size as i64;
                    (overlap.input, distance.min(MAX_BYTES) as i64 + shrinkage)
                }
            };
            let side = if lower == first { &mut clearance.below } else { &mut clearance.above };
            *side = distance.min(*side);
        }
        clearance
    }
}

fn link_key(buffer: usize, partner: usize) -> u64 {
    (buffer as u64) << 32 | partner as u64
}

fn index_overlaps<'w>(
    problem: &Problem<'_>,
    sorter: &mut Sorter<'_>,
    workspace: &mut Workspace<'w>,
) -> (&'w [Pair], &'w [u32]) {
    let links = workspace.take(2 * problem.overlaps.len(), [0; 2]);
    let first_link = workspace.take(problem.buffers.len() + 1, 0u32);
    for (index, overlap) in problem.overlaps.iter().enumerate() {
        sorter.pairs[2 * index] = [link_key(overlap.output, overlap.input), index as u64];
        sorter.pairs[2 * index + 1] = [link_key(overlap.input, overlap.output), index as u64];
        first_link[overlap.output + 1] += 1;
        first_link[overlap.input + 1] += 1;
    }
    sorter.sort(links.len());
    links.copy_from_slice(&sorter.pairs[..links.len()]);
    for buffer in 1..first_link.len() {
        first_link[buffer] += first_link[buffer - 1];
    }
    (links, first_link)
}
