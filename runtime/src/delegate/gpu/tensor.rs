//! Tensors in device memory.
//!
//! Shaders address 32-bit words, so an element of one or two bytes is widened to a word there. No
//! two threads then share a word, and nothing needs an atomic.

use std::cmp::Reverse;

use rushlight_kernels::tensor::{DType, DimOrder, Layout};

use super::buffers::Buffer;
use super::stream::{DECLINED, Stream};
use crate::ops::Result;

/// Bytes in a word.
pub const WORD: usize = 4;

/// A layout over a buffer, which does not change once the kernel that made it has written it.
#[derive(Clone)]
pub struct Tensor {
    pub buffer: Buffer,
    pub dtype: DType,
    pub layout: Layout,
}

/// What an operator gives for one of its outputs.
pub enum Output {
    Tensor(Tensor),
    /// `U32` numbers for an `I64` output. They stay so until something reads them, which halves what
    /// indices and counts take to write and to download.
    LowWords(Tensor),
}

impl From<Tensor> for Output {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl Tensor {
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The offset of the first element, as a shader takes it.
    pub fn offset(&self) -> u32 {
        self.layout.offset() as u32
    }

    /// Words in an element.
    pub fn words(&self) -> usize {
        self.dtype.width().div_ceil(WORD)
    }

    /// The same memory under a layout that is derived from this one's.
    pub fn view(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), dtype: self.dtype, layout }
    }

    /// The same elements in row-major order under another shape. They must lie in that order.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let dense = Layout::contiguous(shape)?;
        DECLINED.unless(self.layout.is_contiguous() && dense.numel() == self.numel())?;
        Ok(self.view(Layout::from_axes(dense.axes(), self.layout.offset())?))
    }

    /// The dimensions from the greatest stride to the least.
    pub fn dim_order(&self) -> Vec<u8> {
        let mut order: Vec<u8> = (0..self.rank() as u8).collect();
        order.sort_by_key(|&dim| Reverse(self.layout.strides()[dim as usize].unsigned_abs()));
        order
    }
}

impl Stream {
    /// A row-major tensor that holds anything.
    pub fn tensor(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        self.tensor_in(dtype, shape, &DimOrder::contiguous(shape.len())?)
    }

    /// As [`tensor`](Self::tensor), in a dim order.
    pub fn tensor_in(&self, dtype: DType, shape: &[usize], order: &[u8]) -> Result<Tensor> {
        let layout = Layout::with_dim_order(shape, DimOrder::new(order)?)?;
        let buffer = self.allocate(layout.numel().saturating_mul(dtype.width().max(WORD)))?;
        Ok(Tensor { buffer, dtype, layout })
    }

    /// The buffer to bind for a tensor that a shader reads if there is one.
    pub fn buffer_of<'a>(&'a self, tensor: Option<&'a Tensor>) -> &'a Buffer {
        tensor.map_or(self.placeholder(), |tensor| &tensor.buffer)
    }

    /// A vector of words that holds anything.
    pub fn words(&self, len: usize) -> Result<Tensor> {
        self.tensor(DType::U32, &[len])
    }

    /// As [`words`](Self::words), but empty unless it is `wanted`. A shader needs a buffer either way.
    pub fn words_if(&self, wanted: bool, len: usize) -> Result<Tensor> {
        self.words(if wanted { len } else { 0 })
    }
}
