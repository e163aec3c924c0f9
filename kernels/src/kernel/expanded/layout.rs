//! Weights that take more than a byte each, so that Arm's DSP extension needs fewer multiplications.
//!
//! **Winograd's F(2x2, 3x3)** computes a tile of two by two outputs from 16 products, where the plain
//! sums take 36. Along one axis, with the inputs `d` and the weights `g`:
//!
//! ```text
//! inputs     d0 - d2    d2 - d1         d1 + d2         d3 - d1
//! weights    2 g0       g0 - g1 + g2    g0 + g1 + g2    2 g2
//! products   m0         m1              m2              m3
//!
//! 2 y0 = m0 + m1 + m2        2 y1 = m2 - m1 + m3
//! ```
//!
//! Along both axes the operands fit 16 bits, and the results are exactly four times the plain sums.
//!
//! **Spaced weights** give three MACs a multiplication. A word is `2 * (c + d * 2^21)`, for the
//! weights of two channels. Times the inputs of two pixels, `p + q * 2^21`, it adds to three lanes of
//! a 64-bit sum. A second sum takes the pixels `q` and `r`:
//!
//! ```text
//! bits    63 .. 43    42 .. 22     21 .. 1
//! p, q    q d         p d + q c    p c
//! q, r    r d         q d + r c    q c
//! ```
//!
//! Each sum has on its own what the other's middle lane has too much, so all six come apart at the end.

use core::ops::Deref;

use bytemuck::{Pod, Zeroable};

use crate::kind::Kind;
use crate::layer::{Axis, Convolution, ConvolutionParts, Filter};
use crate::step::{StoredConstants, take, take_one};
use crate::{Error, Result};

/// How the weights of a convolution with one group are expanded. `docs/format.md` has each layout.
///
/// The loops are exact within the bounds that are given here, if every scale is regular. The
/// optimizer proves that. Otherwise they give wrong numbers, but stay safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expansion {
    /// Transformed for a 3x3 window without stride or dilation. The magnitudes of a channel's weights
    /// sum to at most [`WINOGRAD_LIMIT`](Self::WINOGRAD_LIMIT).
    Winograd,
    /// Spaced. The lanes come apart after each segment of a patch, in which the magnitudes of a
    /// channel's weights sum to at most [`LANE_LIMIT`](Self::LANE_LIMIT).
    Spaced {
        /// The elements of every segment but the last.
        segment: usize,
    },
    /// Spaced in one segment, with a [`Line`] for each of at least four channels.
    Fitted,
}

impl Expansion {
    /// Four times a sum has 32 bits.
    pub const WINOGRAD_LIMIT: u32 = (1 << 22) - 1;
    /// The bits of a lane.
    pub const LANE_BITS: u32 = 21;
    /// A sum stays more than 1,024 inside its lane, which taking the top lane apart needs.
    pub const LANE_LIMIT: u32 = ((1 << 20) - 1025) / 128;

    /// The words of a layer's weights, unless they cannot be expanded in this way.
    #[inline(always)]
    pub fn words(self, shape: &Convolution) -> Option<usize> {
        let (window, channels, depth) = (&shape.window, shape.output_channels, shape.depth());
        let is_three = |axis: &Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
        let (is_possible, blocks, each) = match self {
            Self::Winograd => (
                is_three(&window.rows) && is_three(&window.columns),
                channels.div_ceil(2),
                Self::winograd_steps(shape).saturating_mul(32),
            ),
            Self::Spaced { segment } => {
                ((1..=depth).contains(&segment), channels.div_ceil(4), depth.saturating_mul(2))
            }
            Self::Fitted => {
                (channels >= 4, channels.div_ceil(4), depth.saturating_add(6).saturating_mul(2))
            }
        };
        (is_possible && shape.groups == 1).then_some(blocks.saturating_mul(each))
    }

    /// The words that hold one transformed value for all input channels, two to a word.
    #[inline(always)]
    pub fn winograd_steps(shape: &Convolution) -> usize {
        2 * shape.input_channels.div_ceil(4)
    }

    /// Among Winograd's weights, the halfword of one of the 16 `products` of an output and an input
    /// channel.
    #[inline(always)]
    pub fn winograd_halfword(
        shape: &Convolution,
        [output, input]: [usize; 2],
        product: usize,
    ) -> usize {
        let step = (output / 2 * 16 + product) * Self::winograd_steps(shape);
        4 * (step + input / 4 * 2 + input % 2) + 2 * (output % 2) + input / 2 % 2
    }

    /// Among spaced weights, the word of one `element` of a patch for the channel in `slot`. Block
    /// `b` has the slots `4 * b` to `4 * b + 3`.
    #[inline(always)]
    pub fn spaced_word(self, shape: &Convolution, slot: usize, element: usize) -> usize {
        let (depth, blocks) = (shape.depth(), shape.output_channels.div_ceil(4));
        let (first, length) = match self {
            Self::Spaced { segment } => {
                let first = element - element % segment.max(1);
                (first, segment.min(depth - first))
            }
            _ => (0, depth + 6),
        };
        2 * (first * blocks + slot / 4 * length + element - first) + slot / 2 % 2
    }

    /// The slot of an output channel. With lines, the last block holds the last four channels.
    #[inline(always)]
    pub fn slot(self, shape: &Convolution, channel: usize) -> usize {
        let channels = shape.output_channels;
        let is_last = self == Self::Fitted && channel + 4 >= channels;
        channel + if is_last { channels.wrapping_neg() % 4 } else { 0 }
    }

    /// The first word of the [`Line`] for the channel in `slot`.
    #[inline(always)]
    pub fn line_word(shape: &Convolution, slot: usize) -> usize {
        Self::Fitted.spaced_word(shape, slot & !3, shape.depth()) + 3 * (slot % 4)
    }

    /// The weights of both channels that a spaced word holds.
    #[inline(always)]
    pub fn split(word: i32) -> [i32; 2] {
        let first = word << 10 >> 11;
        [first, ((word >> 1) - first) >> Self::LANE_BITS]
    }
}

/// Takes a sum of products straight to an output, in three instructions.
///
/// Under a ReLU, the bias, the scale with both of its roundings, and the zero point make a staircase
/// that a straight line also gives. The optimizer finds one for every sum that the channel can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Line {
    /// In units of `2^-21`.
    pub slope: i32,
    /// It is added modulo `2^32`.
    pub intercept: i32,
    /// The fraction bits of both, from 0 to 31.
    pub shift: i32,
}

impl Line {
    /// The output before its limits.
    #[inline]
    pub fn apply(self, sum: i32) -> i32 {
        let rise = (i64::from(sum) * i64::from(self.slope)) >> Expansion::LANE_BITS;
        (rise as i32).wrapping_add(self.intercept).wrapping_shr(self.shift as u32)
    }
}

/// A convolution of one image, with expanded weights in place of its filter's.
///
/// Holding one proves what a [`ConvolutionJob`](crate::layer::ConvolutionJob) does. Besides, there is a
/// bias, and the weights have exactly the [words](Expansion::words) of their expansion.
pub(crate) struct ExpandedJob<'a> {
    parts: ConvolutionParts<'a>,
    expansion: Expansion,
    words: &'a [i32],
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> ExpandedJob<'a> {
    #[inline(always)]
    pub fn new(
        (shape, filter): (&'a Convolution, &'a Filter<'a>),
        (expansion, words): (Expansion, &'a [i32]),
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let parts = ConvolutionParts::new(shape, filter, input, output.len())?;
        Error::ShapeMismatch.unless(expansion.words(shape) == Some(words.len()))?;
        Error::InvalidArgument.unless(filter.bias.is_some())?;
        Ok(Self { parts, expansion, words, output, scratch })
    }

    #[inline(always)]
    pub fn weights(&self) -> (Expansion, &'a [i32]) {
        (self.expansion, self.words)
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}

impl<'a> Deref for ExpandedJob<'a> {
    type Target = ConvolutionParts<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.parts
    }
}

impl<'a> StoredConstants<'a> {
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
}
