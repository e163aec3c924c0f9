//! A 3x3 depthwise convolution, one channel at a time, straight from the input.
//!
//! The window slides *along* a line of outputs, which is a row or a column. At each place the loop
//! loads the three inputs *across* the line, and adds them to the three sums that they belong to. So
//! each input is loaded once for a line, and each weight once for many lines.
//!
//! A line's taps across that lie in the padding get weights of zero. Padding along the line counts as
//! the zero point, whose share of the sum is folded into the bias.

use super::native;
use crate::arch::tiled::packed_arguments::{Lines, ZeroPoint};
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};
use crate::plan::tiled::walks_down;

/// Computes every channel, though wrongly if its scale is not regular.
///
/// # Safety
///
/// The job's shape [slides](crate::plan::tiled::slides).
#[inline(never)]
pub(super) unsafe fn convolve(job: &mut ConvolutionJob) {
    let ConvolutionParts { shape, filter, input, group_outputs, .. } = **job;
    let (Window { rows, columns }, inputs) = (&shape.window, shape.input_channels);
    let (channels, output) = (shape.output_channels, job.buffers().0.as_mut_ptr());
    // Each axis, with its steps in the input, the output and the weights.
    let down = (rows, columns.input.wrapping_mul(inputs), columns.output * channels, 3 * channels);
    let right = (columns, inputs, channels, channels);
    let (along, across) = if walks_down(shape) { (down, right) } else { (right, down) };
    let (axis, input_step, output_step, tap_step) = along;
    let (side, side_step, output_line_step, side_tap_step) = across;
    // The outputs of a line that lie a dilation apart read one grid of inputs. Each such phase has its own
    // first input, and so many inputs, outputs and places of padding on that grid.
    let (mut line, mut phase, dilation) = (0, 0, axis.dilation.max(1));
    let [mut first, mut length, mut outputs, mut padding] =
        [0, axis.input, axis.output, axis.padding];
    while line < side.output {
        if dilation > 1 {
            padding = axis.padding.saturating_sub(phase).div_ceil(dilation);
            first = phase + padding * dilation - axis.padding;
            length = axis.input.saturating_sub(first).div_ceil(dilation);
            outputs = (axis.output - phase).div_ceil(dilation);
        }
        let output = output.wrapping_add(line * output_line_step + phase * output_step);
        let input = input.as_ptr().wrapping_add(first.wrapping_mul(input_step));
        let (input_step, output_step) = (input_step.wrapping_mul(dilation), output_step * dilation);
        let (clip, count) = side.run(line);
        let is_inside = |tap: usize| tap.wrapping_sub(clip.skipped) < clip.taps;
        let start = |tap| {
            (if is_inside(tap) { side.position(line, tap) } else { clip.position })
                .wrapping_mul(side_step)
        };
        let mask = |tap| -i32::from(is_inside(tap));
        let lines = &mut Lines {
            count,
            input: input.wrapping_add(start(0)),
            beside: [start(1).wrapping_sub(start(0)), start(2).wrapping_sub(start(0))],
            input_step,
            input_length: if clip.taps == 0 { 0 } else { length * input_step },
            input_line_step: side.stride.wrapping_mul(side_step),
            padding,
            output,
            pixel_end: output.wrapping_add(channels),
            output_step,
            output_length: outputs * output_step,
            output_line_step,
            weights: filter.weights.as_ptr(),
            tap_step,
            side_tap_step,
            masks: [mask(0), mask(1), mask(2)],
            bias: filter.bias.unwrap_or(&[0]).as_ptr(),
            bias_step: if filter.bias.is_some() { 4 } else { 0 },
            multipliers: filter.multipliers.as_ptr(),
            shifts: filter.shifts.as_ptr(),
            depth_multiplier: group_outputs,
            to_serve: group_outputs,
            input_zero_point: filter.input_zero_point.into(),
            zero_point: ZeroPoint::new(filter.output.zero_point),
        };
        // SAFETY: the filter has nine weights and a scale for each channel. Every line that is read
        // lies in the image, and is read only up to its end. The lines' outputs lie in the job's.
        unsafe {
            if axis.stride == 1 { native::slide::<1>(lines) } else { native::slide::<2>(lines) }
        }
        (line, phase) = if phase + 1 < dilation { (line, phase + 1) } else { (line + count, 0) };
    }
}
