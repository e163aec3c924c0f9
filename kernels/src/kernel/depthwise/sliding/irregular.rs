//! Computes again the channels whose scales the sliding loop gets wrong. Trained networks have very few,
//! so this is small rather than quick.

use crate::layer::{ConvolutionParts, Requantization, Window};
use crate::requantizer::requantize;

/// The shape has a [`sliding_stride`](crate::kernel::depthwise::sliding_stride).
#[inline(never)]
pub(in crate::kernel::depthwise) fn correct(
    parts: &ConvolutionParts,
    output: &mut [i8],
) -> Option<()> {
    let &ConvolutionParts { shape, filter, input, .. } = parts;
    let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
    let zero_point = i32::from(filter.input_zero_point);
    for (channel, (&multiplier, &shift)) in filter.multipliers.iter().zip(filter.shifts).enumerate()
    {
        let (scale, mut place) = (Requantization { multiplier, shift }, channel);
        if scale.is_regular() {
            continue;
        }
        let bias = *filter.bias.map_or(Some(&0), |bias| bias.get(channel))?;
        for y in 0..rows.output {
            // The image's first row stands in for one of padding, with weights of zero.
            let (mut starts, mut weights) = ([channel; 3], [0; 9]);
            for (tap, weight) in weights.iter_mut().enumerate() {
                let row = rows.position(y, tap / 3);
                if row < rows.input {
                    starts[tap / 3] = row * columns.input * channels + channel;
                    *weight = i32::from(*filter.weights.get(tap * channels + channel)?);
                }
            }
            // Each column of input ends one window, and adds to the sums of the next two.
            let (mut sums, mut next_end) = ([0; 2], 2);
            for column in 0..(columns.output - 1) * columns.stride + 3 {
                let x = column.wrapping_sub(columns.padding);
                let at = |row: usize| {
                    Some(i32::from(*input.get(starts[row] + x * channels)?) - zero_point)
                };
                let [a, b, c] = if x < columns.input { [at(0)?, at(1)?, at(2)?] } else { [0; 3] };
                let dot =
                    |tap: usize| a * weights[tap] + b * weights[tap + 3] + c * weights[tap + 6];
                let sum = bias.wrapping_add(sums[0] + dot(2));
                sums = [sums[1] + dot(1), dot(0)];
                if column == next_end {
                    *output.get_mut(place)? = requantize(sum, scale, filter.output);
                    (place, next_end) = (place + channels, next_end + columns.stride);
                }
            }
        }
    }
    Some(())
}
