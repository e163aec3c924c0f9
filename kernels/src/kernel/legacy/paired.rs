//! Layers whose weights lie in pairs of channels, in plain Rust.
//!
//! A halfword of a [`PairLayout`] is `256 * d + c`, where `c` and `d` are the weights of two channels for
//! one input. The pairs of a group are channels 0 and 1, 2 and 3; an odd last one repeats its neighbour.
//! `256 * -128` has no room for a negative `c`, so such a `d` is stored as -127, and listed as an
//! [`Exception`].

use bytemuck::{Pod, Zeroable};

use crate::driver::patches::Patches;
use crate::kernel::blocked::{PairLayout, least_scratch};
use crate::layer::{ConvolutionParts, Requantization};
use crate::step::{Step, StoredConstants, take, take_one};
use crate::{Error, Isa, Result};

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
/// They are exact if no channel's products sum to 2^23 in magnitude, which the optimizer has proved.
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
    fn check(&self, layout: &PairLayout, groups: usize, channels: usize) -> Result<()> {
        let (words, pairs) = (layout.words(), channels.div_ceil(2).saturating_mul(groups));
        let is_whole = words != 0 && self.words.len() == words.saturating_mul(pairs);
        Error::ShapeMismatch.unless(channels >= 2 && is_whole)?;
        let is_inside = |exception: &Exception| (exception.halfword as usize / 2) < words;
        let ends = self.exceptions.last() == Some(&Exception::END);
        Error::IndexOutOfRange.unless(ends && self.exceptions.iter().all(is_inside))
    }
}

impl PairLayout {
    /// For a linear layer.
    #[inline(always)]
    pub fn of_row(length: usize) -> Self {
        Self { across: 1, down: 1, length }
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

impl<'a> StoredConstants<'a> {
    /// The number of exceptions, the exceptions, and the pairs of `groups` groups.
    #[inline(always)]
    pub fn pairs(&mut self, layout: &PairLayout, groups: usize) -> Result<PairedWeights<'a>> {
        let count = *take_one::<u32>(&mut self.words)?;
        let exceptions = take(&mut self.words, count as usize)?;
        let channels = (self.layer.output_channels as usize).checked_div(groups).unwrap_or(0);
        let words = layout.words().saturating_mul(channels.div_ceil(2) * groups);
        Ok(PairedWeights { exceptions, words: take(&mut self.words, words)? })
    }
}

/// Adds the products of one run with the words that stand for it. Each sum is that of a channel.
#[inline(always)]
fn add_products(sums: &mut [i32; 2], run: &[i8], words: &[i32]) {
    let (halfwords, (quads, rest)): (&[i16], _) =
        (bytemuck::must_cast_slice(words), run.as_chunks());
    let (mut low, mut whole) = (0i32, 0i32);
    let mut add = {
        #[inline(always)]
        |value: i8, halfword: i16| {
            low = low.wrapping_add(i32::from(value) * i32::from(halfword as i8));
            whole = whole.wrapping_add(i32::from(value) * i32::from(halfword));
        }
    };
    for (&[a, b, c, d], &[e, g, f, h]) in quads.iter().zip(halfwords.as_chunks().0) {
        _ = (add(a, e), add(b, f), add(c, g), add(d, h));
    }
    for (&value, at) in rest.iter().zip([0, 2, 1]) {
        add(value, halfwords.get(4 * quads.len() + at).map_or(0, |&it| it));
    }
    *sums = [sums[0].wrapping_add(low), sums[1].wrapping_add(whole.wrapping_sub(low) >> 8)];
}

/// Takes the exceptions of `channel` off the list, and sums the inputs that they meet.
#[inline(always)]
fn excepted(
    exceptions: &mut &[Exception],
    channel: usize,
    layout: &PairLayout,
    patch: &[i8],
) -> i32 {
    let mut sum = 0i32;
    while let [exception, rest @ ..] = *exceptions
        && exception.channel as usize == channel
    {
        let (halfword, each) = (exception.halfword as usize, (2 * layout.run_words()).max(1));
        // Within a run, `halfword` is its own inverse.
        let at = halfword / each * layout.length + layout.halfword(0, halfword % each);
        sum = sum.wrapping_add(patch.get(at).map_or(0, |&value| value.into()));
        *exceptions = rest;
    }
    sum
}

/// Takes the pairs of one group off `weights`, and gives `finish` the sum of each of its `channels`.
fn multiply(
    weights: &mut PairedWeights,
    (layout, patch): (&PairLayout, &[i8]),
    channels: core::ops::Range<usize>,
    finish: &mut dyn FnMut(usize, i32) -> Option<()>,
) -> Option<()> {
    for first in PairLayout::pairs(channels.len()).map(|it| channels.start + it) {
        let (pair, mut sums) = (weights.words.split_off(..layout.words())?, [0; 2]);
        let runs = patch.chunks(layout.length.max(1)).zip(pair.chunks(layout.run_words().max(1)));
        runs.for_each(|(run, words)| add_products(&mut sums, run, words));
        finish(first, sums[0])?;
        let excess = excepted(&mut weights.exceptions, first + 1, layout, patch);
        finish(first + 1, sums[1].wrapping_sub(excess))?;
    }
    Some(())
}

pub(crate) fn paired_convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band()?;
    let (filter, layout) = (&constants.filter(0, true)?, &PairLayout::of(shape));
    let (weights, [_, each]) = (constants.pairs(layout, shape.groups)?, shape.group_channels()?);
    weights.check(layout, shape.groups, each)?;
    let least = |_| Ok(least_scratch(shape, Isa::Portable));
    let Some(it) = step.operands(shape.lengths(), least)? else { return step.check_scales(filter) };
    let parts = &ConvolutionParts::new(shape, filter, it.input, it.output.len())?;
    let (staging, width) = (bytemuck::must_cast_slice_mut(it.scratch), shape.window.columns.output);
    let mut pixels = it.output.chunks_mut(shape.output_channels.max(1)).enumerate();
    let done = pixels.try_for_each(|(pixel, results)| {
        let (y, x, mut weights) = (pixel.checked_div(width)?, pixel.checked_rem(width)?, weights);
        let mut finish = |channel: usize, sum: i32| {
            let (multiplier, shift) =
                (*filter.multipliers.get(channel)?, *filter.shifts.get(channel)?);
            let sum = sum.wrapping_add(*filter.bias?.get(channel)?);
            let result = filter.output.narrow(Requantization { multiplier, shift }.apply(sum));
            results.get_mut(channel).map(|slot| *slot = result)
        };
        (0..shape.groups).try_for_each(|group| {
            let patches = Patches::of_group(parts, group);
            let patch = patches.checked_gather(y, x, staging)?.get(..shape.depth())?;
            multiply(&mut weights, (layout, patch), group * each..(group + 1) * each, &mut finish)
        })
    });
    done.ok_or(Error::ScratchTooSmall)
}

pub(crate) fn paired_linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, lengths) = (&constants.linear(0)?, step.row_lengths()?);
    let layout = &PairLayout::of_row(layer.inputs);
    let weights = constants.pairs(layout, 1)?;
    weights.check(layout, 1, layer.outputs)?;
    Error::InvalidQuantization.unless(layer.weight_offset == 0)?;
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let mut rows =
        it.input.chunks(layer.inputs.max(1)).zip(it.output.chunks_mut(layer.outputs.max(1)));
    let done = rows.try_for_each(|(row, results)| {
        multiply(&mut { weights }, (layout, row), 0..layer.outputs, &mut |channel, sum| {
            let sum = layer.requantization.apply(sum.wrapping_add(*layer.bias?.get(channel)?));
            results.get_mut(channel).map(|slot| *slot = layer.output.narrow(sum))
        })
    });
    done.ok_or(Error::ShapeMismatch)
}
