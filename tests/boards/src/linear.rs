//! The fully connected layer.

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::quantized::{self, Linear, Requantization, Svdf};

use crate::fence::Fences;
use crate::random::{self, Scales};

/// A random layer with its input, in fenced buffers.
pub struct Case {
    pub layer: Linear<'static>,
    pub rows: usize,
    pub input: &'static [i8],
}

impl Case {
    /// It takes three of the seven buffers.
    pub fn draw(random: &mut Rng, fences: &mut Fences) -> Self {
        let rows = if random.bool() { 1 } else { random.usize(1..=7) };
        let inputs = [random.usize(1..=20), 4 * random.usize(1..=40), random.usize(1..=300)];
        let (inputs, outputs) = match random.u8(..16) {
            1 | 2 => (64 * random.usize(1..=6), random.usize(1..=70)),
            0 => (random.usize(1..=12), random.usize(300..=1100)),
            _ => (inputs[random.usize(..3)], random.usize(1..=70)),
        };
        let scales = Scales::new(random, inputs);
        let layer = Linear {
            inputs,
            outputs,
            weights: fences.buffer(inputs * outputs, || random::value(random)),
            bias: (random.u8(..6) != 0).then(|| &*fences.buffer(outputs, || scales.bias(random))),
            input_offset: if random.u8(..4) == 0 { 0 } else { -i32::from(random::value(random)) },
            weight_offset: if random.u8(..6) != 0 { 0 } else { -i32::from(random::value(random)) },
            requantization: scales.requantization(random),
            output: random::output_range(random),
        };
        Self { layer, rows, input: fences.buffer(rows * inputs, || random::value(random)) }
    }

    /// Panics unless `output` is the layer's result.
    pub fn check(&self, output: &[i8]) {
        let layer @ Linear { inputs, outputs, .. } = self.layer;
        for (index, &value) in output.iter().enumerate() {
            let (row, channel) = (index / outputs, index % outputs);
            let terms =
                self.input[row * inputs..][..inputs].iter().zip(&layer.weights[channel * inputs..]);
            let sum = terms.fold(layer.bias.map_or(0, |bias| bias[channel]), |sum, (&x, &w)| {
                let x = i32::from(x) + layer.input_offset;
                sum.wrapping_add(x * (i32::from(w) + layer.weight_offset))
            });
            let expected = layer.output.narrow(layer.requantization.apply(sum));
            assert_eq!(value, expected, "row {row}, channel {channel} of {inputs} to {outputs}");
        }
    }
}

pub fn linear(random: &mut Rng, fences: &mut Fences) {
    let case @ Case { layer, rows, input } = Case::draw(random, fences);
    let output = fences.buffer(rows * layer.outputs, || 0x55);
    let scratch = fences.scratch(Linear::scratch_bytes(rows, layer.outputs, Isa::NATIVE));
    quantized::linear(&layer, input, output, scratch).unwrap();
    case.check(output);
}

/// The loop that gives plain sums of rows, through a layer whose state shows them.
pub fn sums_of_rows(random: &mut Rng, fences: &mut Fences) {
    let (inputs, filters) = (random.usize(1..=80), random.usize(1..=30));
    // The state has 16 bits: a sum's high ones, or all of a small one.
    let shift = [-6, 1][random.usize(..2)];
    let feature_scale = Requantization { multiplier: 1 << 30, shift };
    let weights = &*fences.buffer(inputs * filters, || random::value(random));
    let input = &*fences.buffer(inputs, || random::value(random));
    let zeros = [0; 30];
    let layer = Svdf {
        feature_weights: weights,
        feature_bias: &zeros[..filters],
        feature_scale,
        state_zero_point: 0,
        time_weights: &[0i16; 30][..filters],
        bias: &[0],
        output_scale: feature_scale,
        output: random::output_range(random),
    };
    let state = fences.buffer(filters, || 0x5555);
    quantized::svdf(&layer, input, state, &mut [0]).unwrap();
    for (filter, (&found, row)) in state.iter().zip(weights.chunks(inputs)).enumerate() {
        let sum = input.iter().zip(row).map(|(&x, &w)| i32::from(x) * i32::from(w)).sum();
        let expected = feature_scale.apply(sum).clamp(i16::MIN.into(), i16::MAX.into());
        assert_eq!(i32::from(found), expected, "filter {filter} of {inputs} to {filters}");
    }
}
