//! The linear layer with crossed weights, which are laid out here from `docs/format.md`.

use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::Requantization;

use crate::chain::{pointwise, record, run};
use crate::fence::{CAPACITY, Fences};
use crate::linear::Case;
use crate::random::Scales;
use crate::weighted::regular;
use crate::words::Words;

pub fn linear(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let Case { layer, rows, mut input } = fences.unfenced(|it| Case::draw(random, it));
    let (inputs, steps, mut weights) = (layer.inputs, layer.inputs.div_ceil(4), layer.weights);
    let outputs = layer.outputs.min(CAPACITY / (32 * steps + 96) * 8 - 8).max(1);
    // Weights of one sign, on a row of one extreme value, take the sums to their bounds.
    let is_extreme = random.u8(..4) == 0;
    if is_extreme {
        let [weight, value] = [(); 2].map(|()| if random.bool() { -128 } else { 127 });
        weights = fences.unfenced(|it| it.buffer(weights.len(), || weight));
        input = fences.unfenced(|it| it.buffer(input.len(), || value));
    }
    let weight = |channel: usize, at: usize| match channel < outputs && at < inputs {
        true => i32::from(weights[channel * inputs + at]),
        false => 0,
    };
    let products = |row: usize, channel: usize| -> i32 {
        (0..inputs).map(|at| weight(channel, at) * i32::from(input[row * inputs + at])).sum()
    };

    let has_one_scale =
        kind == Kind::CrossedLinear || kind == Kind::AnyCrossedLinear && random.bool();
    let padded = outputs.next_multiple_of(8);
    let (scales, first) = (Scales::new(random, inputs), regular(layer.requantization));
    let channels = fences.unfenced(|it| it.buffer(padded, || [0; 3]));
    for (channel, constants) in channels.iter_mut().enumerate() {
        let scale = match has_one_scale {
            true => Requantization { shift: first.shift.max(-22), ..first },
            false => regular(scales.requantization(random)),
        };
        let limit = [1 << 30, (1 << 23) - 32 * (inputs as i32 + 4)][channel % 2];
        let room = limit - 1 - (0..inputs).map(|at| 128 * weight(channel, at).abs()).sum::<i32>();
        let bias = match random.u8(..4) {
            // A small sum shows its last bits.
            0 => random.i32(-300..300) - products(0, channel),
            1 => [-room, room][random.usize(..2)],
            _ => scales.bias(random),
        };
        *constants = [bias.clamp(-room, room), scale.multiplier, scale.shift];
    }

    let mut words = Words::new(fences);
    if has_one_scale {
        words.extend([channels[0][1], channels[0][2]]);
    }
    for first in (0..padded).step_by(8) {
        for pair in (first..first + 8).step_by(2) {
            let raised = |at: usize| weight(pair, at) + 128;
            let own: i32 = (0..2 * steps).map(|at| raised(2 * at) * raised(2 * at + 1)).sum();
            let (c, d) = (channels[pair][0], channels[pair + 1][0]);
            words.extend([c - own, (256 * d).wrapping_add(c)]);
        }
        if !has_one_scale {
            words.extend(channels[first..first + 8].iter().flat_map(|it| [it[1], it[2]]));
        }
    }
    for first in (0..padded).step_by(8) {
        words.crossed_block(steps, |channel, at| weight(first + channel, at));
    }
    let own = record(kind, [rows, 1].map(pointwise), [inputs, outputs], layer.output);
    let own = LayerRecord { detail: (!has_one_scale).into(), ..own };
    for (at, &value) in run((random, fences), &own, &words, input).iter().enumerate() {
        let [bias, multiplier, shift] = channels[at % outputs];
        let sum = products(at / outputs, at % outputs) + bias;
        let expected = layer.output.narrow(Requantization { multiplier, shift }.apply(sum));
        assert_eq!(value, expected, "output {at} of {inputs} to {outputs}");
    }
}
