//! The layers that were stored for Helium. Their weights are in the plain order.

use super::reader::Reader;
use crate::layer::{Axis, Convolution, Filter, Linear, Requantization, Window, zero_point_of};
use crate::quantized::linear;
use crate::{Error, Isa, Result};

/// `folded_conv2d.v1` or `folded_depthwise_conv2d.v1`: all of a convolution but its image's size.
///
/// In words: whether it is NHWC; the sizes of the weights; the stride, the dilation, and the padding
/// before and after, each for the rows and the columns; the input's offset; the output's range; the
/// bias, the multipliers and the shifts; unless it is depthwise, the folded bias; and the weights.
pub struct FoldedConvolution<'a> {
    /// Whether its images are contiguous NHWC tensors, and not PyTorch's channels-last ones.
    pub is_nhwc: bool,
    /// With the folded bias, unless it is depthwise.
    pub filter: Filter<'a>,
    /// The kernel, the stride, the dilation, and the padding before and after.
    geometry: [[usize; 2]; 5],
    group_inputs: usize,
}

impl<'a> FoldedConvolution<'a> {
    /// Reads a layer's words.
    pub fn read(words: &'a [i32], is_depthwise: bool) -> Result<Self> {
        let reader = &mut Reader(words);
        let [nhwc, sizes @ ..] = reader.sizes::<5>()?;
        let [first, rows, columns, last] = sizes;
        let geometry =
            [[rows, columns], reader.sizes()?, reader.sizes()?, reader.sizes()?, reader.sizes()?];
        let (channels, group_inputs) = if is_depthwise { (last, first) } else { (first, last) };
        let (input_zero_point, output) = (zero_point_of(reader.words::<1>()?[0])?, reader.range()?);
        let (bias, multipliers, shifts) =
            (reader.take(channels)?, reader.take(channels)?, reader.take(channels)?);
        let filter = Filter {
            bias: Some(if is_depthwise { bias } else { reader.take(channels)? }),
            weights: reader.bytes(sizes.into_iter().fold(1, usize::saturating_mul))?,
            multipliers,
            shifts,
            input_zero_point,
            is_folded: !is_depthwise,
            is_regular: false,
            output,
        };
        Error::ShapeMismatch.unless(reader.0.is_empty())?;
        Ok(Self { is_nhwc: nhwc != 0, filter, geometry, group_inputs })
    }

    /// Its shape on an image of this height, width and channels.
    pub fn shape(&self, [height, width, input_channels]: [usize; 3]) -> Result<Convolution> {
        let axis = |at: usize, input| {
            let [kernel, stride, dilation, before, after] = self.geometry.map(|pair| pair[at]);
            Axis::new(input, kernel, stride, dilation, [before, after])
        };
        let groups = input_channels.checked_div(self.group_inputs).unwrap_or(0);
        Error::ShapeMismatch.unless(groups != 0 && groups * self.group_inputs == input_channels)?;
        let window = Window { rows: axis(0, height)?, columns: axis(1, width)? };
        Ok(Convolution {
            window,
            input_channels,
            output_channels: self.filter.shifts.len(),
            groups,
        })
    }
}

/// `linear_chain.v1`: linear layers that each take the output of the one before.
///
/// In words: the length of an input row, of an output row, and of the longest row between two
/// layers. Then for each layer its number of outputs, multiplier, shift and weight offset, its
/// output's range, its folded bias, and its weights.
#[derive(Clone, Copy)]
pub struct LinearChain<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    widest: usize,
    layers: Reader<'a>,
}

impl<'a> LinearChain<'a> {
    /// Reads the lengths of the rows. The layers are checked as they are used.
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let mut layers = Reader(words);
        let [inputs, outputs, widest] = layers.sizes()?;
        // Every element of a row has a weight.
        Error::ShapeMismatch.unless(inputs != 0 && widest / 4 < layers.0.len())?;
        Ok(Self { inputs, outputs, widest, layers })
    }

    /// Takes the first layer off the chain, unless it has none left.
    pub fn pop(&mut self) -> Result<Option<Linear<'a>>> {
        if self.layers.0.is_empty() {
            return Ok(None);
        }
        let ([outputs], [multiplier, shift, weight_offset]) =
            (self.layers.sizes()?, self.layers.words()?);
        let inputs = core::mem::replace(&mut self.inputs, outputs);
        Ok(Some(Linear {
            output: self.layers.range()?,
            bias: Some(self.layers.take(outputs)?),
            weights: self.layers.bytes(inputs.saturating_mul(outputs))?,
            inputs,
            outputs,
            input_offset: 0,
            weight_offset,
            requantization: Requantization { multiplier, shift },
        }))
    }

    /// The bytes of each of the two buffers between layers.
    fn buffer_bytes(&self, rows: usize) -> usize {
        rows.saturating_mul(self.widest).saturating_add(3) & !3
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa` for up to `rows` rows.
    pub fn scratch_bytes(mut self, rows: usize, isa: Isa) -> Result<usize> {
        let mut most = 0;
        while let Some(layer) = self.pop()? {
            most = most.max(Linear::scratch_bytes(rows, layer.outputs, isa));
        }
        Ok(self.buffer_bytes(rows).saturating_mul(2).saturating_add(most))
    }

    /// Applies the layers to each row of `input`. `scratch` is aligned to 4.
    pub fn run(mut self, input: &[i8], output: &mut [i8], mut scratch: &mut [u8]) -> Result<()> {
        let rows = input.len().checked_div(self.inputs).unwrap_or(0);
        let mut buffer =
            || scratch.split_off_mut(..self.buffer_bytes(rows)).ok_or(Error::ScratchTooSmall);
        let [mut from, mut to] = [buffer()?, buffer()?].map(bytemuck::must_cast_slice_mut);
        let mut first = Some(input);
        while let Some(layer) = self.pop()? {
            let input = first.take().or(from.get(..rows.saturating_mul(layer.inputs)));
            let output = match self.layers.0 {
                [] => Some(&mut *output),
                _ => to.get_mut(..rows.saturating_mul(layer.outputs)),
            };
            let (input, output) = input.zip(output).ok_or(Error::ShapeMismatch)?;
            linear(&layer, input, output, scratch)?;
            (from, to) = (to, from);
        }
        Error::ShapeMismatch.unless(first.is_none())
    }
}
