//! The layers with interleaved weights.

use core::ops::Range;

use super::layer::{MixedLayer, apart, check_limits};
use crate::driver::interleaved;
use crate::kind::Kind;
use crate::layer::{Convolution, FilterHeader, InterleavedFilter, InterleavedJob, Source};
use crate::step::{LayerRecord, StoredConstants, take, take_one, typed};
use crate::{Error, Isa, Result};

/// A dense or grouped convolution of int8, with int4 weights.
pub type Int4Convolution<'a> = Weighted<'a, true, false>;
/// A dense or grouped convolution of int16, with int8 weights.
pub type Int16Convolution<'a> = Weighted<'a, false, false>;
/// A depthwise convolution of int16, with one output for each input channel.
pub type Int16Depthwise<'a> = Weighted<'a, false, true>;

/// Any of these three.
pub struct Weighted<'a, const INT4: bool, const DEPTHWISE: bool> {
    shape: Convolution,
    /// Its constants.
    pub filter: InterleavedFilter<'a>,
}

impl<'a, const INT4: bool, const DEPTHWISE: bool> MixedLayer<'a> for Weighted<'a, INT4, DEPTHWISE> {
    const KIND: Kind = match (INT4, DEPTHWISE) {
        (true, _) => Kind::Int4Convolution,
        (false, false) => Kind::Int16Convolution,
        (false, true) => Kind::Int16Depthwise,
    };

    #[inline(always)]
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self> {
        let shape = record.shape(record.window()?.band(rows)?.1);
        let (channels, words) = (shape.output_channels, constants.rest());
        let header: &FilterHeader = take_one(words)?;
        check_limits(header.limits, InterleavedJob::<INT4, DEPTHWISE>::WIDTH)?;
        let is_valid = |zero_point| zero_point == if INT4 { zero_point as i8 as i32 } else { 0 };
        Error::InvalidQuantization.unless(
            is_valid(header.input_zero_point)
                && is_valid(header.output_zero_point)
                && (!INT4 || header.has(FilterHeader::ROUNDS_TWICE)),
        )?;
        let filter = InterleavedFilter {
            header,
            bias: take(words, channels)?,
            high_bias: take(words, if header.has(FilterHeader::LONG_BIAS) { channels } else { 0 })?,
            multipliers: take(words, channels)?,
            shifts: take(words, channels)?,
            pairs: {
                let count = InterleavedJob::<INT4, DEPTHWISE>::weight_words(&shape)?;
                let bytes = constants.weights(count.saturating_mul(4))?;
                typed(bytes)?
            },
        };
        Ok(Self { shape, filter })
    }

    #[inline(always)]
    fn lengths(&self) -> [usize; 3] {
        let ([input, output], width) =
            (self.shape.lengths(), InterleavedJob::<INT4, DEPTHWISE>::WIDTH);
        [input.saturating_mul(width), 0, output.saturating_mul(width)]
    }

    #[inline(always)]
    fn scratch_words(&self, isa: Isa) -> usize {
        interleaved::scratch_words::<INT4, DEPTHWISE>(&self.shape, isa)
    }

    #[inline(always)]
    fn run(&self, [input, _]: [Source; 2], output: &mut [i8], scratch: &mut [i32]) -> Result<()> {
        let (Self { shape, filter }, input) = (self, apart(input)?);
        if DEPTHWISE {
            let job = &mut InterleavedJob::new(shape, filter, input, output, scratch)?;
            return interleaved::convolve_depthwise(job);
        }
        interleaved::convolve::<INT4>(&mut InterleavedJob::new(
            shape, filter, input, output, scratch,
        )?)
    }
}
