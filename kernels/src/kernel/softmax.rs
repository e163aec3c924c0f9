//! The softmaxes from int8 to int8, over each pixel's channels.

use crate::quantized::{self, TabledSoftmax};
use crate::step::{Step, StoredConstants, take, take_one};
use crate::{Error, Result};

/// TensorFlow Lite's, which computes its exponentials. With a `TABLE` it keeps them, if a step has many elements.
#[inline(always)]
pub(super) fn computed<const TABLE: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let (layer, output, length) =
        (constants.softmax()?, step.outputs()?, step.layer.output_channels as usize);
    step.own_operands([output; 2])?
        .map_or(Ok(()), |it| quantized::softmax::<TABLE>(&layer, length, it.input, it.output))
}

/// The same with exponentials that the host has computed. The record's `detail` counts them.
#[inline(always)]
pub(super) fn stored(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (_, output, length) =
        (constants.softmax()?, step.outputs()?, step.layer.output_channels as usize);
    constants.weights(0)?;
    let weights = take(constants.rest(), step.layer.detail as u32 as usize)?;
    step.own_operands([output; 2])?
        .map_or(Ok(()), |it| quantized::softmax_by(weights, length, it.input, it.output))
}

impl<'a> StoredConstants<'a> {
    /// The two words that turn a weight into an output, and the weights with the output's range.
    #[inline(always)]
    pub fn tabled_softmax(&mut self) -> Result<([i32; 2], TabledSoftmax<'a>)> {
        let &words = take_one(self.rest())?;
        self.weights(0)?;
        Ok((
            words,
            TabledSoftmax { weights: take_one(self.rest())?, output: self.layer.output_range()? },
        ))
    }
}

/// That of `softmax.v1` without a mask, or of `log_softmax.v1`.
#[inline(always)]
pub(super) fn lowered<const LOG: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let ((words @ [multiplier, shift], layer), output, length) =
        (constants.tabled_softmax()?, step.outputs()?, step.layer.output_channels as usize);
    let scale = quantized::Requantization { multiplier, shift };
    Error::InvalidQuantization.unless(LOG || TabledSoftmax::takes(scale))?;
    let Some(it) = step.own_operands([output; 2])? else { return Ok(()) };
    match LOG {
        true => layer.logarithms(words, length, it.input, it.output),
        false => layer.of_rows(scale, length, it.input, it.output),
    }
}
