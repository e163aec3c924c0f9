//! Sums whose rounding error does not grow with their length.
//!
//! Up to [`BLOCK`] terms are added plainly, and the blocks by Kahan's method, which so costs little.

use super::wide::{STEP, Wide, is_unrolled};
use crate::tensor::Element;

/// The most terms that are added without compensation. They go eight at a time, as a tree.
const BLOCK: usize = 128;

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

    /// Adds `map` of each value.
    #[inline(always)]
    pub fn add_all(&mut self, mut values: &[C], map: impl Fn(C) -> C) {
        while let Some((block, rest)) = values.split_at_checked(values.len().min(BLOCK)) {
            self.add(plain_sum(block, &map));
            if rest.is_empty() {
                break;
            }
            values = rest;
        }
    }
}

#[inline(always)]
fn plain_sum<C: Wide>(mut values: &[C], map: impl Fn(C) -> C) -> C {
    let mut sum = C::ZERO;
    if const { is_unrolled::<C>() } {
        while let Some((&[a, b, c, d, e, f, g, h], rest)) = values.split_first_chunk::<STEP>() {
            let pair = |a, b| map(a).plus(map(b));
            sum = sum.plus(pair(a, e).plus(pair(c, g)).plus(pair(b, f).plus(pair(d, h))));
            values = rest;
        }
    }
    values.iter().fold(sum, |sum, &value| sum.plus(map(value)))
}
