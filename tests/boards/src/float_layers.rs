//! The float layers with weights, whose sums have a fixed order and so fixed bits.

use bytemuck::cast_slice;
use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::OutputRange;

use crate::chain::{record, run};
use crate::convolution::Travel;
use crate::fence::{CAPACITY, Fences};
use crate::words::Words;

/// The axes, the input channels and the output channels of a layer whose tensors fit the buffers.
fn draw(random: &mut Rng, kind: Kind) -> Option<([Travel; 2], usize, usize)> {
    let [rows, columns] = [(); 2].map(|()| {
        let (kernel, stride) = (random.usize(1..=4), random.usize(1..=3));
        match kind {
            Kind::FloatLinear => Travel::new(1, 1, 1, 1, [0; 2]),
            _ => Travel::draw(random, kernel, stride),
        }
    });
    let (rows, columns, inputs) = (rows?, columns?, random.usize(1..=13));
    let outputs = if kind == Kind::FloatDepthwise { inputs } else { random.usize(1..=13) };
    let (down, across) = (rows.axis, columns.axis);
    let is_taken = kind != Kind::FloatConvolution || across.dilation == 1 || down.kernel == 1;
    let floats = (down.input * across.input * inputs).max(down.output * across.output * outputs);
    (is_taken && 4 * floats <= CAPACITY).then_some(([rows, columns], inputs, outputs))
}

pub fn weighted(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let ([rows, columns], inputs, outputs) =
        core::iter::repeat_with(|| draw(random, kind)).flatten().next().unwrap();
    let (down, across, is_depthwise) = (rows.axis, columns.axis, kind == Kind::FloatDepthwise);
    let (reads, blocks) = (if is_depthwise { 1 } else { inputs }, outputs.div_ceil(4));
    let depth = down.kernel * across.kernel * reads;
    let limits = [[f32::NEG_INFINITY, f32::INFINITY], [0.0, f32::INFINITY], [-0.5, 0.75]];
    let limits = limits[random.usize(..3)];
    let [input, bias, weights] =
        [down.input * across.input * inputs, 4 * blocks, 4 * blocks * depth]
            .map(|len| &*fences.unfenced(|it| it.buffer(len, || 2.0 * random.f32() - 1.0)));

    let mut words = Words::new(fences);
    words.extend([&limits, bias, weights].into_iter().flatten().map(|it| it.to_bits() as i32));
    let own = record(kind, [*down, *across], [inputs, outputs], OutputRange::new(0, 0, 0).unwrap());
    let own = LayerRecord { detail: if is_depthwise { inputs as i32 } else { 1 }, ..own };
    let results = run((random, fences), &own, &words, cast_slice(input));
    for (at, bytes) in cast_slice::<_, [u8; 4]>(results).iter().enumerate() {
        let (pixel, channel) = (at / outputs, at % outputs);
        let mut sum = bias[channel];
        for (down_tap, y) in rows.taps(pixel / across.output) {
            for (across_tap, x) in columns.taps(pixel % across.output) {
                let first =
                    (y * across.input + x) * inputs + if is_depthwise { channel } else { 0 };
                let tap = channel / 4 * depth + (down_tap * across.kernel + across_tap) * reads;
                for read in 0..reads {
                    sum += input[first + read] * weights[4 * (tap + read) + channel % 4];
                }
            }
        }
        let expected = sum.clamp(limits[0], limits[1]);
        assert_eq!(f32::from_le_bytes(*bytes), expected, "output {at} of {own:?}");
    }
}
