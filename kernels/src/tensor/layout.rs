//! Where each element of a tensor lies.

use super::{DimOrder, MAX_RANK, Shape};
use crate::{Error, Result};

/// A shape, a stride for each dimension and the offset of the first element, all in elements.
///
/// Holding one proves that every element's offset lies in `0..extent()`. Strides may be zero (a
/// broadcast) or negative (a flip), so two elements can share an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Layout {
    shape: Shape,
    strides: [isize; MAX_RANK],
    offset: usize,
    extent: usize,
}

impl Layout {
    /// A dense row-major layout.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        Self::with_dim_order(shape, DimOrder::contiguous(shape.len())?)
    }

    /// A dense layout in any dim order.
    pub fn with_dim_order(shape: &[usize], order: DimOrder<'_>) -> Result<Self> {
        Self::dense(Shape::new(shape)?, order)
    }

    #[doc(hidden)]
    pub fn dense(shape: Shape, order: DimOrder<'_>) -> Result<Self> {
        Error::InvalidDimOrder.unless(order.len() == shape.rank())?;
        let mut layout = Self { extent: shape.numel(), shape, strides: [0; MAX_RANK], offset: 0 };
        let mut stride = 1;
        for &dim in order.iter().rev() {
            layout.strides[dim as usize % MAX_RANK] = stride as isize;
            stride *= layout.shape.size(dim as usize)?.max(1);
        }
        Ok(layout)
    }

    /// A scalar's layout.
    #[inline(always)]
    pub(super) fn scalar() -> Self {
        Self { shape: Shape::default(), strides: [0; MAX_RANK], offset: 0, extent: 1 }
    }

    /// Makes a scalar's layout a dense one, in place. After an error it must be dropped.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn spread(&mut self, sizes: &[u32], order: &[u8]) -> Result<()> {
        Error::InvalidDimOrder.unless(self.rank() == 0 && order.len() == sizes.len())?;
        self.shape.set(sizes)?;
        let (mut stride, mut extent) = (1, 1);
        for &dim in order.iter().rev() {
            // No stride of a dense layout is zero, so one that is not shows a repeated dimension.
            let (size, 0) = self.axis(dim as usize)? else { return Err(Error::InvalidDimOrder) };
            self.strides[dim as usize % MAX_RANK] = stride as isize;
            (stride, extent) = (stride * size.max(1), extent * size);
        }
        self.extent = extent;
        Ok(())
    }

    /// Any layout whose elements all have an offset of zero or more.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        Error::ShapeMismatch.unless(shape.len() == strides.len())?;
        Self::from_axes(shape.iter().copied().zip(strides.iter().copied()), offset)
    }

    /// As [`strided`](Self::strided), from each dimension's size and stride.
    #[doc(hidden)]
    pub fn from_axes(
        axes: impl IntoIterator<Item = (usize, isize)>,
        offset: usize,
    ) -> Result<Self> {
        let mut strides = [0; MAX_RANK];
        let mut slots = strides.iter_mut();
        let shape = Shape::from_sizes(axes.into_iter().map(|(size, stride)| {
            slots.next().into_iter().for_each(|slot| *slot = stride);
            size
        }))?;
        let mut layout = Self { shape, strides, offset, extent: 0 };
        layout.measure()?;
        Ok(layout)
    }

    fn measure(&mut self) -> Result<()> {
        if self.numel() == 0 {
            (self.offset, self.extent) = (0, 0);
            return Ok(());
        }
        let (mut first, mut last) = (self.offset, self.offset);
        for (size, stride) in self.axes() {
            let reach = (size - 1).checked_mul(stride.unsigned_abs()).ok_or(Error::SizeOverflow)?;
            if stride < 0 {
                first = first.checked_sub(reach).ok_or(Error::IndexOutOfRange)?;
            } else {
                last = last.saturating_add(reach);
            }
        }
        Error::SizeOverflow.unless(last < isize::MAX as usize)?;
        self.extent = last + 1;
        Ok(())
    }

    /// The sizes of the dimensions.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The distance between neighbours along each dimension.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.strides.get(..self.rank()).unwrap_or_default()
    }

    /// The size and stride of each dimension.
    #[inline]
    pub fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The size and stride of dimension `dim`.
    #[inline]
    pub fn axis(&self, dim: usize) -> Result<(usize, isize)> {
        Ok((self.shape.size(dim)?, self.strides[dim % MAX_RANK]))
    }

    /// The offset of the element whose coordinates are all zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// How many elements a buffer needs to hold this layout.
    #[inline]
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.numel()
    }

    /// The offset of the element at `coordinates`.
    pub fn offset_of(&self, coordinates: &[usize]) -> Result<usize> {
        Error::ShapeMismatch.unless(coordinates.len() == self.rank())?;
        self.axes().zip(coordinates).try_fold(self.offset, |offset, ((size, stride), &at)| {
            Error::IndexOutOfRange.unless(at < size)?;
            Ok(offset.wrapping_add_signed(stride.wrapping_mul(at as isize)))
        })
    }

    /// Whether the elements follow each other from [`offset`](Self::offset) in row-major order.
    pub fn is_contiguous(&self) -> bool {
        DimOrder::contiguous(self.rank()).is_ok_and(|order| self.has_dim_order(order))
    }

    /// Whether the elements follow each other from [`offset`](Self::offset) in this dim order.
    pub fn has_dim_order(&self, order: DimOrder<'_>) -> bool {
        let mut expected = 1;
        let dense = order.iter().rev().all(|&dim| {
            let (size, stride) = self.axis(dim as usize).unwrap_or_default();
            let next = size == 1 || stride == expected as isize;
            expected *= size;
            next
        });
        order.len() == self.rank() && (dense || self.extent == 0)
    }

    /// The same elements, where dimension `i` is this layout's `dims[i]`.
    pub fn permute(&self, dims: DimOrder<'_>) -> Result<Self> {
        Error::ShapeMismatch.unless(dims.len() == self.rank())?;
        Self::from_axes(
            dims.iter().map(|&dim| self.axis(dim as usize).unwrap_or_default()),
            self.offset,
        )
    }

    /// The same elements with two dimensions swapped.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        let (axis_a, axis_b) = (self.axis(a)?, self.axis(b)?);
        let swap = |(dim, axis)| match dim {
            _ if dim == a => axis_b,
            _ if dim == b => axis_a,
            _ => axis,
        };
        Self::from_axes(self.axes().enumerate().map(swap), self.offset)
    }

    /// `len` positions along `dim`, from `start` in steps of `step`, which may be negative.
    pub fn narrow(&self, dim: usize, start: usize, len: usize, step: isize) -> Result<Self> {
        let (size, stride) = self.axis(dim)?;
        if let Some(steps) = len.checked_sub(1) {
            let reach = isize::try_from(steps).ok().and_then(|steps| steps.checked_mul(step));
            let last = reach.and_then(|reach| start.checked_add_signed(reach));
            Error::IndexOutOfRange.unless(start < size && last.is_some_and(|last| last < size))?;
        }
        let mut layout = self.clone();
        layout.shape = self.shape.with_size(dim, len)?;
        layout.offset = self.offset.wrapping_add_signed(stride.wrapping_mul(start as isize));
        layout.strides[dim % MAX_RANK] = if len > 1 { stride.wrapping_mul(step) } else { stride };
        layout.measure()?;
        Ok(layout)
    }

    /// Position `index` along `dim`, without that dimension.
    pub fn select(&self, dim: usize, index: usize) -> Result<Self> {
        let offset = self.narrow(dim, index, 1, 1)?.offset;
        Self::from_axes(
            self.axes().enumerate().filter(|&(d, _)| d != dim).map(|(_, axis)| axis),
            offset,
        )
    }

    /// The same elements with a new dimension of size 1 before `dim`.
    pub fn unsqueeze(&self, dim: usize) -> Result<Self> {
        Error::DimOutOfRange.unless(dim <= self.rank())?;
        Self::from_axes(
            self.axes().take(dim).chain([(1, 0)]).chain(self.axes().skip(dim)),
            self.offset,
        )
    }

    /// The elements repeated to fill `shape` by PyTorch's broadcasting rule, with zero strides.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let added = shape.len().checked_sub(self.rank()).ok_or(Error::ShapeMismatch)?;
        let mut layout = Self { shape: Shape::new(shape)?, strides: [0; MAX_RANK], ..*self };
        let targets = shape.iter().zip(&mut layout.strides).skip(added);
        for ((&target, slot), (size, stride)) in targets.zip(self.axes()) {
            Error::ShapeMismatch.unless(size == target || size == 1)?;
            *slot = if size == target { stride } else { 0 };
        }
        if layout.numel() == 0 {
            (layout.offset, layout.extent) = (0, 0);
        }
        Ok(layout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dim_orders_give_strides() {
        let layout = Layout::with_dim_order(&[2, 3, 4, 5], DimOrder::CHANNELS_LAST).unwrap();
        assert_eq!((layout.strides(), layout.extent()), (&[60, 1, 15, 3][..], 120));
        assert!(!layout.is_contiguous());
        assert!(layout.permute(DimOrder::CHANNELS_LAST).unwrap().is_contiguous());
    }

    #[test]
    fn dimensions_of_size_one_fit_any_order() {
        let weight =
            Layout::with_dim_order(&[8, 1, 3, 3], DimOrder::new(&[0, 2, 1, 3]).unwrap()).unwrap();
        assert!(weight.has_dim_order(DimOrder::CHANNELS_LAST) && weight.is_contiguous());
    }

    #[test]
    fn narrowing_stays_inside() {
        let layout = Layout::contiguous(&[4, 5]).unwrap();
        let flipped = layout.narrow(1, 4, 3, -2).unwrap();
        assert_eq!((flipped.offset(), flipped.strides(), flipped.extent()), (4, &[5, -2][..], 20));
        assert_eq!(layout.narrow(1, 4, 4, -2), Err(Error::IndexOutOfRange));
        assert_eq!(layout.narrow(0, 0, 2, isize::MAX), Err(Error::IndexOutOfRange));
        assert_eq!(layout.narrow(0, 9, 0, 1).unwrap().extent(), 0);
        assert_eq!(layout.select(0, 2).unwrap().offset_of(&[3]), Ok(13));
        assert_eq!(Layout::strided(&[3], &[-1], 1), Err(Error::IndexOutOfRange));
    }

    #[test]
    fn broadcasts_use_zero_strides() {
        let column = Layout::contiguous(&[3, 1]).unwrap();
        assert_eq!(column.broadcast_to(&[2, 3, 4]).unwrap().strides(), [0, 1, 0]);
        assert_eq!(column.broadcast_to(&[3, 0]).unwrap().extent(), 0);
        assert_eq!(column.broadcast_to(&[2, 4]), Err(Error::ShapeMismatch));
    }
}
