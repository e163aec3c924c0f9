//! Softmax in fixed point, with outputs of scale 1/256 and zero point -128.
//!
//! The roundings are those that TensorFlow Lite and CMSIS-NN share.

use super::Requantization;
use super::fixed_point::{exponential, halve, reciprocal, times};
use crate::{Error, Result};

/// How the distance of an input below its row's largest becomes an exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    /// From a difference of inputs to Q5.26. Neither part is negative.
    pub scale: Requantization,
    /// Differences below this one, which is not positive, have probability zero.
    pub least_difference: i32,
}

/// The integer bits of a row's sum.
pub(super) const SUM_BITS: u32 = 12;

impl Softmax {
    /// From so many inputs on, each exponential is computed once and kept.
    pub const MANY: usize = 32;
    /// A smaller [weight](Self::weight) counts as zero, both in a row's sum and as an output.
    pub const LEAST_WEIGHT: i32 = 1 << (SUM_BITS - 1);

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        let Requantization { multiplier, shift } = self.scale;
        Error::InvalidQuantization
            .unless(multiplier >= 0 && (0..=31).contains(&shift) && self.least_difference <= 0)
    }

    /// The exponential of a `difference` from a row's largest input, in Q0.31.
    #[inline(never)]
    pub fn weight(&self, difference: i32) -> i32 {
        if difference < self.least_difference {
            return 0;
        }
        let Requantization { multiplier, shift } = self.scale;
        // A difference that does not fit Q5.26 once it is shifted has no weight either.
        let shifted = difference.wrapping_shl(shift as u32);
        let fits = shifted.wrapping_shr(shift as u32) == difference;
        if fits { exponential::<5>(times(shifted, multiplier)) } else { 0 }
    }

    /// As [`weight`](Self::weight), for an input so far below the largest. `known` is empty, or has
    /// for each distance its weight, or -1 until that is first needed.
    #[inline(always)]
    fn weight_at(&self, distance: u8, known: &mut [i32]) -> i32 {
        match known.get_mut(usize::from(distance)) {
            Some(&mut weight @ 0..) => weight,
            slot => {
                let weight = self.weight(-i32::from(distance));
                slot.into_iter().for_each(|slot| *slot = weight);
                weight
            }
        }
    }

    #[inline(never)]
    fn row(&self, input: &[i8], output: &mut [i8], known: &mut [i32]) {
        row_by(input, output, |distance| self.weight_at(distance, known));
    }

    fn rows(
        &self,
        length: usize,
        input: &[i8],
        output: &mut [i8],
        known: &mut [i32],
    ) -> Result<()> {
        for_each_row(length, input, output, |row, result| {
            self.row(row, result, known);
            Ok(())
        })
    }

    /// It is not inlined, so that a small softmax does without the table's kilobyte of stack.
    #[inline(never)]
    fn rows_with_table(&self, length: usize, input: &[i8], output: &mut [i8]) -> Result<()> {
        self.rows(length, input, output, &mut [-1; 256])
    }
}

/// The softmax of one row. `weight` takes the distance of an input below the largest.
#[inline(always)]
fn row_by(input: &[i8], output: &mut [i8], mut weight: impl FnMut(u8) -> i32) {
    let (most, mut sum) = (input.iter().fold(i8::MIN, |most, &value| value.max(most)), 0u32);
    for &value in input {
        sum = sum.saturating_add(halve(weight(most.wrapping_sub(value) as u8), SUM_BITS) as u32);
    }
    // The largest input weighs 1, unless stored weights are damaged.
    let headroom = sum.leading_zeros().min(SUM_BITS);
    let inverse = reciprocal(sum << headroom | 1 << 31);
    // The sum has `SUM_BITS - headroom` bits above 1, and an output keeps 8 bits of 31.
    let bits = SUM_BITS - headroom + 31 - 8;
    let (inverse, bits) = if bits > 31 { (0, 31) } else { (inverse, bits) };
    for (slot, &value) in output.iter_mut().zip(input) {
        let steps = halve(times(inverse, weight(most.wrapping_sub(value) as u8)), bits);
        *slot = (steps - 128).clamp(-128, 127) as i8;
    }
}

/// The softmax of each row of `length` elements, with the [weights](Softmax::weight) of the distances from 0 on.
/// Further ones weigh nothing.
#[inline(always)]
pub(crate) fn softmax_by(
    weights: &[i32],
    length: usize,
    input: &[i8],
    output: &mut [i8],
) -> Result<()> {
    for_each_row(
        length,
        input,
        output,
        #[inline(always)]
        |row, result| {
            row_by(row, result, |distance| weights.get(usize::from(distance)).map_or(0, |&it| it));
            Ok(())
        },
    )
}

/// Calls `kernel` with each row of `length` elements in both slices.
#[inline]
pub(super) fn for_each_row<T>(
    length: usize,
    mut input: &[i8],
    mut output: &mut [T],
    mut kernel: impl FnMut(&[i8], &mut [T]) -> Result<()>,
) -> Result<()> {
    Error::OutputShape.unless(input.len() == output.len())?;
    while !input.is_empty() {
        let row = input.split_off(..length.max(1)).ok_or(Error::ShapeMismatch)?;
        kernel(row, output.split_off_mut(..row.len()).ok_or(Error::OutputShape)?)?;
    }
    Ok(())
}

/// The softmax of each row of `length` elements. With `TABLE`, a large one is three times as quick,
/// for 300 bytes of code.
pub fn softmax<const TABLE: bool>(
    layer: &Softmax,
    length: usize,
    input: &[i8],
    output: &mut [i8],
) -> Result<()> {
    layer.check()?;
    match !TABLE || input.len() < Softmax::MANY {
        true => layer.rows(length, input, output, &mut []),
        false => layer.rows_with_table(length, input, output),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lies_within_a_step_of_the_real_function() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let (multiplier, shift) = (random.i32(1 << 30..), random.i32(18..=26));
            let scale = Requantization { multiplier, shift };
            let layer = Softmax { scale, least_difference: -((31 << 26) >> shift) };
            let input: Vec<i8> = (0..random.usize(1..40)).map(|_| random.i8(..)).collect();
            let mut output = vec![0; input.len()];
            softmax::<true>(&layer, input.len(), &input, &mut output).unwrap();

            let step = f64::from(multiplier) * 2f64.powi(shift - 31 - 26);
            let weight = |&value: &i8| (f64::from(value) * step).exp();
            let sum: f64 = input.iter().map(weight).sum();
            for (value, actual) in input.iter().zip(output) {
                let expected = (weight(value) / sum * 256.0 - 128.0).min(127.0);
                assert!((expected - f64::from(actual)).abs() < 0.51, "{expected} {actual}");
            }
        }
    }

    #[test]
    fn kept_exponentials_give_the_bits_of_fresh_ones() {
        let mut random = fastrand::Rng::with_seed(5);
        let scale = Requantization { multiplier: 1_500_000_000, shift: 23 };
        let layer = Softmax { scale, least_difference: -200 };
        let input: Vec<i8> = (0..100 * 7).map(|_| random.i8(..)).collect();
        let (mut together, mut alone) = (vec![0; input.len()], vec![0; input.len()]);
        softmax::<true>(&layer, 7, &input, &mut together).unwrap();
        for (row, result) in input.chunks(7).zip(alone.chunks_mut(7)) {
            softmax::<true>(&layer, 7, row, result).unwrap();
        }
        assert_eq!(together, alone);
    }

    #[test]
    fn survives_long_rows_and_any_parameters() {
        let scale = Requantization { multiplier: 1 << 30, shift: 20 };
        let mut output = vec![0; 9000];
        softmax::<true>(&Softmax { scale, least_difference: -255 }, 9000, &[5; 9000], &mut output)
            .unwrap();
        assert_eq!(output, [-128; 9000]);

        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let scale = Requantization { multiplier: random.i32(..), shift: random.i32(-1..33) };
            let layer = Softmax { scale, least_difference: random.i32(-300..2) };
            let valid = scale.multiplier >= 0
                && (0..32).contains(&scale.shift)
                && layer.least_difference < 1;
            let input = [(); 6].map(|()| random.i8(..));
            assert_eq!(softmax::<true>(&layer, 3, &input, &mut [0; 6]).is_ok(), valid);
        }
    }
}
