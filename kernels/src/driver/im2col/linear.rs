//! The linear layer: one row of input at a time, with no scratch.

use core::slice;

use super::micro;
use crate::Result;
use crate::arch::clamp;
use crate::arguments::im2col::Tile;
use crate::layer::{Linear, LinearJob};

pub(crate) fn linear(job: &mut LinearJob) -> Result<()> {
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
    for row in 0..rows {
        // SAFETY: the job has so many rows of input and of output.
        unsafe {
            let input = input.get_unchecked(row * inputs..).get_unchecked(..inputs);
            // The weights' zero point adds the same to every sum.
            let terms = input.iter().take_while(|_| weight_offset != 0);
            let terms = terms.map(|&value| (i32::from(value) + input_offset) * weight_offset);
            let shared = terms.fold(0, i32::wrapping_add);
            micro::multiply_one(
                &tile,
                input.as_ptr(),
                shared,
                output.as_mut_ptr().add(row * outputs),
            );
        }
    }
    clamp(output, layer.output);
    Ok(())
}
