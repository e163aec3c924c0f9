//! The constants of a signal's depthwise layer, by blocks of four channels.
//!
//! ```text
//! block: | four folded biases | two words for each pair of taps | four scales, of two words each |
//! pair:  | a0 a1 b0 b1 | a2 a3 b2 b3 |      the weights of its taps a and b, for the block's four channels
//! ```
//!
//! An odd number of taps gets one of zeros before it. The last block may overlap the one before it.

use crate::layer::Requantization;

/// The shape of such a layer.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// At least four.
    pub channels: usize,
    /// At least one.
    pub taps: usize,
}

impl Blocks {
    /// The channels of a block.
    pub const LANES: usize = 4;

    /// The first channel of each.
    #[inline(always)]
    pub fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.channels).step_by(Self::LANES).map(move |it| it.min(self.channels - Self::LANES))
    }

    /// The words of one.
    #[inline(always)]
    pub fn words(self) -> usize {
        3 * Self::LANES + self.taps.next_multiple_of(2)
    }

    /// The byte of a block that holds a weight.
    #[inline(always)]
    pub fn byte(self, tap: usize, lane: usize) -> usize {
        let tap = tap + self.taps % 2;
        4 * Self::LANES + tap / 2 * 8 + lane / 2 * 4 + tap % 2 * 2 + lane % 2
    }

    /// The words of a regular scale: twice the multiplier, and one less than the right shift.
    pub fn encode(scale: Requantization) -> [i32; 2] {
        [scale.multiplier << 1, !scale.shift]
    }

    /// The folded bias and the scale of a `block`'s channel.
    #[inline(always)]
    pub fn head(block: &[i32], lane: usize) -> Option<(i32, Requantization)> {
        let &[doubled, shift] = block.last_chunk::<8>()?.as_chunks().0.get(lane)?;
        Some((
            *block.get(lane)?,
            Requantization { multiplier: (doubled as u32 >> 1) as i32, shift: !shift },
        ))
    }
}
