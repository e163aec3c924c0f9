//! Tensors whose element type is known only at run time.

use bytemuck::Pod;

use super::{DType, Element, Layout, Shape, View, ViewMut};
use crate::{Error, Result};

/// The whole elements in `bytes`. An empty slice needs no alignment.
#[inline]
pub fn cast_elements<T: Pod>(bytes: &[u8]) -> Result<&[T]> {
    match bytes.get(..bytes.len() - bytes.len() % size_of::<T>()) {
        Some([]) | None => Ok(&[]),
        Some(whole) => bytemuck::try_cast_slice(whole).map_err(|_| Error::Misaligned),
    }
}

/// As [`cast_elements`], mutably.
#[inline]
pub fn cast_elements_mut<T: Pod>(bytes: &mut [u8]) -> Result<&mut [T]> {
    let len = bytes.len() - bytes.len() % size_of::<T>();
    match bytes.get_mut(..len) {
        Some([]) | None => Ok(&mut []),
        Some(whole) => bytemuck::try_cast_slice_mut(whole).map_err(|_| Error::Misaligned),
    }
}

/// How many of `bytes` a tensor covers, if they are enough and aligned.
fn covered(dtype: DType, bytes: &[u8], layout: &Layout) -> Result<usize> {
    let len = layout.extent().saturating_mul(dtype.width());
    Error::BufferTooSmall.unless(len <= bytes.len())?;
    Error::Misaligned.unless(len == 0 || bytes.as_ptr().addr() & (dtype.alignment() - 1) == 0)?;
    Ok(len)
}

/// The place where a dense tensor of a program is made, and stays while a kernel uses it.
///
/// A tensor has more than 150 bytes. Firmware takes longer to move one out of a `Result` than to
/// make it, so the operators that are often small borrow theirs from one of these.
#[derive(Debug)]
pub struct TensorSlot<T>(Option<T>);

impl<T> TensorSlot<T> {
    /// Moves out the tensor that was last lent without an error.
    #[inline(always)]
    pub fn into_inner(self) -> Option<T> {
        self.0
    }
}

impl<T> Default for TensorSlot<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(None)
    }
}

impl<'a> TensorSlot<Tensor<'a>> {
    /// The tensor with these sizes and this dim order over `bytes`.
    #[inline(never)]
    pub fn lend(
        &mut self,
        dtype: DType,
        bytes: &'a [u8],
        (sizes, order): (&[u32], &[u8]),
    ) -> Result<&Tensor<'a>> {
        let tensor = self.0.insert(Tensor { dtype, bytes, layout: Layout::scalar() });
        tensor.layout.spread(sizes, order)?;
        tensor.bytes = bytes.get(..covered(dtype, bytes, &tensor.layout)?).unwrap_or_default();
        Ok(tensor)
    }
}

impl<'a> TensorSlot<TensorMut<'a>> {
    /// The output with these sizes and this dim order over `bytes`.
    #[inline(never)]
    pub fn lend_mut(
        &mut self,
        dtype: DType,
        bytes: &'a mut [u8],
        (sizes, order): (&[u32], &[u8]),
    ) -> Result<&mut TensorMut<'a>> {
        let tensor = self.0.insert(TensorMut { dtype, bytes: &mut [], layout: Layout::scalar() });
        tensor.layout.spread(sizes, order)?;
        let len = covered(dtype, bytes, &tensor.layout)?;
        tensor.bytes = bytes.get_mut(..len).unwrap_or_default();
        Ok(tensor)
    }
}

/// A tensor of any dtype over borrowed bytes. Every [`View`] converts into one.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tensor<'a> {
    dtype: DType,
    bytes: &'a [u8],
    layout: Layout,
}

impl<'a> Tensor<'a> {
    /// A row-major tensor over the start of `data`.
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        View::new(data, shape).map(Self::from)
    }

    /// A tensor over `bytes`, which must be aligned for `dtype`.
    pub fn from_bytes(dtype: DType, bytes: &'a [u8], layout: Layout) -> Result<Self> {
        let bytes = bytes.get(..covered(dtype, bytes, &layout)?).unwrap_or_default();
        Ok(Self { dtype, bytes, layout })
    }

    /// Another layout over this tensor's memory.
    pub fn with_layout(&self, layout: Layout) -> Result<Self> {
        Self::from_bytes(self.dtype, self.bytes, layout)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The memory that the layout's offsets index.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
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

    /// The memory as elements, if the dtype is `T`'s.
    #[inline]
    pub fn data<T: Element>(&self) -> Result<&'a [T]> {
        Error::DtypeMismatch.unless(self.dtype == T::DTYPE)?;
        cast_elements(self.bytes)
    }

    /// The typed tensor, if the dtype is `T`'s.
    pub fn view<T: Element>(&self) -> Result<View<'a, T>> {
        View::with_layout(self.data()?, self.layout.clone())
    }
}

impl<'a, T: Element> From<View<'a, T>> for Tensor<'a> {
    fn from(view: View<'a, T>) -> Self {
        Self {
            dtype: T::DTYPE,
            bytes: bytemuck::must_cast_slice(view.data()),
            layout: view.layout().clone(),
        }
    }
}

/// A tensor of any dtype over mutably borrowed bytes: the output of a kernel.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TensorMut<'a> {
    dtype: DType,
    bytes: &'a mut [u8],
    layout: Layout,
}

impl<'a> TensorMut<'a> {
    /// A row-major tensor over the start of `data`.
    pub fn new<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, bytemuck::must_cast_slice_mut(data), Layout::contiguous(shape)?)
    }

    /// A tensor over `bytes`, which must be aligned for `dtype`.
    pub fn from_bytes(dtype: DType, bytes: &'a mut [u8], layout: Layout) -> Result<Self> {
        let len = covered(dtype, bytes, &layout)?;
        Ok(Self { dtype, bytes: bytes.get_mut(..len).unwrap_or_default(), layout })
    }

    /// Another layout over this tensor's memory, such as a part of it.
    pub fn with_layout(&mut self, layout: Layout) -> Result<TensorMut<'_>> {
        TensorMut::from_bytes(self.dtype, self.bytes, layout)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The memory, and the layout whose offsets index its elements.
    #[inline]
    pub fn parts(&mut self) -> (&mut [u8], &Layout) {
        (self.bytes, &self.layout)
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

    /// The typed tensor, if the dtype is `T`'s.
    pub fn view_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        Error::DtypeMismatch.unless(self.dtype == T::DTYPE)?;
        ViewMut::with_layout(cast_elements_mut(self.bytes)?, self.layout.clone())
    }

    /// The same tensor, read-only.
    pub fn as_tensor(&self) -> Tensor<'_> {
        Tensor { dtype: self.dtype, bytes: self.bytes, layout: self.layout.clone() }
    }
}

impl<'a, T: Element> From<&'a mut ViewMut<'_, T>> for TensorMut<'a> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        let (data, layout) = view.parts();
        Self { dtype: T::DTYPE, bytes: bytemuck::must_cast_slice_mut(data), layout: layout.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_checked() {
        let words = [0u32; 4];
        let bytes: &[u8] = bytemuck::cast_slice(&words);
        let of =
            |bytes, len| Tensor::from_bytes(DType::F32, bytes, Layout::contiguous(&[len]).unwrap());
        assert_eq!(of(bytes, 5).err(), Some(Error::BufferTooSmall));
        assert_eq!(of(&bytes[1..], 1).err(), Some(Error::Misaligned));
        assert_eq!(of(&bytes[1..], 0).unwrap().data::<f32>(), Ok(&[][..]));
        assert_eq!(of(bytes, 4).unwrap().view::<i32>().err(), Some(Error::DtypeMismatch));
    }
}
