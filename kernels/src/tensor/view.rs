//! Tensors whose element type is known at compile time.

use super::runs::Runs;
use super::{Layout, Shape};
use crate::{Error, Result};

/// A tensor of `T` over a borrowed slice.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct View<'a, T> {
    data: &'a [T],
    layout: Layout,
}

impl<'a, T: Copy> View<'a, T> {
    /// A row-major tensor over the start of `data`.
    pub fn new(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::with_layout(data, Layout::contiguous(shape)?)
    }

    /// A tensor with any layout that fits in `data`.
    #[inline]
    pub fn with_layout(data: &'a [T], layout: Layout) -> Result<Self> {
        Ok(Self { data: data.get(..layout.extent()).ok_or(Error::BufferTooSmall)?, layout })
    }

    /// The memory that the layout's offsets index.
    #[inline]
    pub fn data(&self) -> &'a [T] {
        self.data
    }

    /// Where each element lies.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The sizes of the dimensions.
    #[inline]
    pub fn shape(&self) -> &Shape {
        self.layout.shape()
    }

    /// The element at `coordinates`.
    pub fn get(&self, coordinates: &[usize]) -> Result<T> {
        self.data.get(self.layout.offset_of(coordinates)?).copied().ok_or(Error::IndexOutOfRange)
    }

    /// The elements in row-major order, whatever the layout.
    pub fn iter(&self) -> impl Iterator<Item = T> + Clone + use<'a, T> {
        let data = self.data;
        Runs::offsets(&self.layout).map_while(move |offset| data.get(offset).copied())
    }
}

/// A tensor of `T` over a mutably borrowed slice: the output of a kernel.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ViewMut<'a, T> {
    data: &'a mut [T],
    layout: Layout,
}

impl<'a, T: Copy> ViewMut<'a, T> {
    /// A row-major tensor over the start of `data`.
    pub fn new(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::with_layout(data, Layout::contiguous(shape)?)
    }

    /// A tensor with any layout that fits in `data`.
    #[inline]
    pub fn with_layout(data: &'a mut [T], layout: Layout) -> Result<Self> {
        Ok(Self { data: data.get_mut(..layout.extent()).ok_or(Error::BufferTooSmall)?, layout })
    }

    /// The memory, and the layout whose offsets index it.
    #[inline]
    pub fn parts(&mut self) -> (&mut [T], &Layout) {
        (self.data, &self.layout)
    }

    /// Where each element lies.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The sizes of the dimensions.
    #[inline]
    pub fn shape(&self) -> &Shape {
        self.layout.shape()
    }

    /// Writes `values` to the elements in row-major order, as far as both go.
    pub fn fill_from(&mut self, values: impl IntoIterator<Item = T>) {
        for (offset, value) in Runs::offsets(&self.layout).zip(values) {
            self.data.get_mut(offset).into_iter().for_each(|slot| *slot = value);
        }
    }

    /// The same tensor, read-only.
    pub fn as_view(&self) -> View<'_, T> {
        View { data: self.data, layout: self.layout.clone() }
    }
}
