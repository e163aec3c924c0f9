//! What an elementwise operator reads, and the walk over all of it.

use crate::index::Runs;
use crate::tensor::{DType, Layout, Scalar, Tensor};
use crate::{Error, Result};

/// The most operands that an operator takes.
pub(super) const MAX_OPERANDS: usize = 3;

/// An input of an elementwise operator. A `&Tensor`, `bool`, `i64` or `f64` converts into one.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Operand<'a> {
    /// A tensor that broadcasts to the shape of the output.
    Tensor(&'a Tensor<'a>),
    /// A Python number, which counts least in type promotion.
    Scalar(Scalar),
    /// What the output holds before the call: the operator runs in place.
    Output,
}

impl Operand<'_> {
    /// The operand's dtype, where the output has the dtype `out`. A scalar has PyTorch's default.
    #[doc(hidden)]
    pub fn dtype(&self, out: DType) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(Scalar::Bool(_)) => DType::Bool,
            Self::Scalar(Scalar::Int(_)) => DType::I64,
            Self::Scalar(Scalar::Float(_)) => DType::F32,
            Self::Output => out,
        }
    }

    pub(super) fn layout<'a>(&'a self, out: &'a Layout) -> Option<&'a Layout> {
        match self {
            Self::Tensor(tensor) => Some(tensor.layout()),
            Self::Scalar(_) => None,
            Self::Output => Some(out),
        }
    }

    /// Whether the operand is one value, broadcast everywhere.
    pub(super) fn is_single(&self, out: &Layout) -> bool {
        self.layout(out).is_none_or(|layout| layout.numel() == 1)
    }
}

impl<'a> From<&'a Tensor<'a>> for Operand<'a> {
    fn from(tensor: &'a Tensor<'a>) -> Self {
        Self::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Operand<'_> {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}

/// A walk whose first layout is the output's and whose others are the operands'.
pub(super) type Walk = Runs<{ MAX_OPERANDS + 1 }>;

/// Walks `out` in memory order beside the operands, broadcast to it. Scalars have zero strides.
pub(super) fn walk(operands: &[Operand<'_>], out: &Layout) -> Result<Walk> {
    let mut layouts = [Some(out), None, None, None];
    let mut starts = [out.offset(), 0, 0, 0];
    for ((slot, start), operand) in layouts.iter_mut().zip(&mut starts).skip(1).zip(operands) {
        let Some(layout) = operand.layout(out) else { continue };
        let mut sizes = layout.shape().iter().rev().zip(out.shape().iter().rev());
        let fits = sizes.all(|(&size, &target)| size == target || size == 1);
        Error::ShapeMismatch.unless(fits && layout.rank() <= out.rank())?;
        (*slot, *start) = (Some(layout), layout.offset());
    }
    let mut axes = out.shape().iter().enumerate().map(|(dim, &size)| {
        let mut strides = [0; MAX_OPERANDS + 1];
        for (slot, layout) in strides.iter_mut().zip(&layouts) {
            let Some(layout) = layout else { continue };
            match layout.axis((dim + layout.rank()).wrapping_sub(out.rank())) {
                Ok((own, stride)) if own == size => *slot = stride,
                _ => {}
            }
        }
        (size, strides)
    });
    Ok(Runs::from_axes(&mut axes, starts, true))
}
