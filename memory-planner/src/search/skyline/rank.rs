//! The order in which one run prefers its blocks. No single order suits all problems.

use super::{Block, Island, ORDER_COUNT, Skyline};
use crate::sort::collect;

#[derive(Clone, Copy)]
enum Measure {
    /// The number of sections.
    Width,
    Area,
    /// The load of the fullest section that the block is in.
    Pressure,
}

/// The largest first, by the first measure that differs.
const ORDERS: [[Measure; 3]; ORDER_COUNT as usize] = [
    [Measure::Width, Measure::Area, Measure::Pressure],
    [Measure::Pressure, Measure::Area, Measure::Width],
    [Measure::Pressure, Measure::Width, Measure::Area],
    [Measure::Area, Measure::Width, Measure::Pressure],
];

/// Once each order has had a run, widths count as up to `JITTER / UNIT` more than they are.
const JITTER: u64 = 80;
const UNIT: u64 = 256;

/// Scatters the bits of `value`, by multiplying with 2^64 over the golden ratio.
fn scatter(value: u64) -> u64 {
    (0..3).fold(value, |bits, _| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 32
}

impl Skyline<'_> {
    /// Ranks the blocks of `island` for the next run, and returns the steps taken.
    pub(super) fn rank(&mut self, island: &Island) -> u64 {
        let mut steps = 1;
        let order = collect(self.waiting, island.blocks.clone());
        self.load[island.sections.clone()].fill(0);
        for block in &self.blocks[island.blocks.clone()] {
            self.load[block.sections()].iter_mut().for_each(|load| *load += block.size);
            steps += 48 + block.sections().len() as u64;
        }
        let jitter = if self.runs < ORDER_COUNT { 1 } else { JITTER };
        for measure in ORDERS[(self.runs % ORDER_COUNT) as usize].into_iter().rev() {
            self.sorter.sort_by_key(order, &|index| {
                let block: &Block = &self.blocks[index];
                let scale = UNIT + scatter(self.runs << 32 | index as u64) % jitter;
                let width = block.sections().len() as u64 * scale;
                !match measure {
                    Measure::Width => width,
                    Measure::Area => width.saturating_mul(block.size),
                    Measure::Pressure => {
                        self.load[block.sections()].iter().copied().fold(0, u64::max)
                    }
                }
            });
        }
        for (rank, &index) in order.iter().enumerate() {
            self.blocks[index as usize].rank = rank as u32;
        }
        steps
    }
}
