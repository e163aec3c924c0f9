//! Where a sliding window lies on an image.

use core::ops::{Deref, Range};

use crate::{Error, Result};

/// The product of two sizes, or `usize::MAX`. On a Cortex-M4, a call takes a third of the code.
#[cfg_attr(arm_dsp, inline(never))]
#[cfg_attr(not(arm_dsp), inline(always))]
pub(crate) fn saturated(left: usize, right: usize) -> usize {
    left.saturating_mul(right)
}

/// The numbers that describe a window's travel along the rows or the columns of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Travel {
    /// The number of input elements.
    pub input: usize,
    /// The number of places that the window takes.
    pub output: usize,
    /// The number of taps.
    pub kernel: usize,
    /// From one place to the next.
    pub stride: usize,
    /// From one tap to the next.
    pub dilation: usize,
    /// The padding before the first element. That after the last follows from `output`.
    pub padding: usize,
}

/// A [`Travel`] that has been checked.
///
/// Holding one proves that kernel, stride, dilation and output are at least 1, and that the
/// stride, the dilation, the padded input and the last tap's position are at most
/// [`Axis::LIMIT`], so that no position overflows an `i32`. The input may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis(Travel);

impl Deref for Axis {
    type Target = Travel;

    #[inline(always)]
    fn deref(&self) -> &Travel {
        &self.0
    }
}

/// The taps of a window that read the input rather than its padding. They follow each other.
#[derive(Clone, Copy)]
pub(crate) struct Clip {
    /// The taps before them.
    pub skipped: usize,
    /// How many there are.
    pub taps: usize,
    /// The input that the first reads, unless there is none.
    pub position: usize,
}

impl Axis {
    /// The longest padded input.
    pub const LIMIT: usize = 1 << 24;

    /// One input, which one output reads.
    pub const SINGLE: Self =
        Self(Travel { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, padding: 0 });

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
        let reach = saturated(kernel.wrapping_sub(1), dilation);
        Error::ShapeMismatch.unless(reach < padded)?;
        let output = (padded - reach - 1) / stride + 1;
        Ok(Self(Travel { input, output, kernel, stride, dilation, padding: before }))
    }

    /// An axis whose number of outputs is given. Whatever they read after the input is padding.
    #[inline(always)]
    pub fn checked(travel: Travel) -> Result<Self> {
        let Travel { input, output, kernel, stride, dilation, padding } = travel;
        let (places, taps) = (output.wrapping_sub(1), kernel.wrapping_sub(1));
        let any = places | taps | stride.wrapping_sub(1) | dilation.wrapping_sub(1);
        Error::ShapeMismatch.unless(any < Self::LIMIT)?;
        let last = places as u64 * stride as u64 + taps as u64 * dilation as u64;
        let fits = last < Self::LIMIT as u64 && input.saturating_add(padding) <= Self::LIMIT;
        Error::SizeOverflow.unless(fits).map(|()| Self(travel))
    }

    /// Likewise for the fields of a stored record, in their order. With fewer than 2^16 outputs, small
    /// steps cannot reach the limit.
    #[inline(always)]
    pub fn stored(fields: &[u16; 6]) -> Result<Self> {
        let travel @ Travel { output, kernel, stride, dilation, .. } = Travel::stored(fields);
        if kernel.wrapping_sub(1) | stride.wrapping_sub(1) | dilation.wrapping_sub(1) >= 128
            || output == 0
        {
            Self::checked(travel)?;
        }
        Ok(Self(travel))
    }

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
        let Self(mut travel) = Self::new(input, kernel, stride, dilation, [padding, after])?;
        travel.output -= usize::from((travel.output - 1) * stride >= input + padding);
        Ok(Self(travel))
    }

    /// Arguments for which [`new`](Self::new) gives it: input, kernel, stride, dilation, and the
    /// padding before and after.
    pub fn to_array(&self) -> [usize; 6] {
        [self.input, self.kernel, self.stride, self.dilation, self.padding, self.padding_after()]
    }

    /// The inputs that `outputs` read, and the axis that computes those outputs from them alone.
    #[inline(always)]
    pub fn band(&self, outputs: Range<usize>) -> Result<(Range<usize>, Self)> {
        Error::InvalidArgument.unless(outputs.start < outputs.end && outputs.end <= self.output)?;
        let first = outputs.start * self.stride;
        let end = (outputs.end - 1) * self.stride + self.span();
        let inside = |padded: usize| padded.saturating_sub(self.padding).min(self.input);
        let inputs = inside(first)..inside(end);
        let (input, output) = (inputs.end - inputs.start, outputs.end - outputs.start);
        let padding = self.padding.saturating_sub(first);
        Ok((inputs, Self(Travel { input, output, padding, ..self.0 })))
    }
}

/// These take the numbers of an [`Axis`], on which they cannot overflow.
impl Travel {
    /// The fields of a chain's record, in their order and unchecked.
    #[inline(always)]
    pub(crate) fn stored(&[input, output, kernel, stride, dilation, padding]: &[u16; 6]) -> Self {
        Self {
            input: input.into(),
            output: output.into(),
            kernel: kernel.into(),
            stride: stride.into(),
            dilation: dilation.into(),
            padding: padding.into(),
        }
    }

    /// The distance from the first tap to the last, both included.
    #[inline(always)]
    pub fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The padding that the last output reads after the input.
    #[inline]
    pub fn padding_after(&self) -> usize {
        ((self.output - 1) * self.stride + self.span()).saturating_sub(self.padding + self.input)
    }

    /// Whether any output reads padding.
    #[inline]
    pub fn is_padded(&self) -> bool {
        self.padding > 0 || self.padding_after() > 0
    }

    /// The outputs whose every tap lies in the input.
    #[inline]
    pub fn inside(&self) -> Range<usize> {
        let stride = self.stride.max(1);
        let last = (self.padding + self.input).checked_sub(self.span());
        self.padding.div_ceil(stride)..last.map_or(0, |last| last / stride + 1).min(self.output)
    }

    /// Whether each output reads just the input at its own position, and none is left over.
    #[inline]
    pub fn is_pointwise(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.padding == 0 && self.output == self.input
    }

    /// The input that `tap` reads for `output`. It is `self.input` or more in the padding.
    #[inline(always)]
    pub fn position(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.padding)
    }

    /// Clips a window of `taps` taps that starts where that of `output` does.
    #[cfg_attr(arm_helium, inline(always))]
    pub(crate) fn clip(&self, output: usize, taps: usize) -> Clip {
        let start = output * self.stride;
        let mut skipped = self.padding.saturating_sub(start);
        let mut end = (self.padding + self.input).saturating_sub(start);
        if self.dilation > 1 {
            (skipped, end) = (skipped.div_ceil(self.dilation), end.div_ceil(self.dilation));
        }
        let (skipped, end) = (skipped.min(taps), end.min(taps));
        Clip { skipped, taps: end - skipped, position: self.position(output, skipped) }
    }

    /// The taps of `output`, and how many outputs from it on are known to have the same ones.
    #[cfg_attr(arm_helium, inline(always))]
    pub(crate) fn run(&self, output: usize) -> (Clip, usize) {
        let clip = self.clip(output, self.kernel);
        if clip.taps < self.kernel {
            return (clip, 1);
        }
        let room = self.input - clip.position - self.span();
        (clip, (room / self.stride.max(1) + 1).min(self.output - output))
    }

    /// The most outputs that lie a dilation apart. Their windows fall on one grid of inputs, on
    /// which the convolution has no dilation.
    pub fn undilated_outputs(&self) -> usize {
        if self.dilation > 1 { self.output.div_ceil(self.dilation) } else { self.output }
    }

    /// As [`run`](Self::run), in more code. With a dilation, it also joins the windows that an edge cuts alike.
    #[inline(always)]
    pub(crate) fn run_alike(&self, output: usize) -> (Clip, usize) {
        let position = self.position(output, 0);
        match self.input.checked_sub(self.span()).and_then(|last| last.checked_sub(position)) {
            Some(room) => {
                let clip = Clip { skipped: 0, taps: self.kernel, position };
                (clip, (room / self.stride.max(1) + 1).min(self.output - output))
            }
            None if self.dilation == 1 => (self.clip(output, self.kernel), 1),
            None => self.dilated_run(output),
        }
    }

    /// The same for a dilated window that an edge cuts.
    #[inline(never)]
    fn dilated_run(&self, output: usize) -> (Clip, usize) {
        let clip = self.clip(output, self.kernel);
        if clip.taps == 0 {
            return (clip, 1);
        }
        // The window moves until its last tap leaves the input, or a skipped one enters it.
        let mut room = self.input - 1 - clip.position - (clip.taps - 1) * self.dilation;
        if clip.skipped > 0 {
            room = room.min(self.dilation - 1 - clip.position);
        }
        (clip, (room / self.stride.max(1) + 1).min(self.output - output))
    }
}

/// A window's travel over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// From top to bottom.
    pub rows: Axis,
    /// From left to right.
    pub columns: Axis,
}

impl Window {
    /// The input rows that the output's `rows` read, and the window that computes just those.
    ///
    /// A chain stores a signal as an image of one column, so that it has rows to divide. The same
    /// bytes are also an image of one row, which the loops are quicker at, so that is what they get.
    #[inline(always)]
    pub fn band(&self, rows: Range<usize>) -> Result<(Range<usize>, Self)> {
        let (inputs, rows) = self.rows.band(rows)?;
        let is_signal = self.columns.input == 1 && self.columns.is_pointwise();
        let (rows, columns) = if is_signal { (Axis::SINGLE, rows) } else { (rows, self.columns) };
        Ok((inputs, Self { rows, columns }))
    }

    /// Whether any output reads padding.
    pub fn is_padded(&self) -> bool {
        self.rows.is_padded() || self.columns.is_padded()
    }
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
    fn pooling_sizes_follow_pytorch() {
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
