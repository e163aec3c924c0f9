//! Depthwise convolution a pixel at a time, for hosts and for cores with no loops of their own.
//!
//! A pixel's patch has the layout of the weights, so one offset walks both. An input that makes several
//! outputs is repeated in it.

use crate::arch::clamp;
use crate::arch::portable::channels::{ChannelGroup, GROUP_CHANNELS};
use crate::driver::patches::Patches;
use crate::layer::{ConvolutionJob, ConvolutionParts, Filter, Requantization};
use crate::requantizer::{self, Requantizer};
use crate::{Error, Result};

/// One pixel, a channel at a time. Those whose scale is regular are left as they are if they are `done`.
#[inline(never)]
fn one_by_one(filter: &Filter, patch: &[i8], done: bool, output: &mut [i8]) -> Option<()> {
    let channels = output.len();
    for (channel, output) in output.iter_mut().enumerate() {
        let of = |values: &[i32]| values.get(channel).copied();
        let scale =
            Requantization { multiplier: of(filter.multipliers)?, shift: of(filter.shifts)? };
        if done && scale.is_regular() {
            continue;
        }
        let mut at = channel;
        let mut sum = filter.bias.and_then(of).unwrap_or(0);
        while let (Some(&value), Some(&weight)) = (patch.get(at), filter.weights.get(at)) {
            sum = sum.wrapping_add((i32::from(value) + filter.input_offset()) * i32::from(weight));
            at += channels;
        }
        *output = requantizer::requantize(sum, scale, filter.output);
    }
    Some(())
}

/// Fills `values` with its first ones, each so many `times`.
#[inline(always)]
fn repeat(values: &mut [i8], times: usize) {
    let (mut from, mut to) = (values.len().checked_div(times).unwrap_or(0), values.len());
    while from > 0 {
        from -= 1;
        // SAFETY: `to` goes down from the end by `times` for each `from`, which so stays below it.
        unsafe {
            let value = *values.get_unchecked(from);
            for _ in 0..times {
                to -= 1;
                // A call of `memset` would take longer.
                values.as_mut_ptr().add(to).write_volatile(value);
            }
        }
    }
}

/// A pixel at a time, for any window.
pub(super) fn direct(job: &mut ConvolutionJob) -> Result<()> {
    let ConvolutionParts { shape, filter, input, group_outputs, .. } = **job;
    let (window, inputs, outputs) = (&shape.window, shape.input_channels, shape.output_channels);
    let zero_point = filter.input_zero_point;
    let patches = Patches { window, input, pixel_step: inputs, channels: inputs, zero_point };
    let (output, scratch) = job.buffers();
    let staging: &mut [i8] = bytemuck::must_cast_slice_mut(scratch);
    let staging = staging.get_mut(..filter.weights.len());
    let staging = staging.ok_or(Error::ScratchTooSmall)?;
    let (group, in_groups) = (ChannelGroup::new(filter), outputs >= GROUP_CHANNELS);
    let all_in_groups = in_groups && Requantizer::covers_all(filter.multipliers, filter.shifts);
    let mut rest = &mut *output;
    for y in 0..window.rows.output {
        for x in 0..window.columns.output {
            // SAFETY: the job has the whole image, and `staging` is at least as long as a patch.
            let mut patch = unsafe { patches.gather(y, x, staging) };
            if group_outputs > 1 {
                // The patch is then shorter than `staging`, and so has been copied there.
                repeat(staging, group_outputs);
                patch = staging;
            }
            let output = rest.split_off_mut(..outputs).ok_or(Error::OutputShape)?;
            if in_groups {
                // SAFETY: the patch has an element for each weight.
                unsafe { group.convolve(patch, output) };
            }
            if !all_in_groups {
                one_by_one(filter, patch, in_groups, output).ok_or(Error::ShapeMismatch)?;
            }
        }
    }
    clamp(output, filter.output);
    Ok(())
}
