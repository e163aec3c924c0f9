//! Random int8 networks: convolutions of any geometry, pads, poolings and residual blocks.

use fastrand::Rng;
use rushlight_compiler::{Argument, DType, MethodBuilder, ProgramBuilder, Tensor, ValueId};

/// An image's channels, height and width.
type Sizes = [i32; 3];

pub struct Network<'a> {
    method: &'a mut MethodBuilder,
    random: &'a mut Rng,
    images: Vec<(ValueId, Sizes)>,
}

/// A convolution's geometry along the rows and the columns.
#[derive(Clone, Copy)]
pub struct Geometry {
    kernel: [i32; 2],
    stride: [i32; 2],
    dilation: [i32; 2],
    /// Top, left, bottom, right.
    padding: [i32; 4],
}

impl Geometry {
    /// An odd square kernel that, with a stride of 1, keeps the image's size.
    pub fn same(kernel: i32, stride: i32) -> Self {
        Self {
            kernel: [kernel; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            padding: [kernel / 2; 4],
        }
    }

    fn random(random: &mut Rng) -> Self {
        let mut pair = |most| [random.i32(1..=most), random.i32(1..=most)];
        let (kernel, stride, dilation) = (pair(4), pair(3), pair(2));
        let padding = [0, 1, 0, 1].map(|axis| random.i32(0..=kernel[axis]));
        Self { kernel, stride, dilation, padding }
    }
}

const ZERO_POINT: i64 = -3;

fn image([channels, height, width]: Sizes) -> Tensor {
    Tensor::new(DType::I8, &[1, channels, height, width]).dim_order(&[0, 2, 3, 1])
}

pub fn program(random: &mut Rng) -> ProgramBuilder {
    let mut program = ProgramBuilder::new();
    let height = if random.u8(..6) == 0 { 1 } else { random.i32(2..28) };
    let sizes = [random.i32(1..6), height, random.i32(1..if height == 1 { 80 } else { 12 })];
    let mut network = Network::new(program.method("forward"), random, sizes);
    for _ in 0..network.random.usize(1..9) {
        network.random_layer();
    }
    if network.random.u8(..4) == 0 {
        let (id, _) = *network.random.choice(&network.images).unwrap();
        network.method.output(id);
    }
    network.finish();
    program
}

impl<'a> Network<'a> {
    pub fn new(method: &'a mut MethodBuilder, random: &'a mut Rng, sizes: Sizes) -> Self {
        let images = vec![(method.input(image(sizes)), sizes)];
        Self { method, random, images }
    }

    pub fn last(&self) -> (ValueId, Sizes) {
        *self.images.last().unwrap()
    }

    pub fn finish(self) {
        self.method.output(self.last().0);
    }

    fn compute(&mut self, operator: &str, arguments: &[&dyn Argument], sizes: Sizes) {
        self.images.push((self.method.compute(operator, arguments, image(sizes)), sizes));
    }

    fn random_layer(&mut self) {
        let (x, sizes @ [channels, height, width]) = self.last();
        let peers: Vec<_> = self.images.iter().filter(|(_, it)| it[1..] == sizes[1..]).collect();
        let &(peer, [peer_channels, ..]) = self.random.choice(peers).unwrap();
        match self.random.u8(..9) {
            0 | 1 if peer_channels == channels => self.add(peer),
            0 => self.compute(
                "aten::cat.out",
                &[&[peer, x], &1],
                [channels + peer_channels, height, width],
            ),
            2 if height > 1 && width > 1 => {
                let window: [&dyn Argument; 10] = [
                    &x,
                    &[2, 2],
                    &[2, 2],
                    &[0, 0],
                    &[1, 1],
                    &false,
                    &ZERO_POINT,
                    &ZERO_POINT,
                    &-128,
                    &127,
                ];
                self.compute(
                    "cortex_m::quantized_max_pool2d.out",
                    &window,
                    [channels, height / 2, width / 2],
                );
            }
            3 => {
                let (rows, value) = (self.random.i32(0..3), ZERO_POINT + self.random.i64(0..4) / 3);
                let arguments: [&dyn Argument; 4] =
                    [&x, &[0, rows.into(), 0, 0], &[0, 0, 1, 0], &value];
                self.compute("cortex_m::pad.out", &arguments, [channels, height + rows, width + 1]);
            }
            choice => {
                let same = Geometry::same(2 * self.random.i32(0..3) + 1, 1);
                let geometry = if choice < 6 { Geometry::random(self.random) } else { same };
                let filters = [None, Some(channels), Some(self.random.i32(1..12))];
                let filters = self.random.choice(filters).unwrap();
                self.convolve(geometry, filters);
            }
        }
    }

    /// Adds an earlier image to the latest.
    pub fn add(&mut self, other: ValueId) {
        let ((x, sizes), half) = (self.last(), 1i64 << 30);
        let arguments: [&dyn Argument; 13] =
            [&other, &3, &half, &0, &x, &-5, &half, &0, &ZERO_POINT, &half, &-19, &-128, &127];
        self.compute("cortex_m::quantized_add.out", &arguments, sizes);
    }

    /// Convolves the latest image with so many `filters`, or depthwise, if the kernel fits it.
    pub fn convolve(&mut self, geometry: Geometry, filters: Option<i32>) {
        let (x, [channels, height, width]) = self.last();
        let Geometry { kernel, stride, dilation, padding } = geometry;
        let room = |axis: usize, size: i32| {
            size + padding[axis] + padding[axis + 2] - (kernel[axis] - 1) * dilation[axis] - 1
        };
        let room = [room(0, height), room(1, width)];
        if room[0] < 0 || room[1] < 0 {
            return;
        }
        let shape = [filters.unwrap_or(1), kernel[0], kernel[1], channels];
        let weights: Vec<i8> =
            (0..shape.iter().product()).map(|_| self.random.i8(-8..=8)).collect();
        let count = filters.unwrap_or(channels);
        let each = |value: i32| Tensor::of(&[count], &vec![value; count as usize]);
        // The shift keeps the outputs spread over the range, so that a wrong row shows.
        let shift = -1 - (weights.len() as i32 / count).ilog2() as i32 / 2;
        let (weights, bias) = (Tensor::of(&shape, &weights), each(7));
        let (multipliers, shifts) = (each(1 << 30), each(shift));
        let (stride_list, dilation) = (stride.map(i64::from), dilation.map(i64::from));
        let (padding, offset) = (padding.map(i64::from), -ZERO_POINT);
        let scratch = self.method.tensor(Tensor::new(DType::U8, &[64]));

        let mut arguments: Vec<&dyn Argument> =
            vec![&x, &weights, &bias, &stride_list, &padding, &dilation];
        arguments.extend(filters.is_none().then_some(&1i64 as &dyn Argument));
        arguments.extend::<[&dyn Argument; 7]>([
            &offset,
            &ZERO_POINT,
            &multipliers,
            &shifts,
            &-128,
            &127,
            &scratch,
        ]);
        let name = if filters.is_some() { "conv2d" } else { "depthwise_conv2d" };
        let sizes = [count, room[0] / stride[0] + 1, room[1] / stride[1] + 1];
        self.compute(&format!("cortex_m::quantized_{name}.out"), &arguments, sizes);
    }
}
