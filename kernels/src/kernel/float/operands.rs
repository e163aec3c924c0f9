//! What all float layers share: their operands, and the limits of their outputs.

use crate::driver::float::rectified;
use crate::layer::product;
use crate::step::{Step, typed, typed_mut};
use crate::{Error, Result};

pub(super) struct Operands<'a> {
    pub input: &'a [f32],
    pub output: &'a mut [f32],
    pub scratch: &'a mut [f32],
}

/// Those of a step that reads and writes so many elements, unless this is a check.
#[inline(always)]
pub(super) fn operands<'s>(
    step: &'s mut Step,
    [inputs, outputs]: [usize; 2],
) -> Result<Option<Operands<'s>>> {
    Error::Misaligned.unless((step.record.input | step.record.output).is_multiple_of(4))?;
    let Some(it) = step.own_operands([product(inputs, 4)?, product(outputs, 4)?])? else {
        return Ok(None);
    };
    let scratch = bytemuck::must_cast_slice_mut(it.scratch);
    Ok(Some(Operands { input: typed(it.input)?, output: typed_mut(it.output)?, scratch }))
}

const INFINITY: u32 = f32::INFINITY.to_bits();
const NEGATIVE_INFINITY: u32 = f32::NEG_INFINITY.to_bits();

/// Holds each value to a minimum, and then to a maximum. NaN stays.
#[inline(always)]
pub(super) fn limit(values: &mut [f32], limits: &[f32; 2]) {
    let &[min, max] = bytemuck::must_cast_ref::<_, [u32; 2]>(limits);
    if min != NEGATIVE_INFINITY || max != INFINITY {
        hold(values, [min, max]);
    }
}

#[inline(never)]
fn hold(values: &mut [f32], limits: [u32; 2]) {
    let [min, max] = bytemuck::must_cast::<_, [f32; 2]>(limits);
    match limits {
        [0, INFINITY] => {
            let (fours, rest) = bytemuck::must_cast_slice_mut::<_, i32>(values).as_chunks_mut();
            for four in fours {
                let [a, b, c, d] = *four;
                *four = [rectified(a), rectified(b), rectified(c), rectified(d)];
            }
            rest.iter_mut().for_each(|bits| *bits = rectified(*bits));
        }
        _ => {
            for value in values {
                let raised = if *value < min { min } else { *value };
                *value = if raised > max { max } else { raised };
            }
        }
    }
}
