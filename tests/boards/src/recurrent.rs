//! The layers of SVDF and LSTM, whose constants are laid out here from `docs/format.md`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fastrand::Rng;
use rushlight_kernels::chain::{Banks, Chain, Kind, LayerRecord};
use rushlight_kernels::quantized::{OutputRange, Requantization, logistic_at, tanh_at};
use rushlight_kernels::{Isa, nn};

use crate::chain::{KERNELS, fenced_copy, pointwise, record, run_step, table};
use crate::fence::Fences;
use crate::random::{self, Scales};
use crate::words::Words;

fn short(value: i32) -> i32 {
    value.clamp(-32768, 32767)
}

/// Mostly a factor from `2^least` to 16, and sometimes any.
fn scale(random: &mut Rng, least: i32) -> Requantization {
    let any = Scales::new(random, 1).requantization(random);
    match random.u8(..8) {
        0 => any,
        1 => Requantization { shift: random.i32(11..16), ..any },
        _ => Requantization { shift: random.i32(least..=least.max(4).min(least + 10)), ..any },
    }
}

fn words_of(scale: Requantization) -> [i32; 2] {
    [scale.multiplier, scale.shift]
}

/// Integers of one or two bytes.
#[derive(Clone, Copy)]
struct Integers<'a>(&'a [i8], usize);

impl Integers<'_> {
    fn draw(random: &mut Rng, fences: &mut Fences, count: usize, width: usize) -> Self {
        // Small values keep the sums from saturating.
        let lost = random.u32(..8);
        let mut bytes =
            (0..).map(|at| random::value(random) >> if at % width == width - 1 { lost } else { 0 });
        Self(fences.unfenced(|it| it.buffer(count * width, || bytes.next().unwrap())), width)
    }

    fn at(self, index: usize) -> i32 {
        match self.1 {
            1 => self.0[index].into(),
            _ => i32::from(self.0[2 * index + 1]) << 8 | i32::from(self.0[2 * index] as u8),
        }
    }

    /// The dot product of so many elements from `start` on with those of `other`.
    fn dot(self, start: usize, (other, from): (Self, usize), count: usize) -> i64 {
        (0..count).map(|at| i64::from(self.at(start + at) * other.at(from + at))).sum()
    }
}

struct Matrix {
    weights: Integers<'static>,
    bias: &'static [i32],
    depth: usize,
}

impl Matrix {
    fn draw(random: &mut Rng, fences: &mut Fences, rows: usize, depth: usize) -> Self {
        let weights = Integers::draw(random, fences, rows * depth, 1);
        Self {
            weights,
            bias: fences.unfenced(|it| it.buffer(rows, || random.i32(-9000..9000))),
            depth,
        }
    }

    fn sum(&self, row: usize, values: Integers, start: usize) -> i64 {
        self.weights.dot(row * self.depth, (values, start), self.depth) + i64::from(self.bias[row])
    }

    /// Its head or its weights, crossed. `order` gives the row at each place.
    fn cross(&self, words: &mut Words, is_head: bool, order: impl Fn(usize) -> usize) {
        let (rows, steps) = (self.bias.len(), self.depth.div_ceil(4));
        let weight = |place: usize, at: usize| match place < rows && at < self.depth {
            true => self.weights.at(order(place) * self.depth + at),
            false => 0,
        };
        for pair in (0..rows.next_multiple_of(8)).step_by(2).filter(|_| is_head) {
            let raised = |at: usize| weight(pair, at) + 128;
            let own: i32 = (0..2 * steps).map(|at| raised(2 * at) * raised(2 * at + 1)).sum();
            let [c, d] =
                [pair, pair + 1].map(|at| if at < rows { self.bias[order(at)] } else { 0 });
            words.extend([c - own, 256 * d + c]);
        }
        for first in (0..rows).step_by(8).filter(|_| !is_head) {
            words.crossed_block(steps, |channel, at| weight(first + channel, at));
        }
    }
}

fn layer(
    kind: Kind,
    batch: usize,
    bytes: [usize; 2],
    units: usize,
    range: OutputRange,
) -> LayerRecord {
    LayerRecord { detail: units as i32, ..record(kind, [1, batch].map(pointwise), bytes, range) }
}

/// A fenced copy of some bytes, which is aligned to `T`.
fn aligned<T: Pod>(fences: &mut Fences, bytes: &[i8]) -> &'static mut [u8] {
    let copy: &mut [u8] = cast_slice_mut(fences.buffer(bytes.len() / size_of::<T>(), T::zeroed));
    copy.copy_from_slice(cast_slice(bytes));
    copy
}

/// Runs a layer on an input and a second operand. Without that, the output is the second operand and starts
/// as `output` is. A damaged copy of the layer then has to be refused, or to run within its buffers.
fn run(
    (random, fences): (&mut Rng, &mut Fences),
    layer: &LayerRecord,
    words: &Words,
    [input, second, output]: [&[i8]; 3],
) -> &'static [i8] {
    let constants = fenced_copy(fences, words.all());
    let [input, second, output] = [input, second, output].map(|it| match it.len() % 2 {
        0 => aligned::<i16>(fences, it),
        _ => aligned::<i8>(fences, it),
    });
    let mut table = table(layer, &(0..1), 0);
    if second.is_empty() {
        table[23] = table[22];
    }
    run_step(&table, constants, [input, output, second]).unwrap();
    let result = fences.unfenced(|it| fenced_copy(it, cast_slice(output)));

    let word = match random.bool() {
        true => &mut table[random.usize(5..16)],
        false => &mut constants[random.usize(..words.all().len().min(32))],
    };
    *word = [word.wrapping_add(random.i32(-2..=2)), random.i32(..), 0][random.usize(..3)];
    let mut sizes = Banks::default();
    [input.len(), output.len(), second.len()].into_iter().for_each(|len| sizes.push_size(len));
    if Chain::new(&table, constants).unwrap().check(&KERNELS, &mut sizes, Isa::NATIVE).is_ok() {
        run_step(&table, constants, [input, output, second]).unwrap();
    }
    result
}

pub fn svdf_features(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let [batch, width, memory, inputs, filters] =
        [2, 2, 9, 70, 140].map(|most| random.usize(1..=most));
    let (matrix, scale) = (Matrix::draw(random, fences, filters, inputs), scale(random, -6));
    let zero_point = if random.bool() { 0 } else { random::value(random).into() };
    let input = Integers::draw(random, fences, batch * inputs, 1);
    let old = Integers::draw(random, fences, batch * filters * memory, width);

    let mut words = Words::new(fences);
    words.extend([memory as i32, scale.multiplier, scale.shift, zero_point, width as i32]);
    if kind == Kind::CrossedSvdfFeatures {
        [true, false].into_iter().for_each(|is_head| matrix.cross(&mut words, is_head, |row| row));
    } else {
        words.extend(matrix.bias.iter().copied());
        words.bytes(matrix.weights.0);
    }
    let own = layer(
        kind,
        batch,
        [inputs, filters * memory * width],
        filters,
        random::output_range(random),
    );
    let (noise, is_in_place) = (Integers::draw(random, fences, old.0.len(), 1), random.bool());
    let operands = if is_in_place { [input.0, &[], old.0] } else { [input.0, old.0, noise.0] };
    let new = Integers(run((random, fences), &own, &words, operands), width);

    let held = |value: i32| if width == 1 { value.clamp(-128, 127) } else { short(value) };
    for at in 0..batch * filters * memory {
        let (sequence, filter) = (at / memory / filters, at / memory % filters);
        let expected = match (at + 1) % memory {
            0 => held(
                held(scale.apply(matrix.sum(filter, input, sequence * inputs) as i32)) + zero_point,
            ),
            _ => old.at(at + 1),
        };
        assert_eq!(new.at(at), expected, "element {at} of {own:?} by {scale:?}");
    }
}

pub fn svdf_sums(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let width = if kind == Kind::SvdfSums { 1 } else { 2 };
    let [batch, length, units] = [2, 40, 140].map(|most| random.usize(1..=most));
    let weights = Integers::draw(random, fences, units * length, width);
    let state = Integers::draw(random, fences, batch * units * length, width);
    let (scales, range) = (Scales::new(random, length), random::output_range(random));
    let bias = fences.unfenced(|it| it.buffer(units, || scales.bias(random)));
    let scale = scale(random, if width == 1 { -10 } else { -24 });

    let mut words = Words::new(fences);
    words.extend(words_of(scale).into_iter().chain(bias.iter().copied()));
    words.bytes(weights.0);
    let own = layer(kind, batch, [units * length * width, units], units, range);
    let noise = Integers::draw(random, fences, batch * units, 1);
    for (at, &found) in
        run((random, fences), &own, &words, [state.0, &[], noise.0]).iter().enumerate()
    {
        let sum = state.dot(at * length, (weights, at % units * length), length) as i32;
        let expected = range.narrow(scale.apply(sum.wrapping_add(bias[at % units])));
        assert_eq!(found, expected, "output {at} of {own:?} by {scale:?}");
    }
}

pub fn lstm(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let width = if kind == Kind::Int16Lstm { 2 } else { 1 };
    let [batch, steps, inputs, units] = match random.u8(..8) {
        0 if width == 2 => [1, 2, random.usize(500..1100), random.usize(1..=3)],
        _ => [2, 3, 20, 68].map(|most| random.usize(1..=most)),
    };
    let matrices = [inputs, units].map(|depth| Matrix::draw(random, fences, 4 * units, depth));
    let gate_scales = [[(); 4]; 2].map(|gates| {
        gates.map(|()| match width {
            1 => scale(random, -6),
            _ => Requantization {
                multiplier: random.i32(1 << 14..1 << 15) << 16,
                shift: random.i32(-14..-4),
            },
        })
    });
    let products =
        [-15, -22, if width == 1 { -24 } else { -17 }].map(|least| match random.u8(..12) {
            0 => scale(random, -2),
            _ => Requantization {
                multiplier: random.i32(1 << 30..),
                shift: least + random.i32(0..4),
            },
        });
    let (zero_point, is_time_major) = (i32::from(random::value(random)), random.bool());
    let exponent = if random.bool() { random.i32(-14..-9) } else { random.i32(-30..=0) };
    let limits =
        if random.bool() { [-32768, 32767] } else { [random.i32(-9000..0), random.i32(0..9000)] };

    let mut words = Words::new(fences);
    words.extend([steps as i32, inputs as i32, is_time_major.into()]);
    words.extend(gate_scales.as_flattened().iter().chain(&products).flat_map(|&it| words_of(it)));
    words.extend([zero_point, exponent, limits[0], limits[1]]);
    for (is_head, matrix) in
        [true, false].into_iter().flat_map(|it| matrices.iter().map(move |matrix| (it, matrix)))
    {
        match (kind, is_head) {
            (Kind::CrossedLstm, _) => matrix.cross(&mut words, is_head, |place| {
                let first = place / 128 * 32;
                let count = (units - first).min(32);
                place % 128 / count * units + first + place % 128 % count
            }),
            (_, true) => words
                .extend(matrix.bias.iter().flat_map(|&it| [it, it >> 31].into_iter().take(width))),
            _ => words.bytes(matrix.weights.0),
        }
    }
    let cell_bytes = 2 * batch * units;
    let input = Integers::draw(random, fences, batch * steps * inputs, width);
    let state = Integers::draw(random, fences, cell_bytes + batch * units * width, 1).0;
    let noise = Integers::draw(random, fences, cell_bytes + batch * steps * units * width, 1).0;
    // The cells need an even address, which a fenced buffer of an odd length may not have.
    let [state, noise] = [state, noise].map(|bytes| {
        let mut bytes = bytes.iter().copied();
        &*fences
            .unfenced(|it| it.buffer(bytes.len().next_multiple_of(2), || bytes.next().unwrap_or(0)))
    });
    let bytes = [steps * inputs * width, (2 + steps * width) * units];
    let own = layer(kind, batch, bytes, units, random::output_range(random));
    let output = run((random, fences), &own, &words, [input.0, state, noise]);
    let [(old_cells, first), (new_cells, results)] = [state, output]
        .map(|it| (Integers(&it[..cell_bytes], 2), Integers(&it[cell_bytes..], width)));

    for at in 0..batch * units {
        let (sequence, unit, mut cell) = (at / units, at % units, old_cells.at(at));
        let row = |time: usize| {
            if is_time_major { time * batch + sequence } else { sequence * steps + time }
        };
        for time in 0..steps {
            let last = if time == 0 {
                (first, sequence * units)
            } else {
                (results, row(time - 1) * units)
            };
            let gate = |gate: usize| {
                let term = |source: usize, (values, start)| {
                    let (sum, scale) = (
                        matrices[source].sum(gate * units + unit, values, start),
                        gate_scales[source][gate],
                    );
                    short(if width == 1 { scale.apply(sum as i32) } else { scale.apply_once(sum) })
                };
                let position = 3 * short(term(0, (input, row(time) * inputs)) + term(1, last));
                if gate == 2 { tanh_at(position) } else { logistic_at(position) }
            };
            let scaled = |index: usize, product: i32| short(products[index].apply(product));
            cell = (scaled(0, gate(1) * cell) + scaled(1, gate(0) * gate(2)))
                .clamp(limits[0], limits[1]);
            let position = ((i64::from(3 * cell) << (exponent + 42)) + (1 << 29)) >> 30;
            let value = scaled(2, gate(3) * tanh_at(position as i32)) + zero_point;
            let expected = if width == 1 { value.clamp(-128, 127) } else { short(value) };
            assert_eq!(
                results.at(row(time) * units + unit),
                expected,
                "unit {at}, step {time} of {own:?}"
            );
        }
        assert_eq!(new_cells.at(at), cell, "cell {at} of {own:?}");
    }
}

pub fn float_lstm(random: &mut Rng, fences: &mut Fences) {
    let [steps, inputs, units] = [3, 21, 14].map(|most| random.usize(1..=most));
    let mut floats =
        |count: usize| &*fences.unfenced(|it| it.buffer(count, || random.f32() * 2.0 - 1.0));
    let (input, state, bias) = (floats(steps * inputs), floats(2 * units), floats(4 * units));
    let (weights, noise) =
        ([floats(4 * units * inputs), floats(4 * units * units)], floats(units + steps * units));
    let clip = [0.0, 0.5f32][random.usize(..2)];

    let mut words = Words::new(fences);
    words.extend([steps as i32, inputs as i32, 0]);
    words.extend(
        [&[clip], bias, weights[0], weights[1]].into_iter().flatten().map(|&it| bytemuck::cast(it)),
    );
    let own =
        layer(Kind::FloatLstm, 1, [input.len(), noise.len()], units, random::output_range(random));
    let output: &[f32] =
        cast_slice(run((random, fences), &own, &words, [input, state, noise].map(cast_slice)));
    let (cells, results) = output.split_at(units);
    for unit in 0..units {
        let mut cell = state[unit];
        for time in 0..steps {
            let last =
                if time == 0 { &state[units..] } else { &results[(time - 1) * units..][..units] };
            let sum = |source: usize, values: &[f32], gate: usize, start: f32| {
                let own = weights[source][4 * unit * values.len() + gate..].iter().step_by(4);
                values.iter().zip(own).fold(start, |sum, (value, weight)| sum + weight * value)
            };
            let row = &input[time * inputs..][..inputs];
            let gate = |gate: usize| sum(1, last, gate, sum(0, row, gate, bias[4 * unit + gate]));
            let logistic = |at: usize| nn::logistic(gate(at));
            cell = logistic(1) * cell + logistic(0) * nn::tanh(gate(2));
            cell = if clip > 0.0 { cell.clamp(-clip, clip) } else { cell };
            assert_eq!(
                results[time * units + unit],
                logistic(3) * nn::tanh(cell),
                "unit {unit} of {own:?}"
            );
        }
        assert_eq!(cells[unit], cell, "cell {unit} of {own:?}");
    }
}
