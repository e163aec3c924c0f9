//! Padding with a constant, a reflection or the edge. A negative amount crops.
//!
//! The amounts come in pairs, before and after, starting with the last dimension.

use super::fill::fill_region;
use super::pieces::{Piece, copy_pieces};
use crate::elementwise::encode;
use crate::tensor::{Scalar, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// The amounts for `dim` of `rank` dimensions.
fn amounts(pads: &[i64], dim: usize, rank: usize) -> [i64; 2] {
    pads.as_chunks().0.get(rank.wrapping_sub(dim + 1)).copied().unwrap_or_default()
}

/// The shape of `input` with its padding.
pub fn padded_shape(input: &Shape, pads: &[i64]) -> Result<Shape> {
    Error::InvalidArgument
        .unless(pads.len().is_multiple_of(2) && pads.len() / 2 <= input.rank())?;
    let mut shape = input.clone();
    for (dim, &size) in input.iter().enumerate() {
        let [before, after] = amounts(pads, dim, input.rank());
        let size = before.checked_add(after).and_then(|both| both.checked_add(size as i64));
        let size = size.and_then(|size| usize::try_from(size).ok());
        shape = shape.with_size(dim, size.ok_or(Error::InvalidArgument)?)?;
    }
    Ok(shape)
}

/// How many of `padded` positions lie before the input, on it and after it.
fn thirds(size: usize, before: i64, padded: usize) -> [usize; 3] {
    let inside = |position: i64| position.max(0).min(padded as i64) as usize;
    let (start, end) = (inside(before), inside(before.saturating_add(size as i64)));
    [start, end - start, padded - end]
}

/// The first position of the input that survives a crop.
fn cropped(before: i64) -> usize {
    before.min(0).unsigned_abs() as usize
}

/// Pads with `value`.
pub fn pad_constant<const D: u32>(
    input: &Tensor<'_>,
    pads: &[i64],
    value: Scalar,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    pad_with(input, pads, bytemuck::bytes_of(&encode::<D>(value, out.dtype())?), out)
}

fn pad_with(
    input: &Tensor<'_>,
    pads: &[i64],
    element: &[u8],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(*out.shape() == padded_shape(input.shape(), pads)?)?;
    let (dtype, mut kept, mut inner) = (out.dtype(), input.layout().clone(), out.layout().clone());
    // Each border is filled once: that of a later dimension lies within those of the earlier ones.
    for (dim, &size) in input.shape().iter().enumerate() {
        let [before, after] = amounts(pads, dim, kept.rank());
        if before == 0 && after == 0 {
            continue;
        }
        let [head, body, tail] = thirds(size, before, inner.shape().size(dim)?);
        for (start, len) in [(0, head), (head + body, tail)] {
            fill_region(dtype, element, out.parts().0, &inner.narrow(dim, start, len, 1)?)?;
        }
        inner = inner.narrow(dim, head, body, 1)?;
        kept = kept.narrow(dim, cropped(before), body, 1)?;
    }
    super::copy(&input.with_layout(kept)?, &mut out.with_layout(inner)?)
}

/// What lies beyond the edge of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// Its mirror image, without the edge itself. The amounts are less than the size.
    Reflect,
    /// The edge, repeated.
    Replicate,
}

/// Pads with elements of `input` itself.
pub fn pad_border(
    input: &Tensor<'_>,
    pads: &[i64],
    border: Border,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let (shape, rank) = (padded_shape(input.shape(), pads)?, input.shape().rank());
    Error::OutputShape.unless(*out.shape() == shape)?;
    for (dim, &size) in input.shape().iter().enumerate() {
        let fits = |&amount: &i64| match border {
            _ if amount <= 0 => true,
            Border::Reflect => amount < size as i64,
            Border::Replicate => size > 0,
        };
        Error::InvalidArgument.unless(amounts(pads, dim, rank).iter().all(fits))?;
    }
    copy_pieces(input, out, &|dim, size| {
        let [before, _] = amounts(pads, dim, rank);
        let [head, body, tail] = thirds(size, before, shape.size(dim).unwrap_or(0));
        let (first, last, step) = match border {
            // A crop that passes the far edge also takes from the reflection beyond it.
            Border::Reflect => {
                let skipped = cropped(before).saturating_sub(size);
                (before as usize, size.wrapping_sub(2).wrapping_sub(skipped), -1)
            }
            Border::Replicate => (0, size.wrapping_sub(1), 0),
        };
        [
            Piece { len: head, from: first, step },
            Piece { len: body, from: cropped(before), step: 1 },
            Piece { len: tail, from: last, step },
        ]
    })
}
