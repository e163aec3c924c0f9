//! Brings floats or integers to the scale and zero point of another integer type.

use core::mem::MaybeUninit;

use super::{Quantized, Requantization};
use crate::driver::recurrent::{scale_sums, store_steps, uncleared};
use crate::layer::Quantization;
use crate::{Error, Result};

/// `i8`, `i16` or `i32`.
pub trait Integer: Copy + Into<i32> {
    /// The nearest value of this type.
    fn saturated(value: i32) -> Self;
}

impl<T: Quantized> Integer for T {
    #[inline(always)]
    fn saturated(value: i32) -> Self {
        T::narrow(value.max(T::LIMITS[0]).min(T::LIMITS[1]))
    }
}

impl Integer for i32 {
    #[inline(always)]
    fn saturated(value: i32) -> Self {
        value
    }
}

/// From one scale and zero point to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rescaling {
    /// The input that stands for zero.
    pub input_zero_point: i32,
    /// The fraction bits that an input gains before it is scaled, up to 30.
    pub headroom: u32,
    /// The ratio of the scales.
    pub requantization: Requantization,
    /// The output that stands for zero.
    pub output_zero_point: i32,
}

impl Rescaling {
    /// The output for one input. Every step saturates at 32 bits.
    #[inline(never)]
    pub fn apply(&self, value: i32) -> i32 {
        let steps = value.saturating_sub(self.input_zero_point);
        let widened = steps.saturating_mul(1i32.wrapping_shl(self.headroom));
        self.requantization.apply(widened).saturating_add(self.output_zero_point)
    }
}

/// Rescales each element, and holds it to the range of the output's type.
pub fn requantize<I: Integer, O: Integer>(
    rescaling: &Rescaling,
    input: &[I],
    output: &mut [O],
) -> Result<()> {
    rescaling.requantization.check()?;
    Error::InvalidQuantization.unless(rescaling.headroom <= 30)?;
    Error::OutputShape.unless(input.len() == output.len())?;
    let is_small = |zero_point| i16::try_from(zero_point).is_ok();
    if size_of::<I>() <= 2
        && size_of::<O>() == 1
        && rescaling.headroom <= 14
        && is_small(rescaling.input_zero_point)
        && i8::try_from(rescaling.output_zero_point).is_ok()
    {
        narrow(rescaling, input, output);
        return Ok(());
    }
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = O::saturated(rescaling.apply(value.into()));
    }
    Ok(())
}

/// The same to a byte, where nothing saturates before it is scaled.
#[inline(never)]
fn narrow<I: Integer, O: Integer>(rescaling: &Rescaling, input: &[I], output: &mut [O]) {
    const BLOCK: usize = 64;
    let &Rescaling { input_zero_point, headroom, requantization, output_zero_point } = rescaling;
    let memory =
        &mut (MaybeUninit::<[i32; BLOCK]>::uninit(), MaybeUninit::<[i16; BLOCK]>::uninit());
    let (widened, scaled) = (uncleared(&mut memory.0), uncleared(&mut memory.1));
    for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
        for (slot, &value) in widened.iter_mut().zip(input) {
            *slot = (value.into() - input_zero_point).wrapping_shl(headroom);
        }
        scale_sums(
            &[requantization.multiplier, requantization.shift],
            &widened[..input.len().min(BLOCK)],
            scaled,
        );
        let steps = &scaled[..output.len().min(BLOCK)];
        // Every step has its place.
        let _ = store_steps::<O, false>(steps, output_zero_point, (output, 1), O::saturated);
    }
}

/// `round(input / scale) + zero_point`, with ties away from zero. NaN counts as zero.
pub fn quantize_by_division<T: Quantized>(
    scale: f32,
    zero_point: i32,
    input: &[f32],
    output: &mut [T],
) -> Result<()> {
    Quantization::new::<T>(zero_point, T::LIMITS)?;
    Error::OutputShape.unless(input.len() == output.len())?;
    T::quantize_by_division(scale, zero_point, input, output);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_division_rounds_ties_away_and_saturates() {
        let input = [0.25, 0.75, -0.25, -0.75, 0.249_999_98, 1e30, f32::NEG_INFINITY, f32::NAN];
        let mut output = [0i8; 8];
        quantize_by_division(0.5, 3, &input, &mut output).unwrap();
        assert_eq!(output, [4, 5, 2, 1, 3, 127, -128, 3]);
    }

    #[test]
    fn rescaling_saturates_at_each_width() {
        let requantization = Requantization { multiplier: 1 << 30, shift: -1 };
        let rescaling =
            Rescaling { input_zero_point: 1, headroom: 4, requantization, output_zero_point: -2 };
        let (input, mut narrow, mut wide) = ([1, 3, -40, i32::MAX], [0i8; 4], [0i32; 4]);
        requantize(&rescaling, &input, &mut narrow).unwrap();
        requantize(&rescaling, &input, &mut wide).unwrap();
        assert_eq!((narrow, wide), ([-2, 6, -128, 127], [-2, 6, -166, (1 << 29) - 2]));
    }
}
