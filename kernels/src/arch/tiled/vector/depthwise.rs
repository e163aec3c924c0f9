//! Depthwise convolution with any window, in nine instructions a tap for a vector of channels.

use super::{are_quick, takes};
use crate::arch::tiled::depthwise::{Run, by_channel, for_each_run};
use crate::layer::{ConvolutionJob, ConvolutionParts, Filter};

/// Computes every channel of a run. With `GENERAL`, each lane gathers the input of its own channel, for a
/// depth multiplier, and scales may shift left. A tap then takes two more instructions.
///
/// | Registers | Hold |
/// |---|---|
/// | v0, v1, v2, v4 | a tap's inputs and weights, as bytes and widened |
/// | v8, v12, v16, v20 | the sums, the bias, the multipliers and the shifts |
/// | v24, v28 | each lane's input channel, and its right shift |
///
/// # Safety
///
/// The run is one of a job that has this filter and this depth `multiplier`, whose scales the vectors [take](takes).
#[inline(never)]
unsafe fn convolve<const GENERAL: u8>(run: &Run, filter: &Filter, multiplier: usize) {
    let mut channel = 0;
    while channel < run.channels {
        let lanes: usize;
        let bias =
            filter.bias.map_or(core::ptr::null(), |bias| bias.as_ptr().wrapping_add(channel));
        // SAFETY: the lanes are channels that exist, and the run's taps and pixels lie in their buffers.
        unsafe {
            vector_asm!([
                "vsetvli {lanes}, {lanes}, e32, m4, ta, ma",
                "vle32.v v16, ({x})",
                "vle32.v v20, ({w})",
                ".if {general}",
                "vid.v v24",
                "vadd.vx v24, v24, {end}",
                "vdivu.vx v24, v24, {multiplier}",
                "vmin.vx v28, v20, zero",
                ".endif",
                "vmv.v.i v12, 0",
                "beqz {rows_left}, 2f",
                "vle32.v v12, ({rows_left})",
                // A pixel.
                "2:",
                "vmv.v.v v8, v12",
                "beqz {rows}, 5f",
                "vsetvli zero, zero, e16, m2, ta, ma",
                "mv {x}, {input}",
                "mv {w}, {weights}",
                "mv {rows_left}, {rows}",
                // A row of taps.
                "3:",
                "add {end}, {w}, {row_bytes}",
                "4:",
                ".if {general}",
                "vsetvli zero, zero, e8, m1, ta, ma",
                "vluxei32.v v0, ({x}), v24",
                "vsetvli zero, zero, e16, m2, ta, ma",
                ".else",
                "vle8.v v0, ({x})",
                ".endif",
                "vle8.v v1, ({w})",
                "add {x}, {x}, {tap_step}",
                "add {w}, {w}, {channels}",
                "vsext.vf2 v2, v0",
                "vsext.vf2 v4, v1",
                "vadd.vx v2, v2, {offset}",
                "vwmacc.vv v8, v2, v4",
                "bne {w}, {end}, 4b",
                "add {x}, {x}, {input_skip}",
                "add {w}, {w}, {weight_skip}",
                "addi {rows_left}, {rows_left}, -1",
                "bnez {rows_left}, 3b",
                "vsetvli zero, zero, e32, m4, ta, ma",
                "5:",
                "vmv.v.v v4, v20",
                ".if {general}",
                shift_left!("v8"),
                "vmv.v.v v4, v28",
                ".endif",
                "vmv.v.v v0, v16",
                scale!("v8"),
                narrow!("v8"),
                "vse8.v v8, ({output})",
                "vsetvli zero, zero, e32, m4, ta, ma",
                "add {output}, {output}, {channels}",
                "add {input}, {input}, {pixel_step}",
                "addi {pixels}, {pixels}, -1",
                "bnez {pixels}, 2b",
            ],
                lanes = inout(reg) run.channels - channel => lanes,
                // These four first hold what the channels' constants are loaded with.
                x = inout(reg) filter.multipliers.as_ptr().add(channel) => _,
                w = inout(reg) filter.shifts.as_ptr().add(channel) => _,
                rows_left = inout(reg) bias => _,
                end = inout(reg) channel => _,
                input = inout(reg) run.input.wrapping_add(if GENERAL == 0 { channel } else { 0 }) => _,
                output = inout(reg) run.output.add(channel) => _,
                pixels = inout(reg) run.pixels => _,
                weights = in(reg) run.weights.wrapping_add(channel),
                pixel_step = in(reg) run.pixel_step,
                rows = in(reg) run.rows,
                row_bytes = in(reg) run.row_bytes,
                tap_step = in(reg) run.tap_step,
                channels = in(reg) run.channels,
                input_skip = in(reg) run.input_skip,
                weight_skip = in(reg) run.weight_skip,
                multiplier = in(reg) multiplier,
                offset = in(reg) filter.input_offset(),
                zero_point = in(reg) i32::from(filter.output.zero_point),
                general = const GENERAL,
            );
        }
        channel += lanes;
    }
}

#[inline(never)]
pub(crate) fn depthwise(job: &mut ConvolutionJob) {
    let ConvolutionParts { filter, group_outputs, .. } = **job;
    if !takes(filter) {
        return by_channel(job, 0..usize::MAX);
    }
    let is_plain =
        group_outputs == 1 && (filter.is_regular || are_quick(filter.multipliers, filter.shifts));
    // SAFETY: the runs are the job's, and its scales are taken.
    for_each_run(job, &|run| unsafe {
        match is_plain {
            true => convolve::<0>(run, filter, 1),
            false => convolve::<1>(run, filter, group_outputs),
        }
    });
}
