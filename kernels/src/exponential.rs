//! `e^x` in a third of the time that `libm` takes, and the activations that are made of it.

use core::f32::consts::LOG2_E;
use core::hint::cold_path;

/// Beyond this on either side, `e^x` counts as zero or as infinite.
const LIMIT: f32 = 87.0;

/// `x` as `n * ln 2 + rest`, with the least rest. It gives the bits of `2^n`, and the rest.
#[inline(always)]
fn reduced(x: f32) -> (u32, f32) {
    /// Adding this rounds to an integer. The sum's lowest bits are then that as a float's exponent.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    /// `ln 2` in two parts. The first has so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (core::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    (rounded.to_bits() << 23, x - twos * LN_2[0] - twos * LN_2[1])
}

/// Within two units in the last place.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    if x.abs().to_bits() > LIMIT.to_bits() {
        cold_path();
        return if x < 0.0 { 0.0 } else { x * f32::INFINITY };
    }
    let (power, rest) = reduced(x);
    // Taylor's series, in parts that do not wait for each other.
    let square = rest * rest;
    let high = (1.0 / 24.0 + rest * (1.0 / 120.0)) + square * (1.0 / 720.0 + rest * (1.0 / 5040.0));
    (1.0 + (rest + square * ((0.5 + rest * (1.0 / 6.0)) + square * high))) * f32::from_bits(power)
}

/// `e^x` as `power * (even + odd) / (even - odd)`, by Padé's approximant of the third degree. An activation
/// divides anyway, so it gets that division for free. `x` is first held to a `limit` on either side.
#[inline(always)]
fn quotient(mut x: f32, limit: f32) -> [f32; 3] {
    if x.abs().to_bits() > limit.to_bits() {
        cold_path();
        x = if x.is_nan() { x } else { limit.copysign(x) };
    }
    let (power, rest) = reduced(x);
    let square = rest * rest;
    [f32::from_bits(power), 10.0 + square, rest * (5.0 + square * (1.0 / 12.0))]
}

/// `1 / (1 + e^-x)`, with a relative error of at most a millionth.
#[inline(always)]
pub fn logistic(x: f32) -> f32 {
    let [power, even, odd] = quotient(-x, LIMIT);
    let below = even - odd;
    below / (below + power * (even + odd))
}

/// The hyperbolic tangent, likewise.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let [power, even, odd] = quotient(x + x, 40.0);
    // Near zero the power is 1, so no leading digit is lost. The sum alone would turn -0 into 0.
    let (less, more) = (power - 1.0, power + 1.0);
    ((less * even + more * odd) / (more * even + less * odd)).copysign(x)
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
    fn the_logistic_function_is_within_a_millionth() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200_000 {
            let x = (160.0 * random.f32() - 80.0) / (1 << random.u32(..16)) as f32;
            let exact = 1.0 / (1.0 + libm::exp((-x).into()));
            assert!((f64::from(logistic(x)) - exact).abs() <= 1e-6 * exact, "{x}");
        }
        assert_eq!([f32::NEG_INFINITY, -100.0, 0.0, 100.0].map(logistic), [0.0, 0.0, 0.5, 1.0]);
        assert!(logistic(f32::NAN).is_nan() && logistic(-f32::NAN).is_nan());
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
