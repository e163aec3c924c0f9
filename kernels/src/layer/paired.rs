//! The order of weights for Arm's DSP extension: two output channels in each halfword.
//!
//! A halfword is `256 * d + c`, where `c` and `d` are the weights of two channels for one input.
//! Multiplied as it is, it sums `256 * D + C`; its low byte alone sums `C`. So two channels take one
//! load and one `sxtb16` for four multiplications, and a weight still takes one byte.
//!
//! ```text
//! group: | pair 0 | pair 1 | ...      channels 0 and 1, 2 and 3; an odd last one repeats its neighbour
//! pair:  | run 0  | run 1  | ...      a run is inputs that are neighbours in memory
//! run:   | 0, 2   | 1, 3   | 4, 6 | 5, 7 | ...      words, each with two of the run's elements
//! ```
//!
//! A run's last words are filled with zeros. `256 * -128` has no room for a negative `c`, so such a
//! `d` is stored as -127, and listed as an [`Exception`].

use core::ops::Deref;

use bytemuck::{Pod, Zeroable};

use super::{Convolution, ConvolutionParts, Filter, Window};
use crate::{Error, Result};

/// Where the weights of one pair of channels lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PairLayout {
    /// The runs in a row of the window: one if its taps are neighbours, else one for each.
    pub across: usize,
    /// The rows of the window.
    pub down: usize,
    /// The elements of a run.
    pub length: usize,
}

impl PairLayout {
    /// For a convolution.
    #[inline]
    pub fn of(shape: &Convolution) -> Self {
        Self::with_inputs(shape, shape.input_channels.checked_div(shape.groups).unwrap_or(0))
    }

    /// For a convolution whose groups have so many input `channels`.
    #[inline(always)]
    pub(crate) fn with_inputs(shape: &Convolution, channels: usize) -> Self {
        let Window { rows, columns } = &shape.window;
        let (down, taps) = (rows.kernel, columns.kernel);
        match columns.dilation == 1 && shape.groups == 1 {
            true => Self { across: 1, down, length: taps.saturating_mul(channels) },
            false => Self { across: taps, down, length: channels },
        }
    }

    /// For a linear layer.
    #[inline(always)]
    pub fn of_row(length: usize) -> Self {
        Self { across: 1, down: 1, length }
    }

    /// The words of a run.
    #[inline(always)]
    pub fn run_words(&self) -> usize {
        self.length / 4 * 2 + (self.length % 4).min(2)
    }

    /// The words of a pair.
    #[inline]
    pub fn words(&self) -> usize {
        self.across.saturating_mul(self.down).saturating_mul(self.run_words())
    }

    /// The halfword of a pair that holds element `element` of run `run`.
    #[inline(always)]
    pub fn halfword(&self, run: usize, element: usize) -> usize {
        2 * run * self.run_words() + (element & !3) + 2 * (element % 2) + element / 2 % 2
    }

    /// The first channel of each pair of a group that has so many, which are at least two.
    #[inline(always)]
    pub fn pairs(channels: usize) -> impl Iterator<Item = usize> {
        (0..channels.div_ceil(2)).map(move |pair| (2 * pair).min(channels.saturating_sub(2)))
    }

    /// The weights of both channels that a halfword holds, before any [`Exception`].
    #[inline(always)]
    pub fn split(halfword: i16) -> [i32; 2] {
        let first = i32::from(halfword as i8);
        [first, (i32::from(halfword) - first) >> 8]
    }
}

/// A weight that is one less than its halfword says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Exception {
    /// The output channel, which is the second of its pair.
    pub channel: u32,
    /// The halfword of that pair.
    pub halfword: u32,
}

impl Exception {
    /// It ends a list.
    pub const END: Self = Self { channel: i32::MAX as u32, halfword: 0 };
}

/// A layer's weights in pairs.
///
/// The loops are exact if every scale is regular, the bias is folded, and no channel's products sum
/// to 2^23 in magnitude. The optimizer proves that. Otherwise they give wrong numbers, but stay safe.
#[derive(Clone, Copy, Debug)]
pub struct PairedWeights<'a> {
    /// Every pair of every group.
    pub words: &'a [i32],
    /// In the order of their channels, and then [`Exception::END`].
    pub exceptions: &'a [Exception],
}

impl PairedWeights<'_> {
    /// Fails unless these are `groups` groups of `channels` channels each.
    #[inline]
    pub(crate) fn check(&self, layout: &PairLayout, groups: usize, channels: usize) -> Result<()> {
        let (words, pairs) = (layout.words(), channels.div_ceil(2).saturating_mul(groups));
        let is_whole = words != 0 && self.words.len() == words.saturating_mul(pairs);
        Error::ShapeMismatch.unless(channels >= 2 && is_whole)?;
        let is_inside = |exception: &Exception| (exception.halfword as usize / 2) < words;
        let ends = self.exceptions.last() == Some(&Exception::END);
        Error::IndexOutOfRange.unless(ends && self.exceptions.iter().all(is_inside))
    }
}

/// A convolution of one image, with paired weights in place of its filter's.
///
/// Holding one proves what a [`ConvolutionJob`](super::ConvolutionJob) does. Besides, there is a
/// bias, a group has at least two outputs and all the words of its pairs, every exception names a
/// halfword of a pair, and the last names no channel.
pub(crate) struct PairedJob<'a> {
    parts: ConvolutionParts<'a>,
    weights: PairedWeights<'a>,
    layout: PairLayout,
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> PairedJob<'a> {
    #[inline(always)]
    pub fn new(
        (shape, filter): (&'a Convolution, &'a Filter<'a>),
        weights: PairedWeights<'a>,
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let parts = ConvolutionParts::new(shape, filter, input, output.len())?;
        let layout = PairLayout::of(shape);
        weights.check(&layout, shape.groups, parts.group_outputs)?;
        Error::InvalidArgument.unless(filter.bias.is_some())?;
        Ok(Self { parts, weights, layout, output, scratch })
    }

    #[inline(always)]
    pub fn weights(&self) -> (PairedWeights<'a>, PairLayout) {
        (self.weights, self.layout)
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}

impl<'a> Deref for PairedJob<'a> {
    type Target = ConvolutionParts<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.parts
    }
}
