//! Average and maximum pooling. Padding takes no part in either.

use super::{Axis, Clip, OutputRange, Window};
use crate::{Error, Result, arch};

/// Neighbouring windows of one row of outputs, all cut to the same taps by the image's edges.
///
/// No count is zero, and `input` ends with the last channel of the last window's last tap.
pub(crate) struct Patches<'a> {
    pub input: &'a [i8],
    pub channels: usize,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    /// From one window to the next.
    pub step: usize,
}

/// The largest average window: the sum of so many bytes fits in 32 bits.
const MOST_TAPS: usize = 1 << 23;

impl Axis {
    /// A pooling axis as PyTorch defines it: `padding` on both sides is at most half the kernel,
    /// and `ceil_mode` keeps a last partial window that starts before the input ends.
    pub fn pooling(
        input: usize,
        kernel: usize,
        stride: usize,
        dilation: usize,
        padding: usize,
        ceil_mode: bool,
    ) -> Result<Self> {
        Error::InvalidArgument.unless(padding <= kernel / 2 && input != 0)?;
        let extra = if ceil_mode { stride.saturating_sub(1) } else { 0 };
        let after = padding.saturating_add(extra);
        let mut axis = Self::new(input, kernel, stride, dilation, [padding, after])?;
        axis.output -= usize::from((axis.output - 1) * stride >= input + padding);
        Ok(axis)
    }
}

/// Calls `kernel` on every run of equally cut windows, with the outputs that they make. A window
/// whose dilated taps all miss the image keeps what `output` holds.
fn for_each_run(
    &Window { rows, columns }: &Window,
    channels: usize,
    mut input: &[i8],
    mut output: &mut [i8],
    kernel: &dyn Fn(&Patches, &mut [i8]),
) -> Result<()> {
    let line = columns.input.saturating_mul(channels);
    while !output.is_empty() {
        let image;
        (image, input) =
            input.split_at_checked(line.saturating_mul(rows.input)).ok_or(Error::ShapeMismatch)?;
        let result;
        let pitch = columns.output.saturating_mul(channels);
        (result, output) = output
            .split_at_mut_checked(pitch.saturating_mul(rows.output))
            .filter(|_| channels != 0)
            .ok_or(Error::OutputShape)?;
        let (mut y, mut x) = (0, 0);
        // A rectangle of equally cut windows at a time.
        while y < rows.output {
            let (Clip { position: top, taps: height, .. }, lines) = rows.run(y);
            let (Clip { position: left, taps: width, .. }, count) = columns.run(x);
            if height != 0 && width != 0 {
                let right = (count - 1) * columns.stride + (width - 1) * columns.dilation + 1;
                let extent = (height - 1) * rows.dilation * line + right * channels;
                let mut patches = Patches {
                    input: &[],
                    channels,
                    rows: height,
                    columns: width,
                    row_stride: line.wrapping_mul(rows.dilation),
                    column_stride: channels.wrapping_mul(columns.dilation),
                    step: channels.wrapping_mul(columns.stride),
                };
                let (mut from, mut to) = (top * line + left * channels, y * pitch + x * channels);
                for _ in 0..lines {
                    patches.input = image.get(from..from + extent).ok_or(Error::ShapeMismatch)?;
                    kernel(
                        &patches,
                        result.get_mut(to..to + count * channels).ok_or(Error::OutputShape)?,
                    );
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
    Error::SizeOverflow
        .unless(taps(window.rows).saturating_mul(taps(window.columns)) <= MOST_TAPS)?;
    for_each_run(window, channels, input, output, &arch::native_lanes::average)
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
    for_each_run(window, channels, input, output, &|patches, output| {
        arch::native_lanes::maximum(patches, [range.min, range.max], output);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_sizes_follow_pytorch() {
        let size = |input, kernel, stride, padding, ceil_mode| {
            Axis::pooling(input, kernel, stride, 1, padding, ceil_mode).map(|axis| axis.output)
        };
        assert_eq!(size(5, 2, 2, 0, false), Ok(2));
        assert_eq!(size(5, 2, 2, 0, true), Ok(3));
        assert_eq!(size(5, 2, 2, 1, true), Ok(3));
        assert_eq!(size(6, 1, 3, 0, true), Ok(2));
        assert_eq!(size(5, 2, 2, 2, false), Err(Error::InvalidArgument));
        assert_eq!(size(5, 2, 0, 0, true), Err(Error::ZeroStep));
    }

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
