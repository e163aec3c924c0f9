//! Heapsort of positions: in place, without recursion, and O(n log n) on any input.
//!
//! `core`'s sorts take several times the flash, and link the panic machinery.

use core::cmp::Ordering;

use crate::{Error, Result};

/// The first `len` words of `scratch`, to hold positions.
pub(crate) fn slots(scratch: &mut [u32], len: usize) -> Result<&mut [u32]> {
    u32::try_from(len).map_err(|_| Error::SizeOverflow)?;
    scratch.get_mut(..len).ok_or(Error::ScratchTooSmall)
}

/// Fills `first` with those of the positions `0..len` that sort first, in order. Of two that
/// compare equal, the lower sorts first. It takes O(len log first.len()) comparisons.
#[inline]
pub(crate) fn select(
    first: &mut [u32],
    len: u32,
    mut compare: impl FnMut(usize, usize) -> Ordering,
) {
    let mut before = |a: u32, b: u32| compare(a as usize, b as usize).then(a.cmp(&b)).is_lt();
    first.iter_mut().zip(0..len).for_each(|(slot, position)| *slot = position);
    let kept = first.len() as u32;
    if kept == 0 || kept == len && (1..len).all(|at| before(at - 1, at)) {
        return;
    }
    for root in (0..first.len() / 2).rev() {
        sift(first, root, &mut before);
    }
    for position in kept..len {
        if let Some(last) = first.first_mut().filter(|last| before(position, **last)) {
            *last = position;
            sift(first, 0, &mut before);
        }
    }
    let mut heap = first;
    while let [top, .., end] = heap {
        core::mem::swap(top, end);
        heap = heap.split_last_mut().map(|(_, rest)| rest).unwrap_or_default();
        sift(heap, 0, &mut before);
    }
}

/// Fills `order` with `0..order.len()`, stably sorted.
#[inline]
pub(crate) fn sort(order: &mut [u32], compare: impl FnMut(usize, usize) -> Ordering) {
    select(order, order.len() as u32, compare);
}

/// Moves the item at `root` down to its place in a heap whose top sorts last.
///
/// That place is usually near the bottom, so the hole goes all the way down at one comparison a
/// level, and the item then rises.
#[inline(never)]
fn sift(heap: &mut [u32], root: usize, before: &mut impl FnMut(u32, u32) -> bool) -> Option<()> {
    let (item, mut hole) = (*heap.get(root)?, root);
    while let Some(&left) = heap.get(2 * hole + 1) {
        let right = heap.get(2 * hole + 2).copied().filter(|&right| before(left, right));
        *heap.get_mut(hole)? = right.unwrap_or(left);
        hole = 2 * hole + 1 + usize::from(right.is_some());
    }
    while hole > root {
        let parent = *heap.get((hole - 1) / 2)?;
        if !before(parent, item) {
            break;
        }
        *heap.get_mut(hole)? = parent;
        hole = (hole - 1) / 2;
    }
    *heap.get_mut(hole)? = item;
    Some(())
}
