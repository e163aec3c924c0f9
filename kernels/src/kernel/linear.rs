//! The linear layer with one scale, a folded bias, and weights as the exporter stores them.

use crate::Result;
use crate::driver::{Loops, Native};
use crate::layer::LinearJob;
use crate::step::{Step, StoredConstants};

#[inline(always)]
pub(super) fn general(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, lengths) =
        (&constants.linear(step.layer.input_channels as usize)?, step.row_lengths()?);
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let job = LinearJob::new(layer, it.input, it.output, it.scratch)?;
    job.map_or(Ok(()), |mut job| Native::linear(&mut job))
}
