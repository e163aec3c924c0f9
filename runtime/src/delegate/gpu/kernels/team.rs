//! How the lanes of a group share rows of terms; `team.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};

use crate::delegate::gpu::stream::GROUP;

/// The terms that a lane takes where there are enough, so that joining its team costs little beside them.
const TERMS: usize = 64;
/// The terms that a lane loads at once, as `fold_line` does in `reduce.wgsl`.
const SPAN: usize = 8;
/// Lanes whose words make up a cache line of 128 bytes.
pub const LINE: usize = 32;
/// Likewise for 32 bytes, which is the least that a GPU fetches.
pub const SECTOR: usize = 8;
/// So many threads keep a large GPU busy. With fewer, the time goes into waiting for each load.
pub const ENOUGH_THREADS: usize = 1 << 18;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Teams {
    levels: u32,
    interleaved: u32,
    padding: [u32; 2],
}

impl Teams {
    /// For so many `rows` of `len` terms. If a term's neighbour in memory is in the next row, and not
    /// in its own, `abreast` is the least number of rows that a group is to read side by side.
    pub fn new(rows: usize, len: usize, abreast: Option<usize>) -> Self {
        let (least, most) = match abreast {
            Some(abreast) => (1, GROUP / rows.next_power_of_two().min(abreast)),
            None => (len.div_ceil(SPAN).min(SECTOR), GROUP),
        };
        let to_fill_gpu = (ENOUGH_THREADS / rows.max(1)).min(len.div_ceil(4));
        let members = len.div_ceil(TERMS).max(to_fill_gpu).clamp(least, most).next_power_of_two();
        Self { levels: members.ilog2(), interleaved: abreast.is_some().into(), padding: [0; 2] }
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
