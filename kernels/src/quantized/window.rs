//! Where a sliding window lies on an image.

use core::ops::Range;

use crate::{Error, Result};

/// A window's travel along the rows or the columns of an image.
///
/// Holding one proves that kernel, stride, dilation and output are at least 1, and that the
/// stride, the dilation and the padded input are at most [`Axis::LIMIT`], so that no position
/// overflows an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    /// The padding before the first element. That after the last follows from `output`.
    pub(crate) padding: usize,
}

impl Axis {
    /// The longest padded input.
    pub const LIMIT: usize = 1 << 24;

    /// An axis of `input` elements with `padding` before and after them.
    pub fn new(
        input: usize,
        kernel: usize,
        stride: usize,
        dilation: usize,
        [before, after]: [usize; 2],
    ) -> Result<Self> {
        Error::ZeroStep.unless(stride != 0 && dilation != 0)?;
        let padded = input.saturating_add(before).saturating_add(after);
        Error::SizeOverflow.unless(padded.max(stride).max(dilation) <= Self::LIMIT)?;
        let reach = kernel.wrapping_sub(1).saturating_mul(dilation);
        Error::ShapeMismatch.unless(reach < padded)?;
        let output = (padded - reach - 1) / stride + 1;
        Ok(Self { input, output, kernel, stride, dilation, padding: before })
    }

    /// Arguments for which [`new`](Self::new) gives it: input, kernel, stride, dilation, and the
    /// padding before and after.
    pub fn to_array(&self) -> [usize; 6] {
        let reach = (self.output - 1) * self.stride + self.span();
        let after = reach.saturating_sub(self.padding + self.input);
        [self.input, self.kernel, self.stride, self.dilation, self.padding, after]
    }

    /// The number of input elements.
    pub fn input(&self) -> usize {
        self.input
    }

    /// The number of places that the window takes.
    pub fn output(&self) -> usize {
        self.output
    }

    /// The number of taps.
    pub fn kernel(&self) -> usize {
        self.kernel
    }

    /// The distance from the first tap to the last, both included.
    pub fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The inputs that `outputs` read, and the axis that computes those outputs from them alone.
    pub fn band(&self, outputs: Range<usize>) -> Result<(Range<usize>, Self)> {
        Error::InvalidArgument.unless(outputs.start < outputs.end && outputs.end <= self.output)?;
        let first = outputs.start * self.stride;
        let end = (outputs.end - 1) * self.stride + self.span();
        let inside = |padded: usize| padded.saturating_sub(self.padding).min(self.input);
        let inputs = inside(first)..inside(end);
        let padding = self.padding.saturating_sub(first);
        Ok((inputs.clone(), Self { input: inputs.len(), output: outputs.len(), padding, ..*self }))
    }

    /// The input that `tap` reads for `output`. It is `self.input` or more in the padding.
    #[inline(always)]
    pub(crate) fn position(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.padding)
    }
}

/// A window's travel over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// From top to bottom.
    pub rows: Axis,
    /// From left to right.
    pub columns: Axis,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_has_no_output() {
        assert_eq!(Axis::new(4, 3, 0, 1, [0, 0]), Err(Error::ZeroStep));
        assert_eq!(Axis::new(4, 0, 1, 1, [0, 0]), Err(Error::ShapeMismatch));
        assert_eq!(Axis::new(4, 3, 1, 2, [0, 0]), Err(Error::ShapeMismatch));
        assert_eq!(Axis::new(4, 3, 1, 1, [usize::MAX, 1]), Err(Error::SizeOverflow));
    }

    #[test]
    fn a_band_reads_what_the_whole_axis_reads() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut size = |most| random.usize(1..=most);
            let padding = [size(6) - 1, size(6) - 1];
            let Ok(axis) = Axis::new(size(12), size(4), size(3), size(2), padding) else {
                continue;
            };
            let start = size(axis.output) - 1;
            let (inputs, band) = axis.band(start..start + size(axis.output - start)).unwrap();
            for (output, tap) in
                (0..band.output).flat_map(|o| (0..axis.kernel).map(move |t| (o, t)))
            {
                let whole = Some(axis.position(start + output, tap)).filter(|&at| at < axis.input);
                let part = Some(band.position(output, tap)).filter(|&at| at < band.input);
                assert_eq!(whole, part.map(|at| at + inputs.start));
            }
        }
    }
}
