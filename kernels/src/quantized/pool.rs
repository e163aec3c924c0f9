//! Average and maximum pooling. Padding takes no part in either.

use crate::driver::{Loops, Native};
use crate::layer::{Axis, Clip, OutputRange, PoolingRun, PoolingRunParts, Window, saturated};
use crate::{Error, Result};

/// The largest average window: the sum of so many bytes fits in 32 bits.
pub const MOST_TAPS: usize = 1 << 23;

/// Calls `kernel` on every run of equally cut windows, with the outputs that they make. A window
/// whose dilated taps all miss the image keeps what `output` holds.
fn for_each_run(
    &Window { rows, columns }: &Window,
    channels: usize,
    mut input: &[i8],
    mut output: &mut [i8],
    kernel: &dyn Fn(&mut PoolingRun),
) -> Result<()> {
    let line = saturated(columns.input, channels);
    while !output.is_empty() {
        let image;
        (image, input) =
            input.split_at_checked(saturated(line, rows.input)).ok_or(Error::ShapeMismatch)?;
        let result;
        let pitch = saturated(columns.output, channels);
        (result, output) = output
            .split_at_mut_checked(saturated(pitch, rows.output))
            .filter(|_| channels != 0)
            .ok_or(Error::OutputShape)?;
        let (mut y, mut x) = (0, 0);
        // A rectangle of equally cut windows at a time.
        while y < rows.output {
            let (Clip { position: top, taps: height, .. }, lines) = rows.run(y);
            let (Clip { position: left, taps: width, .. }, count) = columns.run(x);
            if height != 0 && width != 0 {
                let mut parts = PoolingRunParts {
                    input: &[],
                    channels,
                    count,
                    rows: height,
                    columns: width,
                    row_stride: line.wrapping_mul(rows.dilation),
                    column_stride: channels.wrapping_mul(columns.dilation),
                    step: channels.wrapping_mul(columns.stride),
                };
                let (mut from, mut to) = (top * line + left * channels, y * pitch + x * channels);
                for _ in 0..lines {
                    parts.input = image.get(from..).unwrap_or_default();
                    kernel(&mut PoolingRun::new(parts, result.get_mut(to..).unwrap_or_default())?);
                    (from, to) = (from.wrapping_add(line.wrapping_mul(rows.stride)), to + pitch);
                }
            }
            (y, x) = if x + count < columns.output { (y, x + count) } else { (y + lines, 0) };
        }
    }
    Error::OutputShape.unless(input.is_empty())
}

/// The mean of each window of a batch of NHWC images, with ties away from zero.
pub fn average_pool(
    window: &Window,
    channels: usize,
    input: &[i8],
    output: &mut [i8],
) -> Result<()> {
    let taps = |axis: Axis| axis.kernel.min(axis.input);
    Error::SizeOverflow.unless(saturated(taps(window.rows), taps(window.columns)) <= MOST_TAPS)?;
    for_each_run(window, channels, input, output, &Native::average)
}

/// The largest of each window of a batch of NHWC images, held to the limits of `range`.
pub fn max_pool(
    window: &Window,
    channels: usize,
    range: OutputRange,
    input: &[i8],
    output: &mut [i8],
) -> Result<()> {
    if window.rows.dilation > 1 || window.columns.dilation > 1 {
        output.fill(range.min);
    }
    for_each_run(window, channels, input, output, &|run| {
        Native::maximum(run, [range.min, range.max])
    })
}

/// The mean of `count` elements that have this sum, with ties away from zero.
#[inline]
pub fn mean(sum: i32, count: usize) -> i8 {
    let count = (count as u32).max(1);
    let magnitude = (sum.unsigned_abs().saturating_add(count / 2) / count) as i32;
    (if sum < 0 { magnitude.wrapping_neg() } else { magnitude }) as i8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_round_away_from_zero() {
        let axis = |size| Axis::pooling(size, size, 1, 1, 0, false).unwrap();
        let window = Window { rows: axis(1), columns: axis(2) };
        let mut means = [0; 5];
        average_pool(&window, 5, &[1, -1, 127, -128, 0, 2, -2, 126, -127, -1], &mut means).unwrap();
        assert_eq!(means, [2, -2, 127, -128, -1]);
        assert_eq!(average_pool(&window, 5, &[0; 9], &mut means), Err(Error::ShapeMismatch));
        assert_eq!(average_pool(&window, 5, &[0; 10], &mut [0; 4]), Err(Error::OutputShape));
    }
}
