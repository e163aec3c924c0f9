//! The planner's one sort: stable, linear in time, and without recursion.

use crate::workspace::{Workspace, words};

/// A key and a value.
pub(crate) type Pair = [u64; 2];

/// Up to this length, insertion beats the radix passes' fixed cost.
const SHORT: usize = 48;
const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Room to sort pairs by key.
pub(crate) struct Sorter<'w> {
    pub(crate) pairs: &'w mut [Pair],
    spare: &'w mut [Pair],
}

impl<'w> Sorter<'w> {
    pub(crate) const fn words(capacity: usize) -> usize {
        2 * words::<Pair>(capacity)
    }

    pub(crate) fn new(capacity: usize, workspace: &mut Workspace<'w>) -> Self {
        Self { pairs: workspace.take(capacity, [0; 2]), spare: workspace.take(capacity, [0; 2]) }
    }

    /// Sorts the first `len` pairs.
    pub(crate) fn sort(&mut self, len: usize) {
        if len <= SHORT {
            return insertion_sort(&mut self.pairs[..len]);
        }
        let first = self.pairs[0][0];
        let mut varying = self.pairs[..len].iter().fold(0, |bits, pair| bits | (pair[0] ^ first));
        while varying != 0 {
            let shift = varying.trailing_zeros();
            distribute(&self.pairs[..len], self.spare, shift);
            core::mem::swap(&mut self.pairs, &mut self.spare);
            varying &= !((DIGITS as u64 - 1) << shift);
        }
    }

    /// Sorts `items` by `key`. Equal keys keep their order, so earlier sorts break ties.
    pub(crate) fn sort_by_key(&mut self, items: &mut [u32], key: &dyn Fn(usize) -> u64) {
        for (pair, &item) in self.pairs.iter_mut().zip(&*items) {
            *pair = [key(item as usize), item.into()];
        }
        self.sort(items.len());
        for (item, pair) in items.iter_mut().zip(&*self.pairs) {
            *item = pair[1] as u32;
        }
    }
}

fn insertion_sort(pairs: &mut [Pair]) {
    for next in 1..pairs.len() {
        let pair = pairs[next];
        let mut hole = next;
        while hole > 0 && pairs[hole - 1][0] > pair[0] {
            pairs[hole] = pairs[hole - 1];
            hole -= 1;
        }
        pairs[hole] = pair;
    }
}

/// One counting pass on the digit at bit `shift`.
fn distribute(from: &[Pair], to: &mut [Pair], shift: u32) {
    let digit = |pair: &Pair| (pair[0] >> shift) as usize % DIGITS;
    let mut next = [0u32; DIGITS];
    for pair in from {
        next[digit(pair)] += 1;
    }
    let mut total = 0;
    for slot in &mut next {
        total += core::mem::replace(slot, total);
    }
    for pair in from {
        let slot = &mut next[digit(pair)];
        to[*slot as usize] = *pair;
        *slot += 1;
    }
}

/// Writes `items` to the front of `array` and returns that part.
pub(crate) fn collect(array: &mut [u32], items: impl Iterator<Item = usize>) -> &mut [u32] {
    let len = array.iter_mut().zip(items).map(|(slot, item)| *slot = item as u32).count();
    &mut array[..len]
}
