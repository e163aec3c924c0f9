//! Dense, grouped and depthwise convolution.

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::quantized::{self, Axis, Convolution, Filter, Requantization, Window};

use crate::fence::{CAPACITY, Fences};
use crate::random::{self, Scales};

/// An axis, with the arguments that made it.
#[derive(Clone, Copy, Debug)]
pub struct Travel {
    pub axis: Axis,
    stride: usize,
    dilation: usize,
    before: usize,
}

impl Travel {
    pub fn new(
        input: usize,
        kernel: usize,
        stride: usize,
        dilation: usize,
        padding: [usize; 2],
    ) -> Option<Self> {
        let axis = Axis::new(input, kernel, stride, dilation, padding).ok()?;
        Some(Self { axis, stride, dilation, before: padding[0] })
    }

    pub fn draw(random: &mut Rng, kernel: usize, stride: usize) -> Option<Self> {
        let dilation = if random.u8(..6) == 0 { random.usize(2..=4) } else { 1 };
        let padding = match random.u8(..4) {
            0 => [0, 0],
            1 => [random.usize(..=kernel + 1), random.usize(..=kernel + 1)],
            _ => [(kernel - 1) / 2 * dilation, kernel / 2 * dilation],
        };
        let input = match random.u8(..10) {
            0 => 1,
            2 if random.u8(..4) == 0 => random.usize(70..=400),
            1 => random.usize(1..=70),
            _ => random.usize(1..=9),
        };
        Self::new(input, kernel, stride, dilation, padding)
    }

    /// Three taps, as most depthwise layers have, over at most so many `inputs`.
    fn usual(random: &mut Rng, stride: usize, inputs: usize, most_padding: usize) -> Option<Self> {
        let padding = [(); 2].map(|()| random.usize(..=most_padding));
        Self::new(random.usize(1..=inputs), 3, stride, 1, padding)
    }

    /// Each tap of `output` that lies in the image, with the input that it reads.
    pub fn taps(self, output: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.axis.kernel).filter_map(move |tap| {
            let input = (output * self.stride + tap * self.dilation).checked_sub(self.before)?;
            (input < self.axis.input).then_some((tap, input))
        })
    }
}

/// A random layer with its input, in fenced buffers.
pub struct Case {
    pub shape: Convolution,
    pub filter: Filter<'static>,
    pub input: &'static [i8],
    travels: [Travel; 2],
    batch: usize,
    depthwise: bool,
}

fn channels(random: &mut Rng) -> usize {
    match random.u8(..8) {
        0 => random.usize(1..=80),
        1..=3 => 4 * random.usize(1..=6),
        _ => random.usize(1..=9),
    }
}

/// A shape for the loops that read their windows in the image: a few pixels of many channels, or a
/// depthwise row with a long kernel, a large stride or a large dilation.
fn draw_in_place(random: &mut Rng, depthwise: bool) -> Option<(Convolution, [Travel; 2])> {
    let tiny = |random: &mut Rng| {
        let (kernel, before) = [(1, 0), (1, 0), (2, 1), (3, 1)][random.usize(..4)];
        Travel::new(random.usize(1..=2), kernel, 1, 1, [before, kernel - 1 - before])
    };
    let is_row = depthwise && random.bool();
    let travels = if is_row {
        let [kernel, stride, dilation] = match random.u8(..3) {
            0 => [random.usize(250..=260), 1, 1],
            1 => [random.usize(1..=15), random.usize(1..=17), 1],
            _ => [random.usize(2..=6), random.usize(1..=3), random.usize(5..=17)],
        };
        let span = (kernel - 1) * dilation;
        let padding = [(); 2].map(|()| random.usize(..=span.min(40)));
        let input = (span + 1 + random.usize(..=20 * stride)).saturating_sub(padding[0]);
        [Travel::new(1, 1, 1, 1, [0; 2])?, Travel::new(input, kernel, stride, dilation, padding)?]
    } else {
        [tiny(random)?, tiny(random)?]
    };
    let many = |random: &mut Rng| match random.u8(..4) {
        0 => 128 * random.usize(1..=2),
        1 => random.usize(1..=256),
        _ => channels(random),
    };
    let inputs = if is_row { channels(random) } else { many(random) };
    let (outputs, groups) = if depthwise { (inputs, inputs) } else { (many(random), 1) };
    let window = Window { rows: travels[0].axis, columns: travels[1].axis };
    Some((
        Convolution { window, input_channels: inputs, output_channels: outputs, groups },
        travels,
    ))
}

/// A shape that may be impossible or too large.
fn draw_shape(random: &mut Rng, depthwise: bool) -> Option<(Convolution, [Travel; 2])> {
    if random.u8(..6) == 0 {
        return draw_in_place(random, depthwise);
    }
    if depthwise && random.u8(..3) == 0 {
        let (stride, width) = (random.usize(1..=2), [6, 60][random.usize(..2)]);
        let (rows, columns) =
            (Travel::usual(random, stride, 9, 3)?, Travel::usual(random, stride, width, 1)?);
        let (window, groups) =
            (Window { rows: rows.axis, columns: columns.axis }, random.usize(4..=13));
        let shape = Convolution { window, input_channels: groups, output_channels: groups, groups };
        return Some((shape, [rows, columns]));
    }
    let kernel = match random.u8(..6) {
        0 => [1, 1],
        1 | 2 => [3, 3],
        3 => [1, random.usize(1..=9)],
        _ => [random.usize(1..=5), random.usize(1..=5)],
    };
    let stride = match random.u8(..6) {
        0 => [random.usize(1..=4), random.usize(1..=4)],
        1 | 2 => [2, 2],
        _ => [1, 1],
    };
    let rows = Travel::draw(random, kernel[0], stride[0])?;
    let columns = Travel::draw(random, kernel[1], stride[1])?;
    let rarely =
        |random: &mut Rng, most| if random.u8(..4) == 0 { random.usize(2..=most) } else { 1 };
    let (groups, inputs, outputs) = match (depthwise, random.u8(..8)) {
        (true, 0) => (1, 1, channels(random)),
        (true, 1) if random.u8(..4) == 0 => (random.usize(2..=3), 1, random.usize(30..=35)),
        (true, _) => (channels(random), 1, rarely(random, 9)),
        // Helium reads such windows through a table, whose tiles need many pixels to differ.
        (false, 0 | 1) if kernel[1] == 3 => (1, 16 * random.usize(1..=3), random.usize(1..=5)),
        (false, _) => (rarely(random, 3), channels(random), channels(random)),
    };
    let window = Window { rows: rows.axis, columns: columns.axis };
    let (input_channels, output_channels) = (groups * inputs, groups * outputs);
    Some((Convolution { window, input_channels, output_channels, groups }, [rows, columns]))
}

/// The constants of `outputs` channels with `depth` weights each, in four buffers.
pub fn draw_filter(
    random: &mut Rng,
    fences: &mut Fences,
    outputs: usize,
    depth: usize,
) -> Filter<'static> {
    let scales = Scales::new(random, depth);
    Filter {
        weights: fences.buffer(outputs * depth, || random::value(random)),
        bias: (random.u8(..6) != 0).then(|| &*fences.buffer(outputs, || scales.bias(random))),
        multipliers: fences.buffer(outputs, || scales.requantization(random).multiplier),
        shifts: fences.buffer(outputs, || scales.requantization(random).shift),
        input_zero_point: random::value(random),
        is_folded: false,
        is_regular: false,
        output: random::output_range(random),
    }
}

impl Case {
    /// It takes five of the seven buffers.
    pub fn draw(random: &mut Rng, fences: &mut Fences, depthwise: bool) -> Self {
        Self::draw_if(random, fences, depthwise, |_| true)
    }

    /// Likewise, with a shape that `is_wanted`.
    pub fn draw_if(
        random: &mut Rng,
        fences: &mut Fences,
        depthwise: bool,
        is_wanted: impl Fn(&Convolution) -> bool,
    ) -> Self {
        let batch = if random.u8(..8) == 0 { 2 } else { 1 };
        loop {
            let Some((shape, travels)) = draw_shape(random, depthwise) else { continue };
            if !is_wanted(&shape) {
                continue;
            }
            let (Window { rows, columns }, outputs) = (shape.window, shape.output_channels);
            let inputs = batch * rows.input * columns.input * shape.input_channels;
            let results = batch * rows.output * columns.output * outputs;
            let weights = outputs * shape.depth();
            if inputs.max(results).max(weights) > CAPACITY / 2 || results * shape.depth() > 60_000 {
                continue;
            }
            let filter = draw_filter(random, fences, outputs, shape.depth());
            let input = fences.buffer(inputs, || random::value(random));
            return Self { shape, filter, input, travels, batch, depthwise };
        }
    }

    /// A dense layer with windows of a few vectors, mostly with whole blocks of eight channels: a pointwise
    /// one, or a first layer.
    pub fn draw_short(
        random: &mut Rng,
        fences: &mut Fences,
        is_wanted: impl Fn(&Convolution) -> bool,
    ) -> Self {
        let (is_pointwise, stride) = (random.bool(), random.usize(1..=2));
        let mut travel = |most: usize| {
            let kernel = if is_pointwise { 1 } else { random.usize(2..=most) };
            let padding = [(); 2].map(|()| random.usize(..kernel));
            let stride = if is_pointwise { 1 } else { stride };
            Travel::new(kernel + random.usize(..7), kernel, stride, 1, padding).unwrap()
        };
        let travels = [travel(10), travel(4)];
        let input_channels = match (is_pointwise, random.bool()) {
            (true, true) => 16 * random.usize(1..=4),
            (true, false) => random.usize(15..=65),
            (false, _) => random.usize(1..=4),
        };
        let output_channels = 8 * random.usize(1..=3) + [0, 0, 0, 1, 2][random.usize(..5)];
        let window = Window { rows: travels[0].axis, columns: travels[1].axis };
        let shape = Convolution { window, input_channels, output_channels, groups: 1 };
        if !is_wanted(&shape) {
            return Self::draw_short(random, fences, is_wanted);
        }
        let filter = draw_filter(random, fences, output_channels, shape.depth());
        let input = fences.buffer(shape.lengths()[0], || random::value(random));
        Self { shape, filter, input, travels, batch: 1, depthwise: false }
    }

    /// A buffer for the result.
    fn output(&self, fences: &mut Fences) -> &'static mut [i8] {
        let Window { rows, columns } = self.shape.window;
        let pixels = self.batch * rows.output * columns.output;
        fences.buffer(pixels * self.shape.output_channels, || 0x55)
    }

    /// The sum of an output's products, with inputs less their zero point.
    pub fn sum(&self, pixel: usize, channel: usize) -> i32 {
        let Convolution { window, input_channels, output_channels, groups } = self.shape;
        let (width, height) = (window.columns.output, window.rows.output);
        let (image, y, x) = (pixel / width / height, pixel / width % height, pixel % width);
        let inputs = input_channels / groups;
        let first = channel / (output_channels / groups) * inputs;
        let mut sum = 0i32;
        for (i, row) in self.travels[0].taps(y) {
            for (j, column) in self.travels[1].taps(x) {
                let pixel = (image * window.rows.input + row) * window.columns.input + column;
                let tap = i * window.columns.kernel + j;
                let weights = match self.depthwise {
                    true => &self.filter.weights[tap * output_channels + channel..],
                    false => &self.filter.weights[channel * self.shape.depth() + tap * inputs..],
                };
                let values = &self.input[pixel * input_channels + first..][..inputs];
                for (&value, &weight) in values.iter().zip(weights) {
                    let value = i32::from(value) - i32::from(self.filter.input_zero_point);
                    sum = sum.wrapping_add(value * i32::from(weight));
                }
            }
        }
        sum
    }

    fn expected(&self, pixel: usize, channel: usize) -> i8 {
        let sum =
            self.sum(pixel, channel).wrapping_add(self.filter.bias.map_or(0, |bias| bias[channel]));
        let (multiplier, shift) = (self.filter.multipliers[channel], self.filter.shifts[channel]);
        self.filter.output.narrow(Requantization { multiplier, shift }.apply(sum))
    }

    /// Panics unless `output` is the layer's result.
    pub fn check(&self, output: &[i8]) {
        let Self { shape, travels, .. } = self;
        for (pixel, values) in output.chunks(shape.output_channels).enumerate() {
            for (channel, &value) in values.iter().enumerate() {
                let expected = self.expected(pixel, channel);
                assert_eq!(
                    value, expected,
                    "pixel {pixel}, channel {channel}: {shape:?} {travels:?}"
                );
            }
        }
    }
}

impl Case {
    /// Runs it as a stock call, and checks the result.
    fn run(&self, fences: &mut Fences) {
        let (shape, output) = (&self.shape, self.output(fences));
        if self.depthwise {
            let scratch = fences.scratch(shape.depthwise_scratch_bytes(Isa::NATIVE));
            quantized::depthwise(shape, &self.filter, self.input, output, scratch).unwrap();
        } else {
            let scratch = fences.scratch(shape.scratch_bytes(Isa::NATIVE));
            quantized::convolve(shape, &self.filter, self.input, output, scratch).unwrap();
        }
        self.check(output);
    }
}

pub fn dense(random: &mut Rng, fences: &mut Fences) {
    Case::draw(random, fences, false).run(fences);
}

pub fn depthwise(random: &mut Rng, fences: &mut Fences) {
    Case::draw(random, fences, true).run(fences);
}

pub fn dilated_depthwise(random: &mut Rng, fences: &mut Fences) {
    let is_wanted = |shape: &Convolution| {
        let Window { rows, columns } = shape.window;
        (rows.kernel, columns.kernel) == (3, 3) && rows.dilation.max(columns.dilation) > 1
    };
    Case::draw_if(random, fences, true, is_wanted).run(fences);
}

/// Scales whose multipliers are small and whose shifts are the larger for it, mostly to the left. Unlike
/// other left shifts, they leave many outputs short of the limits.
pub fn shifted_scales(random: &mut Rng, fences: &mut Fences) {
    let is_depthwise = random.bool();
    let mut case = fences.unfenced(|it| Case::draw(random, it, is_depthwise));
    let (scales, channels) = (Scales::new(random, case.shape.depth()), case.shape.output_channels);
    let (multipliers, shifts) = (fences.buffer(channels, || 0), fences.buffer(channels, || 0));
    for (multiplier, shift) in multipliers.iter_mut().zip(&mut *shifts) {
        let (scale, moved) = (scales.requantization(random), random.i32(0..=20));
        (*multiplier, *shift) = (scale.multiplier >> moved, (scale.shift + moved).min(31));
    }
    (case.filter.multipliers, case.filter.shifts) = (multipliers, shifts);
    case.run(fences);
}
