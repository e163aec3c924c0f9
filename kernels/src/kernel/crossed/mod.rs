//! The linear layer whose weights are [crossed](Crossed), for the DSP extension.

#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod dsp;
mod layout;
#[cfg(not(arm_dsp))]
mod plain;

#[cfg(arm_dsp)]
use dsp as native;
pub use layout::{Crossed, CrossedMatrix};
use layout::{CrossedJob, CrossedSumsJob};
#[cfg(not(arm_dsp))]
use plain as native;

use crate::quantized::Matrix;
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

#[inline(always)]
pub(super) fn linear<const HAS_ONE_SCALE: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    // With this knowledge, the compiler links only the loop for one kind of scales.
    Error::InvalidArgument.unless((step.layer.detail == 0) == HAS_ONE_SCALE)?;
    let (layer, lengths) = (&constants.crossed()?, step.row_lengths()?);
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let (mut input, mut output) = (it.input, it.output);
    while let (Some(row), Some(result)) =
        (input.split_off(..layer.inputs), output.split_off_mut(..layer.outputs))
    {
        native::linear(&mut CrossedJob::new(layer, row, result)?);
    }
    Ok(())
}

impl Matrix for CrossedMatrix<'_> {
    const HAS_GATES_BY_BLOCKS: bool = true;

    #[inline(never)]
    fn multiply(
        &self,
        input: &[i8],
        rows: core::ops::Range<usize>,
        sums: &mut [i32],
    ) -> Option<()> {
        CrossedSumsJob::new(self, input, rows, sums).map(native::sums)
    }
}
