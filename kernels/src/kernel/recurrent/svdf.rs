//! The two layers of an SVDF: from its input and old state to its new state, and from that to its result.

use bytemuck::Pod;

use super::{StoredMatrix, batch, operands, weights};
use crate::kernel::crossed::CrossedMatrix;
use crate::layer::{OutputRange, Source, check_scales};
use crate::quantized::{Integer, Matrix, RowMajor, SvdfHistory, TimeFilters};
use crate::step::{LayerRecord, Step, StoredConstants, take, take_one, typed, typed_mut};
use crate::{Error, Result};

/// The filters over features. The output may be the old state.
pub struct StoredSvdfFeatures<'a, M> {
    /// What it keeps of them.
    pub history: &'a SvdfHistory,
    /// The bytes of an element of the state: 1 or 2.
    pub width: u32,
    /// A row for each filter.
    pub matrix: M,
}

impl<'a, M: StoredMatrix<'a>> StoredSvdfFeatures<'a, M> {
    /// Takes its `constants`, in constant time.
    #[inline(always)]
    pub fn read(record: &LayerRecord, constants: &mut StoredConstants<'a>) -> Result<Self> {
        batch(record)?;
        let history: &SvdfHistory = take_one(constants.rest())?;
        let (&width, filters) = (take_one::<u32>(constants.rest())?, record.detail as u32);
        let state = filters.checked_mul(history.memory).and_then(|it| it.checked_mul(width));
        Error::ShapeMismatch.unless(
            matches!(width, 1 | 2) && history.memory != 0 && state == Some(record.output_channels),
        )?;
        check_scales(&[history.scale])?;
        Error::InvalidQuantization.unless(i16::try_from(history.zero_point).is_ok())?;
        let [head, words] = M::words([record.input_channels as usize, filters as usize])?;
        let head = take(constants.rest(), head)?;
        Ok(Self { history, width, matrix: M::new(head, weights(constants, words)?) })
    }
}

#[inline(always)]
pub(in crate::kernel) fn svdf_features<const IS_CROSSED: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    if IS_CROSSED {
        remember::<CrossedMatrix>(step, constants)
    } else {
        remember::<RowMajor>(step, constants)
    }
}

#[inline(always)]
fn remember<'a, M: StoredMatrix<'a> + Matrix>(
    step: &mut Step,
    constants: &mut StoredConstants<'a>,
) -> Result<()> {
    let record = step.layer;
    let StoredSvdfFeatures::<M> { history, width, matrix } =
        StoredSvdfFeatures::read(record, constants)?;
    let (inputs, state) = (record.input_channels as usize, record.output_channels as usize);
    let Some(mut it) = operands(step, [inputs, state, state], [1, width, width])? else {
        return Ok(());
    };
    if let Source::Slice(old) = it.state {
        Error::ShapeMismatch.unless(old.len() == it.output.len())?;
        it.output.copy_from_slice(old);
    }
    let filters = record.detail as usize;
    while let (Some(row), Some(past)) =
        (it.input.split_off(..inputs), it.output.split_off_mut(..state))
    {
        let done = match width {
            1 => history.remember(&matrix, filters, row, past),
            _ => history.remember(&matrix, filters, row, typed_mut::<i16>(past)?),
        };
        done.ok_or(Error::ShapeMismatch)?;
    }
    Ok(())
}

/// The filters over a state of `T`, one for each unit.
pub struct StoredSvdfSums<'a, T> {
    /// The multiplier and the shift from a sum to the result.
    pub scale: &'a [i32; 2],
    /// It has the state's zero point folded into it.
    pub bias: &'a [i32],
    /// They lie as the state does.
    pub weights: &'a [T],
    /// The result's zero point and limits.
    pub output: OutputRange,
}

impl<'a, T: Pod> StoredSvdfSums<'a, T> {
    /// Takes its `constants`, in constant time.
    #[inline(always)]
    pub fn read(record: &LayerRecord, constants: &mut StoredConstants<'a>) -> Result<Self> {
        batch(record)?;
        let (bytes, units) = (record.input_channels as usize, record.detail as usize);
        let is_whole = bytes.checked_rem(units * size_of::<T>()) == Some(0);
        Error::ShapeMismatch.unless(is_whole && units == record.output_channels as usize)?;
        let scale: &[i32; 2] = take_one(constants.rest())?;
        check_scales(&[*scale])?;
        let bias = take(constants.rest(), units)?;
        let weights = typed(constants.weights(bytes)?)?;
        Ok(Self { scale, bias, weights, output: record.output_range()? })
    }
}

#[inline(always)]
pub(in crate::kernel) fn svdf_sums<T: Integer + Pod>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let StoredSvdfSums::<T> { scale, bias, weights, output } =
        StoredSvdfSums::read(step.layer, constants)?;
    Error::Misaligned.unless((step.record.input as usize).is_multiple_of(size_of::<T>()))?;
    let length = weights.len().checked_div(bias.len()).ok_or(Error::ShapeMismatch)?;
    let lengths = step.row_lengths()?;
    let Some(mut it) = step.own_operands(lengths)? else { return Ok(()) };
    let filters = TimeFilters { weights, length, bias, zero_point: 0, scale, output };
    let mut state = typed::<T>(it.input)?;
    while let (Some(past), Some(results)) =
        (state.split_off(..weights.len()), it.output.split_off_mut(..bias.len()))
    {
        filters.apply(past, results).ok_or(Error::ShapeMismatch)?;
    }
    Ok(())
}
