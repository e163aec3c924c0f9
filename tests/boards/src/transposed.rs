//! Transposed convolution.

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::quantized::{
    self, Filter, Requantization, TransposedAxis, TransposedConvolution, Travel,
};

use crate::convolution::draw_filter;
use crate::fence::{CAPACITY, Fences};
use crate::random;

fn draw_axis(random: &mut Rng) -> Option<(TransposedAxis, Travel)> {
    let input = if random.u8(..8) == 0 { random.usize(1..=24) } else { random.usize(1..=5) };
    let (kernel, stride) = (random.usize(1..=5), random.usize(1..=4));
    let dilation = if random.u8(..4) == 0 { random.usize(2..=4) } else { 1 };
    let paddings @ [padding, _] =
        [random.usize(..=kernel + 1), random.usize(..stride.max(dilation))];
    let axis = TransposedAxis::new(input, kernel, stride, dilation, paddings).ok()?;
    Some((axis, Travel { input, output: axis.output(), kernel, stride, dilation, padding }))
}

/// Each tap that reaches `output`, with the input that it comes from.
fn taps(travel: Travel, output: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..travel.kernel).filter_map(move |tap| {
        let at = (output + travel.padding).checked_sub(tap * travel.dilation)?;
        (at % travel.stride == 0 && at / travel.stride < travel.input)
            .then_some((tap, at / travel.stride))
    })
}

/// A random layer with its input, in fenced buffers.
struct Case {
    shape: TransposedConvolution,
    travels: [Travel; 2],
    filter: Filter<'static>,
    input: &'static [i8],
}

impl Case {
    /// It takes five buffers.
    fn draw(random: &mut Rng, fences: &mut Fences) -> Self {
        loop {
            let (Some((rows, down)), Some((columns, across))) =
                (draw_axis(random), draw_axis(random))
            else {
                continue;
            };
            let (input_channels, output_channels) = (random.usize(1..=24), random.usize(1..=20));
            if down.output * across.output * output_channels >= CAPACITY / 8 {
                continue;
            }
            let shape = TransposedConvolution { rows, columns, input_channels, output_channels };
            let filter = draw_filter(
                random,
                fences,
                output_channels,
                down.kernel * across.kernel * input_channels,
            );
            let input =
                fences.buffer(down.input * across.input * input_channels, || random::value(random));
            return Self { shape, travels: [down, across], filter, input };
        }
    }

    /// A buffer for the result.
    fn output(&self, fences: &mut Fences) -> &'static mut [i8] {
        let [rows, columns] = self.travels;
        fences.buffer(rows.output * columns.output * self.shape.output_channels, || 0x55)
    }

    /// Panics unless `output` is the layer's result.
    fn check(&self, output: &[i8]) {
        let Self { shape, travels: [rows, columns], filter, input } = *self;
        let (inputs, outputs) = (shape.input_channels, shape.output_channels);
        let (depth, width) = (rows.kernel * columns.kernel * inputs, columns.output);
        for (index, &value) in output.iter().enumerate() {
            let (pixel, channel) = (index / outputs, index % outputs);
            let mut sum = filter.bias.map_or(0, |bias| bias[channel]);
            for (i, y) in taps(rows, pixel / width) {
                for (j, x) in taps(columns, pixel % width) {
                    let weights =
                        &filter.weights[channel * depth + (i * columns.kernel + j) * inputs..];
                    let values = &input[(y * columns.input + x) * inputs..][..inputs];
                    for (&value, &weight) in values.iter().zip(weights) {
                        let value = i32::from(value) - i32::from(filter.input_zero_point);
                        sum = sum.wrapping_add(value * i32::from(weight));
                    }
                }
            }
            let (multiplier, shift) = (filter.multipliers[channel], filter.shifts[channel]);
            let expected = filter.output.narrow(Requantization { multiplier, shift }.apply(sum));
            assert_eq!(value, expected, "pixel {pixel}, channel {channel}: {shape:?}");
        }
    }
}

pub fn transposed(random: &mut Rng, fences: &mut Fences) {
    let case = Case::draw(random, fences);
    let output = case.output(fences);
    let scratch = fences.scratch(case.shape.scratch_bytes(Isa::NATIVE).unwrap());
    quantized::transposed_convolve(&case.shape, &case.filter, case.input, output, scratch).unwrap();
    case.check(output);
}
