//! The int8 layers with a regular scale for each channel, a folded bias, and no padding.

use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::{Requantization, Travel};

use crate::chain::{pointwise, record, run};
use crate::fence::Fences;
use crate::random::{self, Scales};
use crate::weighted::regular;
use crate::words::Words;

/// The input and the weights, and each channel's bias, multiplier and shift.
type Case = (&'static [i8], &'static [i8], &'static [[i32; 3]]);

fn draw(random: &mut Rng, fences: &mut Fences, [inputs, depth, channels]: [usize; 3]) -> Case {
    let scales = Scales::new(random, depth);
    let [input, weights] = [inputs, depth * channels]
        .map(|len| &*fences.unfenced(|it| it.buffer(len, || random::value(random))));
    let channel = || {
        let Requantization { multiplier, shift } = regular(scales.requantization(random));
        [scales.bias(random), multiplier, shift]
    };
    (input, weights, fences.unfenced(|it| it.buffer(channels, channel)))
}

fn sum<'a>(bias: i32, inputs: impl Iterator<Item = &'a i8>, weights: &[i8]) -> i32 {
    inputs.zip(weights).fold(bias, |sum, (&x, &w)| sum.wrapping_add(i32::from(x) * i32::from(w)))
}

pub fn dot_linear(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let (inputs, outputs) = (1 + (random.usize(..200) >> random.u32(..6)), random.usize(1..=20));
    let ((input, weights, channels), range) =
        (draw(random, fences, [inputs, inputs, outputs]), random::output_range(random));
    let mut words = Words::new(fences);
    for (&[bias, multiplier, shift], weights) in channels.iter().zip(weights.chunks(inputs)) {
        words.extend([bias]);
        words.bytes(weights);
        words.extend([multiplier, shift]);
    }
    let layer = record(kind, [1, 1].map(pointwise), [inputs, outputs], range);
    let results = run((random, fences), &layer, &words, input);
    for ((&[bias, multiplier, shift], weights), &found) in
        channels.iter().zip(weights.chunks(inputs)).zip(results)
    {
        assert_eq!(
            found,
            range.narrow(Requantization { multiplier, shift }.apply(sum(
                bias,
                input.iter(),
                weights
            ))),
            "{layer:?}"
        );
    }
}

pub fn signal_depthwise(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let [output, kernel, stride, dilation] = [6, 12, 3, 3].map(|most| random.usize(1..=most));
    let rows = (output - 1) * stride + (kernel - 1) * dilation + 1 + random.usize(..stride);
    let (width, range) = (random.usize(4..=30), random::output_range(random));
    let (input, weights, channels) = draw(random, fences, [rows * width, kernel, width]);
    let mut words = Words::new(fences);
    for first in (0..width).step_by(4).map(|it| it.min(width - 4)) {
        words.extend(channels[first..][..4].iter().map(|it| it[0]));
        let weight = |lane: usize, tap: usize| {
            tap.checked_sub(kernel % 2).map_or(0, |tap| weights[(first + lane) * kernel + tap])
        };
        for a in (0..kernel).step_by(2) {
            for lane in [0, 2] {
                words.bytes(&[
                    weight(lane, a),
                    weight(lane + 1, a),
                    weight(lane, a + 1),
                    weight(lane + 1, a + 1),
                ]);
            }
        }
        words.extend(
            channels[first..][..4].iter().flat_map(|it| [it[1].wrapping_mul(2), -it[2] - 1]),
        );
    }
    let down = Travel { input: rows, output, kernel, stride, dilation, padding: 0 };
    let layer = LayerRecord {
        detail: width as i32,
        ..record(kind, [down, pointwise(1)], [width; 2], range)
    };
    for (at, &found) in run((random, fences), &layer, &words, input).iter().enumerate() {
        let (row, channel) = (at / width, at % width);
        let ([bias, multiplier, shift], taps) = (
            channels[channel],
            input[row * stride * width + channel..].iter().step_by(dilation * width),
        );
        let sum = sum(bias, taps, &weights[channel * kernel..][..kernel]);
        assert_eq!(
            found,
            range.narrow(Requantization { multiplier, shift }.apply(sum)),
            "element {at} of {layer:?}"
        );
    }
}
