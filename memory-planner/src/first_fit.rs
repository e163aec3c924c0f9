//! First fit for problems in which most buffers are live together.
//!
//! There, sorting each unit's neighbours costs far more than walking all placed buffers in an
//! order that is kept. The addresses are the same as those that [`Gaps`](crate::gaps::Gaps) gives.

use bytemuck::{Pod, Zeroable};

use crate::model::{Model, align_up, bank_base};
use crate::workspace::{Workspace, words};

/// A neighbour costs about as much to find and sort as so many buffers cost to walk past.
const WALKS_A_NEIGHBOUR: u64 = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Placed {
    from: u64,
    to: u64,
    start: u32,
    end: u32,
}

/// The placed solid buffers, by address.
pub(crate) struct FirstFit<'w> {
    placed: &'w mut [Placed],
    len: usize,
}

impl<'w> FirstFit<'w> {
    pub(crate) const fn words(buffers: usize) -> usize {
        words::<Placed>(buffers)
    }

    /// `None` unless the problem is crowded enough to gain.
    pub(crate) fn new(model: &Model<'_>, workspace: &mut Workspace<'w>) -> Option<Self> {
        let count = model.lifetimes.by_start.len();
        let is_crowded =
            2 * WALKS_A_NEIGHBOUR * model.lifetimes.conflicts() > (count as u64).pow(2);
        is_crowded.then(|| Self { placed: workspace.take_uninitialized(count), len: 0 })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn add(&mut self, model: &Model<'_>, unit: usize, address: u64) {
        for member in model.members(unit) {
            let (buffer, from) = (&model.buffers[member], address + model.aliases.shift[member]);
            let index = self.placed[..self.len].partition_point(|placed| placed.from <= from);
            self.placed.copy_within(index..self.len, index + 1);
            self.placed[index] =
                Placed { from, to: from + buffer.size, start: buffer.start, end: buffer.end };
            self.len += 1;
        }
    }

    /// The lowest open address in `bank` for a solid unit that is [plain](Model::is_plain).
    pub(crate) fn lowest(&self, model: &Model<'_>, unit: usize, bank: usize) -> u64 {
        let (buffer, mut address) = (&model.buffers[unit], bank_base(bank));
        let placed = &self.placed[..self.len];
        for other in &placed[placed.partition_point(|other| other.from < address)..] {
            if other.from >= address.wrapping_add(buffer.size) {
                break;
            }
            let is_live = (other.start < buffer.end) & (buffer.start < other.end);
            address = address.max(core::hint::select_unpredictable(
                is_live,
                align_up(other.to, buffer.alignment),
                0,
            ));
        }
        address
    }
}
