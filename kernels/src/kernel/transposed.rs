//! The transposed convolution, whose bias is not folded.

use crate::quantized::{self, TransposedAxis, TransposedConvolution};
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

#[inline(always)]
pub(super) fn general(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let [rows, columns] = step.layer.travels();
    let shape = &TransposedConvolution {
        rows: TransposedAxis::checked(rows)?.band(step.rows()?)?.1,
        columns: TransposedAxis::checked(columns)?,
        input_channels: step.layer.input_channels as usize,
        output_channels: step.layer.output_channels as usize,
    };
    let filter = &constants.filter(shape.depth(), false)?;
    Error::ShapeMismatch.unless(!filter.weights.is_empty())?;
    match step.operands(shape.lengths(), |isa| shape.scratch_bytes(isa))? {
        Some(it) => {
            let (input, scratch) = (it.input, bytemuck::must_cast_slice_mut(it.scratch));
            quantized::transposed_convolve(shape, filter, input, it.output, scratch)
        }
        None => step.check_scales(filter),
    }
}
