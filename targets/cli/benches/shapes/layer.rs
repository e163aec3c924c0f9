//! One int8 layer, and the program that the exporter would write for it.

use anyhow::Result;
use fastrand::Rng;
use rushlight_compiler::{AlignedBytes, Argument, DType, ProgramBuilder, Tensor};

use crate::calls;

const INPUT_OFFSET: i64 = 128;
const OUTPUT_ZERO_POINT: i64 = -5;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Convolution,
    /// It has a group for each input channel.
    Depthwise,
    /// Each pixel is a row.
    Linear,
}

/// How the constants differ from those of a usual layer. Each may lead to another loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scales {
    Usual,
    /// The output has limits of its own, as after ReLU6.
    Clamped,
    /// Every channel's scale lies between 1/2 and 1.
    Large,
    /// One channel's scale is over 1.
    OneAboveOne,
    /// One channel's scale is about 2^-30, as that of a pruned channel is.
    OneTiny,
    /// The multipliers are under 2^30.
    NotNormalized,
    /// The weights include -128.
    FullRange,
}

/// Pairs are for the rows and the columns. The padding keeps the image's size, as `same` does.
#[derive(Clone, Copy)]
pub struct Layer {
    pub kind: Kind,
    pub inputs: i32,
    pub outputs: i32,
    pub groups: i32,
    /// The height and the width of the output.
    pub image: [i32; 2],
    pub kernel: [i32; 2],
    pub stride: [i32; 2],
    pub dilation: [i32; 2],
    pub scales: Scales,
}

impl Layer {
    pub fn pixels(&self) -> i32 {
        self.image[0] * self.image[1]
    }

    pub fn taps(&self) -> i32 {
        self.kernel[0] * self.kernel[1]
    }

    /// The weights of one output channel.
    pub fn depth(&self) -> i32 {
        if self.kind == Kind::Depthwise {
            self.taps()
        } else {
            self.taps() * self.inputs / self.groups
        }
    }

    pub fn macs(&self) -> i32 {
        self.pixels() * self.outputs * self.depth()
    }

    /// Those of the taps that lie in the image for some output.
    pub fn live_macs(&self) -> i32 {
        let live = |axis: usize| {
            let (kernel, dilation) = (self.kernel[axis], self.dilation[axis]);
            let (travel, padding) =
                ((self.image[axis] - 1) * self.stride[axis], (kernel - 1) * dilation / 2);
            (0..kernel).filter(|tap| (tap * dilation - padding).abs() <= travel).count() as i32
        };
        self.macs() / self.taps() * live(0) * live(1)
    }

    /// Each output channel's multiplier and shift.
    fn requantization(&self, random: &mut Rng) -> (Vec<i32>, Vec<i32>) {
        // This keeps the outputs spread over their range.
        let usual = -8 - self.depth().ilog2() as i32 / 2;
        let channel = |channel| match (self.scales, channel) {
            (Scales::Large, _) => (random.i32(1 << 30..), 0),
            (Scales::OneAboveOne, 0) => (random.i32(1 << 30..), 1),
            (Scales::OneTiny, 0) => (random.i32(1 << 30..), -30),
            (Scales::NotNormalized, _) => (random.i32(1 << 28..1 << 29), usual + 2),
            _ => (random.i32(1 << 30..), usual + random.i32(0..2)),
        };
        (0..self.outputs).map(channel).unzip()
    }

    fn tensor(&self, channels: i32, [height, width]: [i32; 2]) -> Tensor {
        match self.kind {
            Kind::Linear => Tensor::new(DType::I8, &[height * width, channels]),
            _ => Tensor::new(DType::I8, &[1, channels, height, width]).dim_order(&[0, 2, 3, 1]),
        }
    }

    pub fn bundle(&self, has_helium: bool) -> Result<AlignedBytes> {
        let Self { kind, inputs, outputs, kernel: [rows, columns], .. } = *self;
        let random = &mut Rng::with_seed(0);
        let least = if self.scales == Scales::FullRange { i8::MIN } else { -i8::MAX };
        let mut weights = Vec::from_iter((0..outputs * self.depth()).map(|_| random.i8(least..)));
        weights[0] = least;
        let weights = match kind {
            Kind::Convolution => {
                Tensor::of(&[outputs, rows, columns, inputs / self.groups], &weights)
            }
            Kind::Depthwise => Tensor::of(&[1, rows, columns, outputs], &weights),
            Kind::Linear => Tensor::of(&[outputs, inputs], &weights),
        };
        let bias = Vec::from_iter((0..outputs).map(|_| random.i32(-5000..5000)));
        let (multipliers, shifts) = self.requantization(random);
        let (multiplier, shift) = ([i64::from(multipliers[0])], [i64::from(shifts[0])]);
        let [bias, multipliers, shifts] =
            [bias, multipliers, shifts].map(|all| Tensor::of(&[outputs], &all));
        let [min, max]: [i64; 2] =
            if self.scales == Scales::Clamped { [OUTPUT_ZERO_POINT, 100] } else { [-128, 127] };
        let size = [0, 1].map(|axis| (self.image[axis] - 1) * self.stride[axis] + 1);
        let [high, wide] = [0, 1].map(|axis| (self.kernel[axis] - 1) * self.dilation[axis]);
        let padding = [high / 2, wide / 2, high - high / 2, wide - wide / 2].map(i64::from);
        let (stride, dilation) = (self.stride.map(i64::from), self.dilation.map(i64::from));
        let depth_multiplier = i64::from(outputs / inputs);

        let mut program = ProgramBuilder::new();
        let method = program.method("forward");
        let input = self.tensor(inputs, size);
        let (x, scratch) =
            (method.input(input.clone()), method.tensor(Tensor::new(DType::U8, &[0])));
        let mut arguments: Vec<&dyn Argument> = vec![&x, &weights, &bias];
        if kind == Kind::Linear {
            // For Helium, the exporter gives sums with the input's offset folded in, and no bias.
            arguments.insert(if has_helium { 2 } else { 3 }, &());
            arguments.extend::<[&dyn Argument; _]>([&INPUT_OFFSET, &0, &OUTPUT_ZERO_POINT]);
            arguments.extend::<[&dyn Argument; _]>([&multiplier, &shift, &max, &min]);
        } else {
            arguments.extend::<[&dyn Argument; _]>([&stride, &padding, &dilation]);
            arguments
                .extend((kind == Kind::Depthwise).then_some(&depth_multiplier as &dyn Argument));
            arguments.extend::<[&dyn Argument; _]>([&INPUT_OFFSET, &OUTPUT_ZERO_POINT]);
            arguments.extend::<[&dyn Argument; _]>([&multipliers, &shifts, &min, &max, &scratch]);
        }
        let operator = match kind {
            Kind::Convolution => "cortex_m::quantized_conv2d.out",
            Kind::Depthwise => "cortex_m::quantized_depthwise_conv2d.out",
            Kind::Linear => "cortex_m::quantized_linear.out",
        };
        let output = method.compute(operator, &arguments, self.tensor(outputs, self.image));
        method.output(output);
        let bytes = (0..inputs * size[0] * size[1]).map(|_| random.u8(..)).collect();
        calls::bundle(program, &[(input, bytes)])
    }
}
