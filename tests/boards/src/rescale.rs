//! The layer that rescales integers.

use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::Rescaling;

use crate::chain::{pointwise, record, run};
use crate::fence::Fences;
use crate::random::{self, Scales};
use crate::words::Words;

/// A little-endian integer of any width.
fn value(bytes: &[i8]) -> i32 {
    let (&high, low) = bytes.split_last().unwrap();
    low.iter().rfold(high.into(), |value, &byte| value << 8 | i32::from(byte as u8))
}

pub fn requantize(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    // Narrowing to int8 has the tuned loops.
    let (from, to) = (random.usize(..3), random.usize(..6).saturating_sub(3));
    let (rows, channels) = (random.usize(1..=3), random.usize(1..=100));
    let input =
        fences.unfenced(|it| it.buffer((rows * channels) << from, || random::value(random)));
    let (mut requantization, headroom) =
        (Scales::new(random, 1).requantization(random), random.u32(..=16));
    requantization.shift = (requantization.shift + random.i32(-14..=8)).clamp(-31, 31);
    let input_zero_point =
        [0, -32768, random::value(random).into(), random.i32(..)][random.usize(..4)];
    let output_zero_point = random::value(random).into();
    let by = Rescaling { input_zero_point, headroom, requantization, output_zero_point };

    let mut words = Words::new(fences);
    words.extend([
        input_zero_point,
        headroom as i32,
        requantization.multiplier,
        requantization.shift,
        output_zero_point,
    ]);
    let own = record(kind, [rows, 1].map(pointwise), [channels; 2], random::output_range(random));
    let own = LayerRecord { detail: (from + 4 * to) as i32, ..own };
    let (output, most) = (run((random, fences), &own, &words, input), i32::MAX >> (32 - (8 << to)));
    for (input, found) in input.chunks(1 << from).zip(output.chunks(1 << to)) {
        assert_eq!(value(found), by.apply(value(input)).clamp(!most, most), "{input:?} by {by:?}");
    }
}
