//! Sums and means along a dimension, into a scale of their own.

use super::convolution::words;
use super::{MOST_TAPS, OutputRange, Requantization};
use crate::driver::{Loops, Native, requantize_all};
use crate::{Error, Result};

/// A sum over the middle dimension of `[outer, terms, inner]`. A mean has the count in its scale.
#[derive(Clone, Copy, Debug)]
pub struct Sum {
    /// The elements in each sum, up to [`MOST_TAPS`].
    pub terms: usize,
    /// The distance from one term to the next.
    pub inner: usize,
    /// The input that stands for zero.
    pub input_zero_point: i8,
    /// From the input's scale to the output's.
    pub requantization: Requantization,
    /// The output that stands for zero.
    pub output_zero_point: i8,
}

impl Sum {
    /// The bytes of scratch that [`sum`] needs.
    pub fn scratch_bytes(inner: usize) -> usize {
        inner.saturating_mul(4)
    }
}

/// Computes `[outer, inner]` sums. `scratch` is aligned to 4.
pub fn sum(layer: &Sum, mut input: &[i8], mut output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
    let &Sum { terms, inner, requantization, .. } = layer;
    requantization.check()?;
    Error::SizeOverflow.unless(terms <= MOST_TAPS)?;
    Error::InvalidArgument.unless(inner != 0)?;
    let sums = words(scratch, Sum::scratch_bytes(inner))?;
    let start = -i32::from(layer.input_zero_point) * terms as i32;
    let range = OutputRange { zero_point: layer.output_zero_point, min: i8::MIN, max: i8::MAX };
    while let Some(results) = output.split_off_mut(..inner) {
        let block = input.split_off(..terms.saturating_mul(inner)).ok_or(Error::ShapeMismatch)?;
        if let [only] = sums {
            *only = block.iter().fold(start, |sum, &value| sum.wrapping_add(value.into()));
        } else {
            sums.fill(start);
            Native::accumulate(block, sums);
        }
        requantize_all(sums, requantization, range, results);
    }
    Error::OutputShape.unless(input.is_empty() && output.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_loop() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let [outer, terms, inner] = [3, 300, 10].map(|most| random.usize(1..=most));
            let input: Vec<i8> = (0..outer * terms * inner).map(|_| random.i8(..)).collect();
            let requantization = Requantization { multiplier: random.i32(1 << 29..), shift: -5 };
            let layer =
                Sum { terms, inner, input_zero_point: -9, requantization, output_zero_point: 4 };
            let (mut output, mut scratch) = (vec![0; outer * inner], vec![0i32; inner]);
            sum(&layer, &input, &mut output, bytemuck::cast_slice_mut(&mut scratch)).unwrap();
            for (at, &actual) in output.iter().enumerate() {
                let term = |term| input[(at / inner * terms + term) * inner + at % inner];
                let total = (0..terms).map(|index| i32::from(term(index)) + 9).sum();
                assert_eq!(i32::from(actual), (requantization.apply(total) + 4).clamp(-128, 127));
            }
        }
    }
}
