//! Depthwise convolution in little code, for cores without vector registers.
//!
//! A pixel's patch has the layout of the weights, so one offset walks both.

use super::im2col;
use super::native::{LANES, Lanes};
use super::patches::Patches;
use super::plan::im2col::is_dense;
use super::rescale::{self, Rescale};
use crate::quantized::{ConvolutionJob, Filter, Requantization};

/// One pixel, a channel at a time. Each of the `inputs` channels makes `multiplier` outputs. Those
/// whose scale [`Rescale`] covers are left as they are if they are `done`.
#[inline(never)]
fn one_by_one(
    filter: &Filter,
    patch: &[i8],
    [inputs, multiplier]: [usize; 2],
    done: bool,
    output: &mut [i8],
) -> Option<()> {
    let channels = output.len();
    for (channel, output) in output.iter_mut().enumerate() {
        let of = |values: &[i32]| values.get(channel).copied();
        let scale =
            Requantization { multiplier: of(filter.multipliers)?, shift: of(filter.shifts)? };
        if done && Rescale::covers(scale.multiplier, scale.shift) {
            continue;
        }
        let (mut from, mut at) = (channel.checked_div(multiplier)?, channel);
        let mut sum = filter.bias.and_then(of).unwrap_or(0);
        while let (Some(&value), Some(&weight)) = (patch.get(from), filter.weights.get(at)) {
            sum = sum.wrapping_add((i32::from(value) + filter.input_offset) * i32::from(weight));
            (from, at) = (from + inputs, at + channels);
        }
        *output = rescale::requantize(sum, scale, filter.output);
    }
    Some(())
}

fn direct(job: &mut ConvolutionJob) -> Option<()> {
    let ConvolutionJob { shape, filter, input, zero_point, group_outputs, .. } = *job;
    let (window, inputs, outputs) = (&shape.window, shape.input_channels, shape.output_channels);
    let patches = Patches { window, input, pixel_step: inputs, channels: inputs, zero_point };
    let staging: &mut [i8] = bytemuck::must_cast_slice_mut(job.scratch);
    let staging = staging.get_mut(..window.rows.kernel * window.columns.kernel * inputs)?;
    let (lanes, in_lanes) = (Lanes::new(filter), group_outputs == 1 && outputs >= LANES);
    let all_in_lanes = in_lanes && Rescale::covers_all(filter.multipliers, filter.shifts);
    let mut rest = &mut *job.output;
    for y in 0..window.rows.output {
        for x in 0..window.columns.output {
            // SAFETY: the job has the whole image, and `staging` is as long as a patch.
            let patch = unsafe { patches.gather(y, x, staging) };
            let output = rest.split_off_mut(..outputs)?;
            if in_lanes {
                // SAFETY: with one output for each input, a patch has an element for each weight.
                unsafe { lanes.convolve(patch, output) };
            }
            if !all_in_lanes {
                one_by_one(filter, patch, [inputs, group_outputs], in_lanes, output)?;
            }
        }
    }
    rescale::clamp(job.output, filter.output);
    Some(())
}

pub(crate) fn depthwise(job: &mut ConvolutionJob) {
    let done = if is_dense(job.shape) { im2col::run(job, true) } else { direct(job) };
    debug_assert!(done.is_some());
}
