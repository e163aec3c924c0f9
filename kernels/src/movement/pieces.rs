//! Copies in which each dimension of the output is a few evenly stepped pieces of the input's.

use super::copy_runs;
use crate::index::{Runs, advance};
use crate::tensor::{MAX_RANK, Tensor, TensorMut};
use crate::{Error, Result};

/// `len` positions that take the input's from `from` in steps of `step`.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub len: usize,
    pub from: usize,
    pub step: isize,
}

/// The pieces that follow each other along one dimension of the output; some may be empty.
pub(super) type Pieces = [Piece; 3];

/// Copies every combination of pieces. `pieces` gets a dimension and its size in the input; its
/// results lie inside the input and fill the output.
pub(super) fn copy_pieces(
    input: &Tensor<'_>,
    out: &mut TensorMut<'_>,
    pieces: &dyn Fn(usize, usize) -> Pieces,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    let (bytes, layout) = out.parts();
    if layout.numel() == 0 {
        return Ok(());
    }
    // For each dimension, how many of its pieces that are not empty are done.
    let mut chosen = [0u8; MAX_RANK];
    loop {
        let mut starts = [layout.offset(), input.layout().offset()];
        let mut axes = heapless::Vec::<_, MAX_RANK>::new();
        let mut carry = true;
        let dims = layout.axes().zip(input.layout().axes()).zip(&mut chosen).enumerate();
        for (dim, (((out_size, out_stride), (size, stride)), chosen)) in dims {
            let (mut to, mut piece) = (0, Piece::default());
            for next in pieces(dim, size)
                .into_iter()
                .filter(|piece| piece.len > 0)
                .take(*chosen as usize + 1)
            {
                (to, piece) = (to + piece.len, next);
            }
            starts = [advance(starts[0], out_stride, to), advance(starts[1], stride, piece.from)];
            let _ = axes.push((piece.len, [out_stride, stride.wrapping_mul(piece.step)]));
            if carry {
                carry = to + piece.len >= out_size || *chosen == 2;
                *chosen = if carry { 0 } else { *chosen + 1 };
            }
        }
        let mut runs = Runs::from_axes(&mut axes.iter().copied(), starts, true);
        copy_runs(input.dtype(), &mut runs, input.bytes(), bytes)?;
        if carry {
            return Ok(());
        }
    }
}
