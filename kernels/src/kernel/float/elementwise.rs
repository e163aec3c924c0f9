//! The float layers that take each pixel on its own, and have no weights.

use bytemuck::{Pod, Zeroable};

use super::operands::{Operands, limit, operands};
use crate::driver::strided::copy_run;
use crate::exponential::{Saturating, exp};
use crate::layer::{Source, product};
use crate::step::{Elements, Step, StoredConstants, take_one, typed, typed_mut};
use crate::{Error, Result};

/// An output that holds the first operand, and the second operand unless that is the output too.
type InPlace<'s> = (&'s mut [f32], Option<&'s [f32]>);

/// The operands of a step whose `second` one has so many elements. In a check there are none.
#[inline(always)]
fn in_place<'s>(step: &'s mut Step, second: usize) -> Result<Option<InPlace<'s>>> {
    let extra = if second == 0 { 0 } else { step.record.extra };
    Error::Misaligned.unless((step.record.input | step.record.output | extra).is_multiple_of(4))?;
    let lent = step.elements(product(step.outputs()?, 4)?, product(second, 4)?)?;
    let Some(Elements { inputs, output }) = lent else { return Ok(None) };
    let other = match inputs {
        [Source::InPlace, Source::InPlace] => None,
        // Only a function that commutes may write over its second operand.
        [Source::InPlace, Source::Slice(other)] | [Source::Slice(other), Source::InPlace] => {
            Some(other)
        }
        [Source::Slice(first), Source::Slice(other)] => {
            copy_run(output, first);
            Some(other)
        }
    };
    let other = if second == 0 { None } else { other.map(typed).transpose()? };
    Ok(Some((typed_mut(output)?, other)))
}

/// Likewise for a function of one element.
#[inline(always)]
fn one_in_place<'s>(step: &'s mut Step) -> Result<Option<&'s mut [f32]>> {
    Error::ShapeMismatch.unless(step.outputs()? != 0)?;
    Ok(in_place(step, 0)?.map(|(values, _)| values))
}

#[inline(always)]
pub(in crate::kernel) fn clamp(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let limits = take_one(constants.rest())?;
    one_in_place(step).map(|values| values.map_or((), |values| limit(values, limits)))
}

/// The logistic function, or tanh.
#[inline(always)]
pub(in crate::kernel) fn saturating<const TANH: bool>(
    step: &mut Step,
    _: &mut StoredConstants,
) -> Result<()> {
    let function = if TANH { Saturating::Tanh } else { Saturating::Logistic };
    function.apply(one_in_place(step)?.unwrap_or_default());
    Ok(())
}

#[inline(always)]
pub(in crate::kernel) fn softmax<const LOG: bool>(
    step: &mut Step,
    _: &mut StoredConstants,
) -> Result<()> {
    let (len, channels) = (step.outputs()?, step.layer.output_channels as usize);
    Error::ShapeMismatch.unless(len != 0)?;
    let Some(Operands { mut input, mut output, .. }) = operands(step, [len; 2])? else {
        return Ok(());
    };
    while let (Some(row), Some(results)) =
        (input.split_off(..channels), output.split_off_mut(..channels))
    {
        let (most, mut sum) =
            (row.iter().fold(f32::MIN, |most, &it| if it > most { it } else { most }), 0.0);
        for (slot, value) in results.iter_mut().zip(row) {
            let weight = exp(value - most);
            (*slot, sum) = (if LOG { value - most } else { weight }, sum + weight);
        }
        let total = if LOG { libm::logf(sum) } else { 1.0 / sum };
        results.iter_mut().for_each(|slot| *slot = if LOG { *slot - total } else { *slot * total });
    }
    Ok(())
}

/// A function of two floats, by its stored number. The maximum and the minimum are NaN if either operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Function {
    Add,
    Multiply,
    Maximum,
    Minimum,
    Subtract,
    Divide,
}

impl Function {
    /// Whether its operands may change places.
    pub fn commutes(self) -> bool {
        !matches!(self, Self::Subtract | Self::Divide)
    }

    /// Sets each of `values` to the function of itself and of its `other`, as far as both go.
    #[inline(never)]
    fn apply(self, values: &mut [f32], others: &[f32]) {
        macro_rules! each {
            (|$a:ident, $b:ident| $result:expr) => {
                values.iter_mut().zip(others).for_each(|(slot, &$b)| {
                    *slot = {
                        let $a = *slot;
                        $result
                    }
                })
            };
        }
        match self {
            Self::Add => each!(|a, b| a + b),
            Self::Multiply => each!(|a, b| a * b),
            Self::Maximum => each!(|a, b| if b > a || b.is_nan() { b } else { a }),
            Self::Minimum => each!(|a, b| if b < a || b.is_nan() { b } else { a }),
            Self::Subtract => each!(|a, b| a - b),
            Self::Divide => each!(|a, b| a / b),
        }
    }
}

/// The constants of a layer with two operands.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FunctionRecord {
    /// The number of its [`Function`].
    pub function: u32,
    /// The least output, and the greatest.
    pub limits: [f32; 2],
}

impl<'a> StoredConstants<'a> {
    /// The function of a float layer with two operands, and its limits.
    #[inline(always)]
    pub fn float_function(&mut self) -> Result<(Function, &'a [f32; 2])> {
        use Function::{Add, Divide, Maximum, Minimum, Multiply, Subtract};
        let FunctionRecord { function, limits } = take_one(self.rest())?;
        let all = &[Add, Multiply, Maximum, Minimum, Subtract, Divide];
        Ok((*all.get(*function as usize).ok_or(Error::InvalidArgument)?, limits))
    }
}

/// With `IS_CONSTANT`, the second operand follows in the constants.
#[inline(always)]
pub(in crate::kernel) fn binary<const IS_CONSTANT: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let ((function, limits), len, record) =
        (constants.float_function()?, step.outputs()?, step.record);
    let period = if step.layer.detail == 0 { len } else { step.layer.detail as u32 as usize };
    Error::ShapeMismatch.unless(len != 0 && len.checked_rem(period) == Some(0))?;
    Error::InvalidArgument
        .unless(IS_CONSTANT || function.commutes() || record.extra != record.output)?;
    let constant =
        if IS_CONSTANT { Some(typed(constants.weights(product(period, 4)?)?)?) } else { None };
    let Some((values, other)) = in_place(step, if IS_CONSTANT { 0 } else { period })? else {
        return Ok(());
    };
    let (other, mut rest) = (constant.or(other), &mut *values);
    // An operand that meets itself goes one element at a time.
    while let Some(part @ &mut [first, ..]) = rest.split_off_mut(..other.map_or(1, <[f32]>::len)) {
        function.apply(part, other.unwrap_or(&[first]));
    }
    limit(values, limits);
    Ok(())
}
