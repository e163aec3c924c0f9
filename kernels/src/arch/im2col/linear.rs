//! One row of input at a time, with no scratch: the linear layer, and a convolution's odd pixels.

use core::slice;

use super::{SUMS, Tile, micro};
use crate::arch::rescale::{self, Rescale};
use crate::quantized::{Linear, LinearJob, Requantization};

#[inline(never)]
fn finish(rescale: Rescale, sums: &[i32; SUMS], bias: &[i32], output: &mut [i8]) {
    for ((output, &sum), &bias) in output.iter_mut().zip(sums).zip(bias) {
        *output = rescale.apply(sum.wrapping_add(bias));
    }
}

impl Tile<'_> {
    /// Computes one output for each channel from `input`, with `shared` added to every sum.
    #[inline(never)]
    pub(super) fn multiply_one(
        &self,
        input: &[i8],
        zero_point: i8,
        shared: i32,
        output: &mut [i8],
    ) -> Option<()> {
        let (mut sums, mut first) = ([0; SUMS], 0);
        let common = match (self.multipliers, self.shifts) {
            (&[multiplier], &[shift]) => Some(Requantization { multiplier, shift }),
            _ => None,
        };
        while first < self.channels {
            let (weights, count) = (self.weights.get(first * self.depth..)?, self.channels - first);
            micro::dot(input, zero_point, weights, count, shared, &mut sums)?;
            let bias = self.bias.map_or(Some(&[0; SUMS][..]), |bias| bias.get(first..))?;
            let output = output.get_mut(first..self.channels)?;
            if let Some(rescale) = common.and_then(|it| Rescale::new(it, self.output.zero_point)) {
                finish(rescale, &sums, bias, output);
            } else {
                for (at, output) in output.iter_mut().take(SUMS).enumerate() {
                    let channel = if common.is_some() { 0 } else { first + at };
                    let (&multiplier, &shift) =
                        (self.multipliers.get(channel)?, self.shifts.get(channel)?);
                    let sum = sums.get(at)?.wrapping_add(*bias.get(at)?);
                    *output =
                        rescale::requantize(sum, Requantization { multiplier, shift }, self.output);
                }
            }
            first += SUMS;
        }
        Some(())
    }
}

pub(crate) fn linear(job: &mut LinearJob) {
    let layer @ &Linear { inputs, outputs, input_offset, weight_offset, .. } = job.layer;
    let tile = Tile {
        weights: layer.weights,
        depth: inputs,
        channels: outputs,
        bias: layer.bias,
        multipliers: slice::from_ref(&layer.requantization.multiplier),
        shifts: slice::from_ref(&layer.requantization.shift),
        output: layer.output,
    };
    let done = (0..job.rows).try_for_each(|row| {
        let input = job.input.get(row * inputs..)?.get(..inputs)?;
        // The weights' zero point adds the same to every sum.
        let terms = input.iter().take_while(|_| weight_offset != 0);
        let terms = terms.map(|&value| (i32::from(value) + input_offset) * weight_offset);
        let (shared, zero_point) = (terms.fold(0, i32::wrapping_add), -input_offset as i8);
        tile.multiply_one(input, zero_point, shared, job.output.get_mut(row * outputs..)?)
    });
    debug_assert!(done.is_some());
    rescale::clamp(job.output, layer.output);
}
