//! The layers with int4 weights or int16 activations, as steps of chains. Their constants are written
//! here from `docs/format.md`, without the compiler.

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::int16::{Binary, BinaryFunction};
use rushlight_kernels::quantized::{Convolution, Requantization};

use crate::chain::{fenced_copy, record, run, run_step, table};
use crate::convolution::Case;
use crate::fence::{CAPACITY, Fences};
use crate::random;
use crate::weighted::make_regular;
use crate::words::Words;

const SHORT_SUMS: i32 = 1;
const REGULAR: i32 = 2;
const ROUNDS_TWICE: i32 = 4;
const LONG_BIAS: i32 = 8;

/// A layer that leaves room for its wider elements, and its record. An int16 one takes only the shape,
/// the weights and the scales of the case.
fn draw(random: &mut Rng, fences: &mut Fences, kind: Kind) -> Option<(Case, LayerRecord)> {
    let mut case = fences.unfenced(|it| Case::draw(random, it, kind == Kind::Int16Depthwise));
    let Convolution { window, input_channels, output_channels, groups } = case.shape;
    let outputs = window.rows.output * window.columns.output * output_channels;
    let is_too_large = case.input.len().max(outputs).max(case.filter.weights.len()) > CAPACITY / 4;
    if is_too_large || kind == Kind::Int16Depthwise && input_channels != output_channels {
        return None;
    }
    if random.u8(..4) != 0 {
        make_regular(&mut case.filter, fences);
    } else if random.bool() {
        // Few bits in the weights call for large scales.
        let count = output_channels;
        case.filter.shifts = fences.unfenced(|it| it.buffer(count, || random.i32(-4..=1)));
    }
    // Equal weights and inputs at their least give the largest sums.
    let (is_extreme, bits) =
        (random.u8(..8) == 0, if kind == Kind::Int4Convolution { 4 } else { 0 });
    let [weights, input] =
        [case.filter.weights, case.input].map(|all| fences.unfenced(|it| fenced_copy(it, all)));
    weights
        .iter_mut()
        .for_each(|weight| *weight = if is_extreme { i8::MIN } else { *weight } >> bits);
    input.iter_mut().filter(|_| is_extreme).for_each(|value| *value = i8::MIN);
    (case.filter.weights, case.input) = (weights, input);
    let (axes, channels) = ([*window.rows, *window.columns], [input_channels, output_channels]);
    let layer =
        LayerRecord { detail: groups as i32, ..record(kind, axes, channels, case.filter.output) };
    Some((case, layer))
}

/// The sum of the magnitudes of each channel's weights.
fn reaches(case: &Case) -> impl Iterator<Item = i64> {
    let channels = case.filter.weights.chunks(case.shape.depth());
    channels.map(|weights| weights.iter().map(|&weight| i64::from(weight).abs()).sum())
}

/// The scales and the pairs, none of which reaches across a multiple of `each` channels.
fn finish(words: &mut Words, case: &Case, each: usize, is_int4: bool) {
    words.extend(case.filter.multipliers.iter().chain(case.filter.shifts).copied());
    let depth = case.shape.depth();
    for pair in case.filter.weights.chunks(each * depth).flat_map(|group| group.chunks(2 * depth)) {
        let bytes: &mut [i8] =
            cast_slice_mut(words.take(depth.div_ceil(if is_int4 { 4 } else { 2 })));
        for at in 0..depth {
            let (c, d) = (pair[at], pair.get(depth + at).copied().unwrap_or(0));
            match is_int4 {
                true => bytes[at] = d << 4 | c & 15,
                false => (bytes[2 * at], bytes[2 * at + 1]) = (c, d),
            }
        }
    }
}

/// `flag` if it holds, but not always, so that the general loops get such layers too.
fn claim(random: &mut Rng, flag: i32, holds: bool) -> i32 {
    if holds && random.u8(..8) != 0 { flag } else { 0 }
}

fn int4_constants(random: &mut Rng, fences: &mut Fences, case: &Case) -> Words {
    let (filter, mut words) = (&case.filter, Words::new(fences));
    let is_short = reaches(case).all(|reach| reach < 1 << 12);
    words.extend([ROUNDS_TWICE
        | claim(random, SHORT_SUMS, is_short)
        | claim(random, REGULAR, filter.is_regular)]);
    words.extend(
        [filter.input_zero_point].into_iter().chain(filter.output.to_array()).map(i32::from),
    );
    words.folded_bias(
        filter.bias,
        filter.weights,
        case.shape.depth(),
        filter.input_zero_point.into(),
    );
    finish(&mut words, case, case.shape.output_channels / case.shape.groups, true);
    words
}

pub fn int4(random: &mut Rng, fences: &mut Fences) {
    let Some((case, layer)) = draw(random, fences, Kind::Int4Convolution) else { return };
    let words = int4_constants(random, fences, &case);
    case.check(run((random, fences), &layer, &words, case.input));
}

/// What an int16 layer has beside its case.
struct Int16 {
    bias: [i64; 256],
    limits: [i32; 2],
    rounds_twice: bool,
}

impl Int16 {
    fn draw(random: &mut Rng) -> Self {
        let (a, b, bits) =
            (random.i16(..), random.i16(..), [24, 24, 24, 31, 45][random.usize(..5)]);
        let limits = [[a.min(b), a.max(b)], [0, i16::MAX], [i16::MIN, i16::MAX]][random.usize(..3)];
        let bias = core::array::from_fn(|_| random.i64(-1 << bits..1 << bits) >> random.u32(..12));
        Self { bias, limits: limits.map(i32::from), rounds_twice: random.u8(..3) == 0 }
    }

    fn constants(&self, random: &mut Rng, fences: &mut Fences, case: &Case, kind: Kind) -> Words {
        let (outputs, mut words) = (case.shape.output_channels, Words::new(fences));
        let bias = &self.bias[..outputs];
        let is_short =
            reaches(case).zip(bias).all(|(reach, bias)| (reach << 15) + bias.abs() < 1 << 31);
        let is_long = bias.iter().any(|&bias| i32::try_from(bias).is_err());
        let flags = claim(random, SHORT_SUMS, is_short)
            | claim(random, REGULAR, case.filter.is_regular)
            | if self.rounds_twice { ROUNDS_TWICE } else { 0 }
            | if is_long { LONG_BIAS } else { 0 };
        words.extend([flags, 0, 0, self.limits[0], self.limits[1]]);
        words.extend(bias.iter().map(|&bias| bias as i32));
        words.extend(bias.iter().filter(|_| is_long).map(|bias| (bias >> 32) as i32));
        let each = if kind == Kind::Int16Depthwise { outputs } else { outputs / case.shape.groups };
        finish(&mut words, case, each, false);
        words
    }

    fn expected(&self, case: &Case, input: &[i16], pixel: usize, channel: usize) -> i16 {
        let Convolution { window, input_channels, output_channels, groups } = case.shape;
        let (rows, columns, inputs) = (window.rows, window.columns, input_channels / groups);
        let (first, mut sum) = (channel / (output_channels / groups) * inputs, self.bias[channel]);
        let weights = &case.filter.weights[channel * case.shape.depth()..][..case.shape.depth()];
        for (tap, weights) in weights.chunks(inputs).enumerate() {
            let y = pixel / columns.output * rows.stride + tap / columns.kernel * rows.dilation;
            let x =
                pixel % columns.output * columns.stride + tap % columns.kernel * columns.dilation;
            let (y, x) = (y.wrapping_sub(rows.padding), x.wrapping_sub(columns.padding));
            if y < rows.input && x < columns.input {
                let values = &input[(y * columns.input + x) * input_channels + first..];
                for (&value, &weight) in values.iter().zip(weights) {
                    sum += i64::from(i32::from(value) * i32::from(weight));
                }
            }
        }
        let (multiplier, shift) = (case.filter.multipliers[channel], case.filter.shifts[channel]);
        let steps = if self.rounds_twice {
            let sum = sum.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            Requantization { multiplier, shift }.apply(sum).into()
        } else {
            (i128::from(sum) * i128::from(multiplier) + (1 << (31 - shift) >> 1)) >> (31 - shift)
        };
        steps.clamp(self.limits[0].into(), self.limits[1].into()) as i16
    }
}

pub fn int16(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let Some((case, layer)) = draw(random, fences, kind) else { return };
    let (own, mut high) = (Int16::draw(random), case.input.iter());
    let words = own.constants(random, fences, &case, kind);
    // The least byte gives the least int16, and the greatest the greatest.
    let widen = |random: &mut Rng, high: i8| match high {
        i8::MIN | i8::MAX => i16::from(high) << 8 | if high < 0 { 0 } else { 255 },
        _ => i16::from(high) << 8 | i16::from(random::value(random) as u8),
    };
    let input: &[i16] =
        fences.unfenced(|it| it.buffer(high.len(), || widen(random, *high.next().unwrap())));
    let output: &[i16] = cast_slice(run((random, fences), &layer, &words, cast_slice(input)));
    for (at, &value) in output.iter().enumerate() {
        let (pixel, channel) = (at / case.shape.output_channels, at % case.shape.output_channels);
        let expected = own.expected(&case, input, pixel, channel);
        assert_eq!(
            value,
            expected,
            "pixel {pixel}, channel {channel}: {layer:?} {:?}",
            &words.all()[..5]
        );
    }
}

/// With wrong flags, scales, sizes or addresses, a step may fail or give anything, but stays in its
/// buffers. It runs without the check at load.
pub fn damaged(random: &mut Rng, fences: &mut Fences) {
    let kind =
        [Kind::Int4Convolution, Kind::Int16Convolution, Kind::Int16Depthwise][random.usize(..3)];
    let Some((case, layer)) = draw(random, fences, kind) else { return };
    let words = match kind {
        Kind::Int4Convolution => int4_constants(random, fences, &case),
        _ => Int16::draw(random).constants(random, fences, &case, kind),
    };
    let ([inputs, outputs], width) = (case.shape.lengths(), layer.widths()[0]);
    let (constants, scratch) =
        (fenced_copy(fences, words.all()), fences.scratch(4 * random.usize(..2000)));
    let mut table = table(&layer, &(0..case.shape.window.rows.output), scratch.len());
    constants[0] ^= random.i32(0..4);
    for _ in 0..random.usize(..4) {
        constants[random.usize(5..5 + 3 * case.shape.output_channels)] = random.i32(..);
        let halfwords: &mut [u16] = cast_slice_mut(&mut table[6..]);
        let at = random.usize(..halfwords.len());
        let old = halfwords[at];
        halfwords[at] = [0, 1, old.wrapping_add(1), old / 2, old << 1][random.usize(..5)];
    }
    let [input, output] = [inputs, outputs].map(|len| fences.buffer(len * width, || random.u8(..)));
    _ = run_step(&table, constants, [input, output, scratch]);
}

/// An int16 that is often small, or at a limit.
fn halfword(random: &mut Rng) -> i16 {
    [i16::MIN, i16::MAX, random.i16(-9..9), random.i16(..), random.i16(..)][random.usize(..5)]
}

pub fn int16_pairs(random: &mut Rng, fences: &mut Fences) {
    let (count, is_sum) = (random.usize(..70), random.bool());
    let mut scale = |shifts: core::ops::Range<i32>| {
        let multiplier = [1 << 30, 3 << 29, i32::MAX, random.i32(1 << 30..)][random.usize(..4)];
        [multiplier, random.i32(shifts)]
    };
    let mut scales = [[1 << 30, 0], scale(-4..1), scale(-17..-1)];
    scales.swap(0, random.usize(..2));
    scales[..2].iter_mut().for_each(|scale| scale[0] *= [1, -1][random.usize(..2)]);
    let limits = [[i16::MIN, i16::MAX], [0, 9000]][random.usize(..2)].map(i32::from);
    let function = if is_sum { BinaryFunction::Sum } else { BinaryFunction::Product } as i32;
    let [left, right] = [(); 2].map(|()| fences.buffer(count, || halfword(random)));
    let output = fenced_copy(fences, left);
    Binary { function, limits, scales }.apply(output, right);

    let scaled = |value: i32, [multiplier, shift]: [i32; 2]| {
        multiplier.signum() * Requantization { multiplier: multiplier.abs(), shift }.apply(value)
    };
    for at in 0..count {
        let (a, b) = (i32::from(left[at]), i32::from(right[at]));
        let total =
            if is_sum { scaled(a << 15, scales[0]) + scaled(b << 15, scales[1]) } else { a * b };
        let expected = scaled(total, scales[2]).clamp(limits[0], limits[1]);
        assert_eq!(i32::from(output[at]), expected, "{a} and {b} with {scales:?}");
    }
}
