//! Layers whose constants are laid out ahead of time for Arm's DSP extension, as 32-bit words.
//!
//! Weights are doubled and widened to 16 bits, two a word, in the order that the loops read them.
//! The input's zero point is folded into the bias. Other cores run the same words, bit for bit but
//! slowly. The words are untrusted: every size is checked as it is read, and a wrong weight or
//! scale only makes a wrong number. Their layout is a stored format.

mod convolution;
mod depthwise;
mod linear;
mod pack;
mod scale;

pub use convolution::PackedConvolution;
#[cfg(arm_dsp)]
pub(crate) use convolution::{Part, Runs};
pub use depthwise::PackedDepthwise;
pub use linear::PackedLinear;
pub use pack::Spread;

use super::{Axis, OutputRange, Window};
use crate::{Error, Result};

/// Receives the words of a layer, in order.
type Sink<'a> = &'a mut dyn FnMut(i32);

/// Reads words from the front.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a [i32]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn take(&mut self, count: usize) -> Result<&'a [i32]> {
        self.0.split_off(..count).ok_or(Error::ShapeMismatch)
    }

    #[inline(always)]
    fn words<const N: usize>(&mut self) -> Result<[i32; N]> {
        self.take(N)?.try_into().map_err(|_| Error::ShapeMismatch)
    }

    /// A negative word becomes a size that fits nothing.
    #[inline(always)]
    fn sizes<const N: usize>(&mut self) -> Result<[usize; N]> {
        Ok(self.words()?.map(|word| word as u32 as usize))
    }

    /// An axis is its kernel, stride, dilation, padding before the first input, and outputs.
    #[inline(never)]
    fn axis(&mut self, input: usize) -> Result<Axis> {
        let [kernel, stride, dilation, before, output] = self.sizes()?;
        let reach = |count: usize, step| count.wrapping_sub(1).saturating_mul(step);
        let padded = reach(output, stride).saturating_add(reach(kernel, dilation));
        let after = padded.saturating_add(1).saturating_sub(before.saturating_add(input));
        Error::ShapeMismatch.unless(output != 0 && kernel != 0)?;
        Ok(Axis { output, ..Axis::new(input, kernel, stride, dilation, [before, after])? })
    }

    fn window(&mut self, images: &Images) -> Result<Window> {
        Ok(Window { rows: self.axis(images.input[0])?, columns: self.axis(images.input[1])? })
    }
}

fn write_sizes(sink: Sink, sizes: &[usize]) -> Option<()> {
    sizes.iter().try_for_each(|&size| size.try_into().ok().map(&mut *sink))
}

fn write_window(sink: Sink, window: &Window) -> Option<()> {
    [window.rows, window.columns].into_iter().try_for_each(|axis| {
        write_sizes(sink, &[axis.kernel, axis.stride, axis.dilation, axis.padding, axis.output])
    })
}

/// What a convolution reads and writes. The words start with these fields, in this order.
#[derive(Clone, Copy, Debug)]
pub struct Images {
    /// The input's height, width and channels.
    pub input: [usize; 3],
    /// The output's height, width and channels.
    pub output: [usize; 3],
    input_zero_point: i8,
    /// Its zero point, minimum and maximum.
    range: OutputRange,
}

impl Images {
    fn read(reader: &mut Reader) -> Result<Self> {
        let (input, output) = (reader.sizes()?, reader.sizes()?);
        let [input_zero_point, zero_point, min, max] = reader.words()?;
        let input_zero_point = input_zero_point.try_into().or(Err(Error::InvalidQuantization))?;
        let images = Self {
            input,
            output,
            input_zero_point,
            range: OutputRange::new(zero_point, min, max)?,
        };
        let fits = |len: usize| (1..=i32::MAX as usize).contains(&len);
        Error::ShapeMismatch.unless(images.lengths().into_iter().all(fits)).map(|()| images)
    }

    fn write(&self, sink: Sink) -> Option<()> {
        write_sizes(sink, &self.input).and(write_sizes(sink, &self.output))?;
        let OutputRange { zero_point, min, max } = self.range;
        [self.input_zero_point, zero_point, min, max].into_iter().for_each(|it| sink(it.into()));
        Some(())
    }

    /// The elements of an input image and of an output image.
    fn lengths(&self) -> [usize; 2] {
        let length = |[rows, columns, channels]: [usize; 3]| {
            rows.saturating_mul(columns).saturating_mul(channels)
        };
        [length(self.input), length(self.output)]
    }

    /// Calls `layer` with each image of a batch and its result.
    #[inline(always)]
    fn for_each(
        &self,
        mut input: &[i8],
        mut output: &mut [i8],
        mut layer: impl FnMut(&[i8], &mut [i8]) -> Result<()>,
    ) -> Result<()> {
        let [inputs, outputs] = self.lengths();
        while !output.is_empty() {
            let image = input.split_off(..inputs).ok_or(Error::ShapeMismatch)?;
            layer(image, output.split_off_mut(..outputs).ok_or(Error::OutputShape)?)?;
        }
        Error::OutputShape.unless(input.is_empty())
    }
}

/// Two doubled weights as a word.
fn pair([low, high]: [i32; 2]) -> i32 {
    (2 * low) & 0xffff | (2 * high) << 16
}

/// Adds the products of a [`pair`] of weights with two elements.
#[cfg(not(arm_dsp))]
#[inline(always)]
fn multiply_pair(sum: i32, weights: i32, [low, high]: [i8; 2]) -> i32 {
    sum.wrapping_add(i32::from(weights as i16) * i32::from(low) + (weights >> 16) * i32::from(high))
}

/// The two elements that word `step` of a run meets. `sxtb16` splits a whole word of input into its
/// even and its odd bytes.
fn elements(step: usize, whole_words: bool) -> [usize; 2] {
    let first = if whole_words { 2 * step - step % 2 } else { 2 * step };
    [first, first + 1 + usize::from(whole_words)]
}

/// Holds a saturated output to the activation's limits.
fn clamp(output: &mut [i8], range: OutputRange) {
    #[cfg(arm_dsp)]
    crate::arch::dsp::clamp(output, range);
    #[cfg(not(arm_dsp))]
    output.iter_mut().for_each(|value| *value = range.max.min(range.min.max(*value)));
}

#[cfg(test)]
mod tests;
