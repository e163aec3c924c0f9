//! A linear layer for one row of inputs, in three multiplications for eight MACs.
//!
//! A halfword holds the weights of two channels, as `256 * d + c` with `c` raised by 128. Multiplying the
//! halfwords as they are sums `256 * D + C`. The low bytes alone then go through Winograd's inner product,
//! in which each weight is added to the *other* input of a pair:
//!
//! ```text
//! (c0 + x1) * (c1 + x0) = c0 * x0 + c1 * x1 + c0 * c1 + x0 * x1
//! ```
//!
//! Arm's `uxtab16` takes a byte out of a word and adds in one instruction, so that costs no more than
//! taking the bytes out. The sum of `c0 * c1` is a constant, and that of `x0 * x1` is the same for all channels.

use core::ops::{Deref, Range};

use crate::arguments::{Steps, steps};
use crate::layer::{OutputRange, Requantization, product};
use crate::step::{StoredConstants, take};
use crate::{Error, Result};

/// A linear layer with crossed weights. `docs/format.md` has their layout, and the bounds within which
/// the loops are exact. Beyond those they give wrong numbers, but stay safe.
#[derive(Clone, Copy, Debug)]
pub struct Crossed<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    /// The scale of every output, unless each has its own.
    pub scale: Option<Requantization>,
    /// For each block: the two sums that each pair of channels starts from, and any scales.
    pub heads: &'a [i32],
    /// For each block and step, two words for each pair of channels.
    pub weights: &'a [i32],
    /// The output's zero point and limits.
    pub output: OutputRange,
}

impl Crossed<'_> {
    /// The output channels of a block.
    pub const BLOCK: usize = 8;
    /// The longest right shift of a scale that all outputs share.
    pub const MOST_SHIFT: i32 = 22;

    /// The words of one block's head.
    #[inline(always)]
    pub fn head_words(has_one_scale: bool) -> usize {
        if has_one_scale { Self::BLOCK } else { 3 * Self::BLOCK }
    }

    /// The words of all heads and of all weights, for so many inputs and outputs.
    #[inline(always)]
    pub fn lengths([inputs, outputs]: [usize; 2], has_one_scale: bool) -> Result<[usize; 2]> {
        let (steps, blocks) = (inputs.div_ceil(4), outputs.div_ceil(Self::BLOCK));
        let weights = product(product(blocks, steps)?, Self::BLOCK)?;
        Ok([product(blocks, Self::head_words(has_one_scale))?, weights])
    }

    /// Among the weights for so many `inputs`, the byte of an output and an input channel.
    ///
    /// A step is four inputs. The last, which may have fewer, is stored first.
    #[inline]
    pub fn byte(inputs: usize, [output, input]: [usize; 2]) -> usize {
        let steps = inputs.div_ceil(4);
        let step = output / Self::BLOCK * steps + (input / 4 + 1) % steps;
        32 * step + output / 2 % 4 * 8 + input % 2 * 4 + input / 2 % 2 * 2 + output % 2
    }
}

/// Crossed weights whose sums are wanted as they are. They lie as those of a layer with one scale do.
#[derive(Clone, Copy, Debug)]
pub struct CrossedMatrix<'a> {
    /// For each block, the two sums that each pair of rows starts from.
    pub heads: &'a [i32],
    /// For each block and step, two words for each pair of rows.
    pub weights: &'a [i32],
}

/// Some whole blocks of a [`CrossedMatrix`], with one row of input.
///
/// Holding one proves that there is a block, and that each has its sums, its head and weights for every step.
pub(crate) struct CrossedSumsJob<'a> {
    steps: Steps<'a>,
    constants: [&'a [i32]; 2],
    sums: &'a mut [i32],
}

impl<'a> CrossedSumsJob<'a> {
    /// The blocks that hold `rows`, which start one.
    #[inline(always)]
    pub fn new(
        matrix: &CrossedMatrix<'a>,
        input: &'a [i8],
        rows: Range<usize>,
        sums: &'a mut [i32],
    ) -> Option<Self> {
        let (steps, count) = (steps(input), rows.len().checked_next_multiple_of(Crossed::BLOCK)?);
        let each = steps.1.len() + 1;
        let heads = matrix.heads.get(rows.start..)?.get(..count)?;
        let weights = matrix.weights.get(rows.start.checked_mul(each)?..)?;
        let constants = [heads, weights.get(..count.checked_mul(each)?)?];
        (count != 0).then_some(Self { steps, constants, sums: sums.get_mut(..count)? })
    }

    /// The inputs, the heads and the weights, and the sums.
    #[inline(always)]
    pub fn into_parts(self) -> (Steps<'a>, [&'a [i32]; 2], &'a mut [i32]) {
        (self.steps, self.constants, self.sums)
    }
}

/// A [`Crossed`] layer with one row of input and of output.
///
/// Holding one proves that neither row is empty, and that both, the heads and the weights have exactly
/// the lengths that the layer implies.
pub(crate) struct CrossedJob<'a> {
    layer: &'a Crossed<'a>,
    input: &'a [i8],
    output: &'a mut [i8],
}

impl<'a> CrossedJob<'a> {
    #[inline(always)]
    pub fn new(layer: &'a Crossed<'a>, input: &'a [i8], output: &'a mut [i8]) -> Result<Self> {
        let sizes = [layer.inputs, layer.outputs];
        let [heads, weights] = Crossed::lengths(sizes, layer.scale.is_some())?;
        Error::ShapeMismatch.unless(
            (input.len(), output.len()) == (layer.inputs, layer.outputs)
                && (layer.heads.len(), layer.weights.len()) == (heads, weights)
                && !input.is_empty()
                && !output.is_empty(),
        )?;
        Ok(Self { layer, input, output })
    }

    #[inline(always)]
    pub fn steps(&self) -> Steps<'a> {
        steps(self.input)
    }

    #[inline(always)]
    pub fn buffer(&mut self) -> &mut [i8] {
        self.output
    }
}

impl<'a> Deref for CrossedJob<'a> {
    type Target = Crossed<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        self.layer
    }
}

impl<'a> StoredConstants<'a> {
    /// The scale, if all channels have one; then the heads and the weights.
    #[inline(always)]
    pub fn crossed(&mut self) -> Result<Crossed<'a>> {
        let (inputs, outputs) =
            (self.layer.input_channels as usize, self.layer.output_channels as usize);
        let scale = if self.layer.detail == 0 { Some(self.scale()?) } else { None };
        let [heads, weights] = Crossed::lengths([inputs, outputs], scale.is_some())?;
        let heads = take(&mut self.words, heads)?;
        self.weights(0)?;
        let (weights, output) = (take(&mut self.words, weights)?, self.layer.output_range()?);
        Ok(Crossed { inputs, outputs, scale, heads, weights, output })
    }
}
