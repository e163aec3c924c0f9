//! The fully connected layer.

use super::convolution::words;
use super::requantize::zero_point_of;
use super::{OutputRange, Requantization};
use crate::{Error, Isa, Result, arch};

/// `bias + (input + input_offset) * (weights + weight_offset)'`, requantized.
#[derive(Clone, Copy, Debug)]
pub struct Linear<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    /// `[outputs, inputs]`.
    pub weights: &'a [i8],
    /// One for each output. A `kernel_sum` is a bias that goes with an `input_offset` of 0.
    pub bias: Option<&'a [i32]>,
    /// The negative of the input's zero point.
    pub input_offset: i32,
    /// The negative of the weights' zero point.
    pub weight_offset: i32,
    /// The scale of every output.
    pub requantization: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// A layer whose quantization is within its limits, with `rows` rows of input and of output. Every
/// slice has exactly the length that this implies, and none is empty.
pub(crate) struct LinearJob<'a> {
    pub layer: &'a Linear<'a>,
    pub rows: usize,
    pub input: &'a [i8],
    pub output: &'a mut [i8],
    /// At least as long as the size function says.
    #[allow(dead_code, reason = "most instruction sets need none")]
    pub scratch: &'a mut [i32],
}

impl Linear<'_> {
    /// The bytes of scratch that [`linear`] needs on `isa` for up to `rows` rows.
    pub fn scratch_bytes(rows: usize, inputs: usize, outputs: usize, isa: Isa) -> usize {
        arch::scratch::linear(rows, inputs, outputs, isa)
    }
}

/// Applies `layer` to each row of `input`. `scratch` is aligned to 4.
pub fn linear(layer: &Linear, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
    let &Linear { inputs, outputs, .. } = layer;
    let rows = input.len().checked_div(inputs).ok_or(Error::ShapeMismatch)?;
    Error::ShapeMismatch.unless(
        rows * inputs == input.len()
            && layer.weights.len() == inputs.saturating_mul(outputs)
            && layer.bias.is_none_or(|bias| bias.len() == outputs),
    )?;
    Error::OutputShape.unless(output.len() == rows.saturating_mul(outputs))?;
    layer.requantization.check()?;
    zero_point_of(layer.input_offset).and(zero_point_of(layer.weight_offset))?;
    let scratch = words(scratch, Linear::scratch_bytes(rows, inputs, outputs, Isa::NATIVE))?;
    if !output.is_empty() {
        arch::native::linear(&mut LinearJob { layer, rows, input, output, scratch });
    }
    Ok(())
}
