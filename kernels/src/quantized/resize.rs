//! Bilinear resizing of int8 images, whose scale stays as it is.

use crate::driver::blend::blend;
use crate::layer::product;
use crate::{Error, Result};

/// The fraction bits of a weight along one axis.
const WEIGHT_BITS: u32 = crate::arguments::WEIGHT_BITS / 2;

/// Where the outputs along the rows or the columns lie in the input: at `start + index * step`, in
/// units of [`PIXEL`](Self::PIXEL). That covers aligned corners and half-pixel centres alike.
///
/// A position is cut to 10 fraction bits, and one outside the image takes the nearest edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The number of input pixels.
    pub input: usize,
    /// The number of output pixels.
    pub output: usize,
    /// The position of the first output.
    pub start: i64,
    /// From one output to the next.
    pub step: i64,
}

impl Sampling {
    /// The distance between two input pixels.
    pub const PIXEL: i64 = 1 << 32;

    /// The pixel at or before output `index`, and the weight of the pixel after it.
    pub fn locate(&self, index: usize) -> (usize, i32) {
        let position = self.start.wrapping_add(self.step.wrapping_mul(index as i64)).max(0);
        let (pixel, last) = ((position >> 32) as usize, self.input.saturating_sub(1));
        let weight = (position as u32 >> (32 - WEIGHT_BITS)) as i32;
        if pixel < last { (pixel, weight) } else { (last, 0) }
    }
}

/// Resizes a batch of NHWC images. Ties round away from zero.
pub fn resize_bilinear(
    axes @ [rows, columns]: &[Sampling; 2],
    channels: usize,
    mut input: &[i8],
    mut output: &mut [i8],
) -> Result<()> {
    Error::ShapeMismatch
        .unless(output.is_empty() || rows.output * columns.output * channels > 0)?;
    let bytes = |rows: usize, columns: usize| product(product(rows, columns)?, channels);
    while !output.is_empty() {
        let image =
            input.split_off(..bytes(rows.input, columns.input)?).ok_or(Error::ShapeMismatch)?;
        let result = output.split_off_mut(..bytes(rows.output, columns.output)?);
        resize_rows(axes, channels, [0; 2], image, result.ok_or(Error::OutputShape)?)?;
    }
    Ok(())
}

/// Computes some whole rows of one image from some of the input's. `firsts` are the first of both.
#[inline(never)]
pub(crate) fn resize_rows(
    [rows, columns]: &[Sampling; 2],
    channels: usize,
    [first_input, mut row]: [usize; 2],
    input: &[i8],
    mut output: &mut [i8],
) -> Result<()> {
    Error::ShapeMismatch.unless(columns.output != 0 && channels != 0)?;
    let (line, whole) = (product(columns.input, channels)?, 1 << WEIGHT_BITS);
    while !output.is_empty() {
        let (top, down) = rows.locate(row);
        let upper = product(top.wrapping_sub(first_input), line)?;
        let (lines, lower) =
            (input.get(upper..).ok_or(Error::ShapeMismatch)?, line * usize::from(down != 0));
        Error::ShapeMismatch.unless(line <= lines.len())?;
        for column in 0..columns.output {
            let (left, across) = columns.locate(column);
            let (left, right) = (left * channels, (left + usize::from(across != 0)) * channels);
            let (up, back) = (whole - down, whole - across);
            let weights = [up * back, up * across, down * back, down * across];
            let result = output.split_off_mut(..channels).ok_or(Error::OutputShape)?;
            blend(lines, &[left, right, lower + left, lower + right], &weights, result)
                .ok_or(Error::ShapeMismatch)?;
        }
        row += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_an_image_with_half_pixel_centres() {
        let axis = Sampling {
            input: 2,
            output: 4,
            start: -Sampling::PIXEL / 4,
            step: Sampling::PIXEL / 2,
        };
        let mut output = [0; 16];
        resize_bilinear(&[axis; 2], 1, &[0, 2, -128, 126], &mut output).unwrap();
        // PyTorch's `interpolate`, rounded with ties away from zero.
        assert_eq!(output, [0, 1, 2, 2, -32, -16, 17, 33, -96, -48, 47, 95, -128, -65, 63, 126]);
    }
}
