//! Transposed convolution.

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::quantized::{self, Requantization, TransposedAxis, TransposedConvolution};

use crate::convolution::draw_filter;
use crate::fence::{CAPACITY, Fences};
use crate::random;

#[derive(Clone, Copy, Debug)]
struct Spread {
    axis: TransposedAxis,
    input: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

impl Spread {
    fn draw(random: &mut Rng) -> Option<Self> {
        let input = if random.u8(..8) == 0 { random.usize(1..=24) } else { random.usize(1..=5) };
        let (kernel, stride) = (random.usize(1..=5), random.usize(1..=4));
        let dilation = if random.u8(..4) == 0 { random.usize(2..=4) } else { 1 };
        let paddings = [random.usize(..=kernel + 1), random.usize(..stride.max(dilation))];
        let axis = TransposedAxis::new(input, kernel, stride, dilation, paddings).ok()?;
        Some(Self { axis, input, kernel, stride, dilation, padding: paddings[0] })
    }

    /// Each tap that reaches `output`, with the input that it comes from.
    fn taps(self, output: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.kernel).filter_map(move |tap| {
            let at = (output + self.padding).checked_sub(tap * self.dilation)?;
            (at % self.stride == 0 && at / self.stride < self.input)
                .then_some((tap, at / self.stride))
        })
    }
}

pub fn transposed(random: &mut Rng, fences: &mut Fences) {
    let (rows, columns, inputs, outputs) = loop {
        let (Some(rows), Some(columns)) = (Spread::draw(random), Spread::draw(random)) else {
            continue;
        };
        let (inputs, outputs) = (random.usize(1..=24), random.usize(1..=20));
        if (rows.axis.output() * columns.axis.output() * outputs) < CAPACITY / 8 {
            break (rows, columns, inputs, outputs);
        }
    };
    let shape = TransposedConvolution {
        rows: rows.axis,
        columns: columns.axis,
        input_channels: inputs,
        output_channels: outputs,
    };
    let (depth, width) = (rows.kernel * columns.kernel * inputs, columns.axis.output());
    let filter = draw_filter(random, fences, outputs, depth);
    let input = fences.buffer(rows.input * columns.input * inputs, || random::value(random));
    let output = fences.buffer(rows.axis.output() * width * outputs, || 0x55);
    let scratch = fences.scratch(shape.scratch_bytes(Isa::NATIVE).unwrap());
    quantized::transposed_convolve(&shape, &filter, input, output, scratch).unwrap();

    for (index, &value) in output.iter().enumerate() {
        let (pixel, channel) = (index / outputs, index % outputs);
        let mut sum = filter.bias.map_or(0, |bias| bias[channel]);
        for (i, y) in rows.taps(pixel / width) {
            for (j, x) in columns.taps(pixel % width) {
                let weights =
                    &filter.weights[channel * depth + (i * columns.kernel + j) * inputs..];
                let values = &input[(y * columns.input + x) * inputs..][..inputs];
                for (&value, &weight) in values.iter().zip(weights) {
                    let value = i32::from(value) + filter.input_offset;
                    sum = sum.wrapping_add(value * i32::from(weight));
                }
            }
        }
        let (multiplier, shift) = (filter.multipliers[channel], filter.shifts[channel]);
        let expected = filter.output.narrow(Requantization { multiplier, shift }.apply(sum));
        assert_eq!(value, expected, "pixel {pixel}, channel {channel}: {shape:?}");
    }
}
