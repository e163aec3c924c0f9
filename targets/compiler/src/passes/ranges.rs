//! The least and the greatest value that each channel of a layer's output can have, for any input.

use rushlight_kernels::quantized::{Axis, Travel};

use crate::DType;
use crate::ir::{Filter, Layer, Operation, Pooling};

/// The least value, and the greatest.
pub type Bounds = [i8; 2];

pub const ANY: Bounds = [i8::MIN, i8::MAX];

/// Whether some output of a layer reads its padding, which stands for the input's zero point.
pub fn reads_padding(layer: &Layer) -> bool {
    let is_padded = |travel: Travel| Axis::checked(travel).is_ok_and(|axis| axis.is_padded());
    matches!(layer.operation, Operation::Transposed(_))
        || is_padded(layer.rows)
        || is_padded(layer.columns)
}

/// The least and the greatest sum of each output channel of a layer with weights, unless it can
/// overflow. The bounds of the input's channels repeat.
pub fn sums(layer: &Layer, filter: &Filter, input: &[Bounds]) -> Vec<Option<[i32; 2]>> {
    let (zero_point, is_padded) = (filter.input_zero_point, reads_padding(layer));
    let widen = |[low, high]: Bounds| {
        if is_padded { [low.min(zero_point), high.max(zero_point)] } else { [low, high] }
    };
    let input: Vec<_> = input
        .iter()
        .map(|&it| widen(it).map(|value| i64::from(value) - i64::from(zero_point)))
        .collect();
    let (outputs, depth) = (layer.output_channels, filter.depth());
    let (groups, inputs) = (layer.groups(), layer.input_channels / layer.groups());
    let weight_offset = match layer.operation {
        Operation::OffsetLinear { weight_offset, .. } => weight_offset,
        _ => 0,
    };
    let sum = |channel: usize| {
        let (first, mut sums) = (channel / (outputs / groups) * inputs, [filter.bias[channel]; 2]);
        for at in 0..depth {
            let weight = i64::from(filter.weights[channel * depth + at]) + i64::from(weight_offset);
            let [a, b] = input[(first + at % inputs) % input.len()];
            sums = [sums[0] + (a * weight).min(b * weight), sums[1] + (a * weight).max(b * weight)];
        }
        Some([sums[0].try_into().ok()?, sums[1].try_into().ok()?])
    };
    (0..outputs).map(sum).collect()
}

/// The bounds of a layer's output channels, given those of each operand's, which repeat.
pub fn bounds(layer: &Layer, operands: &[Vec<Bounds>]) -> Vec<Bounds> {
    let each = |bound: &dyn Fn(usize) -> Bounds| (0..layer.output_channels).map(bound).collect();
    let of = |operand: usize, channel: usize| operands[operand][channel % operands[operand].len()];
    if layer.element != DType::I8 {
        return each(&|_| ANY);
    } else if let Some(filter) = layer.filter() {
        let sums = sums(layer, filter, &operands[0]);
        return each(&|channel| {
            // Scaling keeps the order of sums, or reverses it.
            let ends = sums[channel].map(|sums| {
                sums.map(|sum| filter.output.int8().narrow(filter.scales[channel].apply(sum)))
            });
            ends.map_or(ANY, |[a, b]| [a.min(b), a.max(b)])
        });
    }
    match &layer.operation {
        Operation::Pool(pooling, output) | Operation::Global(pooling, output)
            if !reads_padding(layer) =>
        {
            each(&|channel| match pooling {
                Pooling::Average => of(0, channel),
                Pooling::Sum { zero_point, scale } => {
                    let count = (layer.rows.input * layer.columns.input) as i32;
                    let [a, b] = of(0, channel).map(|value| {
                        let steps =
                            scale.apply((i32::from(value) - i32::from(*zero_point)) * count);
                        output.int8().narrow(steps)
                    });
                    [a.min(b), a.max(b)]
                }
                Pooling::Maximum => of(0, channel)
                    .map(|it| i32::from(it).clamp(output.limits[0], output.limits[1]) as i8),
            })
        }
        Operation::Binary { function, period: None } => {
            each(&|channel| match [of(0, channel), of(1, channel)] {
                [[a, b], [c, d]] if (a, c) == (b, d) => {
                    function.apply(a, c).map_or(ANY, |it| [it; 2])
                }
                _ => ANY,
            })
        }
        Operation::LookUp(table) => each(&|channel| {
            let [low, high] = of(0, channel).map(|value| (i32::from(value) + 128) as usize);
            table[low..=high]
                .iter()
                .fold([i8::MAX, i8::MIN], |[low, high], &value| [low.min(value), high.max(value)])
        }),
        Operation::Concatenate(widths) => widths
            .iter()
            .enumerate()
            .flat_map(|(operand, &width)| (0..width).map(move |at| of(operand, at)))
            .collect(),
        _ => each(&|_| ANY),
    }
}
