//! Requantizes sums that share one scale.

use crate::arch::clamp;
use crate::layer::{OutputRange, Requantization};
use crate::requantizer::{Requantizer, multiply_high, requantize};

/// Requantizes sums that share any one scale, and are each of at most 2^23 differences of bytes.
#[inline(never)]
pub(crate) fn requantize_all(
    sums: &[i32],
    scale: Requantization,
    range: OutputRange,
    output: &mut [i8],
) {
    /// With a scale of a half or more, a sum of this size saturates.
    const SATURATING: i32 = 1 << 10;
    let (Requantization { multiplier, shift }, pairs) = (scale, output.iter_mut().zip(sums));
    match shift {
        // Such sums leave room for a right shift of 1, which a regular scale never has.
        ..0 if multiplier >= 1 << 30 => {
            let requantizer = Requantizer::of_any(scale, range.zero_point);
            pairs.for_each(|(slot, &sum)| *slot = requantizer.apply(sum));
        }
        0..20 if multiplier >= 1 << 30 => pairs.for_each(|(slot, &sum)| {
            let shifted = sum.clamp(-SATURATING, SATURATING - 1) << (shift + 1);
            *slot =
                multiply_high(shifted, multiplier, range.zero_point.into()).clamp(-128, 127) as i8;
        }),
        _ => pairs.for_each(|(slot, &sum)| *slot = requantize(sum, scale, range)),
    }
    clamp(output, range);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_of_one_scale_equal_the_general_form() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let multiplier =
                [1 << 30, i32::MAX, random.i32(1 << 30..), random.i32(..)][random.usize(..4)];
            let shift = if random.bool() { random.i32(-2..3) } else { random.i32(-31..=31) };
            let (scale, most) = (Requantization { multiplier, shift }, 255 << 23);
            let sums =
                [-most, most, random.i32(-most..most) >> random.u32(..32), random.i32(-600..600)];
            let range =
                OutputRange::new(random.i32(-128..128), random.i32(-128..-120), 127).unwrap();
            let mut output = [0; 4];
            requantize_all(&sums, scale, range, &mut output);
            assert_eq!(
                output,
                sums.map(|sum| range.narrow(scale.apply(sum))),
                "{sums:?} {scale:?}"
            );
        }
    }
}
