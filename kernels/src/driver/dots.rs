//! A linear layer's loop that computes one output at a time, from a row of constants for each.

use crate::layer::product;
use crate::{Error, Result};

/// The words of a row: a bias, weights for so many `inputs` that zeros fill up, a multiplier and a shift.
#[inline(always)]
pub(crate) fn row_words(inputs: usize) -> usize {
    inputs.div_ceil(4) + 3
}

/// Computes an output from each of the `rows`, saturated. It takes every scale as regular.
#[inline(always)]
pub(crate) fn multiply_by_dots(
    input: &[i8],
    rows: &[i32],
    zero_point: i8,
    output: &mut [i8],
) -> Result<()> {
    let words = row_words(input.len());
    Error::ShapeMismatch.unless(
        !input.is_empty() && !output.is_empty() && rows.len() == product(words, output.len())?,
    )?;
    cfg_select! {
        // SAFETY: neither is empty, and each output has its row.
        arm_dsp => { unsafe { crate::arch::dsp::dots::multiply(input, rows.as_ptr(), zero_point, output) } }
        _ => {{
            let mut rows = rows;
            for slot in output {
                let Some(&[bias, ref weights @ .., multiplier, shift]) = rows.split_off(..words) else { break };
                let (sum, scale) = (dot(bias, input, bytemuck::must_cast_slice(weights)), crate::layer::Requantization { multiplier, shift });
                *slot = crate::requantizer::Requantizer::of_any(scale, zero_point).apply(sum);
            }
        }}
    }
    Ok(())
}

#[cfg(arm_helium)]
use crate::arch::helium::linear::dot;

/// `start` plus the dot product of two rows, as far as both go. The sum wraps.
#[cfg(not(any(arm_dsp, arm_helium)))]
#[inline(always)]
fn dot(start: i32, input: &[i8], weights: &[i8]) -> i32 {
    let products = input.iter().zip(weights).map(|(&a, &b)| i32::from(a) * i32::from(b));
    products.fold(start, i32::wrapping_add)
}
