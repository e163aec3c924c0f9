//! Between `f32` and integers that share one scale and zero point.

use crate::arch::portable::elementwise;
use crate::driver::{Loops, Native};
use crate::layer::Quantization;
use crate::{Error, Result};

/// `i8` or `i16`.
pub trait Quantized: Copy + Into<i32> + TryFrom<i32> {
    /// The least and the greatest value.
    const LIMITS: [i32; 2];

    /// A value within the limits.
    fn narrow(value: i32) -> Self;

    /// The loop of [`quantize`].
    fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [Self]) {
        for (slot, &value) in output.iter_mut().zip(input) {
            *slot = Self::narrow(to.round(value * inverse_scale));
        }
    }

    /// The loop of [`quantize_by_division`](super::quantize_by_division).
    fn quantize_by_division(scale: f32, zero_point: i32, input: &[f32], output: &mut [Self]) {
        let [min, max] = Self::LIMITS;
        for (slot, &value) in output.iter_mut().zip(input) {
            *slot = Self::narrow(
                (elementwise::rounded_quotient(value, scale) + zero_point).max(min).min(max),
            );
        }
    }

    /// The loop of [`dequantize`].
    fn dequantize(scale: f32, zero_point: i32, input: &[Self], output: &mut [f32]) {
        for (slot, &value) in output.iter_mut().zip(input) {
            *slot = (value.into() - zero_point) as f32 * scale;
        }
    }
}

impl Quantized for i8 {
    const LIMITS: [i32; 2] = [Self::MIN as i32, Self::MAX as i32];

    fn narrow(value: i32) -> Self {
        value as Self
    }

    fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
        Native::quantize(to, inverse_scale, input, output);
    }

    fn quantize_by_division(scale: f32, zero_point: i32, input: &[f32], output: &mut [i8]) {
        Native::quantize_by_division(scale, zero_point as i8, input, output);
    }

    fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
        Native::dequantize(scale, zero_point, input, output);
    }
}

impl Quantized for i16 {
    const LIMITS: [i32; 2] = [Self::MIN as i32, Self::MAX as i32];

    fn narrow(value: i32) -> Self {
        value as Self
    }
}

/// Refuses any of `values` that is not a `T`.
fn check_within<T: Quantized>(values: &[i32]) -> Result<()> {
    Error::InvalidQuantization.unless(values.iter().all(|&value| T::try_from(value).is_ok()))
}

impl Quantization {
    /// Refuses values outside `T`, and a `min` above `max`.
    pub(crate) fn new<T: Quantized>(zero_point: i32, [min, max]: [i32; 2]) -> Result<Self> {
        check_within::<T>(&[zero_point, min, max])?;
        Error::InvalidQuantization.unless(min <= max)?;
        Ok(Self { zero_point, min, max })
    }

    /// As [`new`](Self::new), with any zero point that [`round`](Self::round) is exact for.
    pub(crate) fn around<T: Quantized>(zero_point: i32, limits: [i32; 2]) -> Result<Self> {
        Error::InvalidQuantization.unless(zero_point.unsigned_abs() <= 1 << 21)?;
        Ok(Self { zero_point, ..Self::new::<T>(0, limits)? })
    }
}

/// `round(input / scale) + zero_point`, held to `limits`.
pub fn quantize<T: Quantized>(
    scale: f64,
    zero_point: i32,
    limits: [i32; 2],
    input: &[f32],
    output: &mut [T],
) -> Result<()> {
    Error::OutputShape.unless(input.len() == output.len())?;
    // PyTorch multiplies by this inverse, which can round otherwise than a division.
    T::quantize(&Quantization::new::<T>(zero_point, limits)?, (1.0 / scale) as f32, input, output);
    Ok(())
}

/// `(input - zero_point) * scale`.
pub fn dequantize<T: Quantized>(
    scale: f64,
    zero_point: i32,
    input: &[T],
    output: &mut [f32],
) -> Result<()> {
    Error::OutputShape.unless(input.len() == output.len())?;
    check_within::<T>(&[zero_point])?;
    T::dequantize(scale as f32, zero_point, input, output);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_ties_to_even_and_saturates() {
        let input = [0.25, 0.75, -0.25, -0.75, 1e30, -1e30, f32::INFINITY, f32::NAN];
        let (mut narrow, mut wide) = ([0i8; 8], [0i16; 8]);
        quantize(0.5, 3, [-100, 100], &input, &mut narrow).unwrap();
        assert_eq!(narrow, [3, 5, 3, 1, 100, -100, 100, 3]);
        quantize(0.5, 0, [-32767, 32767], &input, &mut wide).unwrap();
        assert_eq!(wide, [0, 2, 0, -2, 32767, -32767, 32767, 0]);
        let refused = quantize(0.5, 0, [-128, 128], &input, &mut narrow);
        assert_eq!(refused, Err(Error::InvalidQuantization));
    }

    #[test]
    fn dequantizes_both_widths() {
        let mut output = [0.0; 2];
        dequantize(0.5, -128, &[127i8, -128], &mut output).unwrap();
        assert_eq!(output, [127.5, 0.0]);
        dequantize(2.0, 1, &[-32768i16, 2], &mut output).unwrap();
        assert_eq!(output, [-65538.0, 2.0]);
    }
}
