//! Slow loops for zero points that the elements' type cannot hold.
//!
//! An exporter writes such a zero point when it folds a constant into one, as it does with the
//! `+ 3` of hardswish. Zero points come in the order left, right, output. Products wrap in 32 bits.

use super::{Addend, OutputRange, Quantization, Quantized, Requantization, Source};
use crate::{Error, Result};

/// Sets each output to `combine` of the operands there. A shorter operand repeats.
fn each(operands: [Source; 2], output: &mut [i8], combine: &dyn Fn([i32; 2]) -> i8) -> Result<()> {
    let len = output.len();
    let divides = |operand: &Source| len == 0 || len.checked_rem(operand.len(len)) == Some(0);
    Error::ShapeMismatch.unless(operands.iter().all(divides))?;
    for (index, slot) in output.iter_mut().enumerate() {
        *slot = combine(operands.map(|operand| match operand {
            Source::InPlace => (*slot).into(),
            Source::Slice(values) => {
                let value = index.checked_rem(values.len()).and_then(|at| values.get(at));
                value.map_or(0, |&value| value.into())
            }
        }));
    }
    Ok(())
}

/// As [`add`](super::add()). `range` has the limits of the output, and a zero point of 0.
pub fn add(
    zero_points: [i32; 3],
    scales: [Requantization; 3],
    range: OutputRange,
    operands: [Source; 2],
    output: &mut [i8],
) -> Result<()> {
    scales.iter().try_for_each(|scale| scale.check())?;
    each(operands, output, &|values| {
        let [left, right] = [0, 1].map(|at| {
            scales[at].apply(values[at].wrapping_sub(zero_points[at]) << Addend::HEADROOM)
        });
        range.narrow(scales[2].apply(left.saturating_add(right)).saturating_add(zero_points[2]))
    })
}

/// As [`multiply`](super::multiply).
pub fn multiply(
    zero_points: [i32; 3],
    scale: Requantization,
    operands: [Source; 2],
    output: &mut [i8],
) -> Result<()> {
    scale.check()?;
    each(operands, output, &|values| {
        let [left, right] = [0, 1].map(|at| values[at].wrapping_sub(zero_points[at]));
        scale.apply(left.wrapping_mul(right)).saturating_add(zero_points[2]).clamp(-128, 127) as i8
    })
}

/// As [`quantize`](super::quantize()).
pub fn quantize<T: Quantized>(
    scale: f64,
    zero_point: i32,
    limits: [i32; 2],
    input: &[f32],
    output: &mut [T],
) -> Result<()> {
    Error::OutputShape.unless(input.len() == output.len())?;
    let (grid, inverse) = (Quantization::around::<T>(zero_point, limits)?, (1.0 / scale) as f32);
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = T::narrow(grid.round(value * inverse));
    }
    Ok(())
}

/// As [`dequantize`](super::dequantize).
pub fn dequantize<T: Quantized>(
    scale: f64,
    zero_point: i32,
    input: &[T],
    output: &mut [f32],
) -> Result<()> {
    Error::OutputShape.unless(input.len() == output.len())?;
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = value.into().saturating_sub(zero_point) as f32 * scale as f32;
    }
    Ok(())
}
