//! The order of a tensor's dimensions in memory.

use core::ops::Deref;

use super::MAX_RANK;
use crate::{Error, Result};

/// Dimensions from the outermost in memory to the innermost; it dereferences to `[u8]`.
///
/// Holding one proves that it is a permutation of at most [`MAX_RANK`] dimensions. Dimensions of
/// size 1 can stand anywhere, so two different orders may describe the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct DimOrder<'a>(&'a [u8]);

impl<'a> DimOrder<'a> {
    /// NCHW sizes stored as NHWC.
    pub const CHANNELS_LAST: Self = Self(&[0, 2, 3, 1]);

    /// Checks that `order` is a permutation.
    pub fn new(order: &'a [u8]) -> Result<Self> {
        Error::RankTooLarge.unless(order.len() <= MAX_RANK)?;
        let seen = order.iter().fold(0u32, |seen, &dim| seen | 1 << dim.min(31));
        Error::InvalidDimOrder.unless(seen == (1 << order.len()) - 1)?;
        Ok(Self(order))
    }

    /// Row-major order.
    pub fn contiguous(rank: usize) -> Result<Self> {
        const DIMS: &[u8; MAX_RANK] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        DIMS.get(..rank).map(Self).ok_or(Error::RankTooLarge)
    }

    /// The dimensions, outermost first.
    #[inline]
    pub fn as_slice(self) -> &'a [u8] {
        self.0
    }
}

impl Deref for DimOrder<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_permutations_pass() {
        for order in [&[][..], &[0], &[2, 0, 1]] {
            assert_eq!(DimOrder::new(order).as_deref(), Ok(order));
        }
        for order in [&[1][..], &[0, 0], &[0, 2], &[255, 0], &[32, 1]] {
            assert_eq!(DimOrder::new(order), Err(Error::InvalidDimOrder));
        }
    }
}
