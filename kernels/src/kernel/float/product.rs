//! Dense convolutions and linear layers. They read their windows where those lie, and need no scratch.

use core::mem::MaybeUninit;

use super::filter::FloatFilter;
use super::operands::{limit, operands};
#[cfg(arm_fpu)]
use crate::arch::fpu::block::multiply;
#[cfg(not(arm_fpu))]
use crate::arch::portable::block::multiply;
use crate::arguments::float::Windows;
use crate::layer::{Convolution, Measured, Travel, Window};
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

/// Whether a window's taps are evenly spaced runs of the input.
#[inline(always)]
pub fn takes_window(rows: &Travel, columns: &Travel) -> bool {
    columns.dilation == 1 || rows.kernel == 1
}

#[inline(always)]
pub(in crate::kernel) fn convolution(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let shape = step.band(constants)?;
    Error::ShapeMismatch
        .unless(shape.groups == 1 && takes_window(&shape.window.rows, &shape.window.columns))?;
    let sizes = Measured::new(&shape)?;
    let (depth, lengths) = (sizes.depth()?, sizes.lengths());
    let filter = &constants.clone().float_filter(depth)?;
    if let Some(it) = operands(step, lengths)? {
        // SAFETY: the filter and the operands have the lengths of that shape, whose window it takes.
        unsafe { convolve(&shape, filter, it.input, it.output) };
        limit(it.output, filter.limits);
    }
    Ok(())
}

/// Each pixel's window is just that pixel, which spares most of a convolution's code and of its start.
#[inline(always)]
pub(in crate::kernel) fn linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (inputs, outputs) =
        (step.layer.input_channels as usize, step.layer.output_channels as usize);
    let (pixels, lengths, filter) =
        (step.pixels()?, step.row_lengths()?, &constants.clone().float_filter(inputs)?);
    if let Some(it) = operands(step, lengths)? {
        let windows = &mut Windows {
            run: inputs,
            pixel_step: 4 * inputs,
            input: it.input.as_ptr(),
            ..Windows::ONE_RUN
        };
        // SAFETY: the operands have so many pixels, and each block of the filter a weight for each input.
        unsafe {
            line(
                windows,
                [pixels, outputs, inputs],
                filter.bias,
                filter.weights.as_ptr(),
                it.output.as_mut_ptr(),
            )
        };
        limit(it.output, filter.limits);
    }
    Ok(())
}

/// Computes so many `pixels` of so many `outputs`, whose windows are cut alike. A block has `depth` weights for
/// each channel, of which the first run starts at `weights`.
///
/// # Safety
///
/// The runs can be read for each pixel and each block of the `bias`, and the pixels written from `output` on.
#[inline(never)]
unsafe fn line(
    windows: &mut Windows,
    [mut pixels, outputs, depth]: [usize; 3],
    bias: &[[f32; 4]],
    weights: *const [f32; 4],
    mut output: *mut f32,
) {
    let mut spare = MaybeUninit::<[[f32; 4]; 4]>::uninit();
    let (whole, spare) = (outputs / 4, spare.as_mut_ptr().cast::<f32>());
    while pixels != 0 {
        let (count, mut first) = (if pixels >= 4 { 4 } else { 1 }, 0);
        // The whole blocks come first. A last one that is not whole goes through the spare sums.
        while first < bias.len() {
            let (end, sums, pitch) =
                if first < whole { (whole, output, outputs) } else { (first + 1, spare, 4) };
            (windows.bias, windows.bias_end) =
                (bias.as_ptr().wrapping_add(first), bias.as_ptr().wrapping_add(end));
            windows.output_step = 4 * pitch;
            // SAFETY: the caller vouches for these blocks, and the spare sums have room for one.
            unsafe { multiply(windows, count == 4, weights.wrapping_add(first * depth), sums) };
            first = end;
        }
        for channel in 4 * whole..outputs {
            for pixel in 0..count {
                // SAFETY: that sum has been written, and the output has its place.
                unsafe {
                    *output.add(pixel * outputs + channel) = *spare.add(4 * pixel + channel % 4)
                };
            }
        }
        windows.input = windows.input.wrapping_byte_add(windows.pixel_step.wrapping_mul(count));
        (output, pixels) = (output.wrapping_add(count * outputs), pixels - count);
    }
}

/// # Safety
///
/// The filter and the operands have the lengths of a [`Measured`] shape with one group, whose window
/// [it takes](takes_window).
#[inline(always)]
unsafe fn convolve(shape: &Convolution, filter: &FloatFilter, input: &[f32], output: &mut [f32]) {
    let (Window { rows, columns }, inputs, outputs) =
        (&shape.window, shape.input_channels, shape.output_channels);
    let (row, row_weights, mut output) =
        (columns.input * inputs, columns.kernel * inputs, output.as_mut_ptr());
    let depth = rows.kernel * row_weights;
    for y in 0..rows.output {
        let (down, mut x) = (rows.clip(y, rows.kernel), 0);
        while x < columns.output {
            let (across, pixels) = columns.run(x);
            // The runs are the window's rows, or the taps of a dilated row.
            let (run, runs, input_step, weight_step) = match columns.dilation {
                1 => {
                    (across.taps * inputs, down.taps, row.wrapping_mul(rows.dilation), row_weights)
                }
                dilation => {
                    (inputs, across.taps * down.taps, inputs.wrapping_mul(dilation), inputs)
                }
            };
            let (run, runs) = if runs == 0 { (0, 1) } else { (run, runs) };
            let corner =
                down.position.wrapping_mul(row).wrapping_add(across.position.wrapping_mul(inputs));
            let windows = &mut Windows {
                run,
                runs,
                input_skip: input_step.wrapping_sub(run).wrapping_mul(4),
                weight_skip: 16 * (weight_step - run),
                block_skip: 16 * (depth - runs * weight_step),
                pixel_step: inputs.wrapping_mul(columns.stride).wrapping_mul(4),
                input: input.as_ptr().wrapping_add(corner),
                ..Windows::ONE_RUN
            };
            let weights = filter
                .weights
                .as_ptr()
                .wrapping_add(down.skipped * row_weights + across.skipped * inputs);
            // SAFETY: the runs are the taps of these pixels that lie in the image, and each block has a weight
            // for each. The output has the pixels.
            unsafe { line(windows, [pixels, outputs, depth], filter.bias, weights, output) };
            (x, output) = (x + pixels, output.wrapping_add(pixels * outputs));
        }
    }
}
