//! Random int8 networks with every kind of layer that a chain has, of any geometry, with uneven
//! numbers of channels, and with channels that are constant or that nothing reads.

use fastrand::Rng;
use rushlight::{Bundle, Value};
use rushlight_compiler::{
    AlignedBytes, Argument, DType, Datum, MethodBuilder, ProgramBuilder, Tensor, ValueId,
};

use crate::with_instance;

/// An image's channels, height and width.
pub type Sizes = [i32; 3];

/// A method that grows by one layer at a time.
pub struct Network<'a> {
    method: &'a mut MethodBuilder,
    random: &'a mut Rng,
    images: Vec<(ValueId, Sizes)>,
    /// One in so many channels is dead, or none if this is 0.
    pub dead_one_in: u32,
    /// Whether weights are tiny, and their scales so large that the quickest loops do not take them.
    pub has_large_scales: bool,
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

    /// Along one row, without padding.
    pub fn along(kernel: i32) -> Self {
        Self { kernel: [1, kernel], padding: [0; 4], ..Self::same(1, 1) }
    }

    fn random(random: &mut Rng) -> Self {
        let mut pair = |most| [random.i32(1..=most), random.i32(1..=most)];
        let (kernel, stride, dilation) = (pair(4), pair(3), pair(2));
        let padding = [0, 1, 0, 1].map(|axis| random.i32(0..=kernel[axis]));
        Self { kernel, stride, dilation, padding }
    }
}

const ZERO_POINT: i64 = -3;
const HALF: i64 = 1 << 30;

fn image([channels, height, width]: Sizes) -> Tensor {
    Tensor::new(DType::I8, &[1, channels, height, width]).dim_order(&[0, 2, 3, 1])
}

fn row(length: i32) -> Tensor {
    Tensor::new(DType::I8, &[1, length])
}

/// The bundle of the network that `seed` draws.
pub fn random_bundle(seed: u64) -> AlignedBytes {
    random_bundle_with(seed, |_| {})
}

/// Likewise, and two in three also have a call that no chain holds and that needs scratch.
pub fn random_bundle_with_calls(seed: u64) -> AlignedBytes {
    random_bundle_with(seed, |network| {
        if !seed.is_multiple_of(3) {
            network.average_rows();
            (0..seed % 4).for_each(|_| network.random_layer());
        }
    })
}

/// `extend` adds to the random layers.
fn random_bundle_with(seed: u64, extend: impl FnOnce(&mut Network)) -> AlignedBytes {
    let random = &mut Rng::with_seed(seed);
    let height = if random.u8(..6) == 0 { 1 } else { random.i32(2..28) };
    let sizes = [random.i32(1..6), height, random.i32(1..if height == 1 { 80 } else { 12 })];
    bundle(random, sizes, |network| {
        network.dead_one_in = network.random.choice([0, 2, 5]).unwrap();
        network.has_large_scales = seed % 8 == 7;
        for _ in 0..network.random.usize(1..9) {
            network.random_layer();
        }
        extend(network);
        if network.random.u8(..4) == 0 {
            let (id, _) = *network.random.choice(&network.images).unwrap();
            network.method.output(id);
        }
        if network.random.u8(..3) == 0 {
            network.classify();
        }
    })
}

/// A bundle of the layers that `build` adds to an input of the given `sizes`. Its cases expect what
/// the stock operators give on the host.
pub fn bundle(random: &mut Rng, sizes: Sizes, build: impl FnOnce(&mut Network)) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    let method = program.method("forward");
    let images = vec![(method.input(image(sizes)), sizes)];
    let mut network = Network { method, random, images, dead_one_in: 0, has_large_scales: false };
    build(&mut network);
    network.method.output(network.last().0);

    // The second input has only the extremes, which try the proof that a channel is constant.
    for is_extreme in [false, true] {
        let value = |_| match random.i8(..) {
            value if is_extreme => value >> 7 ^ i8::MAX,
            value => value,
        };
        let values: Vec<i8> = (0..sizes.iter().product()).map(value).collect();
        let outputs = outputs_for(&program.build(), &values);
        program.method("forward").case(&[image(sizes).data(&values).into()], &outputs);
    }
    program.build_bundle()
}

fn outputs_for(program: &[u8], input: &[i8]) -> Vec<Datum> {
    let datum = |value: Value| {
        let Value::Tensor(tensor) = value else { panic!("outputs are tensors") };
        let sizes: Vec<_> = tensor.info().sizes().iter().map(|&size| size as i32).collect();
        let stored = Tensor::new(DType::I8, &sizes).dim_order(tensor.info().dim_order());
        stored.data(tensor.bytes()).into()
    };
    let outputs = with_instance(program, |instance| {
        let mut method = instance.method("forward")?;
        method.set_input(0, input)?;
        let outputs = method.execute()?;
        (0..outputs.len()).map(|index| outputs.value(index).map(datum)).collect()
    });
    outputs.unwrap()
}

/// Whether a bundle's program gives exactly the outputs that its cases expect.
pub fn passes(bundle: &[u8]) -> bool {
    let (listed, program) = (crate::Listed::default(), Bundle::parse(bundle).unwrap().program());
    let outcomes = listed.outcomes(bundle, program, |_| Ok(())).unwrap();
    !outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.mismatch.is_none())
}

/// The constants of a layer with weights, as the stock operators take them.
struct Constants {
    weights: Tensor,
    bias: Tensor,
    multipliers: Vec<i32>,
    shifts: Vec<i32>,
    /// The limits of the output.
    range: [i64; 2],
}

impl Network<'_> {
    /// The latest image.
    pub fn last(&self) -> (ValueId, Sizes) {
        *self.images.last().unwrap()
    }

    fn compute(&mut self, operator: &str, arguments: &[&dyn Argument], sizes: Sizes) {
        self.images.push((self.method.compute(operator, arguments, image(sizes)), sizes));
    }

    fn random_layer(&mut self) {
        let (x, sizes @ [channels, height, width]) = self.last();
        let peers: Vec<_> = self.images.iter().filter(|(_, it)| it[1..] == sizes[1..]).collect();
        let &(peer, [peer_channels, ..]) = self.random.choice(peers).unwrap();
        match self.random.u8(..16) {
            0 | 1 if peer_channels == channels => self.add(peer),
            0 | 1 if channels < 40 => {
                let sizes = [channels + peer_channels, height, width];
                self.compute("aten::cat.out", &[&[peer, x], &1], sizes);
            }
            2 if peer_channels == channels => self.multiply(x, peer, sizes),
            3 => {
                // Squeeze and excite.
                self.pool([height, width], [1, 1], [0, 0]);
                self.look_up();
                self.multiply(x, self.last().0, sizes);
            }
            4 => {
                let kernel = [height, width].map(|size| self.random.i32(1..=size.min(3)));
                let stride = [(); 2].map(|()| self.random.i32(1..=2));
                let padding = kernel.map(|kernel| self.random.i32(0..=kernel / 2));
                self.pool(kernel, stride, padding);
            }
            5 => {
                let (rows, value) = (self.random.i32(0..3), ZERO_POINT + self.random.i64(0..4) / 3);
                let arguments: [&dyn Argument; 4] =
                    [&x, &[0, rows.into(), 0, 0], &[0, 0, 1, 0], &value];
                self.compute("cortex_m::pad.out", &arguments, [channels, height + rows, width + 1]);
            }
            6 => self.look_up(),
            7 if height * width < 150 => self.convolve_transposed(),
            choice => {
                let same = Geometry::same(2 * self.random.i32(0..3) + 1, self.random.i32(4..9) / 4);
                let geometry = if choice < 11 { Geometry::random(self.random) } else { same };
                let filters = [None, Some(channels), Some(self.random.i32(1..20))];
                let filters = self.random.choice(filters).unwrap();
                self.convolve(geometry, filters);
            }
        }
    }

    /// Adds an earlier image to the latest.
    pub fn add(&mut self, other: ValueId) {
        let (x, sizes) = self.last();
        let arguments: [&dyn Argument; 13] =
            [&other, &3, &HALF, &0, &x, &-5, &HALF, &0, &ZERO_POINT, &HALF, &-19, &-128, &127];
        self.compute("cortex_m::quantized_add.out", &arguments, sizes);
    }

    fn multiply(&mut self, left: ValueId, right: ValueId, sizes: Sizes) {
        let arguments: [&dyn Argument; 7] = [&left, &3, &right, &-100, &ZERO_POINT, &HALF, &-6];
        self.compute("cortex_m::quantized_mul.out", &arguments, sizes);
    }

    /// Adds a PReLU over the latest image's bytes, with a slope for each, and then their maximum with a constant.
    pub fn prelu(&mut self) {
        let (image, sizes) = self.last();
        let length = sizes.iter().product();
        let [slopes, floors] = [(); 2]
            .map(|()| row(length).data(&Vec::from_iter((0..length).map(|_| self.random.i8(..)))));
        let view: [&dyn Argument; 2] = [&image, &[1, length.into()]];
        let x = self.method.compute("aten::view_copy.out", &view, row(length));
        let arguments: [&dyn Argument; 9] =
            [&x, &slopes, &ZERO_POINT, &5, &HALF, &1, &HALF, &-6, &ZERO_POINT];
        let x = self.method.compute("rushlight::quantized_prelu.v1", &arguments, row(length));
        self.images.push((
            self.method.compute("cortex_m::maximum.out", &[&x, &floors], row(length)),
            sizes,
        ));
    }

    /// Takes the larger of the latest image and of an earlier one.
    pub fn maximum(&mut self, other: ValueId) {
        let (x, sizes) = self.last();
        self.compute("cortex_m::maximum.out", &[&x, &other], sizes);
    }

    /// Multiplies each channel of the latest image by a constant, and adds another.
    pub fn scale_channels(&mut self) {
        let (x, sizes) = self.last();
        let [factors, terms] = [(); 2].map(|()| self.constant([sizes[0], 1, 1]));
        let arguments: [&dyn Argument; 7] = [&x, &3, &factors, &-100, &ZERO_POINT, &HALF, &-6];
        self.compute("cortex_m::quantized_mul.out", &arguments, sizes);
        let arguments: [&dyn Argument; 13] = [
            &self.last().0,
            &3,
            &HALF,
            &0,
            &terms,
            &-5,
            &HALF,
            &-2,
            &ZERO_POINT,
            &HALF,
            &-18,
            &-128,
            &127,
        ];
        self.compute("cortex_m::quantized_add.out", &arguments, sizes);
    }

    fn constant(&mut self, sizes: Sizes) -> Tensor {
        image(sizes).data(&Vec::from_iter((0..sizes.iter().product()).map(|_| self.random.i8(..))))
    }

    /// Takes about the mean of each row of the latest image.
    fn average_rows(&mut self) {
        let (x, [channels, height, width]) = self.last();
        let (terms, inner, shift) =
            (i64::from(width), i64::from(channels), 1 - i64::from(width.ilog2()));
        let arguments: [&dyn Argument; 7] =
            [&x, &terms, &inner, &ZERO_POINT, &HALF, &shift, &ZERO_POINT];
        self.compute("rushlight::quantized_sum.v1", &arguments, [channels, height, 1]);
    }

    fn look_up(&mut self) {
        let (x, sizes) = self.last();
        let table = Tensor::of(&[256], &[(); 256].map(|()| self.random.i8(..)));
        self.compute("cortex_m::quantized_activation.out", &[&x, &table], sizes);
    }

    fn pool(&mut self, kernel: [i32; 2], stride: [i32; 2], padding: [i32; 2]) {
        let (x, [channels, height, width]) = self.last();
        let size = |axis: usize, size| (size + 2 * padding[axis] - kernel[axis]) / stride[axis] + 1;
        let sizes = [channels, size(0, height), size(1, width)];
        let [kernel, stride, padding] = [kernel, stride, padding].map(|it| it.map(i64::from));
        let mut arguments: Vec<&dyn Argument> = vec![&x, &kernel, &stride, &padding];
        if self.random.bool() {
            arguments.extend::<[&dyn Argument; _]>([&[1, 1], &false, &ZERO_POINT, &ZERO_POINT]);
            arguments.extend::<[&dyn Argument; _]>([&-100, &127]);
            self.compute("cortex_m::quantized_max_pool2d.out", &arguments, sizes);
        } else {
            let scratch = self.scratch();
            arguments.extend::<[&dyn Argument; _]>([&false, &ZERO_POINT, &HALF, &1, &scratch]);
            self.compute("cortex_m::quantized_avg_pool2d.out", &arguments, sizes);
        }
    }

    fn scratch(&mut self) -> ValueId {
        self.method.tensor(Tensor::new(DType::U8, &[64]))
    }

    /// For weights of the given `shape`, whose last dimension is the input channels. The output
    /// channels are its first, unless the layer `is_depthwise`.
    fn constants(&mut self, shape: &[i32], is_depthwise: bool) -> Constants {
        let (random, dead_one_in) = (&mut *self.random, self.dead_one_in);
        let (len, last) = (shape.iter().product::<i32>() as usize, shape[shape.len() - 1] as usize);
        let count = if is_depthwise { last } else { shape[0] as usize };
        let mut dead = |count| -> Vec<bool> {
            (0..count).map(|_| dead_one_in != 0 && random.u32(..2 * dead_one_in) == 0).collect()
        };
        let (pruned, unread, saturated) = (dead(count), dead(last), dead(count));
        let weight = |at: usize| match random.u8(..16) {
            _ if unread[at % last] || !is_depthwise && pruned[at / (len / count)] => 0,
            0 => i8::MIN,
            _ => random.i8(..),
        };
        // What the weights and the biases lose, the scales make up for.
        let bits = if self.has_large_scales { 7 } else { 0 };
        let weights: Vec<i8> =
            (0..len).map(weight).map(|it| it >> bits | i8::from(bits > 0 && it > 0)).collect();
        let bias = |&is_saturated: &bool| match is_saturated {
            true => random.choice([-1, 1]).unwrap() << 26,
            false => random.i32(-5000..5000) >> bits,
        };
        let bias: Vec<i32> = saturated.iter().map(bias).collect();
        // The shift keeps the outputs spread over the range, so that a wrong row shows.
        let shift = bits - 6 - (len / count).ilog2() as i32 / 2;
        let is_irregular = random.u8(..8) == 0;
        let multiplier = |_| random.i32(if is_irregular { 1 << 29 } else { 1 << 30 }..);
        Constants {
            weights: Tensor::of(shape, &weights),
            bias: Tensor::of(&[count as i32], &bias),
            multipliers: (0..count).map(multiplier).collect(),
            shifts: (0..count).map(|_| shift + random.i32(-1..=0)).collect(),
            range: random.choice([[-128, 127], [ZERO_POINT, 127], [-90, 100]]).unwrap(),
        }
    }

    /// Calls a convolution on the latest image, with the `geometry` arguments in their place.
    fn call_convolution(
        &mut self,
        name: &str,
        constants: Constants,
        geometry: &[&dyn Argument],
        sizes: Sizes,
    ) {
        let Constants { weights, bias, multipliers, shifts, range: [min, max] } = constants;
        let [multipliers, shifts] = [multipliers, shifts].map(|all| Tensor::of(&[sizes[0]], &all));
        let (x, offset, scratch) = (self.last().0, -ZERO_POINT, self.scratch());
        let mut arguments: Vec<&dyn Argument> = vec![&x, &weights, &bias];
        arguments.extend(geometry);
        arguments.extend::<[&dyn Argument; _]>([&offset, &ZERO_POINT, &multipliers, &shifts]);
        arguments.extend::<[&dyn Argument; _]>([&min, &max, &scratch]);
        arguments.extend(name.contains("transpose").then_some(&scratch as &dyn Argument));
        self.compute(&format!("cortex_m::quantized_{name}.out"), &arguments, sizes);
    }

    /// Convolves the latest image with so many `filters`, or depthwise, if the kernel fits it.
    pub fn convolve(&mut self, geometry: Geometry, filters: Option<i32>) {
        self.convolve_groups(geometry, filters, 1);
    }

    /// Likewise with filters that each read one of so many `groups` of the channels.
    pub fn convolve_groups(&mut self, geometry: Geometry, filters: Option<i32>, groups: i32) {
        let [channels, height, width] = self.last().1;
        let Geometry { kernel, stride, dilation, padding } = geometry;
        let room = |axis: usize, size: i32| {
            size + padding[axis] + padding[axis + 2] - (kernel[axis] - 1) * dilation[axis] - 1
        };
        let room = [room(0, height), room(1, width)];
        if room[0] < 0 || room[1] < 0 {
            return;
        }
        let shape = [filters.unwrap_or(1), kernel[0], kernel[1], channels / groups];
        let constants = self.constants(&shape, filters.is_none());
        let sizes = [filters.unwrap_or(channels), room[0] / stride[0] + 1, room[1] / stride[1] + 1];
        let (stride, dilation) = (stride.map(i64::from), dilation.map(i64::from));
        let geometry: [&dyn Argument; 4] = [&stride, &padding.map(i64::from), &dilation, &1];
        match filters {
            Some(_) => self.call_convolution("conv2d", constants, &geometry[..3], sizes),
            None => self.call_convolution("depthwise_conv2d", constants, &geometry, sizes),
        }
    }

    /// Adds a pointwise convolution under a ReLU, whose channels add the inputs to `bias` and all have this scale.
    pub fn rectify(&mut self, bias: i32, multiplier: i32, shift: i32) {
        let ([channels, height, width], filters) = (self.last().1, 4);
        let constants = Constants {
            weights: Tensor::of(
                &[filters, 1, 1, channels],
                &vec![1i8; (filters * channels) as usize],
            ),
            bias: Tensor::of(&[filters], &[bias, bias + 1, bias + 2, bias + 3]),
            multipliers: vec![multiplier; 4],
            shifts: vec![shift; 4],
            range: [ZERO_POINT, 127],
        };
        self.call_convolution(
            "conv2d",
            constants,
            &[&[1, 1], &[0; 4], &[1, 1]],
            [filters, height, width],
        );
    }

    /// Adds linear layers over the latest image's bytes, which have the same weights and each a bias
    /// and a scale of their own, as the steps of an unrolled recurrent layer do.
    pub fn repeat_linear(&mut self, count: usize) {
        let (image, sizes) = self.last();
        let length = sizes.iter().product();
        let weights = self.constants(&[length, length], false).weights;
        let view: [&dyn Argument; 2] = [&image, &[1, length.into()]];
        let mut x = self.method.compute("aten::view_copy.out", &view, row(length));
        for _ in 0..count {
            let own = self.constants(&[length, length], false);
            x = self.linear(x, Constants { weights: weights.clone(), ..own });
        }
        self.images.push((x, sizes));
    }

    fn linear(&mut self, x: ValueId, constants: Constants) -> ValueId {
        let Constants { weights, bias, multipliers, shifts, range: [min, max] } = constants;
        let (multiplier, shift) = ([i64::from(multipliers[0])], [i64::from(shifts[0])]);
        let mut arguments: Vec<&dyn Argument> = vec![&x, &weights, &bias, &(), &-ZERO_POINT, &0];
        arguments.extend::<[&dyn Argument; _]>([&ZERO_POINT, &multiplier, &shift, &max, &min]);
        let output = row(shifts.len() as i32);
        self.method.compute("cortex_m::quantized_linear.out", &arguments, output)
    }

    fn convolve_transposed(&mut self) {
        let filters = self.random.i32(1..10);
        let [kernel, stride] = [4, 2].map(|most| [(); 2].map(|()| self.random.i32(1..=most)));
        let padding = kernel.map(|kernel| self.random.i32(0..=(kernel - 1) / 2));
        self.spread([kernel, stride, padding], filters);
    }

    /// Adds a transposed convolution of the latest image.
    pub fn spread(&mut self, [kernel, stride, padding]: [[i32; 2]; 3], filters: i32) {
        let [channels, height, width] = self.last().1;
        let size = |axis: usize, size| (size - 1) * stride[axis] + kernel[axis] - 2 * padding[axis];
        let sizes = [filters, size(0, height), size(1, width)];
        let constants = self.constants(&[filters, kernel[0], kernel[1], channels], false);
        let geometry: [&dyn Argument; 4] =
            [&stride.map(i64::from), &padding.map(i64::from), &[0, 0], &[1, 1]];
        self.call_convolution("transpose_conv2d", constants, &geometry, sizes);
    }

    /// Pools the latest image, and adds linear layers and a softmax. Its input is an output too.
    pub fn classify(&mut self) {
        let [mut length, height, width] = self.last().1;
        self.pool([height, width], [1, 1], [0, 0]);
        let view: [&dyn Argument; 2] = [&self.last().0, &[1, length.into()]];
        let mut x = self.method.compute("aten::view_copy.out", &view, row(length));
        for _ in 0..self.random.u8(1..4) {
            let outputs = self.random.i32(2..150);
            let constants = self.constants(&[outputs, length], false);
            (x, length) = (self.linear(x, constants), outputs);
        }
        self.method.output(x);
        let arguments: [&dyn Argument; 7] = [&x, &1, &ZERO_POINT, &-128, &HALF, &23, &-248];
        let scores = self.method.compute("cortex_m::softmax.out", &arguments, row(length));
        self.images.push((scores, [length, 1, 1]));
    }
}
