//! Lays a convolution's constants out in blocks for the DSP extension, and reads them back.

use rushlight_kernels::kernel::blocked::{BlockHead, BlockScaling, BlockedFilter, PairLayout};

use crate::ir::Filter;
use crate::kernel::row::magnitude;

/// The halfword of a pair that holds each weight of a channel.
pub fn halfwords(layout: &PairLayout) -> Vec<usize> {
    let runs = 0..layout.across * layout.down;
    runs.flat_map(|run| (0..layout.length).map(move |element| layout.halfword(run, element)))
        .collect()
}

/// For each channel, a bound on the magnitude of its sums with the bias.
fn largest_sums(filter: &Filter) -> impl Iterator<Item = u64> {
    filter
        .channels()
        .zip(&filter.bias)
        .map(|(weights, bias)| 255 * magnitude(weights) + bias.unsigned_abs())
}

/// Whether every channel [suits](BlockScaling::suits) `scaling`.
fn suits(filter: &Filter, scaling: BlockScaling) -> bool {
    let mut channels = filter.scales.iter().zip(largest_sums(filter));
    channels.all(|(&scale, largest)| scaling.suits(scale, filter.output.int8(), largest))
}

/// The channels of each block.
fn lanes(channels: usize, groups: usize) -> impl Iterator<Item = [usize; 4]> {
    let each = channels / groups;
    let of = move |group| BlockHead::lanes(each).map(move |it| it.map(|at| group * each + at));
    (0..groups).flat_map(of)
}

/// The heads of the blocks as words, unless some channel's scale has no such form.
pub fn heads(filter: &Filter, groups: usize, scaling: BlockScaling) -> Option<Vec<i32>> {
    let channels = filter.scales.iter().zip(largest_sums(filter));
    let scales =
        channels.map(|(&scale, largest)| scaling.encode(scale, filter.output.int8(), largest));
    let (scales, bias) = (scales.collect::<Option<Vec<_>>>()?, filter.folded_bias(0));
    let head = |lanes: [usize; 4]| {
        let biases = lanes.map(|at| bias[at].wrapping_add(scales[at].0));
        BlockHead::new(biases, lanes.map(|at| scales[at].1))
    };
    let heads = Vec::from_iter(lanes(bias.len(), groups).map(head));
    Some(bytemuck::cast_slice(&heads).to_vec())
}

/// The weights of every block, and the spare word.
pub fn weights(filter: &Filter, layout: &PairLayout, groups: usize) -> Vec<i32> {
    let (places, mut words) = (halfwords(layout), Vec::new());
    for channels in lanes(filter.bias.len(), groups) {
        let mut block = vec![0; 8 * layout.words()];
        for (lane, channel) in channels.into_iter().enumerate() {
            let weights = &filter.weights[channel * places.len()..];
            for (&place, &weight) in places.iter().zip(weights) {
                block[BlockedFilter::byte(lane, place)] = weight;
            }
        }
        block.iter_mut().step_by(2).for_each(|low| *low = BlockedFilter::flip(*low));
        words.extend(block.as_chunks::<4>().0.iter().map(|&word| bytemuck::cast::<_, i32>(word)));
    }
    words.push(0);
    words
}

/// The filter of so many channels that `stored` holds, unless its `scaling` does not suit it.
pub fn unblock(
    (stored, scaling): (&BlockedFilter, BlockScaling),
    layout: &PairLayout,
    channels: usize,
    groups: usize,
) -> Option<Filter> {
    let places = halfwords(layout);
    let (mut weights, mut constants) = (vec![0; channels * places.len()], vec![None; channels]);
    let blocks = bytemuck::cast_slice::<_, i8>(stored.words).chunks(8 * layout.words());
    for ((own, head), block) in lanes(channels, groups).zip(stored.heads).zip(blocks) {
        for (lane, channel) in own.into_iter().enumerate() {
            let (bias, words) = head.channel(lane);
            let (offset, scale) = scaling.decode(words, stored.output.to_array()[0])?;
            constants[channel] = Some((bias.wrapping_sub(offset), scale));
            for (weight, &place) in weights[channel * places.len()..].iter_mut().zip(&places) {
                let byte = block[BlockedFilter::byte(lane, place)];
                *weight = if lane % 2 == 0 { BlockedFilter::flip(byte) } else { byte };
            }
        }
    }
    let channels = constants.into_iter().collect::<Option<Vec<_>>>()?;
    let filter =
        Filter::int8(weights, channels, stored.input_zero_point, stored.output).unfolded(0);
    suits(&filter, scaling).then_some(filter)
}
