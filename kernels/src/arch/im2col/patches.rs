//! Gathers the input elements that one output pixel reads, in the order of the weights.

use super::{Columns, micro};
use crate::quantized::{ConvolutionJob, Window};

/// The patches of one group of channels.
pub(crate) struct Patches<'a> {
    window: &'a Window,
    /// From the group's first channel.
    input: &'a [i8],
    pixel_step: usize,
    channels: usize,
    pub zero_point: i8,
}

/// Where a patch goes.
pub(crate) trait Sink {
    /// Makes the whole patch padding.
    fn clear(&mut self, zero_point: i8);
    /// Stores `run` from element `at` of the patch.
    fn put(&mut self, at: usize, run: &[i8], zero_point: i8) -> Option<()>;
}

impl Sink for [i8] {
    #[inline(always)]
    fn clear(&mut self, zero_point: i8) {
        self.fill(zero_point);
    }

    #[inline(always)]
    fn put(&mut self, at: usize, run: &[i8], _: i8) -> Option<()> {
        micro::copy(run, self.get_mut(at..)?)
    }
}

/// One of the three patches of [`Columns`]. It takes runs of whole words only.
pub(crate) struct Column<'a>(pub &'a mut Columns, pub usize);

impl Sink for Column<'_> {
    #[inline(always)]
    fn clear(&mut self, _: i8) {
        let pixel = self.1.min(2);
        self.0.iter_mut().for_each(|quads| quads[pixel] = [0; 2]);
    }

    #[inline(always)]
    fn put(&mut self, at: usize, run: &[i8], zero_point: i8) -> Option<()> {
        micro::widen(run.as_chunks().0, self.0.get_mut(at / 4..)?, self.1, zero_point)
    }
}

impl<'a> Patches<'a> {
    pub(crate) fn new(job: &ConvolutionJob<'a>, group: usize) -> Self {
        Self {
            window: &job.shape.window,
            input: job.input.get(group * job.group_inputs..).unwrap_or_default(),
            pixel_step: job.shape.input_channels,
            channels: job.group_inputs,
            zero_point: job.zero_point,
        }
    }

    /// Hands `sink` the patch of the output at row `y` and column `x`.
    #[inline(never)]
    pub(crate) fn gather(&self, y: usize, x: usize, sink: &mut (impl Sink + ?Sized)) -> Option<()> {
        let Window { rows, columns } = self.window;
        let (mut down, mut across) = (0..rows.kernel, 0..columns.kernel);
        if !(rows.is_inside(y) && columns.is_inside(x)) {
            sink.clear(self.zero_point);
            (down, across) = (rows.taps_inside(y), columns.taps_inside(x));
            if down.is_empty() || across.is_empty() {
                return Some(());
            }
        }
        // Neighbouring taps are one run, unless other pixels or other groups lie between them.
        let adjacent = columns.dilation == 1 && self.channels == self.pixel_step;
        let taps = if adjacent { across.len() } else { 1 };
        let (length, row_length) = (taps * self.channels, columns.kernel * self.channels);
        let row_step = rows.dilation.wrapping_mul(columns.input * self.pixel_step);
        while across.start < across.end {
            let pixel =
                rows.position(y, down.start) * columns.input + columns.position(x, across.start);
            let mut from = pixel * self.pixel_step;
            let mut at = down.start * row_length + across.start * self.channels;
            for _ in down.clone() {
                sink.put(at, self.input.get(from..)?.get(..length)?, self.zero_point)?;
                (from, at) = (from.wrapping_add(row_step), at + row_length);
            }
            across.start += taps;
        }
        Some(())
    }
}
