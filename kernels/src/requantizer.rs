//! Requantization in five instructions, for the scales that exporters write.
//!
//! Kernels that use it only saturate to int8. An activation's narrower limits are rare, since
//! calibration moves them into the scale, so [`clamp`](crate::arch::clamp) applies them in a pass of its own.

use crate::layer::{OutputRange, Requantization};

/// A [regular](Requantization::is_regular) scale, and a zero point.
#[derive(Clone, Copy)]
pub(crate) struct Requantizer {
    /// Twice the multiplier, less 2^32.
    multiplier: i32,
    /// One less than the right shift.
    shift: u32,
    /// The zero point and a half, in halves.
    rounding: i32,
}

impl Requantizer {
    /// Whether it takes every one of these scales.
    #[cfg(not(rv32_vector))]
    #[inline(never)]
    pub(crate) fn covers_all(multipliers: &[i32], shifts: &[i32]) -> bool {
        let mut scales = multipliers.iter().zip(shifts);
        scales.all(|(&multiplier, &shift)| Requantization { multiplier, shift }.is_regular())
    }

    #[inline(always)]
    pub(crate) fn new(scale: Requantization, zero_point: i8) -> Option<Self> {
        scale.is_regular().then_some(Self::of_any(scale, zero_point))
    }

    /// It gives meaningless results for a scale that is not regular.
    #[inline(always)]
    pub(crate) fn of_any(scale: Requantization, zero_point: i8) -> Self {
        let rounding = 2 * i32::from(zero_point) + 1;
        Self { multiplier: scale.multiplier << 1, shift: !scale.shift as u32, rounding }
    }

    /// The multiplier is positive, so the sum's sign tells which way a tie rounds.
    #[inline(always)]
    pub(crate) fn apply(self, sum: i32) -> i8 {
        let high = multiply_high(sum, self.multiplier, sum).wrapping_add(sum >> 31);
        (high.wrapping_shr(self.shift).wrapping_add(self.rounding) >> 1).clamp(-128, 127) as i8
    }
}

/// `addend` plus the high word of the product, rounded: Arm's `smmlar`.
#[inline(always)]
pub(crate) fn multiply_high(left: i32, right: i32, addend: i32) -> i32 {
    if cfg!(any(arm_v6m, mac16)) {
        // The code for these cores multiplies only into 32 bits. By halves, none of these sums overflows.
        let ([a, b], [c, d]) = ([left >> 16, left & 0xffff], [right >> 16, right & 0xffff]);
        let first = a * d + ((b as u32 * d as u32) >> 16) as i32 + 0x8000;
        let second = b * c + (first & 0xffff);
        return addend.wrapping_add(a * c + (first >> 16) + (second >> 16));
    }
    addend.wrapping_add(((i64::from(left) * i64::from(right) + (1 << 31)) >> 32) as i32)
}

/// Requantizes with any scale.
#[inline(never)]
pub(crate) fn requantize(sum: i32, scale: Requantization, output: OutputRange) -> i8 {
    output.narrow(scale.apply(sum))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_the_general_form() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let multiplier = [1 << 30, 3 << 29, i32::MAX, random.i32(1 << 30..)][random.usize(..4)];
            let scale = Requantization { multiplier, shift: random.i32(-31..-1) };
            let sum = [i32::MIN, i32::MAX, random.i32(..)][random.usize(..3)] >> random.u32(..32);
            let output = OutputRange::new(random.i32(-128..128), -128, 127).unwrap();
            let requantizer = Requantizer::new(scale, output.zero_point).unwrap();
            assert_eq!(requantizer.apply(sum), requantize(sum, scale, output), "{sum} {scale:?}");
        }
    }
}
