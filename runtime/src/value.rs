//! The values that go into and come out of a method.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::tensor::{
    DType, DimOrder, Element, Layout, Scalar, Shape, Tensor, cast_elements,
};

use crate::ErrorKind;
use crate::error::KindResult as Result;
use crate::limits::MAX_BYTES;

/// The dtype, sizes and dim order of a dense tensor, borrowed from where they are stored.
///
/// Holding one proves that the dim order is a permutation of the dimensions, and that the tensor
/// has at most [`MAX_BYTES`] bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TensorInfo<'a> {
    pub(crate) dtype: DType,
    pub(crate) sizes: &'a [u32],
    pub(crate) dim_order: &'a [u8],
}

impl<'a> TensorInfo<'a> {
    /// A row-major tensor.
    pub fn new(dtype: DType, sizes: &'a [u32]) -> Result<Self> {
        Self::with_dim_order(dtype, sizes, DimOrder::contiguous(sizes.len())?.as_slice())
    }

    /// A tensor whose dimensions lie in memory in `dim_order`, outermost first.
    pub fn with_dim_order(dtype: DType, sizes: &'a [u32], dim_order: &'a [u8]) -> Result<Self> {
        DimOrder::new(dim_order)?;
        KernelError::InvalidDimOrder.unless(sizes.len() == dim_order.len())?;
        let bytes = sizes
            .iter()
            .fold(dtype.width(), |bytes, &size| bytes.saturating_mul(size.max(1) as usize));
        ErrorKind::TooLarge.unless(bytes <= MAX_BYTES)?;
        Ok(Self { dtype, sizes, dim_order })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    #[inline]
    pub fn sizes(&self) -> &'a [u32] {
        self.sizes
    }

    /// The dimensions from the outermost in memory to the innermost.
    #[inline]
    pub fn dim_order(&self) -> &'a [u8] {
        self.dim_order
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// The number of elements.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn numel(&self) -> usize {
        self.sizes.iter().fold(1, |numel, &size| numel.wrapping_mul(size as usize))
    }

    /// The number of bytes.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn byte_len(&self) -> usize {
        self.sizes.iter().fold(self.dtype.width(), |len, &size| len.wrapping_mul(size as usize))
    }

    /// The sizes, as the kernels take them.
    pub fn shape(&self) -> Shape {
        Shape::from_sizes(self.sizes.iter().map(|&size| size as usize)).unwrap_or_default()
    }

    /// The sizes and strides, as the kernels take them.
    pub fn layout(&self) -> Result<Layout> {
        Ok(Layout::dense(self.shape(), DimOrder::new(self.dim_order)?)?)
    }

    /// Whether the elements lie as they would in `dim_order`. Dimensions of size 1 fit anywhere.
    #[inline(never)]
    pub fn has_dim_order(&self, dim_order: &[u8]) -> bool {
        if self.dim_order == dim_order {
            return true;
        }
        let matters = |dim: &&u8| self.sizes.get(**dim as usize) != Some(&1);
        let mut ours = self.dim_order.iter().filter(matters);
        dim_order.len() == self.rank()
            && (dim_order.iter().filter(matters).all(|dim| ours.next() == Some(dim))
                || self.numel() == 0)
    }

    /// Whether this, repeated in memory, broadcasts to `whole`: it lacks only outermost dimensions.
    pub(crate) fn repeats_into(&self, whole: &TensorInfo<'_>) -> bool {
        let mut inner = false;
        self.rank() == whole.rank()
            && whole.dim_order.iter().all(|&dim| {
                let (own, full) = (self.sizes.get(dim as usize), whole.sizes.get(dim as usize));
                inner |= own != Some(&1);
                own == full || !inner
            })
    }

    /// Whether the elements lie in row-major order.
    pub fn is_contiguous(&self) -> bool {
        DimOrder::contiguous(self.rank()).is_ok_and(|order| self.has_dim_order(&order))
    }

    /// Where the element with row-major number `index` lies. It divides once for each dimension,
    /// and so trades the loop engine's speed for very little code.
    pub(crate) fn offset_of(&self, index: usize) -> usize {
        self.dim_order.iter().fold(0, |offset, &dim| {
            let Some([size, inner @ ..]) = self.sizes.get(dim as usize..) else { return offset };
            let size = *size as usize;
            let outer = index.checked_div(Self { sizes: inner, ..*self }.numel()).unwrap_or(0);
            offset.wrapping_mul(size).wrapping_add(outer.checked_rem(size).unwrap_or(0))
        })
    }
}

/// A dense tensor over borrowed bytes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TensorRef<'a> {
    pub(crate) info: TensorInfo<'a>,
    pub(crate) bytes: &'a [u8],
}

impl<'a> TensorRef<'a> {
    /// A row-major tensor over the start of `data`.
    pub fn new<T: Element>(data: &'a [T], sizes: &'a [u32]) -> Result<Self> {
        Self::from_bytes(TensorInfo::new(T::DTYPE, sizes)?, bytemuck::must_cast_slice(data))
    }

    /// A tensor over the start of `bytes`.
    pub fn from_bytes(info: TensorInfo<'a>, bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { info, bytes: bytes.get(..info.byte_len()).ok_or(ErrorKind::ShortData)? })
    }

    /// The dtype, sizes and dim order.
    #[inline]
    pub fn info(&self) -> &TensorInfo<'a> {
        &self.info
    }

    /// The elements' bytes, in memory order.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements in memory order, if the dtype is `T`'s.
    #[inline]
    pub fn data<T: Element>(&self) -> Result<&'a [T]> {
        KernelError::DtypeMismatch.unless(self.info.dtype == T::DTYPE)?;
        Ok(cast_elements(self.bytes)?)
    }

    /// The tensor as the kernels take it.
    pub fn tensor(&self) -> Result<Tensor<'a>> {
        Ok(Tensor::from_bytes(self.info.dtype, self.bytes, self.info.layout()?)?)
    }

    /// The bytes of the element with row-major number `index`.
    pub fn element(&self, index: usize) -> Option<&'a [u8]> {
        let width = self.info.dtype.width();
        let element =
            self.bytes.get(self.info.offset_of(index).wrapping_mul(width)..)?.get(..width);
        element.filter(|_| index < self.info.numel())
    }

    /// Copies the elements to `bytes`, laid out in `dim_order`.
    #[doc(hidden)]
    pub fn copy_to(&self, bytes: &mut [u8], dim_order: &[u8]) {
        if self.info.has_dim_order(dim_order) {
            return copy_prefix(bytes, self.bytes);
        }
        let (target, width) = (TensorInfo { dim_order, ..self.info }, self.info.dtype.width());
        let mut index = 0;
        while let Some(element) = self.element(index) {
            let to = bytes.get_mut(target.offset_of(index).wrapping_mul(width)..);
            copy_prefix(to.unwrap_or_default(), element);
            index += 1;
        }
    }
}

/// Copies as many items as both slices have.
#[inline]
pub(crate) fn copy_prefix<T: Copy>(to: &mut [T], from: &[T]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

/// An input or output of a method.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Value<'a> {
    /// Python's `None`.
    None,
    /// A number or a bool.
    Scalar(Scalar),
    /// A tensor.
    Tensor(TensorRef<'a>),
    /// Text, as the file has it: UTF-8 unless it is damaged.
    String(&'a [u8]),
}

impl From<Scalar> for Value<'_> {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl<'a> From<TensorRef<'a>> for Value<'a> {
    fn from(tensor: TensorRef<'a>) -> Self {
        Self::Tensor(tensor)
    }
}

/// What a program says of an input or output before it runs.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ValueInfo<'a> {
    /// Python's `None`.
    None,
    /// A number or a bool, with the value that it had at export.
    Scalar(Scalar),
    /// A tensor.
    #[non_exhaustive]
    Tensor {
        /// Its dtype, sizes and dim order.
        info: TensorInfo<'a>,
        /// Whether the sizes may change; they are then upper bounds.
        dynamic: bool,
        /// Whether the program leaves it out of its memory plan, so that it can be a [`Buffer`].
        ///
        /// [`Buffer`]: crate::Buffer
        unplanned: bool,
    },
    /// Text, as the file has it.
    String(&'a [u8]),
}
