//! One row of input at a time, with no scratch: the linear layer, and a convolution's odd pixels.

use core::slice;

use super::{SUMS, Tile, micro};
use crate::arch::requantizer::{self, Requantizer};
use crate::layer::{Linear, LinearJob, Requantization};
use crate::{Error, Result};

#[inline(never)]
fn finish(requantizer: Requantizer, sums: &[i32; SUMS], bias: &[i32], output: &mut [i8]) {
    for ((output, &sum), &bias) in output.iter_mut().zip(sums).zip(bias) {
        *output = requantizer.apply(sum.wrapping_add(bias));
    }
}

impl Tile<'_> {
    /// Computes one output for each channel from `input`, with `shared` added to every sum.
    #[inline(never)]
    pub(super) fn multiply_one(&self, input: &[i8], shared: i32, output: &mut [i8]) -> Option<()> {
        let (mut sums, mut first) = ([0; SUMS], 0);
        let common = match (self.multipliers, self.shifts) {
            (&[multiplier], &[shift]) => Some(Requantization { multiplier, shift }),
            _ => None,
        };
        while first < self.channels {
            let (weights, count) = (self.weights.get(first * self.depth..)?, self.channels - first);
            micro::dot(input, self.zero_point, weights, count, shared, &mut sums)?;
            let bias = self.bias.map_or(Some(&[0; SUMS][..]), |bias| bias.get(first..))?;
            let output = output.get_mut(first..self.channels)?;
            if let Some(requantizer) =
                common.and_then(|it| Requantizer::new(it, self.output.zero_point))
            {
                finish(requantizer, &sums, bias, output);
            } else {
                for (at, output) in output.iter_mut().take(SUMS).enumerate() {
                    let channel = if common.is_some() { 0 } else { first + at };
                    let (&multiplier, &shift) =
                        (self.multipliers.get(channel)?, self.shifts.get(channel)?);
                    let sum = sums.get(at)?.wrapping_add(*bias.get(at)?);
                    *output = requantizer::requantize(
                        sum,
                        Requantization { multiplier, shift },
                        self.output,
                    );
                }
            }
            first += SUMS;
        }
        Some(())
    }
}

#[inline(never)]
pub(in crate::arch) fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
    let mut weights = weights;
    let (blocks, rest) = sums.as_chunks_mut::<SUMS>();
    for block in blocks {
        micro::dot(input, 0, weights, SUMS, 0, block)?;
        weights = weights.get(SUMS.checked_mul(input.len())?..)?;
    }
    if !rest.is_empty() {
        let mut block = [0; SUMS];
        micro::dot(input, 0, weights, rest.len(), 0, &mut block)?;
        rest.iter_mut().zip(&block).for_each(|(to, &from)| *to = from);
    }
    Some(())
}

pub(in crate::arch) fn linear(job: &mut LinearJob) -> Result<()> {
    let (layer @ &Linear { inputs, outputs, input_offset, weight_offset, .. }, rows, input) =
        job.parts();
    let (output, _) = job.buffers();
    let tile = Tile {
        weights: layer.weights,
        depth: inputs,
        channels: outputs,
        bias: layer.bias,
        multipliers: slice::from_ref(&layer.requantization.multiplier),
        shifts: slice::from_ref(&layer.requantization.shift),
        zero_point: -input_offset as i8,
        output: layer.output,
    };
    let done = (0..rows).try_for_each(|row| {
        let input = input.get(row * inputs..)?.get(..inputs)?;
        // The weights' zero point adds the same to every sum.
        let terms = input.iter().take_while(|_| weight_offset != 0);
        let terms = terms.map(|&value| (i32::from(value) + input_offset) * weight_offset);
        let shared = terms.fold(0, i32::wrapping_add);
        tile.multiply_one(input, shared, output.get_mut(row * outputs..)?)
    });
    requantizer::clamp(output, layer.output);
    done.ok_or(Error::ShapeMismatch)
}
