//! The linear layers with a folded bias, and weights as the exporter stores them.

use crate::arch::clamp;
use crate::driver::dots::{multiply_by_dots, row_words};
use crate::driver::{Loops, Native};
use crate::layer::{LinearJob, product};
use crate::step::{Operands, Step, StoredConstants, take};
use crate::{Error, Result};

/// It has one scale, and the loop of the stock operator.
#[inline(always)]
pub(super) fn general(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, lengths) =
        (&constants.linear(step.layer.input_channels as usize)?, step.row_lengths()?);
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let job = LinearJob::new(layer, it.input, it.output, it.scratch)?;
    job.map_or(Ok(()), |mut job| Native::linear(&mut job))
}

/// It computes one pixel, an output at a time, each with a regular scale of its own. That takes little code and
/// starts quickly, which suits a small layer and one with few outputs.
#[inline(always)]
pub(super) fn by_dots(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let lengths @ [inputs, outputs] =
        [step.layer.input_channels as usize, step.layer.output_channels as usize];
    Error::ShapeMismatch.unless(step.pixels()? == 1 && inputs != 0 && outputs != 0)?;
    let (range, rows) = (step.layer.output_range()?, constants.dot_rows()?);
    if let Some(Operands { input, output, .. }) = step.own_operands(lengths)? {
        multiply_by_dots(input, rows, range.zero_point, output)?;
        clamp(output, range);
    }
    Ok(())
}

impl<'a> StoredConstants<'a> {
    /// For each output: its folded bias, its weights in whole words, its multiplier and its shift.
    #[inline(always)]
    pub fn dot_rows(&mut self) -> Result<&'a [i32]> {
        let words = row_words(self.layer.input_channels as usize);
        self.weights(0)?;
        take(&mut self.words, product(words, self.layer.output_channels as usize)?)
    }
}
