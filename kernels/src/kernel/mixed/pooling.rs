//! Pooling of int16 over windows, and over the whole image as its rows arrive.

use core::ops::Range;

use super::layer::{Access, MixedLayer, apart, check_limits, elements};
use crate::kind::Kind;
use crate::layer::{Convolution, Source, check_scales};
use crate::quantized::int16::{Pool, PoolFunction};
use crate::step::{LayerRecord, StoredConstants, take_one, typed, typed_mut};
use crate::{Error, Isa, Result};

/// The constants of a pooling whose results each have up to so many `taps`.
#[inline(always)]
fn pool<'a>(words: &mut &'a [i32], taps: usize) -> Result<&'a Pool> {
    let pool: &Pool = take_one(words)?;
    Error::InvalidArgument.unless((0..=PoolFunction::Sum as i32).contains(&pool.function))?;
    Error::SizeOverflow.unless(taps <= Pool::MOST_TAPS)?;
    check_limits(pool.limits, 2).and(check_scales(&[pool.scale])).map(|()| pool)
}

/// Over windows.
pub struct Int16Pool<'a> {
    shape: Convolution,
    /// What it computes.
    pub pool: &'a Pool,
}

impl<'a> MixedLayer<'a> for Int16Pool<'a> {
    const KIND: Kind = Kind::Int16Pool;

    #[inline(always)]
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self> {
        let (window, channels) = (record.window()?.band(rows)?.1, record.output_channels as usize);
        Error::ShapeMismatch.unless(channels != 0)?;
        let shape =
            Convolution { window, input_channels: channels, output_channels: channels, groups: 1 };
        Ok(Self {
            shape,
            pool: pool(constants.rest(), window.rows.kernel * window.columns.kernel)?,
        })
    }

    #[inline(always)]
    fn lengths(&self) -> [usize; 3] {
        let [input, output] = self.shape.lengths();
        [input.saturating_mul(2), 0, output.saturating_mul(2)]
    }

    #[inline(always)]
    fn run(&self, [input, _]: [Source; 2], output: &mut [i8], _: &mut [i32]) -> Result<()> {
        let (input, output) = (typed::<i16>(apart(input)?)?, typed_mut(output)?);
        let done = self.pool.slide(&self.shape.window, self.shape.output_channels, input, output);
        done.ok_or(Error::ShapeMismatch)
    }
}

/// Over the whole image. Its scratch keeps a total for each channel, and its last step has the output.
pub struct Int16GlobalPool<'a> {
    /// What it computes.
    pub pool: &'a Pool,
    channels: usize,
    /// The pixels of the whole image, and the elements of these rows.
    pixels: usize,
    elements: usize,
    is_first: bool,
    is_last: bool,
}

impl<'a> MixedLayer<'a> for Int16GlobalPool<'a> {
    const KIND: Kind = Kind::Int16GlobalPool;
    const ACCESS: Access = Access::Running;

    #[inline(always)]
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self> {
        let pixels = usize::from(record.rows[1]) * usize::from(record.columns[1]);
        Ok(Self {
            pool: pool(constants.rest(), pixels)?,
            channels: record.output_channels as usize,
            pixels,
            elements: elements(record, &rows)?,
            is_first: rows.start == 0,
            is_last: rows.end == record.rows[1].into(),
        })
    }

    #[inline(always)]
    fn lengths(&self) -> [usize; 3] {
        [2 * self.elements, 0, if self.is_last { 2 * self.channels } else { 0 }]
    }

    #[inline(always)]
    fn scratch_words(&self, _: Isa) -> usize {
        self.channels
    }

    #[inline(always)]
    fn run(&self, [input, _]: [Source; 2], output: &mut [i8], scratch: &mut [i32]) -> Result<()> {
        let totals = scratch.get_mut(..self.channels).ok_or(Error::ScratchTooSmall)?;
        if self.is_first {
            totals.fill(self.pool.start());
        }
        self.pool.accumulate(typed::<i16>(apart(input)?)?, totals);
        for (slot, total) in typed_mut(output)?.iter_mut().zip(totals) {
            *slot = self.pool.output(*total, self.pixels);
        }
        Ok(())
    }
}
