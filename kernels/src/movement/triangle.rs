//! The lower triangle of matrices.

use super::copy;
use super::fill::fill_region;
use crate::elementwise::Cell;
use crate::tensor::{Tensor, TensorMut};
use crate::{Error, Result};

/// Copies `input` with zeros above the diagonal that lies `diagonal` places over the main one.
pub fn tril(input: &Tensor<'_>, diagonal: i64, out: &mut TensorMut<'_>) -> Result<()> {
    Error::OutputShape.unless(out.shape() == input.shape())?;
    let (batch, &[rows, columns]) = input.shape().split_last_chunk().ok_or(Error::ShapeMismatch)?;
    copy(input, out)?;
    let (bytes, layout) = out.parts();
    let rows = if layout.numel() == 0 { 0 } else { rows };
    for row in 0..rows {
        let kept = diagonal.saturating_add(row as i64 + 1).max(0).min(columns as i64) as usize;
        let above = layout.narrow(batch.len(), row, 1, 1)?;
        let above = above.narrow(batch.len() + 1, kept, columns - kept, 1)?;
        fill_region(input.dtype(), bytemuck::bytes_of(&Cell::default()), bytes, &above)?;
    }
    Ok(())
}
