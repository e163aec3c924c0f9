//! The float layers that take each channel on its own: depthwise convolutions and poolings.

use super::filter::FloatFilter;
use super::operands::{Operands, limit, operands};
use crate::layer::{Convolution, Measured, Window};
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

type Four = [f32; 4];

/// What a layer does with the taps of a window, in blocks of four channels.
trait Fold {
    /// What the channels of a block start from, and where its weights lie.
    ///
    /// # Safety
    ///
    /// The layer has that block.
    unsafe fn start(&self, block: usize) -> (Four, *const f32);

    /// Takes in one more `value`.
    ///
    /// # Safety
    ///
    /// `weight` is that of its tap and channel.
    unsafe fn add(known: f32, value: f32, weight: *const f32) -> f32;

    /// The result for so many `taps`.
    fn finish(known: f32, taps: usize) -> f32;
}

/// The taps of one window that lie in the image. Distances are in floats.
struct Taps {
    /// The rows, and the taps of each.
    counts: [usize; 2],
    /// In the input: from a row to the next, and from a tap to the next.
    steps: [usize; 2],
    /// In a block's weights: to the first tap, and from a row to the next.
    weights: [usize; 2],
}

/// Folds four channels from `channel` on, or else only that one.
///
/// # Safety
///
/// The taps can be read from `input` on, and the results written to `output`. Both are those of channel 0.
#[inline(always)]
unsafe fn fold<F: Fold, const IS_FOUR: bool>(
    (layer, taps): (&F, &Taps),
    (input, output): (*const f32, *mut f32),
    channel: usize,
) {
    let lane = if IS_FOUR { 0 } else { channel % 4 };
    // SAFETY: the caller vouches for the taps, the channels and the results.
    unsafe {
        let (start @ [_, mut b, mut c, mut d], weights) = layer.start(channel / 4);
        let (mut a, mut row) = (start[lane], input.wrapping_add(channel));
        let mut weights = weights.wrapping_add(taps.weights[0] + lane);
        for _ in 0..taps.counts[0] {
            let (mut at, mut weight) = (row, weights);
            for _ in 0..taps.counts[1] {
                a = F::add(a, *at, weight);
                if IS_FOUR {
                    b = F::add(b, *at.add(1), weight.wrapping_add(1));
                    c = F::add(c, *at.add(2), weight.wrapping_add(2));
                    d = F::add(d, *at.add(3), weight.wrapping_add(3));
                }
                (at, weight) = (at.wrapping_add(taps.steps[1]), weight.wrapping_add(4));
            }
            (row, weights) =
                (row.wrapping_add(taps.steps[0]), weights.wrapping_add(taps.weights[1]));
        }
        let (finish, output) =
            (|it| F::finish(it, taps.counts[0] * taps.counts[1]), output.add(channel));
        match IS_FOUR {
            true => output.cast::<Four>().write([finish(a), finish(b), finish(c), finish(d)]),
            false => output.write(finish(a)),
        }
    }
}

/// # Safety
///
/// The operands have the lengths of the shape, and the layer has its channels and taps.
#[inline(always)]
unsafe fn fold_windows(layer: &impl Fold, shape: &Convolution, input: &[f32], output: &mut [f32]) {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let (line, mut output) = (columns.input * channels, output.as_mut_ptr());
    let steps = [line.wrapping_mul(rows.dilation), channels.wrapping_mul(columns.dilation)];
    for y in 0..rows.output {
        let (down, mut x) = (rows.clip(y, rows.kernel), 0);
        while x < columns.output {
            let (across, pixels) = columns.run(x);
            let weights =
                [4 * (down.skipped * columns.kernel + across.skipped), 4 * columns.kernel];
            let taps = &Taps { counts: [down.taps, across.taps], steps, weights };
            let corner = down
                .position
                .wrapping_mul(line)
                .wrapping_add(across.position.wrapping_mul(channels));
            let mut input = input.as_ptr().wrapping_add(corner);
            for _ in 0..pixels {
                // SAFETY: those taps of this pixel lie in the image, and the output has the pixel.
                unsafe {
                    for block in 0..channels / 4 {
                        fold::<_, true>((layer, taps), (input, output), 4 * block);
                    }
                    for channel in channels & !3..channels {
                        fold::<_, false>((layer, taps), (input, output), channel);
                    }
                }
                input = input.wrapping_add(channels.wrapping_mul(columns.stride));
                output = output.wrapping_add(channels);
            }
            x += pixels;
        }
    }
}

/// A filter with so many taps.
impl Fold for (&FloatFilter<'_>, usize) {
    #[inline(always)]
    unsafe fn start(&self, block: usize) -> (Four, *const f32) {
        let (filter, taps) = self;
        // SAFETY: the caller vouches for the block.
        unsafe {
            (*filter.bias.get_unchecked(block), filter.weights.as_ptr().add(block * taps).cast())
        }
    }

    #[inline(always)]
    unsafe fn add(sum: f32, value: f32, weight: *const f32) -> f32 {
        // SAFETY: the caller vouches for it.
        sum + unsafe { *weight } * value
    }

    #[inline(always)]
    fn finish(sum: f32, _: usize) -> f32 {
        sum
    }
}

#[inline(always)]
pub(in crate::kernel) fn depthwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band()?;
    Error::ShapeMismatch
        .unless([shape.input_channels, shape.output_channels] == [shape.groups; 2])?;
    let sizes = Measured::new(shape)?;
    let (taps, filter) = (sizes.depth()?, &constants.clone().float_filter(sizes.depth()?)?);
    if let Some(it) = operands(step, sizes.lengths())? {
        // SAFETY: the operands and the filter have the lengths of that shape.
        unsafe { fold_windows(&(filter, taps), shape, it.input, it.output) };
        limit(it.output, filter.limits);
    }
    Ok(())
}

/// The larger of the two, or NaN if either is. Without `MAX`, their sum.
#[inline(always)]
fn pooled<const MAX: bool>(known: f32, value: f32) -> f32 {
    if !MAX {
        known + value
    } else if value > known || value.is_nan() {
        value
    } else {
        known
    }
}

/// A maximum, or else an average.
struct Pool<const MAX: bool>;

impl<const MAX: bool> Fold for Pool<MAX> {
    #[inline(always)]
    unsafe fn start(&self, _: usize) -> (Four, *const f32) {
        ([nothing::<MAX>(); 4], core::ptr::null())
    }

    #[inline(always)]
    unsafe fn add(known: f32, value: f32, _: *const f32) -> f32 {
        pooled::<MAX>(known, value)
    }

    #[inline(always)]
    fn finish(known: f32, taps: usize) -> f32 {
        if MAX { known } else { known / taps as f32 }
    }
}

/// What a pooling starts from.
const fn nothing<const MAX: bool>() -> f32 {
    if MAX { f32::NEG_INFINITY } else { 0.0 }
}

/// An average does not count the padding.
#[inline(always)]
pub(in crate::kernel) fn pool<const MAX: bool>(
    step: &mut Step,
    _: &mut StoredConstants,
) -> Result<()> {
    let shape = &step.band()?;
    Error::ShapeMismatch.unless(shape.input_channels == shape.output_channels)?;
    if let Some(it) = operands(step, shape.checked_lengths()?)? {
        // SAFETY: the operands have the lengths of that shape, and a pooling reads no weights.
        unsafe { fold_windows(&Pool::<MAX>, shape, it.input, it.output) };
    }
    Ok(())
}

/// Its scratch keeps a value for each channel from step to step, and the last step writes the output.
#[inline(always)]
pub(in crate::kernel) fn global_pool<const MAX: bool>(
    step: &mut Step,
    _: &mut StoredConstants,
) -> Result<()> {
    let (layer, rows) = (step.layer, step.rows()?);
    let (channels, pixels) =
        (layer.output_channels as usize, u32::from(layer.rows[1]) * u32::from(layer.columns[1]));
    Error::ScratchTooSmall.unless((1..=step.record.scratch_words.into()).contains(&channels))?;
    let lengths = [step.outputs()?, if rows.end == layer.rows[1].into() { channels } else { 0 }];
    let Some(Operands { mut input, output, scratch }) = operands(step, lengths)? else {
        return Ok(());
    };
    if rows.start == 0 {
        scratch.iter_mut().take(channels).for_each(|known| *known = nothing::<MAX>());
    }
    while let Some(pixel) = input.split_off(..channels) {
        scratch
            .iter_mut()
            .zip(pixel)
            .for_each(|(known, &value)| *known = pooled::<MAX>(*known, value));
    }
    for (slot, &mut known) in output.iter_mut().zip(scratch) {
        *slot = if MAX { known } else { known / pixels as f32 };
    }
    Ok(())
}
