//! Sums whose rounding error does not grow with their length.
//!
//! Up to [`BLOCK`] terms are added plainly, and the blocks by Kahan's method, which so costs little.

use super::wide::{STEP, Wide, as_f32};
use crate::arch::fpu::eights;
use crate::tensor::Element;

/// The most terms that are added without compensation. They go eight at a time, as a tree.
pub(super) const BLOCK: usize = 128;

/// A running sum.
#[derive(Clone, Copy)]
pub(super) struct Total<C> {
    pub sum: C,
    /// What rounding has kept out of `sum`; zero for integers.
    lost: C,
}

impl<C: Wide> Total<C> {
    pub const ZERO: Self = Self { sum: C::ZERO, lost: C::ZERO };

    #[inline(always)]
    pub fn add(&mut self, term: C) {
        if const { !C::DTYPE.is_float() } {
            self.sum = self.sum.plus(term);
            return;
        }
        let minus = |a: C, b: C| a.plus(b.times((-1i32).cast()));
        let (before, term) = (self.sum, term.plus(self.lost));
        self.sum = before.plus(term);
        // Nothing is lost from an infinite sum, and the formula would turn it into NaN.
        let is_finite = !minus(self.sum, self.sum).is_nan();
        self.lost = if is_finite { minus(term, minus(self.sum, before)) } else { C::ZERO };
    }
}

/// A running sum of slices, however short each is.
#[derive(Clone, Copy)]
pub(super) struct Terms<C> {
    blocks: Total<C>,
    /// The sum of the block that is not yet full, and the terms that it has room for.
    block: C,
    room: usize,
}

impl<C: Wide> Terms<C> {
    pub const NONE: Self = Self { blocks: Total::ZERO, block: C::ZERO, room: BLOCK };

    #[inline(always)]
    pub fn add(&mut self, mut values: &[C]) {
        loop {
            let mut rest: &[C] = &[];
            if values.len() > self.room {
                self.blocks.add(self.block);
                (self.block, self.room) = (C::ZERO, BLOCK);
                (values, rest) = values.split_at_checked(BLOCK).unwrap_or((values, rest));
            }
            (self.block, self.room) = (plain_sum(self.block, values), self.room - values.len());
            if rest.is_empty() {
                return;
            }
            values = rest;
        }
    }

    #[inline(always)]
    pub fn sum(&self) -> C {
        self.blocks.sum.plus(self.block.plus(self.blocks.lost))
    }
}

/// `sum` plus `values`, without compensation.
#[inline(always)]
pub(super) fn plain_sum<C: Wide>(mut sum: C, mut values: &[C]) -> C {
    if let Some(floats) = as_f32(values) {
        let groups;
        (groups, values) = (floats.as_chunks().0, values.as_chunks::<STEP>().1);
        let tree = |sum: f32, &[a, b, c, d, e, f, g, h]: &[f32; STEP]| {
            sum + (((a + e) + (c + g)) + ((b + f) + (d + h)))
        };
        let start = sum.cast();
        sum = eights::sum(start, groups).unwrap_or_else(|| groups.iter().fold(start, tree)).cast();
    }
    values.iter().copied().fold(sum, C::plus)
}
