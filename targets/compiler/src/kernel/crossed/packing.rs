//! Stores a linear layer with [crossed weights](Crossed), within the bounds that keep its loops exact,
//! and reads it back.

use rushlight_kernels::kernel::crossed::Crossed;
use rushlight_kernels::quantized::Requantization;

use crate::ir::Filter;
use crate::kernel::row::scale_words;

/// What raises the weight of a pair's first channel by 128.
const RAISE: i8 = i8::MIN;

/// Whether no input takes a sum beyond the bits that the loops have for it.
pub fn can_cross(filter: &Filter) -> bool {
    // The products of the inputs with each other share the second channel's word.
    let limits = [1 << 30, (1 << 23) - 32 * (filter.depth() as i64 + 4)];
    let fits = |(channel, (weights, bias)): (usize, (&[i8], i32))| {
        let products = weights.iter().map(|&it| [-128 * i64::from(it), 127 * i64::from(it)]);
        let ends = products.fold([bias.into(); 2], |[low, high]: [i64; 2], [a, b]| {
            [low + a.min(b), high + a.max(b)]
        });
        ends.iter().all(|sum| sum.abs() < limits[channel % 2])
    };
    let channels = filter.weights.chunks(filter.depth()).zip(filter.folded_bias(0));
    filter.irregular() == 0 && channels.enumerate().all(fits)
}

/// The scale of all channels, if it can be stored once.
fn one_scale(filter: &Filter) -> Option<Requantization> {
    let first = filter.scales[0];
    (first.shift >= -Crossed::MOST_SHIFT && filter.has_one_scale()).then_some(first)
}

/// What the first channel of a pair adds to its own sum: the products of its neighbouring raised weights.
fn own_products(weights: &[i8]) -> i32 {
    let raised = |at: usize| weights.get(at).map_or(0, |&it| i32::from(it)) + 128;
    let firsts = (0..weights.len().next_multiple_of(4)).step_by(2);
    firsts.map(|at| raised(at) * raised(at + 1)).fold(0, i32::wrapping_add)
}

/// The constants before the weights, unless it is to have one scale and does not.
pub fn heads(filter: &Filter, has_one_scale: bool) -> Option<Vec<i32>> {
    let (bias, depth) = (filter.folded_bias(0), filter.depth());
    let shared = if has_one_scale { Some(one_scale(filter)?) } else { None };
    let mut words: Vec<i32> = shared.into_iter().flat_map(scale_words).collect();
    for first in (0..bias.len()).step_by(Crossed::BLOCK) {
        let block = first..first + Crossed::BLOCK;
        for channel in block.clone().step_by(2) {
            let [c, d] = [channel, channel + 1].map(|at| bias.get(at).copied().unwrap_or(0));
            let own = filter.weights.chunks(depth).nth(channel).map_or(0, own_products);
            words.extend([c.wrapping_sub(own), (d << 8).wrapping_add(c)]);
        }
        if shared.is_none() {
            words.extend(
                block.flat_map(|at| filter.scales.get(at).copied().map_or([0; 2], scale_words)),
            );
        }
    }
    Some(words)
}

/// The words of the weights.
pub fn cross(filter: &Filter) -> Option<Vec<i32>> {
    let (inputs, outputs) = (filter.depth(), filter.bias.len());
    let zeros = bytemuck::cast([RAISE, 0, RAISE, 0]);
    let mut words = vec![zeros; Crossed::lengths([inputs, outputs], true).ok()?[1]];
    let bytes: &mut [i8] = bytemuck::cast_slice_mut(&mut words);
    for (at, weight) in filter.weights.iter().enumerate() {
        bytes[Crossed::byte(inputs, [at / inputs, at % inputs])] ^= weight;
    }
    Some(words)
}

/// The filter that a stored layer stands for, unless it is empty.
pub fn uncross(layer: &Crossed, input_zero_point: i8) -> Option<Filter> {
    let (bytes, inputs): (&[i8], _) = (bytemuck::cast_slice(layer.weights), layer.inputs);
    let weight = |at: usize| {
        bytes[Crossed::byte(inputs, [at / inputs, at % inputs])] ^ [RAISE, 0][at / inputs % 2]
    };
    let weights: Vec<i8> = (0..inputs * layer.outputs).map(weight).collect();
    let mut channels = Vec::<(i32, Requantization)>::new();
    for (channel, weights) in weights.chunks(inputs.max(1)).enumerate() {
        let (block, place) = (channel / Crossed::BLOCK, channel % Crossed::BLOCK);
        let head = &layer.heads[block * Crossed::head_words(layer.scale.is_some())..];
        let bias = match channel % 2 {
            0 => head[place].wrapping_add(own_products(weights)),
            _ => head[place].wrapping_sub(channels[channel - 1].0) >> 8,
        };
        let own = Crossed::BLOCK + 2 * place;
        let scale = || Requantization { multiplier: head[own], shift: head[own + 1] };
        channels.push((bias, layer.scale.unwrap_or_else(scale)));
    }
    Filter::from_folded(weights, channels, input_zero_point, layer.output)
}

#[cfg(test)]
mod tests {
    use rushlight_kernels::quantized::OutputRange;

    use super::*;

    #[test]
    fn a_sum_that_could_overflow_its_part_of_a_word_is_not_crossed() {
        let with = |bias: [i32; 2]| {
            let scale = Requantization { multiplier: 1 << 30, shift: -9 };
            let output = OutputRange::new(0, -128, 127).unwrap();
            can_cross(&Filter::int8(vec![-128; 8], bias.map(|it| (it, scale)), 0, output))
        };
        // The products reach 2^16.
        let [first, second] = [1 << 30, (1 << 23) - 256].map(|limit| limit - (1 << 16));
        assert!(with([first - 1, second - 1]) && !with([first, 0]) && !with([0, second]));
        assert!(!with([0, -(1 << 23)]));
    }
}
