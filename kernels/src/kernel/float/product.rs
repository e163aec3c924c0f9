//! Dense convolutions and linear layers. They read their windows where those lie, and need no scratch.

use super::filter::FloatFilter;
use super::operands::{Operands, limit, operands};
use crate::arguments::float::{Pixels, Row, Windows};
use crate::driver::float::{four_pixels, one_pixel, one_row};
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
    let shape = step.band()?;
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

/// It takes one pixel, which spares most of a convolution's code and of its start.
#[inline(always)]
pub(in crate::kernel) fn linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let lengths @ [inputs, channels] =
        [step.layer.input_channels as usize, step.layer.output_channels as usize];
    Error::ShapeMismatch.unless(step.pixels()? == 1 && inputs != 0 && channels != 0)?;
    let filter = &constants.clone().float_filter(inputs)?;
    if let Some(Operands { input, output, .. }) = operands(step, lengths)? {
        let row =
            Row { inputs, channels, weights: filter.weights.as_ptr(), bias: filter.bias.as_ptr() };
        // SAFETY: the operands have those lengths, and each block of the filter a weight for each input.
        unsafe { one_row(row, input.as_ptr(), output.as_mut_ptr()) };
        limit(output, filter.limits);
    }
    Ok(())
}

/// It divides the outputs into rectangles whose windows are cut alike, and takes four pixels of one at a time.
///
/// # Safety
///
/// The filter and the operands have the lengths of a [`Measured`] shape with one group, whose window
/// [it takes](takes_window).
#[inline(always)]
unsafe fn convolve(shape: &Convolution, filter: &FloatFilter, input: &[f32], output: &mut [f32]) {
    let (Window { rows, columns }, inputs, channels) =
        (&shape.window, shape.input_channels, shape.output_channels);
    let (row, row_weights, output) =
        (columns.input * inputs, columns.kernel * inputs, output.as_mut_ptr());
    let (depth, mut y, mut x) = (rows.kernel * row_weights, 0, 0);
    while y < rows.output {
        let ((down, height), (across, width)) = (rows.run(y), columns.run(x));
        // The runs are the window's rows, or the taps of a dilated row.
        let (run, runs, input_step, weight_step) = match columns.dilation {
            1 => (across.taps * inputs, down.taps, row.wrapping_mul(rows.dilation), row_weights),
            dilation => (inputs, across.taps * down.taps, inputs.wrapping_mul(dilation), inputs),
        };
        let (run, runs) = if runs == 0 { (0, 1) } else { (run, runs) };
        let skipped = down.skipped * row_weights + across.skipped * inputs;
        let windows = &Windows {
            run,
            runs,
            input_skip: input_step.wrapping_sub(run).wrapping_mul(4),
            weight_skip: 16 * (weight_step - run),
            block_skip: 16 * (depth - runs * weight_step),
            weights: filter.weights.as_ptr().wrapping_add(skipped),
            bias: filter.bias.as_ptr(),
            channels,
        };
        let corner =
            down.position.wrapping_mul(row).wrapping_add(across.position.wrapping_mul(inputs));
        let rectangle = &Rectangle {
            input: input.as_ptr().wrapping_add(corner),
            output: output.wrapping_add((y * columns.output + x) * channels),
            sizes: [height, width],
            input_steps: [row.wrapping_mul(rows.stride), inputs.wrapping_mul(columns.stride)],
            output_line: columns.output * channels,
        };
        // SAFETY: the runs are the taps of these pixels that lie in the image, and each block has a weight
        // for each. The output has the pixels.
        unsafe { rectangle.multiply(windows) };
        (y, x) = if x + width < columns.output { (y, x + width) } else { (y + height, 0) };
    }
}

/// Some pixels whose windows are cut alike. Distances are in floats.
struct Rectangle {
    /// The first pixel's first run, and its first sum.
    input: *const f32,
    output: *mut f32,
    /// Its rows and its columns, of which it has some.
    sizes: [usize; 2],
    /// From one row's windows to the next's, and likewise for the columns.
    input_steps: [usize; 2],
    output_line: usize,
}

impl Rectangle {
    /// # Safety
    ///
    /// The runs of each pixel can be read, and its sums written.
    #[inline(never)]
    unsafe fn multiply(&self, windows: &Windows) {
        let &Self { mut input, mut output, sizes: [height, width], input_steps, .. } = self;
        let (pixels, mut count) = (&mut Pixels { inputs: [input; 4], outputs: [output; 4] }, 0);
        let (mut from, mut to, mut column, mut left) = (input, output, 0, height * width);
        while left != 0 {
            (pixels.inputs[count % 4], pixels.outputs[count % 4]) = (from, to);
            (count, left, column) = (count + 1, left - 1, column + 1);
            // A last three take a fourth pixel along that is one of the earlier ones.
            // SAFETY: all are pixels of the rectangle.
            unsafe {
                if count == 4 || count + left == 3 && left == 0 {
                    four_pixels(windows, pixels);
                    count = 0;
                } else if count + left < 3 {
                    one_pixel(windows, from, to);
                    count = 0;
                }
            }
            (from, to) = (from.wrapping_add(input_steps[1]), to.wrapping_add(windows.channels));
            if column == width {
                input = input.wrapping_add(input_steps[0]);
                output = output.wrapping_add(self.output_line);
                (from, to, column) = (input, output, 0);
            }
        }
    }
}
