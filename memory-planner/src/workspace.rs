//! Cuts the caller's words into the planner's arrays.
//!
//! Each part of the planner states its need in a `words` function beside the code that takes it,
//! and the entry points compare the sum with the workspace before anything is taken.

use bytemuck::Pod;

use crate::Error;

/// The words that `count` elements of `T` take.
pub(crate) const fn words<T>(count: usize) -> usize {
    count.div_ceil(8) * size_of::<T>()
}

/// The part of the workspace that is not yet handed out.
pub(crate) struct Workspace<'w>(&'w mut [u64]);

impl<'w> Workspace<'w> {
    pub(crate) fn new(words: &'w mut [u64], needed: usize) -> Result<Self, Error> {
        let given = words.len();
        words.get_mut(..needed).map(Self).ok_or(Error::Workspace { needed, given })
    }

    /// An array of `count` copies of `value`.
    pub(crate) fn take<T: Pod>(&mut self, count: usize, value: T) -> &'w mut [T] {
        let array = self.take_uninitialized(count);
        array.fill(value);
        array
    }

    /// An array that holds whatever the words held, for a taker that writes before it reads.
    pub(crate) fn take_uninitialized<T: Pod>(&mut self, count: usize) -> &'w mut [T] {
        let (taken, rest) = core::mem::take(&mut self.0).split_at_mut(words::<T>(count));
        self.0 = rest;
        &mut bytemuck::cast_slice_mut(taken)[..count]
    }

    /// The same words, for arrays that are given back when the result is dropped.
    pub(crate) fn scope(&mut self) -> Workspace<'_> {
        Workspace(self.0)
    }
}

/// The larger need of two parts that use the same words in turn.
pub(crate) const fn either(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}
