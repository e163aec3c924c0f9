//! Reads a layer's constants, for the executor and for the optimizer alike.

use crate::chain::format::{Kind, LayerRecord};
use crate::chain::{take, take_one};
use crate::layer::{
    Add, Addend, BlockedFilter, BlockedShape, Convolution, Crossed, Expansion, Filter, Linear,
    Measured, Multiply, PairLayout, PairedWeights, Requantization, Window, product,
};
use crate::quantized::Softmax;
use crate::{Error, Result};

/// The words from a layer's constants on. Each function takes the next of them.
#[derive(Clone)]
pub struct StoredConstants<'a> {
    layer: &'a LayerRecord,
    words: &'a [i32],
    /// The constants of every layer.
    all: &'a [i32],
}

#[inline(always)]
fn zero_point(word: i32) -> Result<i8> {
    word.try_into().or(Err(Error::InvalidQuantization))
}

impl<'a> StoredConstants<'a> {
    #[inline(always)]
    pub(in crate::chain) fn new(layer: &'a LayerRecord, all: &'a [i32]) -> Self {
        Self { layer, words: all.get(layer.constants as usize..).unwrap_or_default(), all }
    }

    /// The words that are left, to take some off.
    #[inline(always)]
    pub(in crate::chain) fn rest(&mut self) -> &mut &'a [i32] {
        &mut self.words
    }

    /// So many bytes of weights. Paired ones, which come next, count as none.
    #[inline(always)]
    pub(in crate::chain) fn weights(&mut self, count: usize) -> Result<&'a [i8]> {
        if self.layer.flags & LayerRecord::SHARES_WEIGHTS != 0 {
            let start = *take_one::<u32>(&mut self.words)? as usize;
            self.words = self.all.get(start..).ok_or(Error::IndexOutOfRange)?;
        }
        self.bytes(count)
    }

    /// The shape of a convolution over `window`.
    #[inline(always)]
    pub fn shape(&self, window: Window) -> Convolution {
        let (input_channels, output_channels) =
            (self.layer.input_channels as usize, self.layer.output_channels as usize);
        Convolution {
            window,
            input_channels,
            output_channels,
            groups: self.layer.detail as u32 as usize,
        }
    }

    /// So many bytes, which are padded to whole words.
    #[inline(always)]
    fn bytes(&mut self, count: usize) -> Result<&'a [i8]> {
        let bytes =
            bytemuck::must_cast_slice(self.words).get(..count).ok_or(Error::ShapeMismatch)?;
        self.words = self.words.get(count.div_ceil(4)..).unwrap_or_default();
        Ok(bytes)
    }

    /// The bias, the multipliers and the shifts; then `depth` weights for each channel.
    #[inline(always)]
    pub fn filter(&mut self, depth: usize, is_folded: bool) -> Result<Filter<'a>> {
        let (layer, channels) = (self.layer, self.layer.output_channels as usize);
        Ok(Filter {
            bias: Some(take(&mut self.words, channels)?),
            multipliers: take(&mut self.words, channels)?,
            shifts: take(&mut self.words, channels)?,
            weights: self.weights(product(depth, channels)?)?,
            input_zero_point: layer.input_zero_point,
            is_folded,
            is_regular: layer.flags & LayerRecord::REGULAR != 0,
            output: layer.output_range()?,
        })
    }

    /// The heads of the blocks of a convolution, and then their weights.
    #[inline(always)]
    pub fn blocks(&mut self, shape: &Convolution) -> Result<BlockedFilter<'a>> {
        self.blocks_of(&BlockedShape::new(Measured::new(shape)?)?)
    }

    #[inline(always)]
    pub(super) fn blocks_of(&mut self, shape: &BlockedShape) -> Result<BlockedFilter<'a>> {
        let [heads, words] = shape.stored();
        let heads = take(&mut self.words, heads)?;
        self.weights(0)?;
        Ok(BlockedFilter {
            heads,
            words: take(&mut self.words, words)?,
            input_zero_point: self.layer.input_zero_point,
            output: self.layer.output_range()?,
        })
    }

    /// The number of exceptions, the exceptions, and the pairs of `groups` groups.
    #[inline(always)]
    pub fn pairs(&mut self, layout: &PairLayout, groups: usize) -> Result<PairedWeights<'a>> {
        let count = *take_one::<u32>(&mut self.words)?;
        let exceptions = take(&mut self.words, count as usize)?;
        let channels = (self.layer.output_channels as usize).checked_div(groups).unwrap_or(0);
        let words = layout.words().saturating_mul(channels.div_ceil(2) * groups);
        Ok(PairedWeights { exceptions, words: take(&mut self.words, words)? })
    }

    /// The expanded weights of a layer of that `kind`. Spaced ones start with the length of a segment.
    #[inline(always)]
    pub fn expanded(&mut self, kind: Kind, shape: &Convolution) -> Result<(Expansion, &'a [i32])> {
        let expansion = match kind {
            Kind::WinogradConvolution => Expansion::Winograd,
            Kind::FittedConvolution => Expansion::Fitted,
            _ => Expansion::Spaced { segment: *take_one::<u32>(&mut self.words)? as usize },
        };
        let words = expansion.words(shape).ok_or(Error::ShapeMismatch)?;
        Ok((expansion, take(&mut self.words, words)?))
    }

    #[inline(always)]
    fn scale(&mut self) -> Result<Requantization> {
        let &[multiplier, shift] = take_one(&mut self.words)?;
        let scale = Requantization { multiplier, shift };
        scale.check().map(|()| scale)
    }

    /// The multiplier, the shift and the folded bias; then the weights, unless they are `paired`.
    #[inline(always)]
    pub fn linear(&mut self, paired: bool) -> Result<Linear<'a>> {
        let (inputs, outputs) =
            (self.layer.input_channels as usize, self.layer.output_channels as usize);
        Ok(Linear {
            inputs,
            outputs,
            requantization: self.scale()?,
            bias: Some(take(&mut self.words, outputs)?),
            weights: self.weights(if paired { 0 } else { inputs.saturating_mul(outputs) })?,
            input_offset: 0,
            weight_offset: self.layer.detail,
            output: self.layer.output_range()?,
        })
    }

    /// The scale, if all channels have one; then the heads and the weights.
    #[inline(always)]
    pub fn crossed(&mut self) -> Result<Crossed<'a>> {
        let (inputs, outputs) =
            (self.layer.input_channels as usize, self.layer.output_channels as usize);
        let scale = if self.layer.detail == 0 { Some(self.scale()?) } else { None };
        let [heads, weights] = Crossed::lengths([inputs, outputs], scale.is_some());
        let heads = take(&mut self.words, heads)?;
        self.weights(0)?;
        let (weights, output) = (take(&mut self.words, weights)?, self.layer.output_range()?);
        Ok(Crossed { inputs, outputs, scale, heads, weights, output })
    }

    /// Each operand's zero point, multiplier and shift; then the sum's multiplier and shift.
    #[inline(always)]
    pub fn add(&mut self) -> Result<Add> {
        let &[left, a, b, right, c, d, multiplier, shift] = take_one(&mut self.words)?;
        let is_shift = |shift: i32| (-31..=31).contains(&shift);
        Error::InvalidQuantization.unless(is_shift(b) && is_shift(d) && is_shift(shift))?;
        let addend = |zero_point, multiplier, shift| Addend {
            zero_point,
            requantization: Requantization { multiplier, shift },
        };
        Ok(Add {
            left: addend(zero_point(left)?, a, b),
            right: addend(zero_point(right)?, c, d),
            requantization: Requantization { multiplier, shift },
            output: self.layer.output_range()?,
        })
    }

    /// Each operand's zero point, then the multiplier and the shift.
    pub fn multiply(&mut self) -> Result<Multiply> {
        let &[left, right] = take_one(&mut self.words)?;
        Ok(Multiply {
            left_zero_point: zero_point(left)?,
            right_zero_point: zero_point(right)?,
            requantization: self.scale()?,
            output_zero_point: self.layer.output[0],
        })
    }

    /// The input's zero point, then the multiplier and the shift of its sum.
    pub fn sum(&mut self) -> Result<(i8, Requantization)> {
        Ok((zero_point(*take_one(&mut self.words)?)?, self.scale()?))
    }

    /// The outputs for the inputs from -128 on.
    pub fn table(&mut self) -> Result<&'a [i8; 256]> {
        self.bytes(256)?.first_chunk().ok_or(Error::ShapeMismatch)
    }

    /// The multiplier, the shift and the least difference.
    pub fn softmax(&mut self) -> Result<Softmax> {
        Ok(Softmax { scale: self.scale()?, least_difference: *take_one(&mut self.words)? })
    }
}
