//! The order of a convolution's constants for Arm's DSP extension: four output channels at a time.
//!
//! A halfword holds the weights `c` and `d` of two channels for one input, as `256 * d + c + 128`.
//! Its high byte alone sums `D`. Multiplied as it is, it sums `256 * D + C`, and 128 times the sum of
//! the inputs. So two channels take one load and one `sxtb16`, and a weight still takes one byte.
//!
//! ```text
//! layer: | a BlockHead for each block | block 0 | block 1 | ... | a spare word |
//! block: | word 0 of pair 0 | word 0 of pair 1 | word 1 of pair 0 | word 1 of pair 1 | ...
//! ```
//!
//! A pair's words are in the order of a [`PairLayout`]. If a group's channels are no multiple of four,
//! its last block overlaps the one before it. If they are fewer, the two pairs overlap.

use core::ops::Deref;

use bytemuck::{Pod, Zeroable};

use super::pairs::PairLayout;
use crate::driver::patches::Patches;
use crate::layer::{Convolution, Measured, OutputRange, product};
use crate::step::{StoredConstants, take};
use crate::{Error, Result};

/// The biases and the scales of a block, in the form that the loop reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct BlockHead {
    /// For each pair: the first folded bias plus 256 times the second, and the second.
    starts: [[i32; 2]; 2],
    /// For each channel: the two words of its [scaling](super::BlockScaling).
    scales: [[i32; 2]; 4],
}

impl BlockHead {
    /// The channels of a block.
    pub const CHANNELS: usize = 4;

    /// For channels with these folded biases and [encoded](super::BlockScaling::encode) scales.
    pub fn new([a, b, c, d]: [i32; 4], scales: [[i32; 2]; 4]) -> Self {
        Self { starts: [[a.wrapping_add(b << 8), b], [c.wrapping_add(d << 8), d]], scales }
    }

    /// The folded bias and the encoded scale of one of its channels.
    #[inline(always)]
    pub fn channel(&self, lane: usize) -> (i32, [i32; 2]) {
        let [both, second] = self.starts[lane / 2 % 2];
        let bias = if lane.is_multiple_of(2) { both.wrapping_sub(second << 8) } else { second };
        (bias, self.scales[lane % 4])
    }

    /// The channels of each block of a group that has so many, which are at least two.
    #[inline(always)]
    pub fn lanes(channels: usize) -> impl Iterator<Item = [usize; 4]> + Clone {
        (0..channels.div_ceil(Self::CHANNELS)).map(move |block| {
            let end = channels.min(Self::CHANNELS * (block + 1)).max(2);
            let first = end.saturating_sub(Self::CHANNELS);
            [first, first + 1, end - 2, end - 1]
        })
    }
}

/// The constants of a convolution in blocks.
#[derive(Clone, Copy, Debug)]
pub struct BlockedFilter<'a> {
    /// One for each block of each group.
    pub heads: &'a [BlockHead],
    /// The weights of those blocks, and a spare word that a loop may read ahead into.
    pub words: &'a [i32],
    /// The input that padding holds.
    pub input_zero_point: i8,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

impl BlockedFilter<'_> {
    /// What stands for the weight of a pair's first channel in a halfword's low byte, and back.
    #[inline(always)]
    pub const fn flip(weight: i8) -> i8 {
        weight ^ i8::MIN
    }

    /// The byte of a block that holds `lane`'s weight, given the [halfword](PairLayout::halfword).
    #[inline(always)]
    pub const fn byte(lane: usize, halfword: usize) -> usize {
        8 * (halfword / 2) + 4 * (lane / 2) + 2 * (halfword % 2) + lane % 2
    }
}

/// The shape of a convolution in blocks. Holding one proves that a group has at least two outputs, and
/// that the layout and the lengths are the shape's.
pub(crate) struct BlockedShape<'a> {
    sizes: Measured<'a>,
    layout: PairLayout,
    /// The words of a pair.
    pair_words: usize,
    stored: [usize; 2],
}

impl<'a> BlockedShape<'a> {
    #[inline(always)]
    pub fn new(sizes: Measured<'a>) -> Result<Self> {
        let [inputs, outputs] = sizes.group_channels();
        Error::ShapeMismatch.unless(outputs >= 2)?;
        let layout = PairLayout::with_inputs(sizes.shape(), inputs);
        let pair_words = product(product(layout.across, layout.down)?, layout.run_words())?;
        let blocks = outputs.div_ceil(BlockHead::CHANNELS) * sizes.shape().groups;
        // An even number of words is below the largest `usize`.
        let stored = [blocks, product(pair_words, 2 * blocks)? + 1];
        Ok(Self { sizes, layout, pair_words, stored })
    }

    /// The number of heads and of words.
    #[inline(always)]
    pub fn stored(&self) -> [usize; 2] {
        self.stored
    }
}

/// What a job lets a loop read.
#[derive(Clone, Copy)]
pub(crate) struct BlockedParts<'a> {
    pub shape: &'a Convolution,
    pub layout: &'a PairLayout,
    /// The words of a pair.
    pub words: usize,
    pub filter: &'a BlockedFilter<'a>,
    /// The input channels of one group.
    pub group_inputs: usize,
    /// The output channels of one group.
    pub group_outputs: usize,
    pub input: &'a [i8],
}

/// A convolution of one image, with its constants in blocks.
///
/// Holding one proves that the groups divide both channel counts, that each has an input and at least
/// two outputs, that the layout is the shape's, and that the heads, the words, the input and the
/// output have exactly the lengths that the shape implies. It proves nothing of the scratch.
pub(crate) struct BlockedJob<'a> {
    parts: BlockedParts<'a>,
    output: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> BlockedJob<'a> {
    #[inline(always)]
    pub fn new(
        blocked: &'a BlockedShape<'a>,
        filter: &'a BlockedFilter<'a>,
        input: &'a [i8],
        output: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let &BlockedShape { sizes, ref layout, pair_words: words, stored } = blocked;
        let (shape, [group_inputs, group_outputs]) = (sizes.shape(), sizes.group_channels());
        let [inputs, outputs] = sizes.lengths();
        let is_whole = filter.heads.len() == stored[0] && filter.words.len() == stored[1];
        Error::ShapeMismatch.unless(is_whole && input.len() == inputs)?;
        Error::OutputShape.unless(output.len() == outputs)?;
        let parts =
            BlockedParts { shape, layout, words, filter, group_inputs, group_outputs, input };
        Ok(Self { parts, output, scratch })
    }

    /// The output and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], &mut [i32]) {
        (self.output, self.scratch)
    }
}

impl<'a> Deref for BlockedJob<'a> {
    type Target = BlockedParts<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.parts
    }
}

impl<'a> Patches<'a> {
    /// Those of group `index` of a job.
    #[inline(always)]
    pub(crate) fn of_blocks(job: &BlockedParts<'a>, index: usize) -> Self {
        Self {
            window: &job.shape.window,
            input: job.input.get(index * job.group_inputs..).unwrap_or_default(),
            pixel_step: job.shape.input_channels,
            channels: job.group_inputs,
            zero_point: job.filter.input_zero_point,
        }
    }
}

impl<'a> StoredConstants<'a> {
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
}
