//! Convolutions with expanded weights, which are laid out here from `docs/format.md`.

use bytemuck::cast_slice_mut;
use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::{Axis, Convolution};

use crate::chain::{record, run};
use crate::convolution::Case;
use crate::fence::{CAPACITY, Fences};
use crate::weighted::make_regular;
use crate::words::Words;

/// The most that the magnitudes of a channel's spaced weights sum to, in one segment.
const LANE_LIMIT: u32 = 8183;

/// A layer with one group and regular scales, whose weights have room at so many `bytes` each.
fn draw(
    (random, fences): (&mut Rng, &mut Fences),
    bytes: usize,
    is_wanted: impl Fn(&Convolution) -> bool,
) -> Case {
    let is_wanted = |shape: &Convolution| {
        let weights = (shape.depth() + 27) * (shape.output_channels + 3);
        shape.groups == 1
            && weights * bytes < CAPACITY * 3 / 4
            && shape.depth() < 1500
            && is_wanted(shape)
    };
    let mut case = fences.unfenced(|it| Case::draw_if(random, it, false, is_wanted));
    make_regular(&mut case.filter, fences);
    // Weights of one sign, on an image of one extreme value, take the sums to their bounds.
    if random.u8(..4) == 0 {
        let (depth, value) = (case.shape.depth(), [-128, -128, 127][random.usize(..3)]);
        let weights = fences.unfenced(|it| it.buffer(case.filter.weights.len(), || 0));
        weights.chunks_mut(depth).for_each(|it| it.fill(if random.bool() { -128 } else { 127 }));
        case.filter.weights = weights;
        case.input = fences.unfenced(|it| it.buffer(case.input.len(), || value));
    }
    case
}

/// Shrinks the weights until every `segment` of each channel keeps the limit. Many then just reach it.
fn limit(case: &mut Case, fences: &mut Fences, segment: usize) {
    let mut old = case.filter.weights.iter();
    let weights = fences.unfenced(|it| it.buffer(old.len(), || *old.next().unwrap()));
    for weights in weights.chunks_mut(case.shape.depth()).flat_map(|it| it.chunks_mut(segment)) {
        let mut sum: u32 = weights.iter().map(|it| u32::from(it.unsigned_abs())).sum();
        for at in (0..weights.len()).cycle() {
            if sum <= LANE_LIMIT {
                break;
            }
            let cut = u32::from(weights[at].unsigned_abs()).div_ceil(2).min(sum - LANE_LIMIT);
            (weights[at], sum) = (weights[at] - weights[at].signum() * cut as i8, sum - cut);
        }
    }
    case.filter.weights = weights;
}

/// The record of a layer, and the constants that come before its weights.
fn start(case: &Case, fences: &mut Fences, kind: Kind) -> (LayerRecord, Words) {
    let (shape, filter, mut words) = (case.shape, case.filter, Words::new(fences));
    words.folded_bias(filter.bias, filter.weights, shape.depth(), filter.input_zero_point.into());
    words.extend(filter.multipliers.iter().chain(filter.shifts).copied());
    let (axes, channels) = (
        [*shape.window.rows, *shape.window.columns],
        [shape.input_channels, shape.output_channels],
    );
    let layer = LayerRecord {
        flags: LayerRecord::REGULAR,
        input_zero_point: filter.input_zero_point,
        detail: 1,
        ..record(kind, axes, channels, filter.output)
    };
    (layer, words)
}

pub fn winograd(random: &mut Rng, fences: &mut Fences) {
    const G: [[i16; 3]; 4] = [[2, 0, 0], [1, -1, 1], [1, 1, 1], [0, 0, 2]];
    let is_three = |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
    let case =
        draw((random, fences), 4, |it| is_three(it.window.rows) && is_three(it.window.columns));
    let (layer, mut words) = start(&case, fences, Kind::WinogradConvolution);
    let (inputs, outputs) = (case.shape.input_channels, case.shape.output_channels);
    let value = |output: usize, input: usize, product: usize| -> i16 {
        let weight =
            |tap: usize| i16::from(case.filter.weights[(9 * output + tap) * inputs + input]);
        let taps = (0..9).filter(|_| output < outputs && input < inputs);
        taps.map(|tap| G[product / 4][tap / 3] * G[product % 4][tap % 3] * weight(tap)).sum()
    };
    for first in (0..outputs).step_by(2) {
        for (product, quad) in
            (0..16).flat_map(|it| (0..inputs).step_by(4).map(move |quad| (it, quad)))
        {
            let order = [(0, 0), (0, 2), (1, 0), (1, 2), (0, 1), (0, 3), (1, 1), (1, 3)];
            let values = order.map(|(output, input)| value(first + output, quad + input, product));
            cast_slice_mut(words.take(4)).copy_from_slice(&values);
        }
    }
    case.check(run((random, fences), &layer, &words, case.input));
}

/// The two words of the four channels from `first` on, for one element.
fn block(case: &Case, first: usize, element: usize) -> [i32; 2] {
    let weight = |channel: usize| {
        case.filter
            .weights
            .get(channel * case.shape.depth() + element)
            .map_or(0, |&it| i32::from(it))
    };
    [first, first + 2].map(|first| 2 * weight(first) + (weight(first + 1) << 22))
}

pub fn spaced(random: &mut Rng, fences: &mut Fences) {
    let mut case = draw((random, fences), 2, |_| true);
    let depth = case.shape.depth();
    let segment = if random.bool() { depth } else { random.usize(1..=depth) };
    limit(&mut case, fences, segment);
    let (layer, mut words) = start(&case, fences, Kind::SpacedConvolution);
    words.extend([segment as i32]);
    for start in (0..depth).step_by(segment) {
        for first in (0..case.shape.output_channels).step_by(4) {
            words
                .extend((start..depth.min(start + segment)).flat_map(|at| block(&case, first, at)));
        }
    }
    case.check(run((random, fences), &layer, &words, case.input));
}

pub fn fitted(random: &mut Rng, fences: &mut Fences) {
    let mut case = draw((random, fences), 2, |shape| shape.output_channels >= 4);
    let (depth, channels) = (case.shape.depth(), case.shape.output_channels);
    limit(&mut case, fences, depth);
    let (layer, mut words) = start(&case, fences, Kind::FittedConvolution);
    let products = |pixel: usize, channel: usize| {
        let weights =
            case.filter.weights[channel * depth..][..depth].iter().map(|&it| i32::from(it));
        case.sum(pixel, channel) + i32::from(case.filter.input_zero_point) * weights.sum::<i32>()
    };
    let rise = |sum: i32, slope: i32| ((i64::from(sum) * i64::from(slope)) >> 21) as i32;
    // Each line takes the first pixel to about 0, where a steep one shows the sum's last bit.
    let lines: &mut [[i32; 3]] = fences.unfenced(|it| it.buffer(channels, || [0; 3]));
    for (channel, line) in lines.iter_mut().enumerate() {
        let (slope, shift) =
            (random.i32(1 << 30..), [9, 17, 20, random.i32(0..32)][random.usize(..4)]);
        *line = [slope, random.i32(-9999..9999) - rise(products(0, channel), slope), shift];
    }
    for first in (0..channels).step_by(4).map(|first| first.min(channels - 4)) {
        words.extend((0..depth).flat_map(|at| block(&case, first, at)));
        words.extend(lines[first..first + 4].as_flattened().iter().copied());
    }
    let [_, min, max] = case.filter.output.to_array().map(i32::from);
    for (at, &value) in run((random, fences), &layer, &words, case.input).iter().enumerate() {
        let [slope, intercept, shift] = lines[at % channels];
        let expected =
            rise(products(at / channels, at % channels), slope).wrapping_add(intercept) >> shift;
        assert_eq!(i32::from(value), expected.clamp(min, max), "output {at} of {:?}", case.shape);
    }
}
