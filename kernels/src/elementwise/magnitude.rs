//! The magnitudes of `Complex64` numbers, computed in `f32`.
//!
//! Every spectrogram takes them. The other complex functions compute in `f64`, which most boards do in
//! software.

use super::operand::walk;
use crate::driver::float::square_root;
use crate::index::advance;
use crate::tensor::{Tensor, TensorMut, cast_elements, cast_elements_mut};
use crate::{Error, Result};

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// In a sum of squares this large, a square that has underflowed makes no difference.
const LEAST_SUM: f32 = power_of_two(-100);

pub(super) fn run(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    let (numbers, (out, layout)) = (cast_elements::<[f32; 2]>(input.bytes())?, out.parts());
    let (out, runs) = (cast_elements_mut::<f32>(out)?, walk(&[input.into()], layout)?);
    let ([to_stride, from_stride, ..], len) = (runs.strides(), runs.len());
    for [to, from, ..] in runs {
        for step in 0..len {
            let number = numbers.get(advance(from, from_stride, step));
            let (slot, &number) = out
                .get_mut(advance(to, to_stride, step))
                .zip(number)
                .ok_or(Error::IndexOutOfRange)?;
            *slot = magnitude(number);
        }
    }
    Ok(())
}

#[inline(always)]
fn magnitude([re, im]: [f32; 2]) -> f32 {
    let sum = re * re + im * im;
    // Floats that are not negative have the order of their bits, and a NaN lies above them all.
    let is_safe = (LEAST_SUM.to_bits()..f32::INFINITY.to_bits()).contains(&sum.to_bits());
    if is_safe { square_root(sum) } else { rescaled(re, im, sum < LEAST_SUM) }
}

/// The magnitude of parts whose squares underflow or overflow.
#[cold]
fn rescaled(re: f32, im: f32, is_tiny: bool) -> f32 {
    // As in C's `hypot`, an infinite part wins over a NaN.
    if re.is_infinite() || im.is_infinite() {
        return f32::INFINITY;
    }
    let exponent = if is_tiny { 100 } else { -70 };
    let (re, im) = (re * power_of_two(exponent), im * power_of_two(exponent));
    square_root(re * re + im * im) * power_of_two(-exponent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn magnitudes_of_any_size_are_within_one_step_of_the_exact_ones() {
        let random = &mut fastrand::Rng::with_seed(0);
        let edges =
            [0.0, -0.0, 1e-45, f32::MIN_POSITIVE, 1.0, f32::MAX, f32::NEG_INFINITY, f32::NAN];
        let edges = edges.into_iter().flat_map(|re| edges.map(|im| [re, im]));
        // The parts' exponents are near each other, so that both count.
        let drawn = (0..100_000).map(|_| {
            let bits = random.u32(..);
            [bits, bits ^ random.u32(..1 << 26)].map(f32::from_bits)
        });
        for [re, im] in edges.chain(drawn) {
            let (actual, exact) = (magnitude([re, im]), f64::from(re).hypot(im.into()) as f32);
            let is_close = actual.to_bits().abs_diff(exact.to_bits()) <= 1;
            assert!(if exact.is_nan() { actual.is_nan() } else { is_close }, "{re:e} {im:e}");
        }
    }
}
