//! A layout of fixed rank, for kernels that index by coordinates.

use crate::index::advance;
use crate::tensor::Layout;
use crate::{Error, Result};

/// The sizes, strides and offset of a layout with `N` dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Axes<const N: usize> {
    pub sizes: [usize; N],
    pub strides: [isize; N],
    pub offset: usize,
}

/// Batch, channels, height and width.
pub type Image = Axes<4>;

impl<const N: usize> Axes<N> {
    /// `layout`, with as many dimensions of size 1 as it lacks inserted before dimension `pad`.
    pub fn new(layout: &Layout, pad: usize) -> Result<Self> {
        let missing = N.checked_sub(layout.rank()).ok_or(Error::ShapeMismatch)?;
        let mut axes = Self { sizes: [1; N], strides: [0; N], offset: layout.offset() };
        for (dim, (size, stride)) in layout.axes().enumerate() {
            let dim = if dim < pad { dim } else { dim + missing };
            (axes.sizes[dim % N], axes.strides[dim % N]) = (size, stride);
        }
        Ok(axes)
    }

    #[inline]
    pub fn at(&self, coordinates: [usize; N]) -> usize {
        (0..N).fold(self.offset, |offset, dim| advance(offset, self.strides[dim], coordinates[dim]))
    }

    pub fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }
}

impl Image {
    /// How far position `(y, x)` lies from the start of its plane.
    #[inline(always)]
    pub fn pixel(&self, y: usize, x: usize) -> usize {
        advance(advance(0, self.strides[2], y), self.strides[3], x)
    }

    /// Where each channel of each batch starts.
    #[inline]
    pub fn planes(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let Self { sizes: [batches, channels, ..], strides: [batch, channel, ..], offset } = *self;
        (0..batches).flat_map(move |n| {
            (0..channels).map(move |c| advance(advance(offset, batch, n), channel, c))
        })
    }

    /// Every `(y, x)`, unless there is no element.
    pub fn positions(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        positions([if self.is_empty() { 0 } else { self.sizes[2] }, self.sizes[3]])
    }
}

/// All coordinates below `sizes`, in row-major order.
pub fn positions<const N: usize>(sizes: [usize; N]) -> impl Iterator<Item = [usize; N]> + Clone {
    core::iter::successors((!sizes.contains(&0)).then_some([0; N]), move |at| {
        let mut next = *at;
        for dim in (0..N).rev() {
            next[dim] += 1;
            if next[dim] < sizes[dim] {
                return Some(next);
            }
            next[dim] = 0;
        }
        None
    })
}
