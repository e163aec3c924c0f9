//! One output of a call. Whatever shape an operator gives it fits the bytes that were planned.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::tensor::{
    DType, Element, MAX_RANK, TensorMut, TensorSlot, cast_elements_mut,
};

use super::Result;
use crate::value::copy_prefix;
use crate::{ErrorKind, FULL, TensorInfo};

enum Sizes<'a> {
    Fixed(&'a [u32]),
    Dynamic(&'a mut [u32]),
}

/// An output of a call. Its dtype, rank and dim order are the program's; the operator gives it
/// its shape, which for a static output only checks the program's.
pub struct Output<'a> {
    dtype: DType,
    sizes: Sizes<'a>,
    dim_order: &'a [u8],
    /// The most bytes that its shape may cover.
    capacity: usize,
    pub(super) bytes: &'a mut [u8],
}

impl<'a> Output<'a> {
    #[inline(always)]
    pub(crate) fn new(
        now: TensorInfo<'a>,
        staged: Option<&'a mut [u32]>,
        capacity: usize,
        bytes: &'a mut [u8],
    ) -> Self {
        let sizes = staged.map_or(Sizes::Fixed(now.sizes), |staged| {
            copy_prefix(staged, now.sizes);
            Sizes::Dynamic(staged)
        });
        Self { dtype: now.dtype, sizes, dim_order: now.dim_order, capacity, bytes }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn dim_order(&self) -> &'a [u8] {
        self.dim_order
    }

    /// The dtype, current sizes and dim order.
    #[inline]
    pub fn info(&self) -> TensorInfo<'_> {
        let sizes = match &self.sizes {
            Sizes::Fixed(sizes) => *sizes,
            Sizes::Dynamic(sizes) => &**sizes,
        };
        TensorInfo { dtype: self.dtype, sizes, dim_order: self.dim_order }
    }

    /// Gives the output these sizes. Its bytes stay as they are.
    pub fn set_sizes(&mut self, sizes: &[u32]) -> Result<()> {
        match &mut self.sizes {
            Sizes::Fixed(fixed) => KernelError::OutputShape.unless(*fixed == sizes)?,
            Sizes::Dynamic(_) if !FULL => return Err(ErrorKind::NotPlain),
            Sizes::Dynamic(current) => {
                KernelError::OutputShape.unless(current.len() == sizes.len())?;
                let resized = TensorInfo::with_dim_order(self.dtype, sizes, self.dim_order)?;
                KernelError::OutputTooSmall.unless(resized.byte_len() <= self.capacity)?;
                copy_prefix(current, sizes);
            }
        }
        Ok(())
    }

    /// As [`set_sizes`](Self::set_sizes), with a shape as the kernels give it.
    pub fn resize(&mut self, shape: &[usize]) -> Result<()> {
        if let Sizes::Fixed(fixed) = self.sizes {
            let same = fixed.iter().zip(shape).all(|(&size, &wide)| size as usize == wide);
            return Ok(KernelError::OutputShape.unless(same && fixed.len() == shape.len())?);
        }
        let mut sizes = [0; MAX_RANK];
        for (size, &wide) in sizes.iter_mut().zip(shape) {
            *size = wide.try_into().map_err(|_| KernelError::OutputTooSmall)?;
        }
        self.set_sizes(sizes.get(..shape.len()).ok_or(KernelError::RankTooLarge)?)
    }

    /// The output with its current shape.
    pub fn tensor(&mut self) -> Result<TensorMut<'_>> {
        let layout = self.info().layout()?;
        Ok(TensorMut::from_bytes(self.dtype, self.bytes, layout)?)
    }

    /// The output, resized to `shape`.
    pub fn into_tensor(self, shape: &[usize]) -> Result<TensorMut<'a>> {
        let mut slot = TensorSlot::default();
        self.into_slot(shape, &mut slot)?;
        slot.into_inner().ok_or(ErrorKind::ArgumentKind)
    }

    /// As [`into_tensor`](Self::into_tensor), made in `slot` so that it is never moved.
    pub(crate) fn into_slot<'s>(
        mut self,
        shape: &[usize],
        slot: &'s mut TensorSlot<TensorMut<'a>>,
    ) -> Result<&'s mut TensorMut<'a>> {
        self.resize(shape)?;
        let bytes = core::mem::take(&mut self.bytes);
        Ok(slot.lend_mut(self.dtype, bytes, (self.info().sizes, self.dim_order))?)
    }

    /// All of its memory, up to its upper bound: for a result whose size is known only afterwards.
    #[inline]
    pub fn storage(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// The bytes of its current shape, in memory order.
    pub fn into_bytes(self) -> &'a mut [u8] {
        let len = self.info().byte_len();
        self.bytes.get_mut(..len).unwrap_or_default()
    }

    /// The elements of its current shape in memory order, if the dtype is `T`'s.
    pub fn into_data<T: Element>(self) -> Result<&'a mut [T]> {
        KernelError::DtypeMismatch.unless(self.dtype == T::DTYPE)?;
        Ok(cast_elements_mut(self.into_bytes())?)
    }
}
