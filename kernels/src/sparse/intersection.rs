//! The entries that two matrices share.

use core::cmp::Ordering;

use super::{Coo, Index};
use crate::order::heap;
use crate::{Error, Result};

/// An entry that both matrices have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Shared<I> {
    /// Its row.
    pub row: I,
    /// Its column.
    pub col: I,
    /// Its position among the entries of the left matrix.
    pub lhs: usize,
    /// Its position among the entries of the right matrix.
    pub rhs: usize,
}

/// The words of scratch that [`intersection`] needs for matrices with so many entries.
pub const fn intersection_scratch_len(lhs: usize, rhs: usize) -> usize {
    lhs.saturating_add(rhs)
}

/// The entries of both matrices, in row-major order.
///
/// The shapes must be equal. The entries may be unsorted, but one that a matrix has twice is an
/// error. This takes O(n log n) steps, and each pass over the result O(n).
pub fn intersection<'a, I: Index>(
    lhs: &Coo<'a, I>,
    rhs: &Coo<'a, I>,
    scratch: &'a mut [u32],
) -> Result<impl Iterator<Item = Shared<I>> + Clone + use<'a, I>> {
    Error::ShapeMismatch.unless(lhs.shape() == rhs.shape())?;
    let (lhs, rhs) = (*lhs, *rhs);
    let halves = scratch.split_at_mut_checked(lhs.entries().len());
    let (left, right) = halves.ok_or(Error::ScratchTooSmall)?;
    let (mut left, mut right) = (row_major(&lhs, left)?, row_major(&rhs, right)?);
    Ok(core::iter::from_fn(move || {
        loop {
            let ((&a, after_a), (&b, after_b)) = (left.split_first()?, right.split_first()?);
            let (a, b) = (a as usize, b as usize);
            match compare(lhs.entry(a), rhs.entry(b)) {
                Ordering::Less => left = after_a,
                Ordering::Greater => right = after_b,
                Ordering::Equal => {
                    (left, right) = (after_a, after_b);
                    let [row, col] = lhs.entry(a);
                    return Some(Shared { row, col, lhs: a, rhs: b });
                }
            }
        }
    }))
}

#[inline(always)]
fn compare<I: Index>(a: [I; 2], b: [I; 2]) -> Ordering {
    a[0].cmp(&b[0]).then_with(|| a[1].cmp(&b[1]))
}

/// The positions of the entries in row-major order.
fn row_major<'a, I: Index>(matrix: &Coo<'_, I>, scratch: &'a mut [u32]) -> Result<&'a [u32]> {
    let order = heap::slots(scratch, matrix.entries().len())?;
    let compare = |a, b| compare(matrix.entry(a), matrix.entry(b));
    heap::sort(order, compare);
    let distinct = order.is_sorted_by(|&a, &b| compare(a as usize, b as usize).is_lt());
    Error::DuplicateIndex.unless(distinct)?;
    Ok(order)
}
