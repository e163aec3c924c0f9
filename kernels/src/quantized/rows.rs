//! Functions of whole rows whose outputs have fixed scales: log-softmax, softmax to int16, and
//! division by the Euclidean norm.

use super::fixed_point::{halve, inverse_root, logarithm, reciprocal, times};
use super::softmax::{SUM_BITS, for_each_row};
use super::{Integer, Requantization, Softmax};
use crate::Result;

/// The largest of a row, and the sum of its exponentials in Q12.19.
fn largest_and_sum(layer: &Softmax, row: &[i8]) -> (i32, i32) {
    let most = row.iter().fold(-128, |most, &value| i32::from(value).max(most));
    let share = |&value| halve(layer.weight(i32::from(value) - most), SUM_BITS);
    (most, row.iter().map(share).fold(0, i32::saturating_add))
}

/// The softmax of each row of `length` elements, with a scale of 2^-16 and a zero point of -32768.
pub fn softmax_to_int16(
    layer: &Softmax,
    length: usize,
    input: &[i8],
    output: &mut [i16],
) -> Result<()> {
    layer.check()?;
    for_each_row(length, input, output, |row, results| {
        let (most, sum) = largest_and_sum(layer, row);
        let headroom = sum.leading_zeros().min(SUM_BITS);
        let inverse = reciprocal((sum as u32) << headroom);
        for (slot, &value) in results.iter_mut().zip(row) {
            let share = times(inverse, layer.weight(i32::from(value) - most));
            *slot = i16::saturated(halve(share, SUM_BITS - headroom + 31 - 16) - 32768);
        }
        Ok(())
    })
}

/// The logarithm of the softmax of each row, with a scale of 1/16 and a zero point of 127.
pub fn log_softmax(layer: &Softmax, length: usize, input: &[i8], output: &mut [i8]) -> Result<()> {
    layer.check()?;
    for_each_row(length, input, output, |row, results| {
        let (most, sum) = largest_and_sum(layer, row);
        let log_of_sum = logarithm(sum);
        for (slot, &value) in results.iter_mut().zip(row) {
            let difference = i32::from(value) - most;
            // From Q5.26 to sixteenths.
            let result = layer.scale.apply(difference).saturating_sub(log_of_sum).max(-i32::MAX);
            let is_counted = difference >= layer.least_difference;
            *slot = if is_counted { i8::saturated(halve(result, 22) + 127) } else { i8::MIN };
        }
        Ok(())
    })
}

/// Each row over its Euclidean norm, with a scale of 1/128 and a zero point of 0.
pub fn l2_normalize(zero_point: i8, length: usize, input: &[i8], output: &mut [i8]) -> Result<()> {
    let steps = |value: &i8| i32::from(*value) - i32::from(zero_point);
    for_each_row(length, input, output, |row, results| {
        let squares = row.iter().map(|value| (steps(value) * steps(value)) as u32);
        let Requantization { multiplier, shift } =
            inverse_root(squares.fold(0, u32::saturating_add));
        let scale = Requantization { multiplier, shift: shift + 7 };
        for (slot, value) in results.iter_mut().zip(row) {
            *slot = i8::saturated(scale.apply(steps(value)));
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lies_within_a_step_of_the_real_function() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (multiplier, shift) = (random.i32(1 << 30..), random.i32(18..=22));
            let scale = Requantization { multiplier, shift };
            let layer = Softmax { scale, least_difference: -((31 << 26) >> shift) };
            let input: Vec<i8> = (0..random.usize(1..40)).map(|_| random.i8(..)).collect();
            let len = input.len();
            let (mut wide, mut logs, mut units) = (vec![0; len], vec![0; len], vec![0; len]);
            softmax_to_int16(&layer, len, &input, &mut wide).unwrap();
            log_softmax(&layer, len, &input, &mut logs).unwrap();
            l2_normalize(5, len, &input, &mut units).unwrap();

            let step = f64::from(multiplier) * 2f64.powi(shift - 31 - 26);
            let reals = || input.iter().map(|&value| f64::from(value) - 5.0);
            let sum: f64 = reals().map(|value| (value * step).exp()).sum();
            let norm = reals().map(|value| value * value).sum::<f64>().sqrt().max(1.0);
            for (at, value) in reals().enumerate() {
                let share = (value * step).exp() / sum;
                for (expected, actual) in [
                    ((share * 65536.0 - 32768.0).min(32767.0), f64::from(wide[at])),
                    ((share.ln() * 16.0 + 127.0).max(-128.0), logs[at].into()),
                    ((value / norm * 128.0).min(127.0), units[at].into()),
                ] {
                    assert!((expected - actual).abs() < 0.9, "{expected} {actual}");
                }
            }
        }
    }
}
