//! Layer, group and instance normalization in integers.
//!
//! With `n` elements whose sum is `s` and whose squares sum to `q`, the normalized value of `x` is
//! `(n * x - s) / sqrt(n * q - s^2)`. So a group needs one inverse root, and no division.

use core::ops::Range;

use super::OutputRange;
use crate::arch::clamp;
use crate::driver::line::{Affine, Line};
use crate::{Error, Result};

/// Normalizes each group of channels over all pixels of an image, whose channels lie together.
#[derive(Clone, Copy, Debug)]
pub struct Normalization<'a> {
    /// The pixels of an image. A layer normalization has one.
    pub pixels: usize,
    /// It divides the number of channels.
    pub groups: usize,
    /// What is added to `256 * (n * q - s^2)` under the root. It is below 2^62.
    pub epsilon: u64,
    /// The fraction bits of a normalized value, at most 30. With them it must fit 32 bits.
    pub fraction: u32,
    /// For each channel, what multiplies the normalized value, in `2^(fraction - 40)` output steps.
    pub gains: &'a [i32],
    /// What is added then, in 256ths of a step. It holds the zero point, and a half for rounding.
    pub offsets: &'a [i32],
    /// The least and the greatest output.
    pub limits: [i8; 2],
}

/// `m` and `k` with `1 / sqrt(value) = m / 2^k` to 20 bits, and `m` in `2^29..=2^30`.
fn inverse_root(value: u64) -> (i32, u32) {
    let high = |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32;
    let zeros = value.max(1).leading_zeros() & !1;
    // From a quarter up to 1, with 32 fraction bits. The estimate has 29.
    let x = ((value.max(1) << zeros) >> 32) as u32;
    // A line that is within a tenth of the root, then Newton's steps, each of which doubles the digits.
    let mut estimate = 1_143_535_043 - high(x, 652_835_029);
    for _ in 0..3 {
        let square = high(high(x, estimate << 1) << 1, estimate << 1);
        estimate = high(estimate << 1, ((3 << 29) - square) << 1);
    }
    (estimate as i32, 29 + 32 - zeros / 2)
}

impl Normalization<'_> {
    /// The most elements in a group of one image.
    pub const MOST_ELEMENTS: usize = 1 << 20;

    /// Normalizes a batch of images.
    pub fn run(&self, input: &[i8], output: &mut [i8]) -> Result<()> {
        let (channels, [min, max]) = (self.gains.len(), self.limits);
        let range = OutputRange::new(0, min.into(), max.into())?;
        let width = channels.checked_div(self.groups).ok_or(Error::InvalidArgument)?;
        Error::ShapeMismatch
            .unless(width * self.groups == channels && self.offsets.len() == channels)?;
        let count = width.saturating_mul(self.pixels);
        Error::SizeOverflow.unless(count <= Self::MOST_ELEMENTS)?;
        Error::InvalidArgument.unless(self.epsilon < 1 << 62 && self.fraction <= 30)?;
        let image = channels.saturating_mul(self.pixels).max(1);
        Error::ShapeMismatch
            .unless(input.len().is_multiple_of(image) && (count > 0 || input.is_empty()))?;
        Error::OutputShape.unless(input.len() == output.len())?;
        for (input, output) in input.chunks(image).zip(output.chunks_mut(image)) {
            for first in (0..self.groups).map(|group| group * width) {
                self.group(first..first + width, input, output).ok_or(Error::IndexOutOfRange)?;
            }
        }
        clamp(output, range);
        Ok(())
    }

    /// Normalizes these channels of one image. Its lines go along the channels of each pixel, or along
    /// the pixels of each channel, whichever are more.
    #[inline(never)]
    fn group(&self, group: Range<usize>, input: &[i8], output: &mut [i8]) -> Option<()> {
        let (channels, width) = (self.gains.len(), group.len());
        let by_pixels = width >= self.pixels;
        let (lines, pitch, len, stride) = match by_pixels {
            true => (self.pixels, channels, width, 1),
            false => (width, 1, self.pixels, channels),
        };
        let (mut sum, mut squares) = (0, 0);
        for line in 0..lines {
            let part = Line::new(input.get(group.start + line * pitch..)?, stride, len)?.moments();
            (sum, squares) = (sum + part.0, squares + part.1);
        }

        let count = (lines * len) as i32;
        let spread = (i64::from(count) * squares - i64::from(sum) * i64::from(sum)) as u64;
        let (inverse, bits) = inverse_root((spread << 8) + self.epsilon);
        // The root of 256 is 2^4. The two may wrap, since only their result has to fit.
        let scaled = |value: i32| {
            ((i64::from(value) * i64::from(inverse)) << 4 >> (bits - self.fraction)) as i32
        };
        let (factor, addend) = (scaled(count), scaled(-sum));
        for line in 0..lines {
            let own =
                if by_pixels { group.clone() } else { group.start + line..group.start + line + 1 };
            let (gains, offsets) = (self.gains.get(own.clone())?, self.offsets.get(own)?);
            let (start, affine) =
                (group.start + line * pitch, Affine { factor, addend, gains, offsets });
            Line::new(input.get(start..)?, stride, len)?
                .rescale(&affine, output.get_mut(start..)?)?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inverse_root_has_twenty_bits() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value =
                ([u64::MAX, 1 << 63, random.u64(..)][random.usize(..3)] >> random.u32(..64)).max(1);
            let (mantissa, bits) = inverse_root(value);
            let ratio = f64::from(mantissa) / 2f64.powi(bits as i32) * (value as f64).sqrt();
            assert!((ratio - 1.0).abs() < 1e-6, "{value}: {ratio}");
        }
    }

    fn check(layer: &Normalization, input: &[i8]) {
        let mut output = vec![0; input.len()];
        layer.run(input, &mut output).unwrap();
        let (channels, width) = (layer.gains.len(), layer.gains.len() / layer.groups);
        let (image, count) = (channels * layer.pixels, (width * layer.pixels) as f64);
        for (input, output) in input.chunks(image).zip(output.chunks(image)) {
            for group in 0..layer.groups {
                let places = || (0..image).filter(|at| at % channels / width == group);
                let mean = places().map(|at| f64::from(input[at])).sum::<f64>() / count;
                let variance =
                    places().map(|at| (f64::from(input[at]) - mean).powi(2)).sum::<f64>() / count;
                let deviation =
                    (variance + layer.epsilon as f64 / 256.0 / count / count).sqrt().max(1e-9);
                for at in places() {
                    let gain = f64::from(layer.gains[at % channels])
                        / 2f64.powi(40 - layer.fraction as i32);
                    let offset = f64::from(layer.offsets[at % channels]) / 256.0 - 0.5;
                    let exact = (f64::from(input[at]) - mean) / deviation * gain + offset;
                    let exact = exact.clamp(layer.limits[0].into(), layer.limits[1].into());
                    assert!(
                        (exact - f64::from(output[at])).abs() < 0.51,
                        "{} for {exact}",
                        output[at]
                    );
                }
            }
        }
    }

    #[test]
    fn it_rounds_the_real_function() {
        let random = &mut fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let (groups, pixels) =
                (random.usize(1..4), [1, random.usize(1..30)][random.usize(..2)]);
            let (channels, centre, reach) =
                (groups * random.usize(1..12), random.i8(..), random.u32(..8));
            let noise = |_| centre.saturating_add(random.i8(..) >> reach);
            let input: Vec<i8> = (0..2 * pixels * channels).map(noise).collect();
            let [gains, offsets] =
                &[11, 17].map(|bits| Vec::from_iter((0..channels).map(|_| random.i32(..) >> bits)));
            let (epsilon, limits) =
                (random.u64(..1 << 62) >> random.u32(..64), [random.i8(..-90), 127]);
            check(
                &Normalization { pixels, groups, epsilon, fraction: 26, gains, offsets, limits },
                &input,
            );
        }
    }

    #[test]
    fn the_largest_group_does_not_overflow() {
        let pixels = Normalization::MOST_ELEMENTS;
        let layer = Normalization {
            pixels,
            groups: 1,
            epsilon: 0,
            fraction: 20,
            gains: &[100_000],
            offsets: &[128],
            limits: [-128, 127],
        };
        let mut input = vec![-128; pixels];
        input[5] = 127;
        check(&layer, &input);
        let refused = Normalization { pixels: pixels + 1, ..layer }.run(&[], &mut []);
        assert_eq!(refused, Err(Error::SizeOverflow));
    }
}
