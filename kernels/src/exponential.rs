//! `e^x` in a third of the time that `libm` takes, and the activations that are made of it.

use core::f32::consts::LOG2_E;

/// Within two units in the last place. Beyond 87 on either side, it gives zero or infinity.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    /// Adding this rounds to an integer, which is then the sum's lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    /// `ln 2` in two parts. The first has so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (core::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    if x.abs().to_bits() > 87f32.to_bits() {
        return if x < 0.0 { 0.0 } else { x * f32::INFINITY };
    }
    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    let rest = x - twos * LN_2[0] - twos * LN_2[1];
    // Taylor's series, in parts that do not wait for each other.
    let square = rest * rest;
    let high = (1.0 / 24.0 + rest * (1.0 / 120.0)) + square * (1.0 / 720.0 + rest * (1.0 / 5040.0));
    let series = 1.0 + (rest + square * ((0.5 + rest * (1.0 / 6.0)) + square * high));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// `1 / (1 + e^-x)`.
#[inline(never)]
pub fn logistic(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The hyperbolic tangent, with a relative error of at most a millionth.
#[inline(never)]
pub fn tanh(x: f32) -> f32 {
    if x.abs() < 0.375 {
        // Taylor's series, where the difference below would lose its leading digits.
        let square = x * x;
        let high = -17.0 / 315.0 + square * (62.0 / 2835.0 - square * (1382.0 / 155_925.0));
        let rest = x * square * (-1.0 / 3.0 + square * (2.0 / 15.0 + square * high));
        // The sum alone would turn -0 into 0.
        return (x + rest).copysign(x);
    }
    (1.0 - 2.0 * logistic(-2.0 * x.abs())).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tanh_is_within_a_millionth() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200_000 {
            let x = (40.0 * random.f32() - 20.0) / (1 << random.u32(..16)) as f32;
            let exact = libm::tanh(x.into());
            assert!((f64::from(tanh(x)) - exact).abs() <= 1e-6 * exact.abs(), "{x}");
        }
        assert_eq!([f32::NEG_INFINITY, 100.0].map(tanh), [-1.0, 1.0]);
        assert!(tanh(f32::NAN).is_nan() && tanh(-0.0).is_sign_negative());
    }

    #[test]
    fn it_is_within_two_units_in_the_last_place() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let x = (174.0 * random.f32() - 87.0) / (1 << random.u32(..12)) as f32;
            let exact = libm::exp(x.into()) as f32;
            assert!(exp(x).to_bits().abs_diff(exact.to_bits()) <= 2, "{x}");
        }
        assert_eq!([0.0, -88.0, f32::NEG_INFINITY, 88.0].map(exp), [1.0, 0.0, 0.0, f32::INFINITY]);
        assert!(exp(f32::NAN).is_nan() && exp(-f32::NAN).is_nan());
    }
}
