//! The layers between float32 and int8. Their one constant is a float, and the integers' zero point and
//! limits are those of the record's output.

use crate::driver::{Loops, Native};
use crate::layer::{Quantization, product};
use crate::step::{Step, StoredConstants, take_one, typed, typed_mut};
use crate::{Error, Result};

/// With `DIVIDES` it rounds as TensorFlow Lite Micro does, and has the scale. Otherwise it rounds as PyTorch
/// does, and has the scale's inverse.
#[inline(always)]
pub(super) fn quantize<const DIVIDES: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let (&factor, len) = (take_one::<f32>(constants.rest())?, step.outputs()?);
    let [zero_point, min, max] = step.layer.output_range()?.to_array();
    Error::Misaligned.unless(step.record.input.is_multiple_of(4))?;
    let Some(it) = step.own_operands([product(len, 4)?, len])? else { return Ok(()) };
    if DIVIDES {
        Native::quantize_by_division(factor, zero_point, typed(it.input)?, it.output);
        return Ok(());
    }
    let to = &Quantization { zero_point: zero_point.into(), min: min.into(), max: max.into() };
    Native::quantize(to, factor, typed(it.input)?, it.output);
    Ok(())
}

#[inline(always)]
pub(super) fn dequantize(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (&scale, len, zero_point) =
        (take_one::<f32>(constants.rest())?, step.outputs()?, step.layer.output[0]);
    Error::Misaligned.unless(step.record.output.is_multiple_of(4))?;
    if let Some(it) = step.own_operands([len, product(len, 4)?])? {
        Native::dequantize(scale, zero_point.into(), it.input, typed_mut(it.output)?);
    }
    Ok(())
}
