//! Lays a convolution's constants out in blocks for the DSP extension, and reads them back.

use rushlight_kernels::quantized::{BlockHead, BlockScaling, BlockedFilter, PairLayout};

use super::pairing::halfwords;
use crate::ir::Filter;

/// For each channel, a bound on the magnitude of its sums with the bias.
fn largest_sums(filter: &Filter) -> impl Iterator<Item = u64> {
    filter.weights.chunks(filter.depth()).zip(&filter.bias).map(|(weights, bias)| {
        let magnitudes: u64 = weights.iter().map(|it| u64::from(it.unsigned_abs())).sum();
        255 * magnitudes + u64::from(bias.unsigned_abs())
    })
}

/// Whether every channel [suits](BlockScaling::suits) `scaling`.
fn suits(filter: &Filter, scaling: BlockScaling) -> bool {
    let mut channels = filter.scales.iter().zip(largest_sums(filter));
    channels.all(|(&scale, largest)| scaling.suits(scale, filter.output, largest))
}

/// Whether a loop for blocks takes `filter`, in so many groups.
pub fn can_block(filter: &Filter, groups: usize) -> bool {
    filter.bias.len() / groups >= 2 && (filter.is_regular() || suits(filter, BlockScaling::Shifted))
}

/// The channels of each block.
fn lanes(channels: usize, groups: usize) -> impl Iterator<Item = [usize; 4]> {
    let each = channels / groups;
    let of = move |group| BlockHead::lanes(each).map(move |it| it.map(|at| group * each + at));
    (0..groups).flat_map(of)
}

/// The quickest scaling of a filter that [`can_block`], and the heads for it as words.
pub fn heads(filter: &Filter, groups: usize) -> (BlockScaling, Vec<i32>) {
    let encode = |scaling: BlockScaling| {
        let channels = filter.scales.iter().zip(largest_sums(filter));
        let scales =
            channels.map(|(&scale, largest)| scaling.encode(scale, filter.output, largest));
        Some((scaling, scales.collect::<Option<Vec<_>>>()?))
    };
    let (scaling, scales) =
        BlockScaling::ALL.into_iter().find_map(encode).expect("the filter can be blocked");
    let bias = filter.folded_bias(filter.input_zero_point.into(), 0);
    let head = |lanes: [usize; 4]| {
        let biases = lanes.map(|at| bias[at].wrapping_add(scales[at].0));
        BlockHead::new(biases, lanes.map(|at| scales[at].1))
    };
    let heads = Vec::from_iter(lanes(bias.len(), groups).map(head));
    (scaling, bytemuck::cast_slice(&heads).to_vec())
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
    let (bias, scales) = constants.into_iter().collect::<Option<_>>()?;
    let BlockedFilter { input_zero_point, output, .. } = *stored;
    let folded = Filter { weights, bias, scales, input_zero_point, output };
    let bias = folded.folded_bias(-i32::from(input_zero_point), 0);
    Some(Filter { bias, ..folded }).filter(|filter| suits(filter, scaling))
}
