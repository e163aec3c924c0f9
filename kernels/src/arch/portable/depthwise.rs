//! Depthwise convolution straight from the image, several channels at a time.

use super::unroll;
use crate::arch::im2col;
use crate::arch::plan::strips::is_dense;
use crate::arch::rescale::{self, Rescale};
use crate::quantized::{ConvolutionJob, Filter, Requantization, Window};

/// The channels that share the walk over the taps: as many as there are registers for.
const LANES: usize = if cfg!(target_os = "none") { 4 } else { 16 };

/// Where each tap that lies in the image starts: in the input, then in the weights.
type Taps = [[u32; 2]];

/// Adds the products of `N` neighbouring channels.
#[inline(never)]
fn accumulate<const N: usize>(
    taps: &Taps,
    input: &[i8],
    weights: &[i8],
    offset: i32,
    sums: &mut [i32; N],
) -> Option<()> {
    let mut totals = *sums;
    // With one limit for each slice, a tap costs two comparisons.
    let (last_input, last_weight) = (input.len().checked_sub(N)?, weights.len().checked_sub(N)?);
    for &[from, weight] in taps {
        let (from, weight) = (from as usize, weight as usize);
        if from > last_input || weight > last_weight {
            return None;
        }
        // SAFETY: both runs of `N` bytes were just checked to lie in their slices.
        let (values, weights) = unsafe {
            (
                &*input.as_ptr().add(from).cast::<[i8; N]>(),
                &*weights.as_ptr().add(weight).cast::<[i8; N]>(),
            )
        };
        unroll::<N>(
            #[inline(always)]
            |lane| {
                let product = (i32::from(values[lane]) + offset) * i32::from(weights[lane]);
                totals[lane] = totals[lane].wrapping_add(product);
            },
        );
    }
    *sums = totals;
    Some(())
}

/// Computes the `N` outputs from `channel`, which read the channels at the start of `input`.
#[inline(always)]
fn channels<const N: usize>(
    filter: &Filter,
    taps: &Taps,
    input: &[i8],
    channel: usize,
    output: &mut [i8],
) -> Option<()> {
    let mut sums = match filter.bias {
        Some(bias) => *bias.get(channel..)?.first_chunk()?,
        None => [0; N],
    };
    if !taps.is_empty() {
        accumulate(taps, input, filter.weights.get(channel..)?, filter.input_offset, &mut sums)?;
    }
    let multipliers: &[i32; N] = filter.multipliers.get(channel..)?.first_chunk()?;
    let shifts: &[i32; N] = filter.shifts.get(channel..)?.first_chunk()?;
    let output: &mut [i8; N] = output.get_mut(channel..)?.first_chunk_mut()?;
    for lane in 0..N {
        let scale = Requantization { multiplier: multipliers[lane], shift: shifts[lane] };
        output[lane] = match Rescale::new(scale, filter.output.zero_point) {
            Some(rescale) => rescale.apply(sums[lane]),
            None => rescale::requantize(sums[lane], scale, filter.output),
        };
    }
    Some(())
}

#[inline(never)]
fn pixel(
    filter: &Filter,
    multiplier: usize,
    taps: &Taps,
    input: &[i8],
    output: &mut [i8],
) -> Option<()> {
    let mut channel = 0;
    while multiplier == 1 && channel + LANES <= output.len() {
        channels::<LANES>(filter, taps, input.get(channel..).unwrap_or_default(), channel, output)?;
        channel += LANES;
    }
    for channel in channel..output.len() {
        let input = input.get(channel.checked_div(multiplier)?..).unwrap_or_default();
        channels::<1>(filter, taps, input, channel, output)?;
    }
    Some(())
}

fn direct(job: &mut ConvolutionJob) -> Option<()> {
    let (Window { rows, columns }, channels) = (&job.shape.window, job.shape.output_channels);
    let taps: &mut Taps = bytemuck::must_cast_slice_mut(job.scratch).as_chunks_mut().0;
    let mut rest = &mut *job.output;
    for y in 0..rows.output {
        for x in 0..columns.output {
            let (mut count, across) = (0, columns.taps_inside(x));
            for i in rows.taps_inside(y) {
                for j in across.clone() {
                    let pixel = rows.position(y, i) * columns.input + columns.position(x, j);
                    let (from, weight) =
                        (pixel * job.shape.input_channels, (i * columns.kernel + j) * channels);
                    *taps.get_mut(count)? = [from as u32, weight as u32];
                    count += 1;
                }
            }
            let output;
            (output, rest) = rest.split_at_mut_checked(channels)?;
            pixel(job.filter, job.group_outputs, taps.get(..count)?, job.input, output)?;
        }
    }
    rescale::clamp(job.output, job.filter.output);
    Some(())
}

pub(crate) fn depthwise(job: &mut ConvolutionJob) {
    let done = if is_dense(job.shape) { im2col::run(job, true) } else { direct(job) };
    debug_assert!(done.is_some());
}
