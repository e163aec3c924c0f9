//! The integer types of index arrays.

use crate::tensor::Element;
use crate::{Error, Result};

/// `i32` or `i64`.
pub trait Index: Element + Ord + Into<i64> + TryFrom<usize> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for i32 {}
    impl Sealed for i64 {}
}

impl Index for i32 {}
impl Index for i64 {}

/// A position or a count as an index.
pub(super) fn index_of<I: Index>(position: usize) -> Result<I> {
    I::try_from(position).map_err(|_| Error::ValueOutOfRange)
}

/// An index as a position; one that no slice has if it is negative or too large.
pub(super) fn position_of<I: Index>(index: I) -> usize {
    usize::try_from(index.into()).unwrap_or(usize::MAX)
}

/// Fails unless every index lies in `0..size`.
pub(super) fn check_below<I: Index>(indices: impl IntoIterator<Item = I>, size: u64) -> Result<()> {
    let inside = |index: I| u64::try_from(index.into()).is_ok_and(|index| index < size);
    Error::IndexOutOfRange.unless(indices.into_iter().all(inside))
}
