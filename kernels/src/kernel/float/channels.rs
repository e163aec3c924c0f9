//! The float layers that take each channel on its own: depthwise convolutions and poolings.

use super::operands::{Operands, limit, operands};
use crate::layer::{Convolution, Measured, Window};
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

type Four = [f32; 4];

/// Folds the taps of each window that lie in the image, for a block of four channels at a time.
///
/// A block has a first value and a weight for each tap. `add` takes a value, an input and its weight, and
/// `finish` a value and the number of its taps.
#[inline(always)]
fn fold_windows<'w>(
    shape: &Convolution,
    Operands { input, mut output, .. }: Operands,
    block: impl Fn(usize) -> Option<(Four, &'w [Four])>,
    weight: impl Fn(&[Four], usize) -> Option<Four>,
    add: impl Fn(f32, f32, f32) -> f32,
    finish: impl Fn(f32, usize) -> f32,
) -> Option<()> {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let line = columns.input * channels;
    let [row_step, column_step] =
        [line.wrapping_mul(rows.dilation), channels.wrapping_mul(columns.dilation)];
    for y in 0..rows.output {
        let down = rows.clip(y, rows.kernel);
        for x in 0..columns.output {
            let (across, pixel, mut channel) =
                (columns.clip(x, columns.kernel), output.split_off_mut(..channels)?, 0);
            let corner = down
                .position
                .wrapping_mul(line)
                .wrapping_add(across.position.wrapping_mul(channels));
            while channel < channels {
                // The channels of a last block that is not whole go one by one.
                let (is_whole, ([mut a, mut b, mut c, mut d], weights)) =
                    (channel | 3 < channels, block(channel / 4)?);
                let (mut start, mut tap) =
                    (corner.wrapping_add(channel), down.skipped * columns.kernel + across.skipped);
                for _ in 0..down.taps {
                    let mut at = start;
                    for tap in tap..tap + across.taps {
                        let values = if is_whole {
                            *input.get(at..)?.first_chunk()?
                        } else {
                            [*input.get(at)?; 4]
                        };
                        let own = weight(weights, tap)?;
                        (a, b) = (add(a, values[0], own[0]), add(b, values[1], own[1]));
                        (c, d) = (add(c, values[2], own[2]), add(d, values[3], own[3]));
                        at = at.wrapping_add(column_step);
                    }
                    (start, tap) = (start.wrapping_add(row_step), tap + columns.kernel);
                }
                let taps = down.taps * across.taps;
                let results = [finish(a, taps), finish(b, taps), finish(c, taps), finish(d, taps)];
                match is_whole {
                    true => *pixel.get_mut(channel..)?.first_chunk_mut()? = results,
                    false => *pixel.get_mut(channel)? = results[channel % 4],
                }
                channel += if is_whole { 4 } else { 1 };
            }
        }
    }
    Some(())
}

#[inline(always)]
pub(in crate::kernel) fn depthwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band(constants)?;
    Error::ShapeMismatch
        .unless([shape.input_channels, shape.output_channels] == [shape.groups; 2])?;
    let sizes = Measured::new(shape)?;
    let (taps, filter) = (sizes.depth()?, &constants.clone().float_filter(sizes.depth()?)?);
    let Some(it) = operands(step, sizes.lengths())? else { return Ok(()) };
    let block = |at: usize| Some((*filter.bias.get(at)?, filter.weights.get(at * taps..)?));
    let (own, weight) =
        (Operands { output: &mut *it.output, ..it }, |all: &[Four], tap| all.get(tap).copied());
    fold_windows(
        shape,
        own,
        block,
        weight,
        |sum, value, weight| sum + weight * value,
        |sum, _| sum,
    )
    .ok_or(Error::ShapeMismatch)?;
    limit(it.output, filter.limits);
    Ok(())
}

/// The larger of the two, or NaN if either is. Without `MAX`, their sum.
#[inline(always)]
fn pooled<const MAX: bool>(known: f32, value: f32) -> f32 {
    match MAX {
        true if value > known || value.is_nan() => value,
        true => known,
        false => known + value,
    }
}

/// What a pooling starts from.
const fn nothing<const MAX: bool>() -> f32 {
    if MAX { f32::NEG_INFINITY } else { 0.0 }
}

/// An average does not count the padding.
#[inline(always)]
pub(in crate::kernel) fn pool<const MAX: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let shape = &step.band(constants)?;
    Error::ShapeMismatch.unless(shape.input_channels == shape.output_channels)?;
    let Some(it) = operands(step, shape.lengths())? else { return Ok(()) };
    let (block, weight) =
        (|_| Some(([nothing::<MAX>(); 4], &[][..])), |_: &[Four], _| Some([0.0; 4]));
    let finish = |value, taps| if MAX { value } else { value / taps as f32 };
    fold_windows(shape, it, block, weight, |known, value, _| pooled::<MAX>(known, value), finish)
        .ok_or(Error::ShapeMismatch)
}

/// Its scratch keeps a value for each channel from step to step, and the last step writes the output.
#[inline(always)]
pub(in crate::kernel) fn global_pool<const MAX: bool>(
    step: &mut Step,
    _: &mut StoredConstants,
) -> Result<()> {
    let (layer, rows) = (step.layer, step.rows()?);
    let (channels, pixels) =
        (layer.output_channels as usize, u32::from(layer.rows[1]) * u32::from(layer.columns[1]));
    Error::ScratchTooSmall.unless((1..=step.record.scratch_words.into()).contains(&channels))?;
    let lengths = [step.outputs()?, if rows.end == layer.rows[1].into() { channels } else { 0 }];
    let Some(Operands { mut input, output, scratch }) = operands(step, lengths)? else {
        return Ok(());
    };
    if rows.start == 0 {
        scratch.iter_mut().take(channels).for_each(|known| *known = nothing::<MAX>());
    }
    while let Some(pixel) = input.split_off(..channels) {
        scratch
            .iter_mut()
            .zip(pixel)
            .for_each(|(known, &value)| *known = pooled::<MAX>(*known, value));
    }
    for (slot, &mut known) in output.iter_mut().zip(scratch) {
        *slot = if MAX { known } else { known / pixels as f32 };
    }
    Ok(())
}
