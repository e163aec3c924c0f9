//! Random tensors, from the caller's source of random bits.
//!
//! Elements are drawn in row-major order, so a seed gives the same tensor in every dim order.

use super::fill::generate;
use crate::elementwise::functions::Mul;
use crate::elementwise::{Operand, map};
use crate::tensor::convert::storer;
use crate::tensor::{DType, TensorMut};
use crate::{Error, Result};

/// Gives 64 random bits at each call.
type Bits<'a> = &'a mut dyn FnMut() -> u64;

/// A number in `[0, 1)` with `digits` binary digits, which a float of as many holds exactly.
fn fraction(bits: u64, digits: u32) -> f64 {
    (bits >> (64 - digits)) as f64 / (1u64 << digits) as f64
}

fn digits(dtype: DType) -> Result<u32> {
    match dtype {
        DType::BF16 => Ok(half::bf16::MANTISSA_DIGITS),
        DType::F16 => Ok(half::f16::MANTISSA_DIGITS),
        DType::F32 => Ok(f32::MANTISSA_DIGITS),
        DType::F64 => Ok(f64::MANTISSA_DIGITS),
        _ => Err(Error::UnsupportedDtype),
    }
}

/// Fills `out` with floats that are uniform in `[0, 1)`.
pub fn uniform<const D: u32>(bits: Bits<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    let digits = digits(out.dtype())?;
    generate(storer::<D, f64>(out.dtype())?, out, &mut |_| fraction(bits(), digits));
    Ok(())
}

/// Fills `out` with floats from the standard normal distribution, by the Box-Muller transform.
pub fn normal<const D: u32>(bits: Bits<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    digits(out.dtype())?;
    generate(storer::<D, f64>(out.dtype())?, out, &mut |_| {
        let radius = libm::sqrt(-2.0 * libm::log(1.0 - fraction(bits(), f64::MANTISSA_DIGITS)));
        radius * libm::cos(core::f64::consts::TAU * fraction(bits(), f64::MANTISSA_DIGITS))
    });
    Ok(())
}

/// Zeroes each element with probability `p` and scales the rest by `1 / (1 - p)`. `kept` says which
/// stayed.
pub fn dropout<const D: u32>(
    input: Operand<'_>,
    p: f64,
    bits: Bits<'_>,
    out: &mut TensorMut<'_>,
    kept: &mut TensorMut<'_>,
) -> Result<()> {
    Error::InvalidArgument.unless((0.0..=1.0).contains(&p))?;
    Error::OutputShape.unless(kept.shape() == out.shape())?;
    let mut keep = |_| i32::from(fraction(bits(), f64::MANTISSA_DIGITS) >= p);
    generate(storer::<D, i32>(kept.dtype())?, kept, &mut keep);
    map::<D, Mul>(&[input, (&kept.as_tensor()).into()], &[], out)?;
    let scale = if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 };
    map::<D, Mul>(&[Operand::Output, scale.into()], &[], out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{Bool, Element, bf16};

    const ALL: u32 = u32::MAX;
    const N: usize = 4000;

    fn moments(values: &[f64]) -> (f64, f64) {
        let mean = values.iter().sum::<f64>() / N as f64;
        (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / N as f64)
    }

    #[test]
    fn distributions_have_their_moments() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = [0f64; N];
        for (draw, mean, variance) in [
            (uniform::<ALL> as fn(Bits, &mut TensorMut) -> _, 0.5, 1.0 / 12.0),
            (normal::<ALL>, 0.0, 1.0),
        ] {
            draw(&mut || rng.u64(..), &mut TensorMut::new(&mut values, &[N]).unwrap()).unwrap();
            let found = moments(&values);
            assert!(
                (found.0 - mean).abs() < 0.05 && (found.1 / variance - 1.0).abs() < 0.1,
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_narrow_float_never_rounds_up_to_one() {
        let mut value = [bf16::ZERO];
        uniform::<ALL>(&mut || u64::MAX, &mut TensorMut::new(&mut value, &[]).unwrap()).unwrap();
        assert!(value[0] < bf16::ONE);
    }

    #[test]
    fn dropout_scales_what_it_keeps() {
        let mut rng = fastrand::Rng::with_seed(2);
        let (mut values, mut kept) = ([3f64; N], [Bool::ZERO; N]);
        let (out, mask) = (TensorMut::new(&mut values, &[N]), TensorMut::new(&mut kept, &[N]));
        dropout::<ALL>(
            Operand::Output,
            0.25,
            &mut || rng.u64(..),
            &mut out.unwrap(),
            &mut mask.unwrap(),
        )
        .unwrap();
        assert!(values.iter().zip(kept).all(|(&value, kept)| value == 4.0 * kept.cast::<f64>()));
        assert!((moments(&values).0 - 3.0).abs() < 0.1);
    }
}
