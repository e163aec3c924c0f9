//! A tensor while a model is imported.

use super::reason::{Result, well_formed};
use crate::DType;
pub(super) use crate::builder::args;
use crate::ir::{Tensor, ValueId};

pub const SHAPES: &str = "the shapes of its tensors do not fit together";

/// Some bytes, seen with a dtype, a shape and a dim order. Seeing them otherwise costs no call.
#[derive(Clone, Debug)]
pub struct Operand {
    /// It has data if this is a constant.
    pub tensor: Tensor,
    /// The planned tensor whose bytes these are, unless this is a constant.
    pub home: Option<ValueId>,
}

/// A row-major tensor. A size that is too large saturates, and is refused where the tensor is made.
pub fn describe(dtype: DType, shape: &[usize]) -> Tensor {
    let sizes = shape.iter().map(|&size| size.try_into().unwrap_or(i32::MAX));
    Tensor::new(dtype, &sizes.collect::<Vec<_>>())
}

/// An NHWC image as PyTorch's operators take it: NCHW, with the channels last in memory.
pub fn describe_image(dtype: DType, [batch, rows, columns, channels]: [usize; 4]) -> Tensor {
    describe(dtype, &[batch, channels, rows, columns]).dim_order(&[0, 2, 3, 1])
}

/// The product of some sizes, saturated.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

impl Operand {
    pub fn constant<T: rushlight_kernels::tensor::Element>(
        shape: &[usize],
        elements: &[T],
    ) -> Self {
        Self { tensor: describe(T::DTYPE, shape).data(elements), home: None }
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype
    }

    pub fn shape(&self) -> Vec<usize> {
        self.tensor.shape()
    }

    /// The shape, which must have `N` dimensions.
    pub fn sizes<const N: usize>(&self) -> Result<[usize; N]> {
        well_formed(self.rank() == N, SHAPES)?;
        Ok(std::array::from_fn(|dim| self.tensor.sizes[dim] as usize))
    }

    pub fn rank(&self) -> usize {
        self.tensor.sizes.len()
    }

    pub fn count(&self) -> usize {
        count(&self.shape())
    }

    /// The same bytes as `description` has them.
    pub fn seen_as(&self, description: Tensor) -> Result<Self> {
        well_formed(description.checked_bytes() == self.tensor.checked_bytes(), SHAPES)?;
        Ok(Self {
            tensor: Tensor { data: self.tensor.data.clone(), ..description },
            home: self.home,
        })
    }

    /// The same bytes in row-major order.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        self.seen_as(describe(self.dtype(), shape))
    }

    /// See [`describe_image`].
    pub fn as_image(&self) -> Result<Self> {
        self.seen_as(describe_image(self.dtype(), self.sizes()?))
    }

    /// The same bytes with their dimensions listed as they lie in memory, as TensorFlow Lite has them.
    pub fn row_major(&self) -> Result<Self> {
        self.reshaped(&self.tensor.sizes_in(&self.tensor.order()))
    }

    /// The same bytes, with leading dimensions of size 1 up to `rank`.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        self.reshaped(&[vec![1; rank.saturating_sub(self.rank())], self.shape()].concat())
    }
}

pub type Arg = crate::builder::Arg<Operand>;

impl From<Operand> for Arg {
    fn from(operand: Operand) -> Self {
        Self::Tensor(operand)
    }
}

impl From<&Operand> for Arg {
    fn from(operand: &Operand) -> Self {
        Self::Tensor(operand.clone())
    }
}

impl From<Vec<Operand>> for Arg {
    fn from(operands: Vec<Operand>) -> Self {
        Self::Tensors(operands)
    }
}
