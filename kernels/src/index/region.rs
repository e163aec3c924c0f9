//! Boxes of coordinates: the part of a tensor that an operation reads or writes.

use core::ops::Range;

use crate::tensor::{Layout, MAX_RANK, Shape};
use crate::{Error, Result};

/// A half-open range of positions along each dimension. It is empty if any range is.
///
/// ```
/// use rushlight_kernels::index::Region;
///
/// let rows = Region::new([1..3, 0..8])?;
/// let shared = rows.intersection(&Region::new([2..5, 4..6])?)?;
/// assert_eq!(shared, Region::new([2..3, 4..6])?);
/// assert_eq!(*shared.shape()?, [1, 2]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Region(heapless::Vec<Range<usize>, MAX_RANK>);

impl Region {
    /// A region with one range a dimension. Every range without positions becomes `0..0`.
    pub fn new(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let mut region = Self(heapless::Vec::new());
        for range in ranges {
            let range = if range.is_empty() { 0..0 } else { range };
            region.0.push(range).map_err(|_| Error::RankTooLarge)?;
        }
        Ok(region)
    }

    /// All of a tensor.
    pub fn whole(shape: &[usize]) -> Result<Self> {
        Self::new(shape.iter().map(|&size| 0..size))
    }

    /// The range along each dimension.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    /// The length of each range.
    pub fn shape(&self) -> Result<Shape> {
        Shape::from_sizes(self.0.iter().map(Range::len))
    }

    /// Whether the region holds no element.
    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    /// Whether the element at `coordinates` lies in the region.
    pub fn contains(&self, coordinates: &[usize]) -> bool {
        self.0.len() == coordinates.len()
            && self.0.iter().zip(coordinates).all(|(range, at)| range.contains(at))
    }

    /// The elements in both regions, which have the same rank.
    pub fn intersection(&self, other: &Self) -> Result<Self> {
        Error::ShapeMismatch.unless(self.0.len() == other.0.len())?;
        Self::new(self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)))
    }

    /// Where the region's elements lie in a tensor that has `layout`.
    pub fn layout(&self, layout: &Layout) -> Result<Layout> {
        self.check_inside(layout.shape())?;
        self.0.iter().enumerate().try_fold(layout.clone(), |layout, (dim, range)| {
            layout.narrow(dim, range.start, range.len(), 1)
        })
    }

    pub(super) fn check_inside(&self, shape: &[usize]) -> Result<()> {
        Error::ShapeMismatch.unless(self.0.len() == shape.len())?;
        Error::IndexOutOfRange.unless(self.0.iter().zip(shape).all(|(r, &size)| r.end <= size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_selects_part_of_a_layout() {
        let layout = Layout::contiguous(&[4, 5]).unwrap();
        let part = Region::new([1..3, 2..5]).unwrap().layout(&layout).unwrap();
        assert_eq!((&part.shape()[..], part.offset()), (&[2, 3][..], 7));
        assert_eq!(Region::new([0..5, 0..1]).unwrap().layout(&layout), Err(Error::IndexOutOfRange));
        assert_eq!(Region::whole(&[4]).unwrap().layout(&layout), Err(Error::ShapeMismatch));
    }

    #[test]
    fn disjoint_regions_share_nothing_and_a_scalar_is_not_empty() {
        let (a, b) = (Region::new([0..2, 0..2]).unwrap(), Region::new([3..4, 0..2]).unwrap());
        assert!(a.intersection(&b).unwrap().is_empty());
        assert!(!Region::whole(&[]).unwrap().is_empty());
    }
}
