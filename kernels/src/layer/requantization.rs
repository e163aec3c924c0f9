//! Brings a 32-bit sum back to 8 bits.

use crate::{Error, Result};

/// The factor `multiplier * 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requantization {
    /// The mantissa, in Q0.31. Exporters write `2^30..2^31`, or its negative to subtract.
    pub multiplier: i32,
    /// The exponent, in `-31..=31`.
    pub shift: i32,
}

/// As [`Requantization::check`], for stored pairs of a multiplier and a shift.
#[inline(always)]
pub(crate) fn check_scales(scales: &[[i32; 2]]) -> Result<()> {
    Error::InvalidQuantization.unless(scales.iter().all(|[_, shift]| (-31..=31).contains(shift)))
}

impl Requantization {
    /// Refuses a shift outside `-31..=31`.
    pub fn check(self) -> Result<()> {
        Error::InvalidQuantization.unless((-31..=31).contains(&self.shift))
    }

    /// Whether it is a factor below 1/4 with a multiplier of full precision, as exporters write
    /// for nearly every channel. The quickest loops take only such scales.
    #[inline(always)]
    pub fn is_regular(self) -> bool {
        self.multiplier >= 1 << 30 && self.shift < -1
    }

    /// Scales `value`, rounding twice as CMSIS-NN does by default: the product to the nearest with
    /// ties upward, then the right shift to the nearest with ties away from zero. A result that
    /// does not fit saturates.
    #[inline]
    pub fn apply(self, value: i32) -> i32 {
        let product = i64::from(value) * i64::from(self.multiplier);
        if self.shift >= 0 {
            // A left shift takes that many bits off the shift that the multiplier's fraction needs.
            let fraction = 31 - self.shift.min(31);
            let high = (product + i64::from((1u32 << fraction) >> 1)) >> fraction;
            return high.min(i32::MAX.into()).max((-i32::MAX).into()) as i32;
        }
        // Only the square of the least number overflows, to the least.
        let high = ((product + (1 << 30)) >> 31) as i32;
        let high = if high == i32::MIN { i32::MAX } else { high };
        let halves = (high + (high >> 31)).wrapping_shr(!self.shift as u32);
        (halves >> 1) + (halves & 1)
    }
}

/// The zero point of an output and the limits of its fused activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
        let value = value.saturating_add(self.zero_point.into());
        value.max(self.min.into()).min(self.max.into()) as i8
    }
}

/// The zero point whose negative is `offset`.
pub fn zero_point_of(offset: i32) -> Result<i8> {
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
    fn a_left_shift_saturates() {
        let full = OutputRange::new(100, -128, 127).unwrap();
        for (value, multiplier, shift, expected) in [
            (1 << 20, 1 << 30, 12, 127),
            (-1 << 20, 1 << 30, 12, -128),
            (3, i32::MAX, 31, 127),
            (i32::MIN, i32::MIN, 0, 127),
            (i32::MAX, i32::MAX, 0, 127),
            (5, 1 << 30, 2, 110),
            // The shifted value alone would not fit, but the result does.
            (-1 << 30, 1, 6, 68),
        ] {
            let scale = Requantization { multiplier, shift };
            assert_eq!(full.narrow(scale.apply(value)), expected, "{value} by {scale:?}");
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
