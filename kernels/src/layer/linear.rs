//! The fully connected layer.

use super::{OutputRange, Requantization, product};
use crate::{Error, Result};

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

/// A linear layer with some rows of input and of output.
///
/// Holding one proves that the weights, the bias, the input and the output have exactly the lengths
/// that the layer and the number of rows imply, that none is empty, and that both offsets are the
/// negatives of int8 values. It proves nothing of the scratch, which each loop measures itself.
pub(crate) struct LinearJob<'a> {
    layer: &'a Linear<'a>,
    rows: usize,
    input: &'a [i8],
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> LinearJob<'a> {
    /// `None` if there is nothing to compute.
    #[inline(always)]
    pub fn new(
        layer: &'a Linear<'a>,
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Option<Self>> {
        let &Linear { inputs, outputs, .. } = layer;
        let rows = input.len().checked_div(inputs).ok_or(Error::ShapeMismatch)?;
        Error::ShapeMismatch.unless(
            rows * inputs == input.len()
                && layer.weights.len() == product(inputs, outputs)?
                && layer.bias.is_none_or(|bias| bias.len() == outputs),
        )?;
        Error::OutputShape.unless(output.len() == product(rows, outputs)?)?;
        let is_offset = |offset| (-127..=128).contains(offset);
        Error::InvalidQuantization
            .unless(is_offset(&layer.input_offset) && is_offset(&layer.weight_offset))?;
        Ok((!output.is_empty()).then_some(Self { layer, rows, input, output, scratch }))
    }

    /// The layer, the number of rows, and the input.
    #[inline(always)]
    pub fn parts(&self) -> (&'a Linear<'a>, usize, &'a [i8]) {
        (self.layer, self.rows, self.input)
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}
