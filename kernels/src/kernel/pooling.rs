//! Pooling over windows, and over the whole image as its rows arrive.

use crate::driver::{Loops, Native, requantize_all};
use crate::layer::{Axis, Convolution, Travel, Window};
use crate::quantized;
use crate::step::{Operands, Step, StoredConstants};
use crate::{Error, Result};

/// The window and the channels of the step's rows, and their operands unless this is a check.
#[inline(always)]
fn band<'s>(step: &'s mut Step) -> Result<Option<(Window, usize, Operands<'s>)>> {
    let channels = step.layer.output_channels as usize;
    let shape = Convolution { input_channels: channels, ..step.band()? };
    Ok(step.own_operands(shape.checked_lengths()?)?.map(|it| (shape.window, channels, it)))
}

#[inline(always)]
pub(super) fn average(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let Some((window, channels, it)) = band(step)? else { return Ok(()) };
    quantized::average_pool(&window, channels, it.input, it.output)
}

#[inline(always)]
pub(super) fn maximum(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let range = step.layer.output_range()?;
    let Some((window, channels, it)) = band(step)? else { return Ok(()) };
    quantized::max_pool(&window, channels, range, it.input, it.output)
}

/// The operands of a step of a global pooling, unless this is a check. Its scratch has a word for
/// each channel, and its output is empty before the last step.
#[inline(always)]
fn running<'s>(step: &'s mut Step) -> Result<Option<Operands<'s>>> {
    let (channels, is_last) =
        (step.layer.output_channels as usize, step.rows()?.end == step.layer.rows[1].into());
    let lengths = [step.outputs()?, if is_last { channels } else { 0 }];
    Error::ScratchTooSmall.unless(channels <= step.record.scratch_words.into())?;
    let Some(it) = step.own_operands(lengths)? else { return Ok(None) };
    Ok(Some(Operands {
        scratch: it.scratch.get_mut(..channels).ok_or(Error::ScratchTooSmall)?,
        ..it
    }))
}

/// Adds the step's rows to the sums of a global pooling, which start at `start` for each pixel. Gives the
/// operands and the image's pixels, unless this is a check.
#[inline(always)]
fn summed<'s>(step: &'s mut Step, start: i32) -> Result<Option<(Operands<'s>, usize)>> {
    let count = usize::from(step.layer.rows[1]) * usize::from(step.layer.columns[1]);
    let is_first = step.record.first_row == 0;
    Error::SizeOverflow.unless(count <= quantized::MOST_TAPS)?;
    let Some(it) = running(step)? else { return Ok(None) };
    if is_first {
        it.scratch.fill(start * count as i32);
    }
    Native::accumulate(it.input, it.scratch);
    Ok(Some((it, count)))
}

#[inline(always)]
pub(super) fn global_average(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    if let Some((it, count)) = summed(step, 0)? {
        let sums = it.output.iter_mut().zip(it.scratch);
        sums.for_each(|(slot, sum)| *slot = quantized::mean(*sum, count));
    }
    Ok(())
}

#[inline(always)]
pub(super) fn global_sum(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let ((zero_point, scale), range) = (constants.sum()?, step.layer.output_range()?);
    if let Some((it, _)) = summed(step, -i32::from(zero_point))? {
        requantize_all(it.scratch, scale, range, it.output);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn global_maximum(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let (range, is_first, pixels) =
        (step.layer.output_range()?, step.record.first_row == 0, step.pixels()?);
    let line = Axis::checked(Travel { input: pixels, kernel: pixels, ..*Axis::SINGLE })?;
    let Some(it) = running(step)? else { return Ok(()) };
    // The scratch holds the largest so far, and then those of this band.
    let (input, channels) = (it.input, it.scratch.len());
    let bytes: &mut [i8] = bytemuck::must_cast_slice_mut(it.scratch);
    let (most, rest) = bytes.split_at_mut_checked(channels).ok_or(Error::ScratchTooSmall)?;
    let band = rest.get_mut(..channels).ok_or(Error::ScratchTooSmall)?;
    quantized::max_pool(
        &Window { rows: Axis::SINGLE, columns: line },
        channels,
        range,
        input,
        band,
    )?;
    for (most, &mut band) in most.iter_mut().zip(band) {
        *most = if is_first { band } else { band.max(*most) };
    }
    it.output.iter_mut().zip(most).for_each(|(slot, most)| *slot = *most);
    Ok(())
}
