//! A convolution whose weights go by columns, in plain Rust. It lets any core run a chain that was
//! laid out for Helium, with the same results but slowly.

use crate::layer::{ConvolutionJob, ConvolutionParts, Requantization, Window};
use crate::{Error, Result};

pub(super) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    let (parts, mut outputs) = (**job, job.buffers().0.iter_mut());
    let Window { rows, columns } = &parts.shape.window;
    for (y, x) in (0..rows.output).flat_map(|y| (0..columns.output).map(move |x| (y, x))) {
        for (channel, slot) in (0..parts.shape.output_channels).zip(&mut outputs) {
            *slot = output(&parts, y, x, channel).ok_or(Error::ShapeMismatch)?;
        }
    }
    Ok(())
}

fn output(parts: &ConvolutionParts, y: usize, x: usize, channel: usize) -> Option<i8> {
    let &ConvolutionParts { shape, filter, input, group_inputs, group_outputs } = parts;
    let Window { rows, columns } = &shape.window;
    let first = channel.checked_div(group_outputs)? * group_inputs;
    let mut weights = filter.weights.get(channel * shape.depth()..)?;
    let mut sum = *filter.bias?.get(channel)?;
    for column in (0..columns.kernel).map(|tap| columns.position(x, tap)) {
        for row in (0..rows.kernel).map(|tap| rows.position(y, tap)) {
            let mut values = match row < rows.input && column < columns.input {
                true => {
                    input.get((row * columns.input + column) * shape.input_channels + first..)?
                }
                false => &[],
            }
            .iter();
            for &weight in weights.split_off(..group_inputs)? {
                let value = *values.next().unwrap_or(&filter.input_zero_point);
                sum = sum.wrapping_add(i32::from(value) * i32::from(weight));
            }
        }
    }
    let (multiplier, shift) = (*filter.multipliers.get(channel)?, *filter.shifts.get(channel)?);
    Some(filter.output.narrow(Requantization { multiplier, shift }.apply(sum)))
}
