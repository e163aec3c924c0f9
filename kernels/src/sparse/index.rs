//! The integer types of index arrays.

pub use crate::tensor::index_type::Index;
use crate::{Error, Result};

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
