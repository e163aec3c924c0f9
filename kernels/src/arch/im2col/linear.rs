//! The linear layer, a row at a time and with no scratch.

use super::{SUMS, micro};
use crate::arch::rescale::{self, Rescale};
use crate::quantized::{Linear, LinearJob};

/// Requantizes `sums` into `output`.
#[inline(never)]
fn finish(layer: &Linear, sums: &[i32], output: &mut [i8]) {
    let pairs = output.iter_mut().zip(sums);
    match Rescale::new(layer.requantization, layer.output.zero_point) {
        Some(rescale) => pairs.for_each(|(output, &sum)| *output = rescale.apply(sum)),
        None => pairs.for_each(|(output, &sum)| {
            *output = rescale::requantize(sum, layer.requantization, layer.output);
        }),
    }
}

fn row(layer: &Linear, input: &[i8], output: &mut [i8]) -> Option<()> {
    // The weights' zero point adds the same to every sum.
    let mut shared = 0i32;
    if layer.weight_offset != 0 {
        let term = |&value: &i8| (i32::from(value) + layer.input_offset) * layer.weight_offset;
        shared = input.iter().map(term).fold(0, i32::wrapping_add);
    }
    let mut sums = [0; SUMS];
    let mut first = 0;
    while first < layer.outputs {
        let weights = layer.weights.get(first * layer.inputs..)?;
        let zero_point = layer.input_offset.wrapping_neg() as i8;
        micro::dot(input, zero_point, weights, layer.outputs - first, &mut sums)?;
        let bias = layer.bias.and_then(|bias| bias.get(first..)).unwrap_or(&[0; SUMS]);
        for (sum, bias) in sums.iter_mut().zip(bias) {
            *sum = sum.wrapping_add(*bias).wrapping_add(shared);
        }
        finish(layer, &sums, output.get_mut(first..)?);
        first += SUMS;
    }
    Some(())
}

pub(crate) fn linear(job: &mut LinearJob) {
    let layer @ &Linear { inputs, outputs, .. } = job.layer;
    let done = (0..job.rows).try_for_each(|index| {
        let input = job.input.get(index * inputs..)?.get(..inputs)?;
        row(layer, input, job.output.get_mut(index * outputs..)?.get_mut(..outputs)?)
    });
    debug_assert!(done.is_some());
    rescale::clamp(job.output, layer.output);
}
