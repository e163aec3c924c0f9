//! The sum of two tensors.

use bytemuck::cast_slice_mut;
use fastrand::Rng;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::quantized::{self, Add, Addend, Requantization, Source};

use crate::chain::{pointwise, record, run_step, table};
use crate::fence::Fences;
use crate::random::{self, Scales};

/// As exporters write it: the coarser operand is halved, and the second may be subtracted.
fn usual(random: &mut Rng) -> [Requantization; 3] {
    let half = Requantization { multiplier: 1 << 30, shift: 0 };
    let mut scale = |shifts| Requantization {
        multiplier: if random.u8(..4) == 0 { 3 << 29 } else { random.i32(1 << 30..) },
        shift: random.i32(shifts),
    };
    let (finer, output) = (scale(-12..0), scale(-21..-16));
    let mut scales = match random.u8(..5) {
        0 => [half, half, output],
        1 | 2 => [half, finer, output],
        _ => [finer, half, output],
    };
    scales[1].multiplier *= if random.u8(..3) == 0 { -1 } else { 1 };
    scales
}

pub fn add(random: &mut Rng, fences: &mut Fences) {
    let mut scales = usual(random);
    if random.u8(..3) == 0 {
        scales[random.usize(..3)] = Scales::new(random, 1).requantization(random);
    }
    let mut addend = |requantization| Addend { zero_point: random::value(random), requantization };
    let (left, right) = (addend(scales[0]), addend(scales[1]));
    let add = Add { left, right, requantization: scales[2], output: random::output_range(random) };

    let period = random.usize(1..=40);
    let length = period * random.usize(1..=12);
    let lengths = [[length, length], [length, length], [period, length], [length, period]];
    let lengths = lengths[random.usize(..4)];
    let mut operands = lengths.map(|length| &*fences.buffer(length, || random::value(random)));
    let in_place = lengths.map(|own| own == length && random.u8(..3) == 0);
    if in_place == [true, true] {
        operands[1] = operands[0];
    }
    let output = fences.buffer(length, || 0x55);
    let [first, second] = [0, 1].map(|side| match in_place[side] {
        true => {
            output.copy_from_slice(operands[side]);
            Source::InPlace
        }
        false => Source::Slice(operands[side]),
    });
    quantized::add(&add, first, second, output).unwrap();

    for (index, &value) in output.iter().enumerate() {
        let [x, y] = [(left, operands[0]), (right, operands[1])].map(|(addend, values)| {
            let value = i32::from(values[index % values.len()]) - i32::from(addend.zero_point);
            addend.requantization.apply(value << Addend::HEADROOM)
        });
        let expected = add.output.narrow(add.requantization.apply(x.saturating_add(y)));
        assert_eq!(value, expected, "element {index} of {lengths:?}: {add:?}");
    }
}

pub fn fitted(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let (len, range) = (random.usize(1..=70), random::output_range(random));
    let [left_slope, right_slope, intercept] =
        [30, 30, 27].map(|bits| random.i32(-1 << bits..1 << bits) >> random.u32(..4));
    let [left, right] = [(); 2].map(|()| fences.buffer(len, || random::value(random)));
    let (output, constants) = (
        fences.buffer(len, || 0x55i8),
        [0, 0, 0, 0, 0, 0, 0, 0, left_slope, right_slope, intercept],
    );
    let table = table(&record(kind, [1, 1].map(pointwise), [len; 2], range), &(0..1), 0);
    run_step(&table, &constants, [&mut *left, output, right].map(cast_slice_mut)).unwrap();
    let [_, min, max] = range.to_array().map(i64::from);
    for ((&a, &b), &found) in left.iter().zip(&*right).zip(&*output) {
        let rise = |element: i8, slope: i32| (i64::from(element) * i64::from(slope)) >> 8;
        let height = i64::from(intercept) + rise(a, left_slope) + rise(b, right_slope);
        assert_eq!(
            i64::from(found),
            (height >> 20).clamp(min, max),
            "{a} and {b} by {constants:?}"
        );
    }
}
