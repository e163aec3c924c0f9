//! The sizes of a tensor's dimensions.

use core::ops::Deref;

use crate::{Error, Result};

/// The most dimensions that a tensor can have, as in ExecuTorch.
pub const MAX_RANK: usize = 16;

/// The sizes of a tensor's dimensions; it dereferences to `[usize]`.
///
/// Holding one proves that there are at most [`MAX_RANK`], and that the product of the sizes other
/// than zero fits an `isize`, so no product of some of them overflows. The default is a scalar's.
#[derive(Clone, Debug, Default, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape(heapless::Vec<usize, MAX_RANK>);

impl Shape {
    /// A shape with these sizes.
    pub fn new(sizes: &[usize]) -> Result<Self> {
        Self::from_sizes(sizes.iter().copied())
    }

    /// A shape with the sizes that an iterator yields.
    pub fn from_sizes(sizes: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut shape = Self::default();
        for size in sizes {
            shape.0.push(size).map_err(|_| Error::RankTooLarge)?;
        }
        shape.check()?;
        Ok(shape)
    }

    /// Takes the sizes of a program's tensor. After an error, it must be given others or dropped.
    #[inline]
    pub(super) fn set(&mut self, sizes: &[u32]) -> Result<()> {
        self.0.clear();
        let mut product = 1usize;
        for &size in sizes {
            self.0.push(size as usize).map_err(|_| Error::RankTooLarge)?;
            product = product.saturating_mul((size as usize).max(1));
        }
        Error::SizeOverflow.unless(product <= isize::MAX as usize)
    }

    /// Takes the sizes of `other`, and copies only as many as there are.
    #[inline]
    pub(crate) fn assign(&mut self, other: &Self) {
        self.0.clear();
        other.iter().for_each(|&size| _ = self.0.push(size));
    }

    /// Lowers the size of `dim` in place.
    #[inline]
    pub(crate) fn shrink(&mut self, dim: usize, size: usize) -> Result<()> {
        let slot = self.0.get_mut(dim).ok_or(Error::DimOutOfRange)?;
        *slot = size.min(*slot);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let product =
            self.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
        Error::SizeOverflow.unless(product.is_some_and(|product| product <= isize::MAX as usize))
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements; 1 for a scalar.
    #[inline]
    pub fn numel(&self) -> usize {
        self.iter().product()
    }

    /// The size of dimension `dim`.
    #[inline]
    pub fn size(&self, dim: usize) -> Result<usize> {
        self.get(dim).copied().ok_or(Error::DimOutOfRange)
    }

    /// The sizes, if there are exactly `N`.
    #[inline]
    pub fn sizes<const N: usize>(&self) -> Result<[usize; N]> {
        self.0.as_slice().try_into().map_err(|_| Error::ShapeMismatch)
    }

    /// This shape with another size for `dim`.
    pub fn with_size(&self, dim: usize, size: usize) -> Result<Self> {
        let mut shape = self.clone();
        *shape.0.get_mut(dim).ok_or(Error::DimOutOfRange)? = size;
        shape.check()?;
        Ok(shape)
    }

    /// This shape with a new dimension before `dim`.
    pub fn with_dim(&self, dim: usize, size: usize) -> Result<Self> {
        let (before, after) = self.split_at_checked(dim).ok_or(Error::DimOutOfRange)?;
        Self::from_sizes(before.iter().chain([&size]).chain(after).copied())
    }

    /// This shape without dimension `dim`.
    pub fn without_dim(&self, dim: usize) -> Result<Self> {
        self.size(dim)?;
        Self::from_sizes(self.iter().enumerate().filter(|&(d, _)| d != dim).map(|(_, &size)| size))
    }
}

// A call of `memcmp` costs firmware several times this loop.
impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank() && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

/// Turns a dimension number that may count from the end into an index.
///
/// As in PyTorch, a scalar takes 0 and -1, and both give 0.
///
/// ```
/// use rushlight_kernels::{Error, tensor::resolve_dim};
/// assert_eq!(resolve_dim(-1, 3), Ok(2));
/// assert_eq!(resolve_dim(-1, 0), Ok(0));
/// assert_eq!(resolve_dim(3, 3), Err(Error::DimOutOfRange));
/// ```
pub fn resolve_dim(dim: i64, rank: usize) -> Result<usize> {
    let rank = rank.max(1);
    let dim = if dim < 0 { dim.wrapping_add(rank as i64) } else { dim };
    usize::try_from(dim).ok().filter(|&dim| dim < rank).ok_or(Error::DimOutOfRange)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_enforced() {
        assert_eq!(Shape::new(&[1; 17]), Err(Error::RankTooLarge));
        assert_eq!(Shape::new(&[usize::MAX / 2, 2]), Err(Error::SizeOverflow));
        assert_eq!(Shape::new(&[0, usize::MAX / 2, 3]), Err(Error::SizeOverflow));
        assert_eq!(Shape::default().numel(), 1);
    }

    #[test]
    fn dimensions_are_added_changed_and_removed() {
        let shape = Shape::new(&[2, 3]).unwrap();
        assert_eq!(*shape.with_dim(2, 5).unwrap(), [2, 3, 5]);
        assert_eq!(*shape.with_size(0, 7).unwrap(), [7, 3]);
        assert_eq!(*shape.without_dim(0).unwrap(), [3]);
        assert_eq!(shape.without_dim(2), Err(Error::DimOutOfRange));
    }
}
