//! Layers whose constants are worked out ahead of time and stored as 32-bit words.
//!
//! The effect of the input's zero point is folded into the bias, which Helium's kernels otherwise
//! compute on every call. The words are untrusted: sizes and quantization are checked as they are
//! read, and a wrong folded bias only makes a wrong number. Their layout is a stored format.

use super::convolution::words;
use super::{Axis, Convolution, Filter, Linear, LinearJob, OutputRange, Requantization, Window};
use crate::{Error, Isa, Result, arch};

/// Takes the first `count` words.
#[inline(always)]
fn take<'a>(words: &mut &'a [i32], count: usize) -> Result<&'a [i32]> {
    words.split_off(..count).ok_or(Error::ShapeMismatch)
}

/// `bias + input_offset * sum(weight + weight_offset)` for each row of `weights`.
fn fold(
    weights: &[i8],
    rows: usize,
    bias: Option<&[i32]>,
    [input_offset, weight_offset]: [i32; 2],
) -> impl Iterator<Item = i32> {
    let depth = weights.len().checked_div(rows).unwrap_or(0).max(1);
    weights.chunks(depth).enumerate().map(move |(row, weights)| {
        let bias = bias.and_then(|bias| bias.get(row)).copied().unwrap_or(0);
        weights.iter().fold(bias, |sum, &weight| {
            sum.wrapping_add(input_offset.wrapping_mul(weight_offset.wrapping_add(weight.into())))
        })
    })
}

/// All of a convolution but its weights and the size of its image.
///
/// In words: stride and dilation (rows, columns), padding (top, left, bottom, right), the input's
/// offset, the output's zero point, minimum and maximum; then for each output channel a bias, then
/// multipliers, shifts and, unless it is depthwise, folded biases.
pub struct FoldedConvolution<'a> {
    geometry: &'a [i32; 8],
    filter: Filter<'a>,
    /// Empty if it is depthwise.
    folded: &'a [i32],
}

impl<'a> FoldedConvolution<'a> {
    /// The words of a layer with this stride, dilation and padding.
    pub fn write(
        geometry: [i32; 8],
        filter: &Filter,
        depthwise: bool,
    ) -> impl Iterator<Item = i32> {
        let Filter { weights, bias, multipliers, shifts, input_offset, output } = *filter;
        let range = [output.zero_point, output.min, output.max].map(i32::from);
        let own =
            (0..shifts.len()).map(move |at| bias.and_then(|bias| bias.get(at)).map_or(0, |&b| b));
        let folded =
            fold(if depthwise { &[] } else { weights }, shifts.len(), bias, [input_offset, 0]);
        let header = geometry.into_iter().chain([input_offset]).chain(range);
        header.chain(own).chain(multipliers.iter().chain(shifts).copied()).chain(folded)
    }

    /// Reads the words of a layer with so many output channels.
    #[inline]
    pub fn read(
        words: &'a [i32],
        weights: &'a [i8],
        channels: usize,
        depthwise: bool,
    ) -> Result<Self> {
        let (geometry, words) = words.split_first_chunk().ok_or(Error::ShapeMismatch)?;
        let (&[input_offset, zero_point, min, max], mut words) =
            words.split_first_chunk().ok_or(Error::ShapeMismatch)?;
        let filter = Filter {
            weights,
            bias: Some(take(&mut words, channels)?),
            multipliers: take(&mut words, channels)?,
            shifts: take(&mut words, channels)?,
            input_offset,
            output: OutputRange::new(zero_point, min, max)?,
        };
        Error::ShapeMismatch.unless(words.len() == if depthwise { 0 } else { channels })?;
        Ok(Self { geometry, filter, folded: words })
    }

    /// Its travel over an image of this height and width, with a kernel of that.
    #[inline]
    pub fn window(&self, image: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
        // A negative word becomes a size that an axis refuses.
        let word = |at: usize| self.geometry[at] as u32 as usize;
        let axis = |k: usize| {
            Axis::new(image[k], kernel[k], word(k), word(2 + k), [word(4 + k), word(6 + k)])
        };
        Ok(Window { rows: axis(0)?, columns: axis(1)? })
    }

    /// As [`convolve`](super::convolve).
    pub fn convolve(
        &self,
        shape: &Convolution,
        input: &[i8],
        output: &mut [i8],
        scratch: &mut [u8],
    ) -> Result<()> {
        if Isa::NATIVE != Isa::Helium {
            return super::convolve(shape, &self.filter, input, output, scratch);
        }
        // Helium's kernel pads with the job's zero point and folds only the filter's offset.
        let filter = Filter { bias: Some(self.folded), ..self.filter };
        let scratch = words(scratch, shape.scratch_bytes(Isa::NATIVE))?;
        shape.run(&filter, input, output, scratch, |job| {
            let filter = &Filter { input_offset: 0, ..*job.filter };
            let (output, scratch) = (&mut *job.output, &mut *job.scratch);
            arch::native::convolve(&mut super::ConvolutionJob { filter, output, scratch, ..*job });
        })
    }

    /// As [`depthwise`](super::depthwise).
    pub fn depthwise(
        &self,
        shape: &Convolution,
        input: &[i8],
        output: &mut [i8],
        scratch: &mut [u8],
    ) -> Result<()> {
        super::depthwise(shape, &self.filter, input, output, scratch)
    }
}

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
            let range = [output.zero_point, output.min, output.max].map(i32::from);
            let folded = fold(weights, outputs, layer.bias, [layer.input_offset, weight_offset]);
            let weights = weights.chunks(4).map(|bytes| {
                bytes.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte as u8))
            });
            let header = [outputs as i32, scale.multiplier, scale.shift, weight_offset];
            header.into_iter().chain(range).chain(folded).chain(weights)
        }))
    }

    /// Reads the lengths of the rows. The layers are checked as they are used.
    #[inline]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let (header, layers) = words.split_first_chunk::<3>().ok_or(Error::ShapeMismatch)?;
        let [inputs, outputs, widest] = header.map(|size| size as u32 as usize);
        // Every element of a row has a weight.
        Error::ShapeMismatch.unless(inputs != 0 && widest / 4 < layers.len())?;
        Ok(Self { inputs, outputs, widest, layers })
    }

    /// Takes the first layer off the chain.
    #[inline(always)]
    fn pop(&mut self) -> Result<Linear<'a>> {
        let (&[outputs, multiplier, shift, weight_offset, zero_point, min, max], mut rest) =
            self.layers.split_first_chunk().ok_or(Error::ShapeMismatch)?;
        let (inputs, outputs) = (self.inputs, outputs as u32 as usize);
        let (bias, count) = (take(&mut rest, outputs)?, inputs.saturating_mul(outputs));
        let weights = bytemuck::must_cast_slice(take(&mut rest, count.div_ceil(4))?);
        let weights = weights.get(..count).filter(|_| count != 0).ok_or(Error::ShapeMismatch)?;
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
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::linear;
    use super::*;

    fn layer(inputs: usize, weights: &[i8]) -> Linear<'_> {
        Linear {
            inputs,
            outputs: weights.len() / inputs,
            weights,
            bias: None,
            input_offset: 7,
            weight_offset: -2,
            requantization: Requantization { multiplier: 1 << 30, shift: -3 },
            output: OutputRange::new(-7, -100, 100).unwrap(),
        }
    }

    fn run(words: &[i32], input: &[i8], output: &mut [i8]) -> Result<()> {
        let chain = LinearChain::read(words)?;
        let mut scratch = vec![0u32; chain.scratch_bytes(2, Isa::NATIVE)? / 4];
        chain.run(input, output, bytemuck::cast_slice_mut(&mut scratch))
    }

    #[test]
    fn a_chain_equals_its_layers_and_survives_any_word() {
        let layers = [layer(2, &[1, -2, 3, 4, 5, -6]), layer(3, &[9, -8, 7])];
        let (input, mut between, mut expected) = ([10, -20, 30, 40], [0; 6], [0; 2]);
        let mut scratch = [0u32; 64];
        let scratch = bytemuck::cast_slice_mut(&mut scratch);
        linear(&layers[0], &input, &mut between, scratch).unwrap();
        linear(&layers[1], &between, &mut expected, scratch).unwrap();

        let (words, mut output): (Vec<_>, _) = (LinearChain::write(&layers).collect(), [0; 2]);
        run(&words, &input, &mut output).unwrap();
        assert_eq!(output, expected);
        for at in 0..words.len() {
            assert_eq!(run(&words[..at], &input, &mut output), Err(Error::ShapeMismatch));
            for word in [0, 1, 5, -1, i32::MIN, i32::MAX] {
                let mut words = words.clone();
                words[at] = word;
                let _ = run(&words, &input, &mut output);
            }
        }
    }
}
