//! Expands weights for the DSP extension, within the bounds that keep its loops exact, and reads them back.

use rushlight_kernels::kernel::expanded::Expansion;
use rushlight_kernels::quantized::Convolution;

use super::lines::fit;
use crate::ir::Filter;
use crate::kernel::row::magnitude;

/// Whether the magnitudes of every channel's weights sum to at most `limit`, in each `segment` of them.
pub fn is_within(filter: &Filter, segment: usize, limit: u32) -> bool {
    let mut segments = filter.weights.chunks(filter.depth()).flat_map(|it| it.chunks(segment));
    segments.all(|weights| u64::from(limit) >= magnitude(weights))
}

/// A length of segments, all about equal, in which no sum leaves its lane.
pub fn segment(filter: &Filter) -> usize {
    // 63 weights always fit, so few counts are tried.
    let counts = std::iter::successors(Some(1), |count| Some(count + count / 8 + 1));
    let mut lengths = counts.map(|count| filter.depth().div_ceil(count));
    lengths.find(|&length| is_within(filter, length, Expansion::LANE_LIMIT)).unwrap_or(1)
}

/// The words of an expansion whose bounds the filter keeps, unless some channel has no line.
pub fn expand(filter: &Filter, shape: &Convolution, expansion: Expansion) -> Option<Vec<i32>> {
    let mut words = vec![0; expansion.words(shape)?];
    let bias = filter.folded_bias(0);
    for (channel, weights) in filter.weights.chunks(filter.depth()).enumerate() {
        if expansion == Expansion::Winograd {
            transform(bytemuck::cast_slice_mut(&mut words), shape, channel, weights);
            continue;
        }
        let line = match expansion {
            Expansion::Fitted => {
                Some(fit(weights, bias[channel], filter.scales[channel], filter.output.int8())?)
            }
            _ => None,
        };
        // The last block may repeat channels of the one before.
        let own = expansion.slot(shape, channel);
        let earlier = (channel < shape.output_channels & !3 && own != channel).then_some(channel);
        for slot in earlier.into_iter().chain([own]) {
            let shift = 1 + slot as u32 % 2 * Expansion::LANE_BITS;
            for (element, &weight) in weights.iter().enumerate() {
                words[expansion.spaced_word(shape, slot, element)] += i32::from(weight) << shift;
            }
            if let Some(line) = line {
                words[Expansion::line_word(shape, slot)..][..3]
                    .copy_from_slice(bytemuck::cast_slice(&[line]));
            }
        }
    }
    Some(words)
}

/// Writes Winograd's transform of one output channel's `weights`.
fn transform(halfwords: &mut [i16], shape: &Convolution, output: usize, weights: &[i8]) {
    let (along, inputs) =
        (|[a, b, c]: [i16; 3]| [2 * a, a - b + c, a + b + c, 2 * c], shape.input_channels);
    for input in 0..inputs {
        let rows = [0, 3, 6]
            .map(|row| along([0, 1, 2].map(|j| weights[(row + j) * inputs + input].into())));
        for j in 0..4 {
            for (i, value) in along(rows.map(|row| row[j])).into_iter().enumerate() {
                halfwords[Expansion::winograd_halfword(shape, [output, input], 4 * i + j)] = value;
            }
        }
    }
}

/// The weights `[O, H, W, I]` that the `words` of an expansion stand for, if they are int8.
pub fn contract(shape: &Convolution, (expansion, words): (Expansion, &[i32])) -> Option<Vec<i8>> {
    let (halfwords, inputs): (&[i16], _) = (bytemuck::cast_slice(words), shape.input_channels);
    let weight = |channel: usize, element: usize| {
        if expansion != Expansion::Winograd {
            let slot = expansion.slot(shape, channel);
            return Expansion::split(words[expansion.spaced_word(shape, slot, element)])[slot % 2];
        }
        let (tap, channels) = (element / inputs, [channel, element % inputs]);
        let value = |at| i32::from(halfwords[Expansion::winograd_halfword(shape, channels, at)]);
        let back = |[a, b, c, d]: [i32; 4]| [a, c - b, d];
        back([0, 4, 8, 12].map(|row| back([0, 1, 2, 3].map(|j| value(row + j)))[tap % 3]))[tap / 3]
            / 4
    };
    let all = (0..shape.output_channels)
        .flat_map(|channel| (0..shape.depth()).map(move |element| (channel, element)));
    all.map(|(channel, element)| weight(channel, element).try_into().ok()).collect()
}
