//! The linear layers with a folded bias, and weights as the exporter stores them.

use crate::arch::clamp;
use crate::driver::{Loops, Native};
use crate::layer::{LinearJob, Requantization};
use crate::requantizer::{Requantizer, requantize};
use crate::step::{Operands, Step, StoredConstants};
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

/// It has a scale for each channel, and computes one output at a time. That takes little code and starts quickly,
/// which suits a small layer and one with few outputs.
#[inline(always)]
pub(super) fn by_dots(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (inputs, outputs) =
        (step.layer.input_channels as usize, step.layer.output_channels as usize);
    let (lengths, filter) = (step.row_lengths()?, &constants.clone().filter(inputs, true)?);
    let Some(Operands { mut input, output, .. }) = step.own_operands(lengths)? else {
        return step.check_scales(filter);
    };
    let (mut rest, bias) = (&mut *output, filter.bias.unwrap_or_default());
    while let Some(row) = input.split_off(..inputs) {
        let (results, mut weights) =
            (rest.split_off_mut(..outputs).ok_or(Error::OutputShape)?, filter.weights);
        let scales = filter.multipliers.iter().zip(filter.shifts);
        for ((slot, &bias), (&multiplier, &shift)) in results.iter_mut().zip(bias).zip(scales) {
            let sum =
                Native::dot(bias, row, weights.split_off(..inputs).ok_or(Error::ShapeMismatch)?);
            let scale = Requantization { multiplier, shift };
            *slot = match Requantizer::new(scale, filter.output.zero_point) {
                Some(regular) => regular.apply(sum),
                None => requantize(sum, scale, filter.output),
            };
        }
    }
    clamp(output, filter.output);
    Ok(())
}
