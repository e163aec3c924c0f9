//! Sets of dimensions.

use crate::tensor::resolve_dim;
use crate::{Error, Result};

/// Some of a tensor's dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Dims(u32);

impl Dims {
    /// Every dimension, whatever the rank.
    pub const ALL: Self = Self(u32::MAX);
    /// No dimension.
    pub const NONE: Self = Self(0);

    /// The listed dimensions of a tensor of `rank`.
    ///
    /// Negative numbers count from the end, and a scalar takes 0 and -1. A dimension that is
    /// repeated or out of range is an error.
    ///
    /// ```
    /// use rushlight_kernels::{Error, index::Dims};
    /// assert!(Dims::new([0, -1], 3)?.contains(2));
    /// assert_eq!(Dims::new([2, -1], 3), Err(Error::RepeatedDim));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new(dims: impl IntoIterator<Item = i64>, rank: usize) -> Result<Self> {
        dims.into_iter().try_fold(Self::NONE, |set, dim| set.with(resolve_dim(dim, rank)?))
    }

    /// Every dimension if this set is empty: how `sum` reads a missing or empty list.
    #[must_use]
    pub fn or_all(self) -> Self {
        if self == Self::NONE { Self::ALL } else { self }
    }

    /// Whether `dim` is in the set.
    #[inline]
    pub fn contains(self, dim: usize) -> bool {
        dim < 32 && self.0 >> dim & 1 != 0
    }

    pub(crate) fn with(self, dim: usize) -> Result<Self> {
        Error::RankTooLarge.unless(dim < 32)?;
        Error::RepeatedDim.unless(!self.contains(dim))?;
        Ok(Self(self.0 | 1 << dim))
    }

    /// Fails if the set was made for a tensor of greater rank.
    pub(crate) fn check(self, rank: usize) -> Result<()> {
        let needed = (u32::BITS - self.0.leading_zeros()) as usize;
        Error::DimOutOfRange.unless(self == Self::ALL || needed <= rank.max(1))
    }
}
