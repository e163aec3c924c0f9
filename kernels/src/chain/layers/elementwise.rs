//! The layers that take each pixel on its own, and have no weights.

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use super::StoredConstants;
use crate::arch::strided::{Axis, Grid};
use crate::arch::{self, Loops, Native};
use crate::chain::format::LayerRecord;
use crate::chain::memory::Elements;
use crate::chain::step::Step;
use crate::quantized;
use crate::{Error, Isa, Result};

/// The elements of the step's rows of output.
#[inline(always)]
fn elements(step: &Step) -> Result<usize> {
    Ok(step.pixels()?.saturating_mul(step.layer.output_channels as usize))
}

/// The operands of a layer that has two, unless this is a check. The second may repeat.
#[inline(always)]
fn binary<'s>(step: &'s mut Step) -> Result<Option<Elements<'s>>> {
    let output = elements(step)?;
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

/// Whether [`add_in_turns`] takes a layer.
pub(super) fn is_in_turns(layer: &LayerRecord, constants: &mut StoredConstants, isa: Isa) -> bool {
    let row = usize::from(layer.columns[1]).wrapping_mul(layer.output_channels as usize);
    isa == Isa::Dsp
        && layer.detail == 0
        && constants.add().is_ok_and(|add| arch::adds_in_turns(&add, row))
}

#[inline(always)]
pub(super) fn add_in_turns(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let add = constants.add()?;
    binary(step)?
        .map_or(Ok(()), |it| Native::add_in_turns(&add, it.inputs[0], it.inputs[1], it.output))
}

#[inline(always)]
pub(super) fn multiply(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let product = constants.multiply()?;
    binary(step)?
        .map_or(Ok(()), |it| quantized::multiply(&product, it.inputs[0], it.inputs[1], it.output))
}

#[inline(always)]
pub(super) fn look_up(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (table, output) = (constants.table()?, elements(step)?);
    step.elements(output, 0)?
        .map_or(Ok(()), |it| quantized::look_up(table, it.inputs[0], it.output))
}

#[inline(always)]
pub(super) fn softmax<const TABLE: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let (layer, output, length) =
        (constants.softmax()?, elements(step)?, step.layer.output_channels as usize);
    step.own_operands([output; 2])?
        .map_or(Ok(()), |it| quantized::softmax::<TABLE>(&layer, length, it.input, it.output))
}

/// Copies each pixel to its channels of the output, and leaves the others as they are.
#[inline(always)]
pub(super) fn concatenate(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let (own, all) = (step.layer.input_channels as usize, step.layer.output_channels as usize);
    let (pixels, first) = (step.pixels()?, step.layer.detail as u32 as usize);
    Error::ShapeMismatch.unless(own != 0 && first.saturating_add(own) <= all)?;
    let lengths = [pixels.saturating_mul(own), elements(step)?];
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let axes = [
        Axis { count: own, steps: [1, 1] },
        Axis { count: pixels, steps: [all as isize, own as isize] },
    ];
    let input = must_cast_slice(it.input);
    Grid::new(must_cast_slice_mut(it.output), input, 1, axes)?.copy([first, 0])
}

/// Whether a softmax has too few elements to gain from a table of its exponentials.
pub(super) fn is_small(layer: &LayerRecord, _: &mut StoredConstants, _: Isa) -> bool {
    let pixels = usize::from(layer.rows[0]) * usize::from(layer.columns[0]);
    pixels.saturating_mul(layer.output_channels as usize) < quantized::Softmax::MANY
}
