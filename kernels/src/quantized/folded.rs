//! Layers whose constants are worked out ahead of time and stored as 32-bit words.
//!
//! The effect of the input's zero point is folded into the bias, which Helium's kernels otherwise
//! compute on every call. The words are untrusted: sizes and quantization are checked as they are
//! read, and a wrong folded bias only makes a wrong number. Their layout is a stored format.

use bytemuck::{Pod, Zeroable};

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

/// `bytes` as words, the last filled with zeros.
fn pack(bytes: &[i8]) -> impl Iterator<Item = i32> {
    let word =
        |bytes: &[i8]| bytes.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte as u8));
    bytes.chunks(4).map(word)
}

/// Takes the words that [`pack`] made of `count` bytes, which are not none.
#[inline(always)]
fn take_bytes<'a>(words: &mut &'a [i32], count: usize) -> Result<&'a [i8]> {
    let bytes = bytemuck::must_cast_slice(take(words, count.div_ceil(4))?);
    bytes.get(..count).filter(|_| count != 0).ok_or(Error::ShapeMismatch)
}

/// A negative word becomes a size that nothing has.
#[inline(always)]
fn size(word: i32) -> usize {
    word as u32 as usize
}

/// The start of a [`FoldedConvolution`]'s words. Pairs are for the rows and the columns.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    /// Not zero if images are contiguous NHWC tensors, and not PyTorch's channels-last ones.
    nhwc: i32,
    /// The sizes of the weights: `[O, H, W, I / groups]`, or `[1, H, W, O]` if it is depthwise.
    sizes: [i32; 4],
    stride: [i32; 2],
    dilation: [i32; 2],
    before: [i32; 2],
    after: [i32; 2],
    input_offset: i32,
    /// The output's zero point, minimum and maximum.
    output: [i32; 3],
}

/// All of a convolution but the size of its image.
///
/// In words: a header; for each output channel a bias, then multipliers, shifts and, unless it is
/// depthwise, folded biases; and the weights.
pub struct FoldedConvolution<'a, const DEPTHWISE: bool> {
    header: &'a Header,
    filter: Filter<'a>,
    /// Empty if it is depthwise.
    folded: &'a [i32],
}

impl<'a, const DEPTHWISE: bool> FoldedConvolution<'a, DEPTHWISE> {
    /// The words of a layer whose weights have these `sizes`. `geometry` is the stride, the dilation
    /// and the padding before and after, each for the rows and the columns.
    pub fn write(
        nhwc: bool,
        sizes: [i32; 4],
        geometry: [i32; 8],
        filter: &Filter,
    ) -> impl Iterator<Item = i32> {
        let Filter { weights, bias, multipliers, shifts, input_offset, output } = *filter;
        let output = output.to_array().map(i32::from);
        let [stride, dilation, before, after] = bytemuck::must_cast(geometry);
        let header = Header {
            nhwc: nhwc.into(),
            sizes,
            stride,
            dilation,
            before,
            after,
            input_offset,
            output,
        };
        let header: [i32; size_of::<Header>() / 4] = bytemuck::must_cast(header);
        let own =
            (0..shifts.len()).map(move |at| bias.and_then(|bias| bias.get(at)).map_or(0, |&b| b));
        let folded =
            fold(if DEPTHWISE { &[] } else { weights }, shifts.len(), bias, [input_offset, 0]);
        let scales = multipliers.iter().chain(shifts).copied();
        header.into_iter().chain(own).chain(scales).chain(folded).chain(pack(weights))
    }

    /// Reads a layer's words.
    #[inline(never)]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let (header, mut words) =
            words.split_first_chunk::<{ size_of::<Header>() / 4 }>().ok_or(Error::ShapeMismatch)?;
        let header: &Header = bytemuck::must_cast_ref(header);
        let (channels, [zero_point, min, max]) =
            (size(header.sizes[if DEPTHWISE { 3 } else { 0 }]), header.output);
        let (bias, multipliers) = (take(&mut words, channels)?, take(&mut words, channels)?);
        let shifts = take(&mut words, channels)?;
        let folded = take(&mut words, if DEPTHWISE { 0 } else { channels })?;
        let count = header.sizes.iter().fold(1, |count, &word| size(word).saturating_mul(count));
        let filter = Filter {
            weights: take_bytes(&mut words, count)?,
            bias: Some(bias),
            multipliers,
            shifts,
            input_offset: header.input_offset,
            output: OutputRange::new(zero_point, min, max)?,
        };
        Error::ShapeMismatch.unless(words.is_empty())?;
        Ok(Self { header, filter, folded })
    }

    /// Whether its images are contiguous NHWC tensors, and not PyTorch's channels-last ones.
    pub fn is_nhwc(&self) -> bool {
        self.header.nhwc != 0
    }

    /// The multiply-accumulates of one output element.
    pub fn depth(&self) -> usize {
        self.filter.weights.len().checked_div(self.filter.shifts.len()).unwrap_or(0)
    }

    /// Its shape on an image of this height, width and channels.
    #[inline(never)]
    pub fn shape(&self, [height, width, input_channels]: [usize; 3]) -> Result<Convolution> {
        let Header { sizes, stride, dilation, before, after, .. } = self.header;
        let axis = |k: usize, input| {
            let padding = [size(before[k]), size(after[k])];
            Axis::new(input, size(sizes[1 + k]), size(stride[k]), size(dilation[k]), padding)
        };
        let group_inputs = size(sizes[if DEPTHWISE { 0 } else { 3 }]);
        let groups = input_channels.checked_div(group_inputs).unwrap_or(0);
        Error::ShapeMismatch.unless(groups != 0 && groups * group_inputs == input_channels)?;
        Ok(Convolution {
            window: Window { rows: axis(0, height)?, columns: axis(1, width)? },
            input_channels,
            output_channels: self.filter.shifts.len(),
            groups,
        })
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`.
    pub fn scratch_bytes(shape: &Convolution, isa: Isa) -> usize {
        if DEPTHWISE { shape.depthwise_scratch_bytes(isa) } else { shape.scratch_bytes(isa) }
    }

    /// As [`convolve`](super::convolve) or [`depthwise`](super::depthwise).
    #[inline(never)]
    pub fn run(
        &self,
        shape: &Convolution,
        input: &[i8],
        output: &mut [i8],
        scratch: &mut [u8],
    ) -> Result<()> {
        if DEPTHWISE {
            return super::depthwise(shape, &self.filter, input, output, scratch);
        } else if Isa::NATIVE != Isa::Helium {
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
    fn a_convolution_equals_the_stock_one_and_survives_any_word() {
        type Folded<'a> = FoldedConvolution<'a, false>;
        let filter = Filter {
            weights: &[1, -2, 3, 4, 5, -6],
            bias: Some(&[100, -50]),
            multipliers: &[1 << 30, 3 << 29],
            shifts: &[-2, -3],
            input_offset: 5,
            output: OutputRange::new(-7, -100, 100).unwrap(),
        };
        let (input, mut scratch) = ([10, -20, 30, 40], [0u32; 2048]);
        let scratch = bytemuck::cast_slice_mut(&mut scratch);
        let rows = Axis::new(1, 1, 1, 1, [0, 0]).unwrap();
        let window = Window { rows, columns: Axis::new(4, 3, 2, 1, [1, 0]).unwrap() };
        let shape = Convolution { window, input_channels: 1, output_channels: 2, groups: 1 };
        let (mut expected, mut output) = ([0; 4], [0; 4]);
        super::super::convolve(&shape, &filter, &input, &mut expected, scratch).unwrap();

        let mut run = |words: &[i32]| {
            let layer = Folded::read(words)?;
            layer.run(&layer.shape([1, 4, 1])?, &input, &mut output, scratch).map(|()| output)
        };
        let words: Vec<_> =
            Folded::write(false, [2, 1, 3, 1], [1, 2, 1, 1, 0, 1, 0, 0], &filter).collect();
        assert_eq!(run(&words), Ok(expected));
        damage(&words, |words| run(words).map(drop));
    }

    /// Every prefix of `words` is refused, and no other value of a word panics.
    fn damage(words: &[i32], mut run: impl FnMut(&[i32]) -> Result<()>) {
        for at in 0..words.len() {
            assert_eq!(run(&words[..at]), Err(Error::ShapeMismatch));
            for word in [0, 1, 5, -1, i32::MIN, i32::MAX] {
                let mut words = words.to_vec();
                words[at] = word;
                let _ = run(&words);
            }
        }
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
        damage(&words, |words| run(words, &input, &mut output));
    }
}
