//! `e^x` in a third of the time that `libm` takes, and the activations that are made of it.

use core::f32::consts::LOG2_E;
use core::ops::{Add, Mul, Sub};

use crate::arch::rarely;

/// Beyond this on either side, `e^x` counts as zero or as infinite.
const LIMIT: f32 = 87.0;
/// Beyond half of this, tanh rounds to its limits.
const TANH_LIMIT: f32 = 40.0;

/// Two values that are computed in turns, so that neither waits for its own last result. If only one is used, the
/// compiler drops the other.
#[derive(Clone, Copy)]
struct Two(f32, f32);

impl From<f32> for Two {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self(value, value)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident = $each:path;)*) => {$(
        impl<T: Into<Self>> $name<T> for Two {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.into();
                Self($each(self.0, other.0), $each(self.1, other.1))
            }
        }
    )*};
}

operators! {
    Add::add = f32::add;
    Sub::sub = f32::sub;
    Mul::mul = f32::mul;
}

/// `x` as `n * ln 2 + rest`, with the least rest. It gives `2^n`, and the rest.
#[inline(always)]
fn reduced(x: Two) -> [Two; 2] {
    /// Adding this rounds to an integer. The sum's lowest bits are then that as a float's exponent.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    /// `ln 2` in two parts. The first has so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (core::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let rounded = x * LOG2_E + ROUNDER;
    let (twos, power) = (rounded - ROUNDER, |it: f32| f32::from_bits(it.to_bits() << 23));
    [Two(power(rounded.0), power(rounded.1)), x - twos * LN_2[0] - twos * LN_2[1]]
}

/// Within two units in the last place.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    if x.abs().to_bits() > LIMIT.to_bits() {
        rarely();
        return if x < 0.0 { 0.0 } else { x * f32::INFINITY };
    }
    let [power, rest] = reduced(x.into());
    // Taylor's series, in parts that do not wait for each other.
    let (square, line) = (rest * rest, |start: f32, slope: f32| rest * slope + start);
    let high = line(1.0 / 24.0, 1.0 / 120.0) + square * line(1.0 / 720.0, 1.0 / 5040.0);
    ((rest + square * (line(0.5, 1.0 / 6.0) + square * high) + 1.0) * power).0
}

/// An activation that is made of `e^x`.
#[derive(Clone, Copy)]
pub(crate) enum Saturating {
    Logistic,
    Tanh,
}

impl Saturating {
    /// The exponent that it takes for `x`, held to where it still matters.
    #[inline(always)]
    fn exponent(self, x: f32) -> f32 {
        let (exponent, limit) = match self {
            Self::Logistic => (-x, LIMIT),
            Self::Tanh => (x + x, TANH_LIMIT),
        };
        if exponent.abs().to_bits() > limit.to_bits() {
            rarely();
            return if exponent.is_nan() { exponent } else { limit.copysign(exponent) };
        }
        exponent
    }

    /// Its values for two arguments, each with a relative error of at most a millionth.
    ///
    /// `e^x` is `power * (even + odd) / (even - odd)`, by Padé's approximant of the third degree. An activation divides
    /// anyway, so it gets that division for free.
    #[inline(always)]
    pub fn of_two(self, [a, b]: [f32; 2]) -> [f32; 2] {
        let [power, rest] = reduced(Two(self.exponent(a), self.exponent(b)));
        let square = rest * rest;
        let (even, odd) = (square + 10.0, rest * (square * (1.0 / 12.0) + 5.0));
        match self {
            Self::Logistic => {
                let above = even - odd;
                let below = above + power * (even + odd);
                [above.0 / below.0, above.1 / below.1]
            }
            Self::Tanh => {
                // Near zero the power is 1, so no leading digit is lost. The sum alone would turn -0 into 0.
                let (less, more) = (power - 1.0, power + 1.0);
                let (above, below) = (less * even + more * odd, more * even + less * odd);
                [(above.0 / below.0).copysign(a), (above.1 / below.1).copysign(b)]
            }
        }
    }

    /// Replaces each of `values` by the function of it.
    #[inline(always)]
    pub fn apply(self, values: &mut [f32]) {
        // The first of an odd number is taken twice.
        let (mut first, mut second) = (0, 1 - values.len() % 2);
        while let (Some(&a), Some(&b)) = (values.get(first), values.get(second)) {
            [values[first], values[second]] = self.of_two([a, b]);
            (first, second) = (second + 1, second + 2);
        }
    }
}

/// `1 / (1 + e^-x)`, with a relative error of at most a millionth.
#[inline(always)]
pub fn logistic(x: f32) -> f32 {
    Saturating::Logistic.of_two([x, 0.0])[0]
}

/// The hyperbolic tangent, likewise.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    Saturating::Tanh.of_two([x, 0.0])[0]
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
