//! A depthwise convolution with any window, four channels at a time.

use core::mem::MaybeUninit;

use super::native;
use super::requantize::finish;
use crate::arch::tiled::Outputs;
use crate::arch::tiled::depthwise::{Run, for_each_run};
use crate::arch::tiled::packed_arguments::{Pass, ROOM};
use crate::layer::{ConvolutionJob, ConvolutionParts};

/// Does nothing to a job of under four channels.
#[inline(never)]
pub(super) fn convolve(job: &mut ConvolutionJob) {
    let ConvolutionParts { shape, filter, group_outputs, .. } = **job;
    let Some(last) = shape.output_channels.checked_sub(4) else { return };
    let input_of = |channel: usize| match group_outputs {
        0 | 1 => channel,
        _ => channel / group_outputs,
    };
    for_each_run(job, &|run| {
        let mut sums = MaybeUninit::<[i32; 4 * ROOM]>::uninit();
        let (sums, mut next) = (sums.as_mut_ptr().cast::<i32>(), 0);
        while next < run.channels {
            // The last four channels overlap those before them.
            let (first, mut done) = (next.min(last), 0);
            let input = input_of(first);
            let beside = |lane| input_of(first + lane) - input;
            let inputs = [beside(1), beside(2), beside(3)];
            while done < run.pixels {
                let count = (run.pixels - done).min(ROOM);
                // SAFETY: these channels and pixels are the run's, and `sum_taps` writes the sums that
                // `finish` reads.
                unsafe {
                    native::sum_taps(&mut Pass {
                        run: Run {
                            input: run.input.wrapping_add(input + done * run.pixel_step),
                            weights: run.weights.wrapping_add(first),
                            pixels: count,
                            ..*run
                        },
                        inputs,
                        offset: filter.input_offset(),
                        bias: filter.bias.map_or(&[0; 4], |bias| bias.as_ptr().add(first).cast()),
                        sums,
                    });
                    let scales = [
                        filter.multipliers.get_unchecked(first..first + 4),
                        filter.shifts.get_unchecked(first..first + 4),
                    ];
                    let first = run.output.add(first + done * run.channels);
                    let outputs = &Outputs { first, step: run.channels, count };
                    finish(
                        (sums, ROOM),
                        scales,
                        filter.is_regular,
                        filter.output.zero_point,
                        outputs,
                    );
                }
                done += count;
            }
            next += 4;
        }
    });
}
