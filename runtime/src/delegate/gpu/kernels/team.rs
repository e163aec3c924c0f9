//! How the lanes of a group share rows of terms; `team.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};

use crate::delegate::gpu::stream::GROUP;

/// The terms that a lane takes where there are enough, so that joining its team costs little beside them.
const TERMS: usize = 32;
/// Lanes whose words make up a cache line of 128 bytes.
const LINE: usize = 32;
/// Likewise for 32 bytes, which is the least that a GPU fetches.
const SECTOR: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Teams {
    levels: u32,
    interleaved: u32,
    padding: [u32; 2],
}

impl Teams {
    /// For so many `rows` of `len` terms. With `rows_adjacent`, a term's neighbour in memory is in
    /// the next row, and not in its own.
    pub fn new(rows: usize, len: usize, rows_adjacent: bool) -> Self {
        let (least, most) = match rows_adjacent {
            true => (1, GROUP / rows.next_power_of_two().min(LINE)),
            false => (len.div_ceil(4).min(SECTOR), GROUP),
        };
        let members = len.div_ceil(TERMS).clamp(least, most).next_power_of_two();
        Self { levels: members.ilog2(), interleaved: rows_adjacent.into(), padding: [0; 2] }
    }

    pub fn members(self) -> usize {
        1 << self.levels
    }

    pub fn is_interleaved(self) -> bool {
        self.interleaved != 0
    }

    /// The groups that give each of so many `rows` a team.
    pub fn groups(self, rows: usize) -> usize {
        rows.div_ceil(GROUP / self.members())
    }
}
