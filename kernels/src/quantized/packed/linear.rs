//! The fully connected layer, four outputs at a time.

use super::scale::{Scale, Sums};
use super::{Reader, Sink, elements, pair, write_sizes};
use crate::quantized::convolution::words;
use crate::quantized::requantize::zero_point_of;
use crate::quantized::{Linear, OutputRange};
use crate::{Error, Isa, Result};

/// The outputs of a block.
const LANES: usize = 4;

/// In words: the lengths of an input row and of an output row, the output's zero point, minimum and
/// maximum, and the scale. Then come blocks of four outputs: their biases, and their weights word by
/// word in turn. Rows are padded with zeros to whole blocks and to a multiple of four inputs.
#[derive(Clone, Copy)]
pub struct PackedLinear<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    range: OutputRange,
    scale: Scale,
    blocks: &'a [i32],
}

/// The words of weights that an output has.
fn steps(inputs: usize) -> usize {
    2 * inputs.div_ceil(4)
}

impl<'a> PackedLinear<'a> {
    /// Writes `layer`. `None` means that it cannot be packed, because of a scale that exporters do
    /// not write or arguments that do not fit: drop what was written.
    pub fn pack(layer: &Linear, sink: Sink) -> Option<()> {
        let &Linear { inputs, outputs, weights, bias, output: range, .. } = layer;
        zero_point_of(layer.input_offset).and(zero_point_of(layer.weight_offset)).ok()?;
        let complete = !weights.is_empty() && Some(weights.len()) == inputs.checked_mul(outputs);
        (complete && bias.is_none_or(|bias| bias.len() == outputs)).then_some(())?;
        let weight = |output: usize, input: usize| match output < outputs && input < inputs {
            true => i32::from(weights[output * inputs + input]) + layer.weight_offset,
            false => 0,
        };
        let constants = |output: usize| {
            let bias = bias.and_then(|bias| bias.get(output)).map_or(0, |&bias| bias);
            let sums =
                Sums::new(bias, layer.input_offset, (0..inputs).map(|at| weight(output, at)));
            sums.scaled(layer.requantization, range.zero_point)
        };
        write_sizes(sink, &[inputs, outputs])?;
        let limits = [range.zero_point, range.min, range.max].map(i32::from);
        limits.into_iter().chain(constants(0)?.1.0).for_each(&mut *sink);
        for first in (0..outputs).step_by(LANES) {
            for output in first..first + LANES {
                sink(constants(output)?.0);
            }
            for inputs in (0..steps(inputs)).map(|step| elements(step, true)) {
                (first..first + LANES)
                    .for_each(|output| sink(pair(inputs.map(|at| weight(output, at)))));
            }
        }
        Some(())
    }

    /// Reads and checks the words.
    #[inline]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let mut reader = Reader(words);
        let ([inputs, outputs], [zero_point, min, max]) = (reader.sizes()?, reader.words()?);
        let (range, scale) = (OutputRange::new(zero_point, min, max)?, Scale(reader.words()?));
        let block = (steps(inputs) + 1).saturating_mul(LANES);
        let complete = reader.0.len() == block.saturating_mul(outputs.div_ceil(LANES));
        Error::ShapeMismatch.unless(complete && inputs != 0 && outputs != 0)?;
        Ok(Self { inputs, outputs, range, scale, blocks: reader.0 })
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`.
    pub fn scratch_bytes(&self, isa: Isa) -> usize {
        if isa == Isa::Dsp { 4 * steps(self.inputs) } else { 0 }
    }

    #[cfg(not(arm_dsp))]
    fn row(&self, input: &[i8], output: &mut [i8], _: &mut [i32]) -> Option<()> {
        let element = |at: usize| input.get(at).copied().unwrap_or(0);
        let (mut words, _) = self.blocks.as_chunks::<LANES>();
        for output in output.chunks_mut(LANES) {
            let (&(mut sums), weights) = words.split_off(..=steps(self.inputs))?.split_first()?;
            for (step, weights) in weights.iter().enumerate() {
                let [low, high] = elements(step, true);
                for (sum, &weights) in sums.iter_mut().zip(weights) {
                    *sum = super::multiply_pair(*sum, weights, [element(low), element(high)]);
                }
            }
            output.iter_mut().zip(sums).for_each(|(output, sum)| *output = self.scale.apply(sum));
        }
        Some(())
    }

    #[cfg(arm_dsp)]
    #[inline(always)]
    fn row(&self, input: &[i8], output: &mut [i8], scratch: &mut [i32]) -> Option<()> {
        crate::arch::dsp::packed::multiply_row(self.blocks, self.scale.0, input, output, scratch)
    }

    /// Applies the layer to each row of `input`. `scratch` is aligned to 4.
    pub fn run(&self, mut input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let (scratch, mut rest) = (words(scratch, self.scratch_bytes(Isa::NATIVE))?, &mut *output);
        while !rest.is_empty() {
            let row = input.split_off(..self.inputs).ok_or(Error::ShapeMismatch)?;
            let result = rest.split_off_mut(..self.outputs).ok_or(Error::OutputShape)?;
            self.row(row, result, scratch).ok_or(Error::ShapeMismatch)?;
        }
        super::clamp(output, self.range);
        Error::OutputShape.unless(input.is_empty())
    }
}
