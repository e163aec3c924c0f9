//! Depthwise convolutions of int16. Each pair of channels has the weights of all its taps together.

use super::Job;
use crate::layer::{InterleavedParts, Window, pair_words};
use crate::{Error, Result};

#[inline(never)]
pub(crate) fn convolve(job: &mut Job) -> Result<()> {
    let done = cfg_select! {
        any(arm_dsp, arm_helium) => { super::taps::convolve(job)? }
        _ => { 0 }
    };
    if done == job.shape.output_channels {
        return Ok(());
    }
    plain(job, done).ok_or(Error::ShapeMismatch)
}

/// Computes the channels from `first` on, with sums of any size and any scales.
#[inline(never)]
fn plain(job: &mut Job, first: usize) -> Option<()> {
    let InterleavedParts { shape, filter, input, .. } = **job;
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let input: &[i16] = bytemuck::try_cast_slice(input).ok()?;
    let mut output: &mut [i16] = bytemuck::try_cast_slice_mut(job.buffers().0).ok()?;
    let weights: &[i8] = bytemuck::must_cast_slice(filter.pairs);
    let pair_bytes = 4 * pair_words(shape.depth(), false);
    for y in 0..rows.output {
        let down = rows.clip(y, rows.kernel);
        for x in 0..columns.output {
            let (across, results) =
                (columns.clip(x, columns.kernel), output.split_off_mut(..channels)?);
            for (channel, slot) in results.iter_mut().enumerate().skip(first) {
                let (own, mut sum) = (weights.get(channel / 2 * pair_bytes + channel % 2..)?, 0i64);
                for row in 0..down.taps {
                    let line = (down.position + row * rows.dilation) * columns.input;
                    let tap = (down.skipped + row) * columns.kernel + across.skipped;
                    for column in 0..across.taps {
                        let pixel = line + across.position + column * columns.dilation;
                        let value = i32::from(*input.get(pixel * channels + channel)?);
                        sum += i64::from(value * i32::from(*own.get(2 * (tap + column))?));
                    }
                }
                *slot = filter.output::<false>(channel, sum) as i16;
            }
        }
    }
    Some(())
}
