//! Requantizes a sum in plain Rust, where the assembly does not take its scale.

use crate::layer::{OutputRange, Requantization};
use crate::requantizer::{self, Requantizer};

/// Requantizes one sum with any scale, and saturates it to int8.
#[inline(never)]
pub(super) fn saturate(sum: i32, multiplier: i32, shift: i32, zero_point: i8) -> i8 {
    let (scale, range) = (
        Requantization { multiplier, shift },
        OutputRange { zero_point, min: i8::MIN, max: i8::MAX },
    );
    match Requantizer::new(scale, zero_point) {
        Some(_) if sum < 0 && zero_point == i8::MIN => i8::MIN,
        Some(requantizer) => requantizer.apply(sum),
        // Such a product fits 32 bits after a constant shift, which takes a third as long as any shift.
        None if shift <= 0 && multiplier >= 0 => {
            let high = ((i64::from(sum) * i64::from(multiplier) + (1 << 30)) >> 31) as i32;
            let halves = (high + (high >> 31)).wrapping_shr(!shift as u32);
            range.narrow(if shift == 0 { high } else { (halves >> 1) + (halves & 1) })
        }
        None => requantizer::requantize(sum, scale, range),
    }
}
