//! Dense, grouped and transposed convolution, as a list of matrix products.

use super::{Images, Reader};
use crate::arch::patches::Patches;
use crate::quantized::Window;
use crate::quantized::convolution::words;
use crate::{Error, Isa, Result};

/// A convolution of images of one size.
///
/// After the [`Images`] come its parts: one, or one for each group, or one for each phase of a
/// transposed convolution. A part is its window, first input channel, input channels, output
/// channels, first output, and the steps to the next row and column of outputs. Then come blocks of
/// two output channels, the last perhaps of one: their biases, their weights word by word in turn,
/// and their scales.
#[derive(Clone, Copy)]
pub struct PackedConvolution<'a> {
    /// What it reads and writes.
    pub images: Images,
    parts: Reader<'a>,
}

/// How a patch is read: for each tap of a row, or all at once, a run from each row of the window.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    /// The runs in a row of the window.
    pub across: usize,
    /// The elements of a run. An odd number is padded to whole words of weights.
    pub length: usize,
    /// Whether every run starts on a word and is whole words.
    pub whole_words: bool,
}

/// One matrix product. Its channels and outputs lie in the images, and it has all of its blocks.
pub(crate) struct Part<'a> {
    pub window: Window,
    pub first_channel: usize,
    pub channels: usize,
    pub outputs: usize,
    pub first_output: usize,
    /// To the next row of outputs, and to the next column.
    pub output_steps: [usize; 2],
    pub runs: Runs,
    pub blocks: &'a [i32],
}

impl Runs {
    /// For `channels` out of each pixel's `all`.
    pub(super) fn new(window: &Window, [first, channels, all]: [usize; 3]) -> Self {
        let (taps, whole_words) = (window.columns.kernel, (first | channels | all) % 4 == 0);
        match window.columns.dilation == 1 && channels == all {
            true => Self { across: 1, length: taps.saturating_mul(channels), whole_words },
            false => Self { across: taps, length: channels, whole_words },
        }
    }
}

impl<'a> Part<'a> {
    #[inline(never)]
    fn read(reader: &mut Reader<'a>, images: &Images) -> Result<Self> {
        let window = reader.window(images)?;
        let [first_channel, channels, outputs, first_output, down, across] = reader.sizes()?;
        let all = images.input[2];
        let reach = |count: usize, step| (count - 1).saturating_mul(step);
        let last =
            reach(window.rows.output, down).saturating_add(reach(window.columns.output, across));
        let ([_, length], pixels) =
            (images.lengths(), window.rows.output.saturating_mul(window.columns.output));
        Error::ShapeMismatch.unless(
            channels != 0
                && outputs != 0
                && first_channel.saturating_add(channels) <= all
                && last.saturating_add(first_output).saturating_add(outputs) <= length
                && pixels.saturating_mul(outputs) <= length,
        )?;
        let runs = Runs::new(&window, [first_channel, channels, all]);
        let output_steps = [down, across];
        let mut part = Self {
            window,
            first_channel,
            channels,
            outputs,
            first_output,
            output_steps,
            runs,
            blocks: &[],
        };
        part.blocks = reader.take(part.steps().saturating_add(4).saturating_mul(outputs))?;
        Ok(part)
    }

    /// The words of weights that an output channel has.
    #[inline(always)]
    pub(crate) fn steps(&self) -> usize {
        let runs = self.runs.across.saturating_mul(self.window.rows.kernel);
        runs.saturating_mul(self.runs.length.div_ceil(2))
    }

    /// The words that a patch of bytes takes.
    #[inline(always)]
    pub(crate) fn patch_words(&self) -> usize {
        (self.runs.across * self.window.rows.kernel * self.runs.length).div_ceil(4)
    }

    /// The DSP extension needs three patches, each widened and as bytes.
    fn scratch_bytes(&self, isa: Isa) -> usize {
        let patches = if isa == Isa::Dsp {
            3 * (self.steps() + self.patch_words())
        } else {
            self.patch_words()
        };
        patches.saturating_mul(4)
    }

    #[cfg(not(arm_dsp))]
    fn run(&self, patches: &Patches, output: &mut [i8], scratch: &mut [i32]) -> Option<()> {
        use super::scale::Scale;
        let Runs { across, length, whole_words } = self.runs;
        let Window { rows, columns } = &self.window;
        let (staging, stride) = (bytemuck::must_cast_slice_mut(scratch), self.steps() + 4);
        for (y, x) in (0..rows.output).flat_map(|y| (0..columns.output).map(move |x| (y, x))) {
            let patch = patches.checked_gather(y, x, staging)?;
            let first = self.first_output + y * self.output_steps[0] + x * self.output_steps[1];
            for (channel, output) in
                output.get_mut(first..first + self.outputs)?.iter_mut().enumerate()
            {
                let (lane, lanes) = (channel % 2, (self.outputs - (channel & !1)).min(2));
                let block = self.blocks.get((channel - lane) * stride..)?;
                let (mut sum, mut at) = (*block.get(lane)?, lanes + lane);
                for run in 0..across * rows.kernel {
                    let (tap, row) = (run.checked_div(rows.kernel)?, run.checked_rem(rows.kernel)?);
                    let run = patch.get((row * across + tap) * length..)?.get(..length)?;
                    for step in 0..length.div_ceil(2) {
                        let element = |at: usize| run.get(at).copied().unwrap_or(0);
                        let [low, high] = super::elements(step, whole_words);
                        sum = super::multiply_pair(
                            sum,
                            *block.get(at)?,
                            [element(low), element(high)],
                        );
                        at += lanes;
                    }
                }
                *output = Scale(*block.get(at + 2 * lane..)?.first_chunk()?).apply(sum);
            }
        }
        Some(())
    }
}

impl<'a> PackedConvolution<'a> {
    /// Reads the images. The parts are checked as they are used.
    #[inline]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let mut parts = Reader(words);
        Ok(Self { images: Images::read(&mut parts)?, parts })
    }

    /// The multiply-accumulates of one image.
    pub fn macs(&self) -> u64 {
        let mut parts = self.parts;
        let parts = core::iter::from_fn(|| Part::read(&mut parts, &self.images).ok());
        let macs =
            parts.map(|Part { window: Window { rows, columns }, channels, outputs, .. }| {
                let factors = [rows.output, columns.output, outputs, rows.kernel, columns.kernel];
                factors.iter().fold(channels as u64, |macs, &it| macs.saturating_mul(it as u64))
            });
        macs.fold(0, u64::saturating_add)
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`. It checks every part.
    pub fn scratch_bytes(&self, isa: Isa) -> Result<usize> {
        let (mut parts, mut most, mut outputs) = (self.parts, 0, 0usize);
        while !parts.0.is_empty() {
            let part @ Part { window: Window { rows, columns }, .. } =
                Part::read(&mut parts, &self.images)?;
            most = part.scratch_bytes(isa).max(most);
            outputs = outputs.saturating_add(rows.output * columns.output * part.outputs);
        }
        Error::OutputShape.unless(outputs == self.images.lengths()[1]).map(|()| most)
    }

    /// Convolves a batch of NHWC images. `scratch` is aligned to 4.
    pub fn run(&self, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let Self { images, .. } = self;
        images.for_each(input, output, |input, output| {
            let mut parts = self.parts;
            while !parts.0.is_empty() {
                let part = Part::read(&mut parts, images)?;
                let scratch = words(scratch, part.scratch_bytes(Isa::NATIVE))?;
                let patches = Patches {
                    window: &part.window,
                    input: input.get(part.first_channel..).unwrap_or_default(),
                    pixel_step: images.input[2],
                    channels: part.channels,
                    zero_point: images.input_zero_point,
                };
                #[cfg(arm_dsp)]
                let done = {
                    let rectified = images.range.min >= images.range.zero_point;
                    crate::arch::dsp::packed::convolve(&part, &patches, rectified, output, scratch)
                };
                #[cfg(not(arm_dsp))]
                let done = part.run(&patches, output, scratch);
                done.ok_or(Error::ShapeMismatch)?;
            }
            super::clamp(output, images.range);
            Ok(())
        })
    }
}
