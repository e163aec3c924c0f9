//! Plain Rust, for cores with no SIMD and for hosts.

use crate::quantized::{Add, ConvolutionJob, LinearJob, Requantization, Source, Window};

/// Convolves with the weight of a channel's `index`th term at `channel * strides[0] + index *
/// strides[1]`.
fn direct(job: &mut ConvolutionJob, strides: [usize; 2]) -> Option<()> {
    let Window { rows, columns } = job.shape.window;
    let filter = job.filter;
    let _ = &job.scratch;
    let mut output = job.output.iter_mut();
    for (y, x) in (0..rows.output).flat_map(|y| (0..columns.output).map(move |x| (y, x))) {
        for channel in 0..job.shape.output_channels {
            let first = channel.checked_div(job.group_outputs)? * job.group_inputs;
            let mut sum = *filter.bias.map_or(Some(&0), |bias| bias.get(channel))?;
            let mut weight = channel * strides[0];
            for (i, j) in (0..rows.kernel).flat_map(|i| (0..columns.kernel).map(move |j| (i, j))) {
                let (row, column) = (rows.position(y, i), columns.position(x, j));
                if row < rows.input && column < columns.input {
                    let at = (row * columns.input + column) * job.shape.input_channels + first;
                    for (k, &value) in job.input.get(at..at + job.group_inputs)?.iter().enumerate()
                    {
                        let weight = i32::from(*filter.weights.get(weight + k * strides[1])?);
                        sum = sum
                            .wrapping_add((i32::from(value) - i32::from(job.zero_point)) * weight);
                    }
                }
                weight += job.group_inputs * strides[1];
            }
            let (multiplier, shift) =
                (*filter.multipliers.get(channel)?, *filter.shifts.get(channel)?);
            *output.next()? = filter.output.narrow(Requantization { multiplier, shift }.apply(sum));
        }
    }
    Some(())
}

pub(crate) fn convolve(job: &mut ConvolutionJob) {
    direct(job, [job.shape.depth(), 1]);
}

pub(crate) fn depthwise(job: &mut ConvolutionJob) {
    direct(job, [1, job.shape.output_channels]);
}

pub(crate) fn linear(job: &mut LinearJob) {
    let layer = job.layer;
    let _ = (&job.scratch, job.rows);
    let mut output = job.output.iter_mut();
    for input in job.input.chunks_exact(layer.inputs.max(1)) {
        let rows = layer.weights.chunks_exact(layer.inputs.max(1));
        for ((index, weights), output) in rows.enumerate().zip(&mut output) {
            let bias = layer.bias.and_then(|bias| bias.get(index)).map_or(0, |&bias| bias);
            let sum = input.iter().zip(weights).fold(bias, |sum, (&x, &w)| {
                let (x, w) =
                    (i32::from(x) + layer.input_offset, i32::from(w) + layer.weight_offset);
                sum.wrapping_add(x * w)
            });
            *output = layer.output.narrow(layer.requantization.apply(sum));
        }
    }
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    for (index, output) in output.iter_mut().enumerate() {
        let read = |source| match source {
            Source::InPlace => *output,
            Source::Slice(values) => {
                let value = index.checked_rem(<[i8]>::len(values)).and_then(|at| values.get(at));
                value.map_or(0, |&value| value)
            }
        };
        let sum = add.left.scale(read(left)).wrapping_add(add.right.scale(read(right)));
        *output = add.output.narrow(add.requantization.apply(sum));
    }
}
