//! Functions of 32-bit fixed-point numbers, with the roundings that TensorFlow Lite and CMSIS-NN
//! share. `Qm.n` has `m` integer and `n` fraction bits.

use super::Requantization;

/// The square root of a half, in Q0.31.
const ROOT_OF_HALF: i32 = 1_518_500_250;

/// A product in which one factor is Q0.31.
#[inline(always)]
pub fn times(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32
}

/// `value / 2^bits` with ties away from zero, for `bits` in `1..=31`.
#[inline(always)]
pub fn halve(value: i32, bits: u32) -> i32 {
    let halves = value.wrapping_add(value >> 31).wrapping_shr(bits - 1);
    (halves >> 1) + (halves & 1)
}

/// `value * 2^bits`, saturated.
fn double(value: i32, bits: u32) -> i32 {
    (i64::from(value) << bits).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// `e^x` in Q0.31, for an `x` that is not above zero and has up to 5 `INTEGER_BITS`.
pub fn exponential<const INTEGER_BITS: u32>(x: i32) -> i32 {
    const THIRD: i32 = 715_827_883;
    const EXP_MINUS_EIGHTH: i32 = 1_895_147_668;
    /// `e^(-1/4)`, `e^(-1/2)`, and so on to `e^-16`.
    const POWERS: [i32; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    if x == 0 {
        return i32::MAX;
    }
    // Four terms of Taylor's series about -1/8 cover the part of `x` in -1/4..0.
    let quarter = 1 << (29 - INTEGER_BITS);
    let fraction = (x & (quarter - 1)) - quarter;
    let t = (fraction << INTEGER_BITS) + (1 << 28);
    let square = times(t, t);
    let tail = times(halve(times(square, square), 2) + times(square, t), THIRD) + square;
    let mut result = EXP_MINUS_EIGHTH.wrapping_add(times(EXP_MINUS_EIGHTH, t + halve(tail, 1)));
    let mut quarters = fraction.wrapping_sub(x) as u32 >> (29 - INTEGER_BITS);
    for power in &POWERS {
        if quarters == 0 {
            break;
        } else if quarters & 1 != 0 {
            result = times(result, *power);
        }
        quarters >>= 1;
    }
    result
}

/// `1 / x` in Q0.31, for `x` in `1..2` as unsigned Q1.31, by three of Newton's steps in Q2.29.
pub fn reciprocal(x: u32) -> i32 {
    let half = (x >> 1) as i32;
    // 48/17 - 32/17 * half is the best straight line.
    let mut estimate = 1_515_870_810 + times(half, -1_010_580_540);
    for _ in 0..3 {
        estimate += times(estimate, (1 << 29) - times(half, estimate)) << 2;
    }
    estimate.saturating_add(estimate)
}

/// The factor `1 / sqrt(x)` for a whole number, by five of Newton's steps in Q3.28. Zero counts as 1.
pub fn inverse_root(x: u32) -> Requantization {
    if x <= 1 {
        return Requantization { multiplier: i32::MAX, shift: 0 };
    }
    // A power of 4 brings it into `2^27..2^29`.
    let pairs = (x.leading_zeros() as i32 - 3) >> 1;
    let scaled = if pairs < 0 { x >> (-2 * pairs) } else { x << (2 * pairs) };
    let half = halve((scaled >> 1) as i32, 1);
    let mut estimate = 1 << 28;
    for _ in 0..5 {
        let cube = double(times(times(estimate, estimate), estimate), 6);
        estimate = double(times(3 << 27, estimate) - times(half, cube), 3);
    }
    let (multiplier, shift) = (times(estimate, ROOT_OF_HALF), pairs - 11);
    Requantization { multiplier: multiplier << shift.max(0), shift: shift.min(0) }
}

/// The natural logarithm in Q5.26, of an `x` in Q12.19 that is at least 1.
pub fn logarithm(x: i32) -> i32 {
    const LOG_2: i32 = 1_488_522_236;
    /// `2^(-1/4)`, the middle of the range that the approximation covers.
    const MIDDLE: i32 = 1_805_811_301;
    // The result is `power * log 2 + log(mantissa / MIDDLE)`, with a mantissa in `sqrt(1/2)..1` and
    // a power, in Q6.25, that is a whole number plus or minus a quarter.
    let headroom = |value: i32| value.leading_zeros().saturating_sub(1);
    let (own, reduced) = (headroom(x), headroom(times(x, ROOT_OF_HALF)));
    let mantissa = double(times(x << own, ROOT_OF_HALF), 1).min(double(x, reduced));
    let power = (45 - 4 * own as i32).max(47 - 4 * reduced as i32) << 23;

    // A rational function of the third degree.
    let mean = ((i64::from(mantissa) + i64::from(MIDDLE) + 1) >> 1) as i32;
    let offset = 2 * (mantissa - MIDDLE);
    let square = times(offset, offset);
    let numerator = times(offset, mantissa) + times(times(offset, square), 117_049_297);
    let denominator_less_one = times(mean, 1_057_819_769 + offset + times(127_690_142, square))
        + times(638_450_708, offset);
    let inverse = reciprocal(denominator_less_one as u32 | 1 << 31);
    double(times(power, LOG_2) + times(halve(numerator, 6), inverse), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lies_close_to_the_real_function() {
        let mut random = fastrand::Rng::with_seed(1);
        let real = |value: i32, fraction_bits| f64::from(value) / 2f64.powi(fraction_bits);
        for _ in 0..5000 {
            let x = random.i32(..=0) >> random.u32(..20);
            assert!((real(exponential::<4>(x), 31) - real(x, 27).exp()).abs() < 1e-6, "{x}");

            let x = (random.u32(..) >> random.u32(..32)).max(1);
            let Requantization { multiplier, shift } = inverse_root(x);
            let root = real(multiplier, 31 - shift) * f64::from(x).sqrt();
            assert!((root - 1.0).abs() < 1e-5, "{x}");

            let x = (random.i32(0..) >> random.u32(..12)).max(1 << 19);
            assert!((real(logarithm(x), 26) - real(x, 19).ln()).abs() < 1e-6, "{x}");
        }
    }
}
