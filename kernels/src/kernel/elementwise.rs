//! The functions of two operands in int8.

use crate::arch::clamp;
use crate::arch::portable::elementwise::pairs;
use crate::driver::plane::add_by_plane;
use crate::driver::{Loops, Native};
use crate::layer::Source;
use crate::step::{Elements, Step, StoredConstants, take_one};
use crate::{Error, Result, quantized};

/// The operands of a layer that has two, unless this is a check. The second may repeat.
#[inline(always)]
fn binary<'s>(step: &'s mut Step) -> Result<Option<Elements<'s>>> {
    let output = step.outputs()?;
    let second = if step.layer.detail == 0 { output } else { step.layer.detail as u32 as usize };
    let divides = step.layer.detail == 0 || output.checked_rem(second) == Some(0);
    Error::ShapeMismatch.unless(output != 0 && divides)?;
    step.elements(output, second)
}

#[inline(always)]
pub(super) fn add(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let add = constants.add()?;
    if let Some(Elements { inputs: [left, right], output }) = binary(step)? {
        Native::add(&add, left, right, output);
    }
    Ok(())
}

/// A sum of two whole operands. The plane that the host has fitted follows the eight words of the sum.
#[inline(always)]
pub(super) fn fitted_add(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    take_one::<[i32; 8]>(constants.rest())?;
    let plane = take_one(constants.rest())?;
    let (len, range) = (step.outputs()?, step.layer.output_range()?);
    Error::InvalidArgument.unless(step.layer.detail == 0)?;
    if let Some(Elements { inputs, output }) = step.elements(len, len)? {
        add_by_plane(plane, inputs, output)?;
        clamp(output, range);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn multiply(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let product = constants.multiply()?;
    binary(step)?
        .map_or(Ok(()), |it| quantized::multiply(&product, it.inputs[0], it.inputs[1], it.output))
}

/// The operands of a layer whose second one repeats, and follows in its `constants`.
#[inline(always)]
fn with_constant<'s>(
    step: &'s mut Step,
    constants: &mut StoredConstants<'s>,
) -> Result<Option<Elements<'s>>> {
    let (output, second) = (step.outputs()?, constants.weights(step.layer.detail as u32 as usize)?);
    Error::ShapeMismatch.unless(output != 0 && output.checked_rem(second.len()) == Some(0))?;
    let operands = step.elements(output, 0)?;
    Ok(operands.map(|it| Elements { inputs: [it.inputs[0], Source::Slice(second)], ..it }))
}

#[inline(always)]
pub(super) fn add_constant(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let add = constants.add()?;
    if let Some(Elements { inputs: [left, right], output }) =
        with_constant(step, &mut constants.clone())?
    {
        Native::add(&add, left, right, output);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn multiply_constant(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let product = constants.multiply()?;
    with_constant(step, &mut constants.clone())?
        .map_or(Ok(()), |it| quantized::multiply(&product, it.inputs[0], it.inputs[1], it.output))
}

/// With `IS_CONSTANT`, the second operand follows in the constants.
#[inline(always)]
pub(super) fn extremum<const IS_CONSTANT: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let (kind, constants) = (constants.extremum()?, &mut constants.clone());
    let operands = if IS_CONSTANT { with_constant(step, constants)? } else { binary(step)? };
    let Some(Elements { inputs: [mut left, right], mut output }) = operands else { return Ok(()) };
    let period = Some(right.len(output.len())).filter(|&it| it > 1).unwrap_or(output.len());
    while let Some(results @ [_, ..]) = output.split_off_mut(..period) {
        Native::extremum(kind, left, right, results);
        if let Source::Slice(values) = &mut left {
            _ = values.split_off(..period);
        }
    }
    Ok(())
}

/// Its slopes follow in the constants.
#[inline(always)]
pub(super) fn prelu(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let layer = &constants.prelu()?;
    if let Some(Elements { inputs: [input, slopes], output }) =
        with_constant(step, &mut constants.clone())?
    {
        pairs(input, slopes, output, |value, slope| layer.apply(value, slope));
    }
    Ok(())
}
