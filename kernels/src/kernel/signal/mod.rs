//! The depthwise convolution of a signal without padding, which needs no set-up and no scratch. It suits the few
//! outputs of a streamed layer.

mod blocks;
#[cfg(arm_dsp)]
#[allow(unsafe_code)]
mod dsp;

pub use blocks::Blocks;

use crate::arch::clamp;
use crate::layer::{Axis, product};
use crate::step::{LayerRecord, Operands, Step, StoredConstants, take};
use crate::{Error, Result};

/// The rows of a layer, if the kernel takes its shape.
#[inline(always)]
fn signal_rows(layer: &LayerRecord) -> Result<Axis> {
    let (rows, channels) = (Axis::stored(&layer.rows)?, layer.input_channels);
    let is_inside =
        rows.padding == 0 && rows.position(rows.output - 1, rows.kernel - 1) < rows.input;
    let has_channels =
        channels >= 4 && [layer.output_channels, layer.detail as u32] == [channels; 2];
    Error::ShapeMismatch
        .unless(is_inside && has_channels && layer.columns == [1, 1, 1, 1, 1, 0])
        .map(|()| rows)
}

impl<'a> StoredConstants<'a> {
    /// The shape of a signal's depthwise layer, and its blocks.
    #[inline(always)]
    pub fn signal_blocks(&mut self) -> Result<(Blocks, &'a [i32])> {
        let blocks = Blocks {
            taps: signal_rows(self.layer)?.kernel,
            channels: self.layer.input_channels as usize,
        };
        self.weights(0)?;
        Ok((
            blocks,
            take(
                &mut self.words,
                product(blocks.words(), blocks.channels.div_ceil(Blocks::LANES))?,
            )?,
        ))
    }
}

#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn depthwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (rows, count, range) =
        (signal_rows(step.layer)?, step.rows()?.len(), step.layer.output_range()?);
    let (blocks @ Blocks { channels, .. }, words) = constants.signal_blocks()?;
    let read = (count - 1) * rows.stride + rows.span();
    let lengths = [product(read, channels)?, product(count, channels)?];
    let Some(Operands { input, output, .. }) = step.own_operands(lengths)? else { return Ok(()) };
    let (tap_step, pixel_step) =
        (channels.wrapping_mul(rows.dilation), channels.wrapping_mul(rows.stride));
    cfg_select! {
        // SAFETY: the operands have the lengths of those pixels, and the words are the blocks'.
        arm_dsp => { unsafe { dsp::convolve((blocks, words), range.zero_point, input, [tap_step, pixel_step], output) } }
        _ => {
            for (pixel, results) in output.chunks_exact_mut(channels).enumerate() {
                for (first, block) in blocks.starts().zip(words.chunks_exact(blocks.words())) {
                    for lane in 0..Blocks::LANES {
                        let (mut sum, scale) = Blocks::head(block, lane).ok_or(Error::ShapeMismatch)?;
                        for tap in 0..blocks.taps {
                            let value = input.get(pixel * pixel_step + tap * tap_step + first + lane);
                            let weight = bytemuck::must_cast_slice::<_, i8>(block).get(blocks.byte(tap, lane));
                            let (&value, &weight) = value.zip(weight).ok_or(Error::ShapeMismatch)?;
                            sum = sum.wrapping_add(i32::from(value) * i32::from(weight));
                        }
                        *results.get_mut(first + lane).ok_or(Error::OutputShape)? =
                            crate::requantizer::Requantizer::of_any(scale, range.zero_point).apply(sum);
                    }
                }
            }
        }
    }
    clamp(output, range);
    Ok(())
}
