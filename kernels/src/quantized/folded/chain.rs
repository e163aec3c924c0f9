//! Several linear layers in one call, with the rows between them in scratch.

use super::{fold, pack, size, take, take_bytes};
use crate::quantized::convolution::words;
use crate::quantized::{Linear, LinearJob, OutputRange, Requantization};
use crate::{Error, Isa, Result, arch};

/// Linear layers that each take the output of the one before.
///
/// In words: the length of an input row, of an output row, and of the longest row between two
/// layers. Then for each layer its number of outputs, multiplier, shift, weight offset, and its
/// output's zero point, minimum and maximum; its folded biases; and its weights, padded to a word.
#[derive(Clone, Copy)]
pub struct LinearChain<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    widest: usize,
    layers: &'a [i32],
}

impl<'a> LinearChain<'a> {
    /// The words of these layers.
    pub fn write(layers: &[Linear]) -> impl Iterator<Item = i32> {
        let ends =
            [layers.first().map(|layer| layer.inputs), layers.last().map(|layer| layer.outputs)];
        let widest = layers.iter().skip(1).map(|layer| layer.inputs).max();
        let header = ends.into_iter().chain([widest]).map(|size| size.unwrap_or(0) as i32);
        header.chain(layers.iter().flat_map(|layer| {
            let Linear { outputs, weights, requantization: scale, output, weight_offset, .. } =
                *layer;
            let range = output.to_array().map(i32::from);
            let folded = fold(weights, outputs, layer.bias, [layer.input_offset, weight_offset]);
            let header = [outputs as i32, scale.multiplier, scale.shift, weight_offset];
            header.into_iter().chain(range).chain(folded).chain(pack(weights))
        }))
    }

    /// Reads the lengths of the rows. The layers are checked as they are used.
    #[inline]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let (header, layers) = words.split_first_chunk::<3>().ok_or(Error::ShapeMismatch)?;
        let [inputs, outputs, widest] = [size(header[0]), size(header[1]), size(header[2])];
        // Every element of a row has a weight.
        Error::ShapeMismatch.unless(inputs != 0 && widest / 4 < layers.len())?;
        Ok(Self { inputs, outputs, widest, layers })
    }

    /// Takes the first layer off the chain.
    #[inline(always)]
    fn pop(&mut self) -> Result<Linear<'a>> {
        let (&[outputs, multiplier, shift, weight_offset, zero_point, min, max], mut rest) =
            self.layers.split_first_chunk().ok_or(Error::ShapeMismatch)?;
        let (inputs, outputs) = (self.inputs, size(outputs));
        let bias = take(&mut rest, outputs)?;
        let weights = take_bytes(&mut rest, inputs.saturating_mul(outputs))?;
        Error::InvalidQuantization
            .unless((-31..=31).contains(&shift) && (-127..=128).contains(&weight_offset))?;
        (self.inputs, self.layers) = (outputs, rest);
        Ok(Linear {
            inputs,
            outputs,
            weights,
            bias: Some(bias),
            input_offset: 0,
            weight_offset,
            requantization: Requantization { multiplier, shift },
            output: OutputRange::new(zero_point, min, max)?,
        })
    }

    /// The multiply-accumulates of one row.
    pub fn macs(mut self) -> usize {
        core::iter::from_fn(|| self.pop().ok()).map(|layer| layer.weights.len()).sum()
    }

    /// The bytes of each of the two buffers between layers.
    fn buffer_bytes(&self, rows: usize) -> usize {
        rows.saturating_mul(self.widest).saturating_add(3) & !3
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa` for up to `rows` rows.
    pub fn scratch_bytes(mut self, rows: usize, isa: Isa) -> Result<usize> {
        let mut most = 0;
        while !self.layers.is_empty() {
            let layer = self.pop()?;
            most = most.max(Linear::scratch_bytes(rows, layer.inputs, layer.outputs, isa));
        }
        Ok(self.buffer_bytes(rows).saturating_mul(2).saturating_add(most))
    }

    /// Applies the layers to each row of `input`. `scratch` is aligned to 4.
    pub fn run(mut self, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let rows = input.len().checked_div(self.inputs).unwrap_or(0);
        Error::ShapeMismatch.unless(rows * self.inputs == input.len())?;
        Error::OutputShape.unless(output.len() == rows.saturating_mul(self.outputs))?;
        let (size, short) = (self.buffer_bytes(rows), Error::ScratchTooSmall);
        let (buffers, scratch) =
            scratch.split_at_mut_checked(size.saturating_mul(2)).ok_or(short)?;
        let (mut from, mut to) =
            bytemuck::must_cast_slice_mut(buffers).split_at_mut_checked(size).ok_or(short)?;
        let scratch = words(scratch, scratch.len() & !3)?;
        let mut first = Some(input);
        while rows > 0 && !self.layers.is_empty() {
            let layer = self.pop()?;
            let input = first.take().or(from.get(..rows.wrapping_mul(layer.inputs)));
            let output = match self.layers {
                [] => Some(&mut *output).filter(|_| layer.outputs == self.outputs),
                _ => to.get_mut(..rows.saturating_mul(layer.outputs)),
            };
            let (Some(input), Some(output)) = (input, output) else {
                return Err(Error::ShapeMismatch);
            };
            let needed = Linear::scratch_bytes(rows, layer.inputs, layer.outputs, Isa::NATIVE);
            short.unless(needed <= size_of_val(scratch))?;
            arch::native::linear(&mut LinearJob { layer: &layer, rows, input, output, scratch });
            (from, to) = (to, from);
        }
        Error::ShapeMismatch.unless(rows == 0 || first.is_none())
    }
}
