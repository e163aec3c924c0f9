//! Joining tensors along a dimension, one at a time, so that no list of them is held.

use super::cast;
use crate::tensor::{Shape, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

/// The `i`th tensor of a list.
pub type Parts<'a, 'b> = &'b dyn Fn(usize) -> Result<Tensor<'a>>;

/// `cat` or `stack` of `count` tensors. Each is cast to the dtype of the output.
#[derive(Clone, Copy)]
pub struct Join<'a, 'b> {
    /// The tensors.
    pub parts: Parts<'a, 'b>,
    /// How many there are.
    pub count: usize,
    /// The dimension of the result along which they follow each other.
    pub dim: i64,
    /// Whether that dimension is a new one.
    pub stack: bool,
}

impl<'a> Join<'a, '_> {
    /// Part `i` with the rank of the result, and the dimension. As in PyTorch, `cat` ignores parts of
    /// shape `[0]` whatever the rank of the others.
    fn part(&self, i: usize) -> Result<Option<(Tensor<'a>, usize)>> {
        let part = (self.parts)(i)?;
        let dim = resolve_dim(self.dim, part.shape().rank() + usize::from(self.stack));
        if self.stack {
            return Ok(Some((part.with_layout(part.layout().unsqueeze(dim?)?)?, dim?)));
        }
        Ok(if matches!(**part.shape(), [0]) { None } else { Some((part, dim?)) })
    }

    /// The shape of the result.
    pub fn shape(&self) -> Result<Shape> {
        Error::InvalidArgument.unless(self.count > 0)?;
        let mut joined: Option<Shape> = None;
        for i in 0..self.count {
            let Some((part, dim)) = self.part(i)? else { continue };
            let len = part.shape().size(dim)?;
            joined = Some(match joined {
                None => part.shape().clone(),
                Some(shape) => {
                    Error::ShapeMismatch
                        .unless(shape.with_size(dim, len).as_ref() == Ok(part.shape()))?;
                    shape.with_size(dim, shape.size(dim)?.saturating_add(len))?
                }
            });
        }
        joined.map_or_else(|| Shape::new(&[0]), Ok)
    }

    /// Writes the result to `out`, which has its [`shape`](Self::shape).
    pub fn run<const D: u32>(&self, out: &mut TensorMut<'_>) -> Result<()> {
        let mut start = 0;
        for i in 0..self.count {
            let Some((part, dim)) = self.part(i)? else { continue };
            let len = part.shape().size(dim)?;
            let region = out.layout().narrow(dim, start, len, 1)?;
            Error::OutputShape.unless(region.shape() == part.shape())?;
            cast::<D>(&part, &mut out.with_layout(region)?)?;
            start += len;
        }
        Ok(())
    }
}
