//! Depthwise convolution, by the quicker and larger of the DSP extension's two kernels.

use super::{Images, Reader, Sink, write_window};
use crate::quantized::{Convolution, Filter, folded};
use crate::{Error, Isa, Result, arch};

/// After the [`Images`] come its window; a bias for each output channel, then multipliers, then
/// shifts; and the weights as [`depthwise`](crate::quantized::depthwise) takes them, four a word.
pub struct PackedDepthwise<'a> {
    /// What it reads and writes.
    pub images: Images,
    shape: Convolution,
    filter: Filter<'a>,
}

impl<'a> PackedDepthwise<'a> {
    /// Writes a layer. `None` means that its arguments do not fit, or that its window is too large.
    pub fn pack(shape: &Convolution, filter: &Filter, sink: Sink) -> Option<()> {
        let images = Images::of(shape, filter).filter(|_| shape.groups == shape.input_channels)?;
        arch::scratch::strips(shape)?;
        images.write(sink).and(write_window(sink, &shape.window))?;
        let bias = (0..shape.output_channels).map(|at| filter.bias.map_or(0, |bias| bias[at]));
        bias.chain(filter.multipliers.iter().chain(filter.shifts).copied()).for_each(&mut *sink);
        folded::pack(filter.weights).for_each(sink);
        Some(())
    }

    /// Reads the words.
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let mut reader = Reader(words);
        let images = Images::read(&mut reader)?;
        let (window, [.., groups], [height, width, outputs]) =
            (reader.window(&images)?, images.input, images.output);
        Error::OutputShape
            .unless([window.rows.output, window.columns.output] == [height, width])?;
        let shape =
            Convolution { window, input_channels: groups, output_channels: outputs, groups };
        let (bias, multipliers, shifts) =
            (reader.take(outputs)?, reader.take(outputs)?, reader.take(outputs)?);
        let weights =
            bytemuck::must_cast_slice(reader.0).get(..shape.depth().saturating_mul(outputs));
        let filter = Filter {
            weights: weights.ok_or(Error::ShapeMismatch)?,
            bias: Some(bias),
            multipliers,
            shifts,
            input_offset: -i32::from(images.input_zero_point),
            output: images.range,
        };
        Ok(Self { images, shape, filter })
    }

    /// The multiply-accumulates of one output element.
    pub fn depth(&self) -> usize {
        self.shape.depth()
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`.
    pub fn scratch_bytes(&self, isa: Isa) -> Result<usize> {
        match isa {
            Isa::Dsp => arch::scratch::strips(&self.shape).ok_or(Error::SizeOverflow),
            _ => Ok(self.shape.depthwise_scratch_bytes(isa)),
        }
    }

    /// Convolves a batch of NHWC images. `scratch` is aligned to 4.
    pub fn run(&self, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let scratch =
            crate::quantized::convolution::words(scratch, self.scratch_bytes(Isa::NATIVE)?)?;
        #[cfg(arm_dsp)]
        let kernel = arch::dsp::strips::depthwise;
        #[cfg(not(arm_dsp))]
        let kernel = arch::native::depthwise;
        self.shape.run(&self.filter, input, output, scratch, kernel)
    }
}
