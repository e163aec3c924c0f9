//! Reads a layer's constants, for the executor and for the optimizer alike.

use super::record::LayerRecord;
use crate::layer::{Add, Addend, Extremum, Filter, Linear, Multiply, Requantization, product};
use crate::quantized::{Prelu, Softmax};
use crate::{Error, Result};

/// The words from a layer's constants on. Each function takes the next of them.
#[derive(Clone)]
pub struct StoredConstants<'a> {
    pub(crate) layer: &'a LayerRecord,
    pub(crate) words: &'a [i32],
    /// The constants of every layer.
    all: &'a [i32],
}

/// The first words of `words` as a record.
#[inline(always)]
pub(crate) fn take<'a, T: bytemuck::Pod>(words: &mut &'a [i32], count: usize) -> Result<&'a [T]> {
    let taken = words.split_off(..product(count, size_of::<T>() / 4)?);
    taken.and_then(|it| bytemuck::try_cast_slice(it).ok()).ok_or(Error::ShapeMismatch)
}

#[inline(always)]
pub(crate) fn take_one<'a, T: bytemuck::Pod>(words: &mut &'a [i32]) -> Result<&'a T> {
    take(words, 1)?.first().ok_or(Error::ShapeMismatch)
}

#[inline(always)]
fn zero_point(word: i32) -> Result<i8> {
    word.try_into().or(Err(Error::InvalidQuantization))
}

impl<'a> StoredConstants<'a> {
    /// Those of `layer`, among `all` of its chain.
    #[inline(always)]
    pub fn new(layer: &'a LayerRecord, all: &'a [i32]) -> Self {
        Self { layer, words: all.get(layer.constants as usize..).unwrap_or_default(), all }
    }

    /// The words that are left, to take some off.
    #[inline(always)]
    pub fn rest(&mut self) -> &mut &'a [i32] {
        &mut self.words
    }

    /// `count` bytes of weights. With a count of 0, it only moves on to where the weights lie.
    #[inline(always)]
    pub fn weights(&mut self, count: usize) -> Result<&'a [i8]> {
        if self.layer.flags & LayerRecord::SHARES_WEIGHTS != 0 {
            let start = *take_one::<u32>(&mut self.words)? as usize;
            self.words = self.all.get(start..).ok_or(Error::IndexOutOfRange)?;
        }
        self.bytes(count)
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

    #[inline(always)]
    pub(crate) fn scale(&mut self) -> Result<Requantization> {
        let &[multiplier, shift] = take_one(&mut self.words)?;
        let scale = Requantization { multiplier, shift };
        scale.check().map(|()| scale)
    }

    /// The multiplier, the shift and the folded bias; then `depth` weights for each channel.
    #[inline(always)]
    pub fn linear(&mut self, depth: usize) -> Result<Linear<'a>> {
        let (inputs, outputs) =
            (self.layer.input_channels as usize, self.layer.output_channels as usize);
        Ok(Linear {
            inputs,
            outputs,
            requantization: self.scale()?,
            bias: Some(take(&mut self.words, outputs)?),
            weights: self.weights(product(depth, outputs)?)?,
            input_offset: 0,
            weight_offset: self.layer.detail,
            output: self.layer.output_range()?,
        })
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
    #[inline(always)]
    pub fn multiply(&mut self) -> Result<Multiply> {
        let &[left, right] = take_one(&mut self.words)?;
        Ok(Multiply {
            left_zero_point: zero_point(left)?,
            right_zero_point: zero_point(right)?,
            requantization: self.scale()?,
            output_zero_point: self.layer.output[0],
        })
    }

    /// 0 for the smaller of two, or 1 for the larger.
    #[inline(always)]
    pub fn extremum(&mut self) -> Result<Extremum> {
        match take_one::<u32>(&mut self.words)? {
            0 => Ok(Extremum::Minimum),
            1 => Ok(Extremum::Maximum),
            _ => Err(Error::InvalidArgument),
        }
    }

    /// The zero points of the input and of the slopes, then the scales for what is not negative and for the rest.
    #[inline(always)]
    pub fn prelu(&mut self) -> Result<Prelu> {
        let &[input, slopes] = take_one(&mut self.words)?;
        let zero_points = [zero_point(input)?, zero_point(slopes)?];
        let (positive, negative) = (self.scale()?, self.scale()?);
        Ok(Prelu { zero_points, positive, negative, output: self.layer.output_range()? })
    }

    /// The input's zero point, then the multiplier and the shift of its sum.
    #[inline(always)]
    pub fn sum(&mut self) -> Result<(i8, Requantization)> {
        Ok((zero_point(*take_one(&mut self.words)?)?, self.scale()?))
    }

    /// The outputs for the inputs from -128 on.
    #[inline(always)]
    pub fn table(&mut self) -> Result<&'a [i8; 256]> {
        self.bytes(256)?.first_chunk().ok_or(Error::ShapeMismatch)
    }

    /// The multiplier, the shift and the least difference.
    #[inline(always)]
    pub fn softmax(&mut self) -> Result<Softmax> {
        Ok(Softmax { scale: self.scale()?, least_difference: *take_one(&mut self.words)? })
    }
}
