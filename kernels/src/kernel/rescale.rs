//! The layers whose integers change their width: a rescaling, and a softmax to int16.

use bytemuck::Pod;

use crate::layer::{Requantization, product};
use crate::quantized::{self, Integer, Rescaling};
use crate::step::{Step, StoredConstants, take_one, typed, typed_mut};
use crate::{Error, Result};

impl StoredConstants<'_> {
    /// The input's zero point, the headroom, a scale and the output's zero point.
    #[inline(always)]
    pub fn rescaling(&mut self) -> Result<Rescaling> {
        let &[input_zero_point, headroom] = take_one::<[i32; 2]>(self.rest())?;
        let requantization: Requantization = self.scale()?;
        Error::InvalidQuantization.unless((0..=30).contains(&headroom))?;
        let (headroom, &output_zero_point) = (headroom as u32, take_one(self.rest())?);
        Ok(Rescaling { input_zero_point, headroom, requantization, output_zero_point })
    }
}

#[inline(always)]
pub(super) fn requantize(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    #[inline(always)]
    fn to<I: Integer + Pod>(
        by: &Rescaling,
        input: &[i8],
        output: &mut [i8],
        width: usize,
    ) -> Result<()> {
        let input: &[I] = typed(input)?;
        match width {
            1 => quantized::requantize(by, input, output),
            2 => quantized::requantize::<I, i16>(by, input, typed_mut(output)?),
            _ => quantized::requantize::<I, i32>(by, input, typed_mut(output)?),
        }
    }
    let (by, len, widths) =
        (&constants.rescaling()?, step.outputs()?, step.layer.rescaled_widths());
    let odd = step.record.input as usize & (widths[0] - 1)
        | step.record.output as usize & (widths[1] - 1);
    Error::Misaligned.unless(odd == 0)?;
    let lengths = [product(len, widths[0])?, product(len, widths[1])?];
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    match widths {
        [1, width] => to::<i8>(by, it.input, it.output, width),
        [2, width] => to::<i16>(by, it.input, it.output, width),
        [_, width] => to::<i32>(by, it.input, it.output, width),
    }
}

#[inline(always)]
pub(super) fn softmax_to_int16(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, len, length) =
        (&constants.softmax()?, step.outputs()?, step.layer.output_channels as usize);
    layer.check()?;
    Error::ShapeMismatch.unless(len != 0)?;
    Error::Misaligned.unless(step.record.output.is_multiple_of(2))?;
    let Some(it) = step.own_operands([len, product(len, 2)?])? else { return Ok(()) };
    let output = typed_mut(it.output)?;
    quantized::softmax_to_int16(layer, length, it.input, output)
}
