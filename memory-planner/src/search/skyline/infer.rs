//! What follows from the placements so far: how low each block can get, and whether all still fit.

use core::ops::Range;

use super::{Block, FAILURE_WEIGHT, Skyline};
use crate::model::align_up;

fn least(values: &[u64]) -> u64 {
    values.iter().copied().fold(u64::MAX, u64::min)
}

impl Skyline<'_> {
    /// Updates the waiting blocks, and the floors and loads of `part`.
    ///
    /// # Errors
    ///
    /// A section in which no canonical plan remains.
    pub(super) fn infer(&mut self, limit: u64, part: &Range<usize>) -> Result<(), usize> {
        if self.drop_blocks() {
            self.lift_banned(part);
        }
        self.stack_from_the_top(limit, part)?;
        for &index in &self.waiting[..self.waiting_count] {
            let block = &mut self.blocks[index as usize];
            let floor = least(&self.floor[block.sections()]);
            // The plan with the block in this hole is no worse, and is visited elsewhere.
            let leaves_a_hole = block.rest + block.size <= floor;
            if leaves_a_hole || block.lowest + block.size - block.padding > limit {
                return Err(block.first as usize);
            }
            block.is_ready = u32::from(block.lowest == block.rest && floor == block.rest);
        }
        Ok(())
    }

    /// Finds where each block would rest, and tells whether any may not stay there.
    fn drop_blocks(&mut self) -> bool {
        let mut any_banned = false;
        for &index in &self.waiting[..self.waiting_count] {
            let block = &self.blocks[index as usize];
            let top = self.top[block.sections()].iter().copied().fold(0, u64::max);
            let rest = align_up(top, block.alignment);
            let is_banned = rest < block.allowed_from || self.is_out_of_order(block, rest);
            let block = &mut self.blocks[index as usize];
            (block.rest, block.lowest) = (rest, rest + u64::from(is_banned));
            any_banned |= is_banned;
        }
        any_banned
    }

    /// Two blocks with the same sections, one right on the other, could swap. Only the stack in
    /// order of rank is visited.
    fn is_out_of_order(&self, block: &Block, rest: u64) -> bool {
        self.blocks.get(self.topmost[block.first as usize] as usize).is_some_and(|under| {
            under.sections() == block.sections()
                && under.rank > block.rank
                && under.offset + under.size == rest
                && under.padding == block.padding
                && under.alignment.max(block.alignment) == self.granule
        })
    }

    /// A banned block rests on a waiting one, so it starts no lower than one of those can end.
    fn lift_banned(&mut self, part: &Range<usize>) {
        let waiting = &self.waiting[..self.waiting_count];
        let blocks = || waiting.iter().map(|&index| &self.blocks[index as usize]);
        // The next block to be placed is not a banned one.
        let first_end = blocks()
            .filter(|block| block.lowest == block.rest)
            .map(|block| block.rest + block.size)
            .min()
            .unwrap_or(0);
        let lowest_end = &mut *self.floor;
        lowest_end[part.clone()].fill(u64::MAX);
        for block in blocks() {
            let start =
                if block.lowest == block.rest { block.rest } else { block.lowest.max(first_end) };
            for end in &mut lowest_end[block.sections()] {
                *end = (start + block.size).min(*end);
            }
        }
        for &index in waiting {
            let block = &mut self.blocks[index as usize];
            if block.lowest > block.rest {
                let support = least(&lowest_end[block.sections()]).max(first_end);
                block.lowest = align_up(block.lowest.max(support), block.alignment);
            }
        }
    }

    /// In each section and for each level, the blocks that cannot get below it must fit above it.
    fn stack_from_the_top(&mut self, limit: u64, part: &Range<usize>) -> Result<(), usize> {
        let waiting = &self.waiting[..self.waiting_count];
        for (pair, &index) in self.sorter.pairs.iter_mut().zip(waiting) {
            *pair = [self.blocks[index as usize].lowest, index.into()];
        }
        self.sorter.sort(waiting.len());
        self.load[part.clone()].fill(0);
        for &[lowest, index] in self.sorter.pairs[..waiting.len()].iter().rev() {
            let block = &self.blocks[index as usize];
            let room = align_up(limit, self.granule).saturating_sub(lowest);
            // The sign bit gathers every overflow without a branch in the loop.
            let mut signs = 0;
            for load in &mut self.load[block.sections()] {
                *load = load.wrapping_add(block.size);
                signs |= room.wrapping_sub(*load);
            }
            if signs.cast_signed() < 0 {
                let mut blamed = 0;
                for section in block.sections().filter(|&section| self.load[section] > room) {
                    self.weight[section] += FAILURE_WEIGHT;
                    blamed = section;
                }
                return Err(blamed);
            }
            self.floor[block.sections()].fill(lowest);
        }
        Ok(())
    }
}
