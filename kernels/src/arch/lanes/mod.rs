//! The inner loops of pooling and of the elementwise int8 kernels, for cores with no vector unit.
//!
//! Each stops at the end of its shortest slice.

mod pool;

pub(crate) use pool::{average, maximum};

use crate::quantized::{Extremum, Multiply, Quantization};

pub(crate) fn multiply(product: &Multiply, left: &[i8], right: &[i8], output: &mut [i8]) {
    let &Multiply { left_zero_point, right_zero_point, requantization, output_zero_point } =
        product;
    let (multiplier, shift) = (requantization.multiplier, -requantization.shift);
    let zero_point = i32::from(output_zero_point);
    let products = left.iter().zip(right).map(|(&left, &right)| {
        (i32::from(left) - i32::from(left_zero_point))
            * (i32::from(right) - i32::from(right_zero_point))
    });
    if !(1..=23).contains(&shift) {
        for (slot, product) in output.iter_mut().zip(products) {
            *slot = requantization.apply(product).wrapping_add(zero_point).clamp(-128, 127) as i8;
        }
        return;
    }
    // A product has 17 bits, so it can be doubled, and the zero point fits above the rounding.
    let rounding = (2 * zero_point + 1) << (shift - 1);
    for (slot, product) in output.iter_mut().zip(products) {
        let high = ((i64::from(product << 1) * i64::from(multiplier) + (1 << 31)) >> 32) as i32;
        *slot = ((high + (high >> 31) + rounding) >> shift).clamp(-128, 127) as i8;
    }
}

/// `right` is as long as `output`, or one value for all of it.
pub(crate) fn extremum(kind: Extremum, left: &[i8], right: &[i8], output: &mut [i8]) {
    let pairs = output.iter_mut().zip(left);
    match (kind, right) {
        (Extremum::Minimum, &[limit]) => pairs.for_each(|(slot, &a)| *slot = a.min(limit)),
        (Extremum::Maximum, &[limit]) => pairs.for_each(|(slot, &a)| *slot = a.max(limit)),
        (Extremum::Minimum, _) => pairs.zip(right).for_each(|((slot, &a), &b)| *slot = a.min(b)),
        (Extremum::Maximum, _) => pairs.zip(right).for_each(|((slot, &a), &b)| *slot = a.max(b)),
    }
}

pub(crate) fn look_up(table: &[i8; 256], input: &[i8], output: &mut [i8]) {
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = table[(isize::from(value) + 128) as usize];
    }
}

pub(crate) fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = to.round(value * inverse_scale) as i8;
    }
}

pub(crate) fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
    for (slot, &value) in output.iter_mut().zip(input) {
        *slot = (i32::from(value) - zero_point) as f32 * scale;
    }
}

/// Fills `output` with every `stride`th element of `input`.
pub(crate) fn gather(input: &[i8], stride: usize, output: &mut [i8]) {
    crate::index::gather_run(input, 0, stride as isize, output, |value| value);
}

/// Copies each `length` elements of `input` to `output`, where they begin `step` apart.
pub(crate) fn spread(input: &[i8], length: usize, step: usize, output: &mut [i8]) {
    // A column at a time: the pieces are a few bytes, too short to pay for a call to `memcpy`.
    for first in 0..length {
        let (mut from, mut to) = (first, first);
        while let (Some(&value), Some(slot)) = (input.get(from), output.get_mut(to)) {
            *slot = value;
            (from, to) = (from + length, to.saturating_add(step));
        }
    }
}
