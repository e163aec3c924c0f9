//! Average pooling with rescaling, over windows that a table lists.

use super::{MOST_TAPS, OutputRange, Requantization};
use crate::driver::{Loops, Native};
use crate::{Error, Result};

/// The averages of NHWC images. Adaptive, padded and ceiling poolings differ only in their tables.
#[derive(Clone, Copy, Debug)]
pub struct WindowAverage<'a> {
    /// The rows and the columns of an input image.
    pub image: [usize; 2],
    /// For each output row, and each output column: the first input, how many there are, and a
    /// divisor. A window's sum is divided by both of its divisors.
    pub windows: [&'a [[i32; 3]]; 2],
    /// The input's zero.
    pub zero_point: i8,
    /// From the input's scale to the output's.
    pub scale: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// `scale / divisor`, with a multiplier of full precision where the shift allows.
#[inline(never)]
fn divided(scale: Requantization, divisor: u32) -> Requantization {
    let bits = divisor.max(1).ilog2().min((scale.shift + 31) as u32);
    let multiplier = (i64::from(scale.multiplier) << bits) / i64::from(divisor.max(1));
    Requantization { multiplier: multiplier as i32, shift: scale.shift - bits as i32 }
}

impl WindowAverage<'_> {
    /// Pools a batch of images. `sums` is scratch, with a word for each channel.
    pub fn run(&self, input: &[i8], output: &mut [i8], sums: &mut [i32]) -> Result<()> {
        self.scale.check()?;
        let mut taps = 1usize;
        for (windows, size) in self.windows.into_iter().zip(self.image) {
            let mut longest = 0;
            for &[start, len, divisor] in windows {
                Error::InvalidArgument.unless(start >= 0 && len >= 0 && divisor > 0)?;
                Error::IndexOutOfRange.unless(start as usize + len as usize <= size)?;
                longest = longest.max(len.max(divisor) as usize);
            }
            taps = taps.saturating_mul(longest);
        }
        Error::SizeOverflow.unless(taps <= MOST_TAPS)?;
        let ([rows, columns], channels) = (self.windows, sums.len());
        let line = self.image[1].saturating_mul(channels);
        let (mut input, mut output, mut known) = (input, output, (1, self.scale));
        while !output.is_empty() {
            Error::OutputShape.unless(taps > 0 && channels > 0)?;
            let image = input
                .split_off(..line.saturating_mul(self.image[0]))
                .ok_or(Error::ShapeMismatch)?;
            for &[top, height, down] in rows {
                for &[left, width, across] in columns {
                    if known.0 != down * across {
                        known = (down * across, divided(self.scale, (down * across) as u32));
                    }
                    sums.fill(-i32::from(self.zero_point) * height * width);
                    let (start, len) =
                        (top as usize * line + left as usize * channels, width as usize * channels);
                    // Whole rows follow each other.
                    let (len, count) = if len == line {
                        (len * height as usize, 1)
                    } else {
                        (len, height as usize)
                    };
                    for start in (0..count).map(|row| start + row * line) {
                        Native::accumulate(image.get(start..start + len).unwrap_or_default(), sums);
                    }
                    let pixel = output.split_off_mut(..channels).ok_or(Error::OutputShape)?;
                    for (slot, &sum) in pixel.iter_mut().zip(&*sums) {
                        *slot = self.output.narrow(known.1.apply(sum));
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_output_is_its_windows_scaled_mean() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (image, channels) = ([(); 2].map(|()| random.usize(1..9)), random.usize(1..20));
            let windows = image.map(|size| {
                let count = random.usize(1..4);
                let window = |_| {
                    let start = random.i32(0..size as i32) * random.i32(0..2);
                    [start, random.i32(0..=size as i32 - start), random.i32(1..9)]
                };
                Vec::from_iter((0..count).map(window))
            });
            let scale =
                Requantization { multiplier: random.i32(1 << 30..), shift: random.i32(-2..3) };
            let (zero_point, output) = (random.i8(..), OutputRange::new(9, -100, 127).unwrap());
            let pool = WindowAverage {
                image,
                windows: [&windows[0], &windows[1]],
                zero_point,
                scale,
                output,
            };
            let input: Vec<i8> =
                (0..2 * image[0] * image[1] * channels).map(|_| random.i8(..)).collect();
            let [rows, columns] = windows.each_ref().map(Vec::len);
            let mut found = vec![0; 2 * rows * columns * channels];
            pool.run(&input, &mut found, &mut vec![7; channels]).unwrap();

            for (at, found) in found.into_iter().enumerate() {
                let (pixel, channel) = (at / channels, at % channels);
                let ([top, height, down], [left, width, across]) =
                    (windows[0][pixel / columns % rows], windows[1][pixel % columns]);
                let value = |tap: i32| {
                    let row = pixel / columns / rows * image[0] + (top + tap / width) as usize;
                    let at = (row * image[1] + (left + tap % width) as usize) * channels + channel;
                    f64::from(input[at]) - f64::from(zero_point)
                };
                let mean = (0..height * width).map(value).sum::<f64>() / f64::from(down * across);
                let exact = mean * f64::from(scale.multiplier) * 2f64.powi(scale.shift - 31) + 9.0;
                // Requantizing rounds twice.
                assert!(
                    (exact.clamp(-100.0, 127.0) - f64::from(found)).abs() <= 0.7501,
                    "{found} for {exact}"
                );
            }
        }
    }

    #[test]
    fn windows_outside_the_image_are_refused() {
        let (scale, output) =
            (Requantization { multiplier: 1, shift: 0 }, OutputRange::new(0, 0, 1).unwrap());
        for (window, error) in [
            ([1, 2, 1], Error::IndexOutOfRange),
            ([-1, 1, 1], Error::InvalidArgument),
            ([0, 1, 0], Error::InvalidArgument),
            ([0, 1, 1 << 12], Error::SizeOverflow),
        ] {
            let pool = WindowAverage {
                image: [2; 2],
                windows: [core::slice::from_ref(&window); 2],
                zero_point: 0,
                scale,
                output,
            };
            assert_eq!(pool.run(&[0; 4], &mut [0], &mut [0]), Err(error));
        }
    }
}
