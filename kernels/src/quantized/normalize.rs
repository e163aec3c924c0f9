//! Layer, group and instance normalization in integers.
//!
//! With `n` elements whose sum is `s` and whose squares sum to `q`, the normalized value of `x` is
//! `(n * x - s) / sqrt(n * q - s^2)`. So a group needs one inverse root, and no division.

use super::OutputRange;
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
    /// For each channel, what multiplies the normalized value, in 65,536ths of an output step.
    pub gains: &'a [i32],
    /// Likewise what is added then, with the zero point.
    pub offsets: &'a [i32],
    /// The least and the greatest output.
    pub limits: [i8; 2],
}

/// `m` and `k` with `1 / sqrt(value) = m / 2^k` to 20 bits, and `m` in `2^29..=2^30`.
fn inverse_root(value: u64) -> (i32, i32) {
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
    (estimate as i32, 29 + 32 - zeros as i32 / 2)
}

/// Takes the elements of one group to their normalized values, with 16 fraction bits.
#[derive(Clone, Copy)]
struct Standardizer {
    /// `n` and `s`, shifted left as far as they can be.
    count: i32,
    sum: i32,
    factor: i32,
    shifts: [u32; 2],
}

impl Standardizer {
    #[inline(never)]
    fn new(count: usize, (sum, squares): (i32, i64), epsilon: u64) -> Self {
        let spread = (count as i64 * squares - i64::from(sum) * i64::from(sum)) as u64;
        let (factor, bits) = inverse_root((spread << 8) + epsilon);
        let headroom = (count as u32).leading_zeros() - 9;
        // The product loses 32 bits and keeps 16, and the root of 256 takes 4.
        let right = bits + headroom as i32 - 32 - 16 - 4;
        let shifts = [(-right).max(0) as u32, right.max(0) as u32];
        Self { count: (count as i32) << headroom, sum: sum << headroom, factor, shifts }
    }

    #[inline(always)]
    fn apply(self, value: i8, gain: i32, offset: i32) -> i8 {
        let centred = i32::from(value).wrapping_mul(self.count).wrapping_sub(self.sum);
        let high = ((i64::from(centred) * i64::from(self.factor)) >> 32) as i32;
        let normalized = high.wrapping_shl(self.shifts[0]).wrapping_shr(self.shifts[1]);
        let steps = i64::from(normalized) * i64::from(gain) + (i64::from(offset) << 16) + (1 << 31);
        ((steps >> 32) as i32).clamp(-128, 127) as i8
    }
}

/// Adds the values and their squares.
#[inline(always)]
fn moments<'a>(sums: (i32, i64), values: impl Iterator<Item = &'a i8>) -> (i32, i64) {
    values.fold(sums, |(sum, squares), &it| {
        (sum + i32::from(it), squares + i64::from(it) * i64::from(it))
    })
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
        Error::InvalidArgument.unless(self.epsilon < 1 << 62)?;
        let image = channels.saturating_mul(self.pixels).max(1);
        Error::ShapeMismatch
            .unless(input.len().is_multiple_of(image) && (count > 0 || input.is_empty()))?;
        Error::OutputShape.unless(input.len() == output.len())?;
        for (input, output) in input.chunks(image).zip(output.chunks_mut(image)) {
            for first in (0..self.groups).map(|group| group * width) {
                match width < self.pixels.min(8) {
                    true => self.group_by_channels(first..first + width, input, output),
                    false => self.group_by_pixels(first..first + width, input, output),
                }
            }
        }
        range.clamp_all(output);
        Ok(())
    }

    #[inline(never)]
    fn group_by_pixels(&self, group: core::ops::Range<usize>, input: &[i8], output: &mut [i8]) {
        let channels = self.gains.len().max(1);
        let parts =
            || input.chunks(channels).map(|pixel| pixel.get(group.clone()).unwrap_or_default());
        let sums = parts().fold((0, 0), |sums, part| moments(sums, part.iter()));
        let standardizer = Standardizer::new(group.len() * self.pixels, sums, self.epsilon);
        let [gains, offsets] =
            [self.gains, self.offsets].map(|it| it.get(group.clone()).unwrap_or_default());
        for (part, pixel) in parts().zip(output.chunks_mut(channels)) {
            let slots = pixel.get_mut(group.clone()).unwrap_or_default().iter_mut();
            for ((slot, &value), (&gain, &offset)) in slots.zip(part).zip(gains.iter().zip(offsets))
            {
                *slot = standardizer.apply(value, gain, offset);
            }
        }
    }

    /// For a group of few channels, the inner loop goes along the pixels.
    #[inline(never)]
    fn group_by_channels(&self, group: core::ops::Range<usize>, input: &[i8], output: &mut [i8]) {
        let channels = self.gains.len().max(1);
        let plane =
            |channel: usize| input.get(channel..).unwrap_or_default().iter().step_by(channels);
        let sums = group.clone().fold((0, 0), |sums, channel| moments(sums, plane(channel)));
        let standardizer = Standardizer::new(group.len() * self.pixels, sums, self.epsilon);
        for (mut at, (&gain, &offset)) in
            group.clone().zip(self.gains.iter().zip(self.offsets).skip(group.start))
        {
            while let Some((&value, slot)) = input.get(at).zip(output.get_mut(at)) {
                (*slot, at) = (standardizer.apply(value, gain, offset), at + channels);
            }
        }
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
            let ratio = f64::from(mantissa) / 2f64.powi(bits) * (value as f64).sqrt();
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
                    let [gain, offset] = [layer.gains, layer.offsets]
                        .map(|it| f64::from(it[at % channels]) / 65536.0);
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
                &[(); 2].map(|()| Vec::from_iter((0..channels).map(|_| random.i32(..) >> 9)));
            let (epsilon, limits) =
                (random.u64(..1 << 62) >> random.u32(..64), [random.i8(..-90), 127]);
            check(&Normalization { pixels, groups, epsilon, gains, offsets, limits }, &input);
        }
    }

    #[test]
    fn the_largest_group_does_not_overflow() {
        let pixels = Normalization::MOST_ELEMENTS;
        let layer = Normalization {
            pixels,
            groups: 1,
            epsilon: 0,
            gains: &[6000],
            offsets: &[0],
            limits: [-128, 127],
        };
        let mut input = vec![-128; pixels];
        input[5] = 127;
        check(&layer, &input);
        let refused = Normalization { pixels: pixels + 1, ..layer }.run(&[], &mut []);
        assert_eq!(refused, Err(Error::SizeOverflow));
    }
}
