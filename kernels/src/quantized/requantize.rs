//! Brings a 32-bit sum back to 8 bits.

use crate::{Error, Result, arch};

/// The factor `multiplier * 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requantization {
    /// The mantissa, in Q0.31. Exporters write `2^30..2^31`, or its negative to subtract.
    pub multiplier: i32,
    /// The exponent, in `-31..=31`.
    pub shift: i32,
}

impl Requantization {
    /// Refuses a shift outside `-31..=31`.
    pub fn check(self) -> Result<()> {
        Error::InvalidQuantization.unless((-31..=31).contains(&self.shift))
    }

    pub(crate) fn check_shifts(shifts: &[i32]) -> Result<()> {
        Error::InvalidQuantization.unless(arch::native_lanes::are_within(shifts, 31))
    }

    /// Scales `value`, rounding twice as CMSIS-NN does by default: the product to the nearest with
    /// ties upward, then the right shift to the nearest with ties away from zero.
    #[inline]
    pub fn apply(self, value: i32) -> i32 {
        let value = value.wrapping_shl(self.shift.max(0) as u32);
        let high = ((i64::from(value) * i64::from(self.multiplier) + (1 << 30)) >> 31) as i32;
        if self.shift >= 0 {
            return high;
        }
        let halves = high.wrapping_add(high >> 31).wrapping_shr(!self.shift as u32);
        (halves >> 1) + (halves & 1)
    }
}

/// The zero point of an output and the limits of its fused activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputRange {
    pub(crate) zero_point: i8,
    pub(crate) min: i8,
    pub(crate) max: i8,
}

impl OutputRange {
    /// Refuses values outside int8, and a `min` above `max`.
    pub fn new(zero_point: i32, min: i32, max: i32) -> Result<Self> {
        match (i8::try_from(zero_point), i8::try_from(min), i8::try_from(max)) {
            (Ok(zero_point), Ok(min), Ok(max)) if min <= max => Ok(Self { zero_point, min, max }),
            _ => Err(Error::InvalidQuantization),
        }
    }

    /// The zero point, the minimum and the maximum.
    pub fn to_array(self) -> [i8; 3] {
        [self.zero_point, self.min, self.max]
    }

    /// Adds the zero point to a requantized value and clamps it.
    #[inline]
    pub fn narrow(self, value: i32) -> i8 {
        value.wrapping_add(self.zero_point.into()).max(self.min.into()).min(self.max.into()) as i8
    }
}

/// The zero point whose negative is `offset`.
pub(crate) fn zero_point_of(offset: i32) -> Result<i8> {
    i8::try_from(offset.wrapping_neg()).map_err(|_| Error::InvalidQuantization)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_twice() {
        let quarter = Requantization { multiplier: 1 << 30, shift: -1 };
        for (value, expected) in [(1, 1), (-2, -1), (-1, 0), (6, 2), (-6, -2), (4, 1)] {
            assert_eq!(quarter.apply(value), expected, "{value}");
        }
    }

    #[test]
    fn agrees_with_wide_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = random.i32(..) >> random.u32(0..32);
            let (multiplier, shift) = (random.i32(..), random.i32(-31..=0));
            let high = (i64::from(value) * i64::from(multiplier) + (1 << 30)) >> 31;
            let expected = high.signum() * ((high.abs() + (1 << -shift) / 2) >> -shift);
            assert_eq!(i64::from(Requantization { multiplier, shift }.apply(value)), expected);
        }
    }
}
