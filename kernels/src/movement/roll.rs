//! Rotation of elements along dimensions.

use super::pieces::{Piece, copy_pieces};
use super::transfer::{mover, offsets_from};
use crate::tensor::{MAX_RANK, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

/// `shift` as a rotation to the right within `size`.
fn reduced(shift: i64, size: usize) -> usize {
    shift.checked_rem_euclid(size as i64).unwrap_or(0) as usize
}

/// Moves elements `shifts` places along `dims`, wrapping around; with no dims, in row-major order.
pub fn roll(
    input: &Tensor<'_>,
    shifts: &[i64],
    dims: &[i64],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(out.shape() == input.shape())?;
    Error::InvalidArgument.unless(shifts.len() == dims.len().max(1))?;
    if let ([shift], []) = (shifts, dims) {
        let transfer = mover(input, out)?;
        let (bytes, layout) = out.parts();
        let targets =
            offsets_from(layout, reduced(*shift, layout.numel())).chain(offsets_from(layout, 0));
        return offsets_from(input.layout(), 0)
            .zip(targets)
            .try_for_each(|(from, to)| transfer(bytes, to, input.bytes(), from));
    }
    let mut totals = [0; MAX_RANK];
    for (&shift, &dim) in shifts.iter().zip(dims) {
        let dim = resolve_dim(dim, input.shape().rank())?;
        let (size, total) = (input.shape().size(dim).unwrap_or(1), &mut totals[dim % MAX_RANK]);
        *total = (*total + reduced(shift, size)).checked_rem(size).unwrap_or(0);
    }
    copy_pieces(input, out, &|dim, size| {
        let shift = totals[dim % MAX_RANK];
        [
            Piece { len: shift, from: size - shift, step: 1 },
            Piece { len: size - shift, from: 0, step: 1 },
            Piece::default(),
        ]
    })
}
