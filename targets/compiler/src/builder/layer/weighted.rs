//! Convolutions and linear layers. A filter has at least one channel, and a weight for each.

use std::sync::Arc;

use rushlight_kernels::quantized::{Requantization, Travel};

use crate::DType::{self, I16};
use crate::budget::Budget;
use crate::ir::{Filter, Layer, Operation, pointwise};
use crate::kernel::magnitude;

/// A convolution of images with so many `inputs` channels.
pub fn convolution(
    element: DType,
    window: [Travel; 2],
    inputs: usize,
    mut filter: Filter,
    groups: usize,
) -> Layer {
    if element == I16 {
        clear_constant_channels(&mut filter);
    }
    let channels = [inputs, filter.bias.len()];
    Layer { element, ..Layer::new(window, channels, Operation::convolution(filter, groups)) }
}

/// Training leaves channels so faint that only their bias counts. Its size, or their scale, would keep a
/// whole layer in int16 from the quickest loops.
fn clear_constant_channels(filter: &mut Filter) {
    /// A regular scale.
    const EIGHTH: Requantization = Requantization { multiplier: 1 << 30, shift: -2 };
    let (depth, [min, max]) = (filter.depth(), filter.output.limits);
    for (channel, weights) in filter.weights.chunks_mut(depth).enumerate() {
        let (scale, most) = (filter.scales[channel], (magnitude(weights) << 15) as i64);
        let [low, high] = [-most, most].map(|sum| {
            let total = filter.bias[channel].saturating_add(sum);
            let steps = match filter.rounds_twice {
                true => scale.apply(total.clamp(i32::MIN.into(), i32::MAX.into()) as i32),
                false => scale.apply_once(total),
            };
            steps.max(min).min(max)
        });
        if low == high {
            weights.fill(0);
            (filter.bias[channel], filter.scales[channel]) = (8 * i64::from(low), EIGHTH);
        }
    }
}

/// A linear layer in int8 with one scale, on so many `rows` of `inputs` elements.
pub fn linear([rows, inputs]: [usize; 2], filter: Filter, weight_offset: i32) -> Layer {
    let channels = [inputs, filter.bias.len()];
    Layer::new([rows, 1].map(pointwise), channels, Operation::linear(filter, weight_offset))
}

/// A transposed convolution in int8, of one group.
pub fn transposed(axes: [Travel; 2], inputs: usize, filter: Filter) -> Layer {
    Layer::new(axes, [inputs, filter.bias.len()], Operation::Transposed(Arc::new(filter)))
}

/// The same in int16, as a convolution that computes a *cell* of outputs at each place: as many rows and
/// columns as the strides are long. Its result is
/// `[cells down, cells across, row in a cell, column in a cell, O]`, and the outputs start `padding` rows
/// and columns into the image that the cells make up. `None` if the budget does not allow its weights.
pub fn transposed_by_cells(
    axes: [Travel; 2],
    inputs: usize,
    filter: Filter,
    budget: &Budget,
) -> Option<Layer> {
    let window = axes.map(|it| {
        let (kernel, output) =
            (it.span().div_ceil(it.stride), (it.output + it.padding).div_ceil(it.stride));
        Travel { input: it.input, output, kernel, stride: 1, dilation: 1, padding: kernel - 1 }
    });
    let ([rows, columns], outputs) = (axes, filter.bias.len());
    let (cell, taps) = (rows.stride * columns.stride, window[0].kernel * window[1].kernel);
    let count = [cell, taps, outputs].into_iter().try_fold(inputs, usize::checked_mul)?;
    budget.spend((count as u64).saturating_mul(32))?;
    // The place in a cell that a tap reaches, and the tap of the convolution that stands for it.
    let locate = |at: usize, tap: usize| {
        let reach = tap * axes[at].dilation;
        (reach % axes[at].stride, window[at].kernel - 1 - reach / axes[at].stride)
    };
    let mut weights = vec![0; count];
    for (index, run) in filter.weights.chunks(inputs).enumerate() {
        let (line, (column, across)) = (index / columns.kernel, locate(1, index % columns.kernel));
        let (channel, (row, down)) = (line / rows.kernel, locate(0, line % rows.kernel));
        let channel = (row * columns.stride + column) * outputs + channel;
        let start = (channel * taps + down * window[1].kernel + across) * inputs;
        weights[start..][..inputs].copy_from_slice(run);
    }
    let (bias, scales) = (filter.bias.repeat(cell), filter.scales.repeat(cell));
    Some(convolution(I16, window, inputs, Filter { weights, bias, scales, ..filter }, 1))
}
