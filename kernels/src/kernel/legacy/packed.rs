//! The layers that were stored for the DSP extension.
//!
//! A dense layer's weights are doubled and widened to 16 bits, two a word, and its bias is doubled
//! and folded. Its scales are `multiplier, rounding, shift`, where `rounding` holds the zero point
//! and a half.

use super::reader::Reader;
use crate::driver::patches::Patches;
use crate::driver::{Loops, Native};
use crate::layer::{Axis, Convolution, Filter, OutputRange, Travel, Window};
use crate::plan::scratch;
use crate::quantized::{each_image, words};
use crate::{Error, Isa, Result};

/// One output channel of a dense layer.
#[derive(Clone, Copy)]
pub struct PackedChannel<'a> {
    /// Twice the folded bias.
    pub doubled_bias: i32,
    /// `multiplier, rounding, shift`.
    pub scale: [i32; 3],
    /// From its first word of weights. Those of `lanes` channels come in turn.
    words: &'a [i32],
    lanes: usize,
    /// Whether a word has elements 0 and 2, or 1 and 3, of a four, and not two neighbours.
    is_split: bool,
}

impl PackedChannel<'_> {
    /// Twice the weight that meets `element` of the run which starts at word `start`.
    #[inline(always)]
    pub fn doubled_weight(&self, start: usize, element: usize) -> i32 {
        let (word, half) = if self.is_split {
            (element / 4 * 2 + element % 2, element / 2 % 2)
        } else {
            (element / 2, element % 2)
        };
        self.words
            .get((start + word) * self.lanes)
            .map_or(0, |word| i32::from((word >> (16 * half)) as i16))
    }

    /// Adds the products of a run.
    #[inline(always)]
    fn add(&self, sum: i32, start: usize, run: &[i8]) -> i32 {
        let products = run
            .iter()
            .enumerate()
            .map(|(at, &value)| self.doubled_weight(start, at) * i32::from(value));
        products.fold(sum, i32::wrapping_add)
    }

    fn finish(&self, sum: i32, range: OutputRange) -> i8 {
        let [multiplier, rounding, shift] = self.scale;
        let high = ((i64::from(sum) * i64::from(multiplier) + (1 << 31)) >> 32) as i32;
        let value = high.wrapping_add(rounding).wrapping_add(sum >> 31).wrapping_shr(shift as u32);
        value.max(range.min.into()).min(range.max.into()) as i8
    }
}

/// What a convolution reads and writes. Its words start with these fields, in this order.
#[derive(Clone, Copy, Debug)]
pub struct Images {
    /// The input's height, width and channels.
    pub input: [usize; 3],
    /// The output's height, width and channels.
    pub output: [usize; 3],
    /// What padding holds.
    pub input_zero_point: i8,
    /// The output's zero point and limits.
    pub range: OutputRange,
}

impl Images {
    fn read(reader: &mut Reader) -> Result<Self> {
        let (input, output) = (reader.sizes()?, reader.sizes()?);
        let input_zero_point =
            reader.words::<1>()?[0].try_into().or(Err(Error::InvalidQuantization))?;
        let images = Self { input, output, input_zero_point, range: reader.range()? };
        let fits = |len: usize| (1..=i32::MAX as usize).contains(&len);
        Error::ShapeMismatch.unless(images.lengths().into_iter().all(fits)).map(|()| images)
    }

    /// The elements of an input image and of an output image.
    fn lengths(&self) -> [usize; 2] {
        [self.input, self.output].map(|sizes| sizes.into_iter().fold(1, usize::saturating_mul))
    }

    /// Each axis is its kernel, stride, dilation, padding before the first input, and outputs.
    fn window(&self, reader: &mut Reader) -> Result<Window> {
        let mut axis = |input| {
            let [kernel, stride, dilation, padding, output] = reader.sizes()?;
            Axis::checked(Travel { input, output, kernel, stride, dilation, padding })
        };
        Ok(Window { rows: axis(self.input[0])?, columns: axis(self.input[1])? })
    }
}

/// `packed_conv2d.v1`. After the [`Images`] come its [`Part`]s.
#[derive(Clone, Copy)]
pub struct PackedConvolution<'a> {
    /// What it reads and writes.
    pub images: Images,
    parts: Reader<'a>,
}

/// A whole convolution, one of its groups, or one phase of a transposed convolution.
///
/// In words: the fields below, in their order. Then come blocks of two output channels, the last
/// perhaps of one: their biases, their weights word by word in turn, and their scales.
pub struct Part<'a> {
    /// Its travel over the input.
    pub window: Window,
    /// The first input channel that it reads.
    pub first_channel: usize,
    /// How many it reads.
    pub channels: usize,
    /// The output channels that it writes.
    pub outputs: usize,
    /// The element of the output that its first is.
    pub first_output: usize,
    /// To its next row of outputs, and to its next column.
    pub output_steps: [usize; 2],
    /// The taps of a row that are one run of weights: all, or one.
    run_taps: usize,
    is_split: bool,
    blocks: &'a [i32],
}

impl<'a> Part<'a> {
    fn read(reader: &mut Reader<'a>, images: &Images) -> Result<Self> {
        let window @ Window { rows, columns } = images.window(reader)?;
        let [first_channel, channels, outputs, first_output, down, across] = reader.sizes()?;
        let (all, length) = (images.input[2], images.lengths()[1]);
        let last = (rows.output - 1)
            .saturating_mul(down)
            .saturating_add((columns.output - 1).saturating_mul(across));
        Error::ShapeMismatch.unless(
            channels.min(outputs) != 0
                && first_channel.saturating_add(channels) <= all
                && last.saturating_add(first_output).saturating_add(outputs) <= length
                && rows.output.saturating_mul(columns.output).saturating_mul(outputs) <= length,
        )?;
        let mut part = Self {
            window,
            first_channel,
            channels,
            outputs,
            first_output,
            output_steps: [down, across],
            run_taps: if columns.dilation == 1 && channels == all { columns.kernel } else { 1 },
            is_split: (first_channel | channels | all) % 4 == 0,
            blocks: &[],
        };
        part.blocks = reader.take(part.words().saturating_add(4).saturating_mul(outputs))?;
        Ok(part)
    }

    fn run_words(&self) -> usize {
        self.run_taps.saturating_mul(self.channels).div_ceil(2)
    }

    /// The words of weights that an output channel has.
    fn words(&self) -> usize {
        let runs = self.window.columns.kernel / self.run_taps.max(1);
        runs.saturating_mul(self.window.rows.kernel).saturating_mul(self.run_words())
    }

    /// The weights of an output channel.
    pub fn depth(&self) -> usize {
        self.window.rows.kernel * self.window.columns.kernel * self.channels
    }

    /// Where a tap's weights lie: the first word of their run, and their first element in it. Runs go
    /// down the window, then across.
    pub fn place(&self, row: usize, column: usize) -> (usize, usize) {
        let (run, tap) = (column / self.run_taps.max(1), column % self.run_taps.max(1));
        ((run * self.window.rows.kernel + row) * self.run_words(), tap * self.channels)
    }

    /// One of its output channels.
    pub fn channel(&self, index: usize) -> Option<PackedChannel<'a>> {
        let (lane, lanes, words) =
            (index % 2, (self.outputs.checked_sub(index & !1)?).min(2), self.words());
        let block = self.blocks.get((index - lane) * (words + 4)..)?;
        let scale = *block.get(lanes * (words + 1) + 3 * lane..)?.first_chunk()?;
        let (doubled_bias, words) = (*block.get(lane)?, block.get(lanes + lane..)?);
        Some(PackedChannel { doubled_bias, scale, words, lanes, is_split: self.is_split })
    }

    fn run(
        &self,
        images: &Images,
        input: &[i8],
        output: &mut [i8],
        staging: &mut [i8],
    ) -> Option<()> {
        let (Window { rows, columns }, channels) = (&self.window, self.channels);
        let (input, pixel_step) = (input.get(self.first_channel..)?, images.input[2]);
        let patches = Patches {
            window: &self.window,
            input,
            pixel_step,
            channels,
            zero_point: images.input_zero_point,
        };
        for (y, x) in (0..rows.output).flat_map(|y| (0..columns.output).map(move |x| (y, x))) {
            let patch = patches.checked_gather(y, x, staging)?;
            let first = self.first_output + y * self.output_steps[0] + x * self.output_steps[1];
            for (index, output) in
                output.get_mut(first..first + self.outputs)?.iter_mut().enumerate()
            {
                let (channel, mut rest) = (self.channel(index)?, patch);
                let mut sum = channel.doubled_bias;
                for row in 0..rows.kernel {
                    for column in (0..columns.kernel).step_by(self.run_taps.max(1)) {
                        sum = channel.add(
                            sum,
                            self.place(row, column).0,
                            rest.split_off(..self.run_taps * channels)?,
                        );
                    }
                }
                *output = channel.finish(sum, images.range);
            }
        }
        Some(())
    }
}

impl<'a> PackedConvolution<'a> {
    /// Reads the images. The parts are checked as they are used.
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let mut parts = Reader(words);
        Ok(Self { images: Images::read(&mut parts)?, parts })
    }

    /// Takes the first part off the layer, unless it has none left.
    pub fn pop(&mut self) -> Result<Option<Part<'a>>> {
        (!self.parts.0.is_empty()).then(|| Part::read(&mut self.parts, &self.images)).transpose()
    }

    /// The bytes of scratch that [`run`](Self::run) needs. It checks every part.
    pub fn scratch_bytes(mut self) -> Result<usize> {
        let (mut most, mut outputs) = (0, 0usize);
        while let Some(part) = self.pop()? {
            most = part.depth().max(most);
            outputs = outputs.saturating_add(
                part.window.rows.output * part.window.columns.output * part.outputs,
            );
        }
        Error::OutputShape.unless(outputs == self.images.lengths()[1]).map(|()| most)
    }

    /// Convolves a batch of NHWC images.
    pub fn run(&self, mut input: &[i8], mut output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let [inputs, outputs] = self.images.lengths();
        while let Some(result) = output.split_off_mut(..outputs) {
            let (image, mut layer) =
                (input.split_off(..inputs).ok_or(Error::ShapeMismatch)?, *self);
            while let Some(part) = layer.pop()? {
                let staging = scratch.get_mut(..part.depth()).ok_or(Error::ScratchTooSmall)?;
                let done =
                    part.run(&self.images, image, result, bytemuck::must_cast_slice_mut(staging));
                done.ok_or(Error::ShapeMismatch)?;
            }
        }
        Error::OutputShape.unless(input.is_empty() && output.is_empty())
    }
}

/// `packed_depthwise_conv2d.v1`. After the [`Images`] come its window, bias, multipliers, shifts and
/// weights, all as a stock call has them.
pub struct PackedDepthwise<'a> {
    /// What it reads and writes.
    pub images: Images,
    /// Of one image.
    pub shape: Convolution,
    /// Its constants.
    pub filter: Filter<'a>,
}

impl<'a> PackedDepthwise<'a> {
    /// Reads the words.
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let reader = &mut Reader(words);
        let images @ Images { input: [.., groups], output: [height, width, outputs], .. } =
            Images::read(reader)?;
        let window = images.window(reader)?;
        Error::OutputShape
            .unless([window.rows.output, window.columns.output] == [height, width])?;
        let shape =
            Convolution { window, input_channels: groups, output_channels: outputs, groups };
        let filter = Filter {
            bias: Some(reader.take(outputs)?),
            multipliers: reader.take(outputs)?,
            shifts: reader.take(outputs)?,
            weights: reader.bytes(shape.depth().saturating_mul(outputs))?,
            input_zero_point: images.input_zero_point,
            is_folded: false,
            is_regular: false,
            output: images.range,
        };
        Ok(Self { images, shape, filter })
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`.
    pub fn scratch_bytes(&self, isa: Isa) -> usize {
        match isa {
            Isa::Helium => scratch::depthwise(&self.shape, isa),
            _ => scratch::least_depthwise(&self.shape, isa),
        }
    }

    /// Convolves a batch of NHWC images. `scratch` is aligned to 4.
    pub fn run(&self, input: &[i8], output: &mut [i8], scratch: &mut [u8]) -> Result<()> {
        let scratch = words(scratch, scratch.len() & !3)?;
        each_image(&self.shape, &self.filter, input, output, scratch, Native::depthwise_direct)
    }
}

/// `packed_linear.v1`. In words: the lengths of an input row and of an output row, the output's range,
/// and the scale. Then come blocks of four outputs: their biases, and their weights word by word in
/// turn. Rows are padded with zeros to whole blocks and to a multiple of four inputs.
#[derive(Clone, Copy)]
pub struct PackedLinear<'a> {
    /// The length of an input row.
    pub inputs: usize,
    /// The length of an output row.
    pub outputs: usize,
    /// The output's zero point and limits.
    pub range: OutputRange,
    scale: [i32; 3],
    blocks: &'a [i32],
}

impl<'a> PackedLinear<'a> {
    /// Reads and checks the words.
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let reader = &mut Reader(words);
        let [inputs, outputs] = reader.sizes()?;
        let layer = Self {
            inputs,
            outputs,
            range: reader.range()?,
            scale: reader.words()?,
            blocks: reader.0,
        };
        let is_whole =
            layer.blocks.len() == layer.block_words().saturating_mul(outputs.div_ceil(4));
        Error::ShapeMismatch.unless(is_whole && inputs.min(outputs) != 0).map(|()| layer)
    }

    fn block_words(&self) -> usize {
        (2 * self.inputs.div_ceil(4) + 1).saturating_mul(4)
    }

    /// One of its outputs, whose weights are one run.
    pub fn channel(&self, index: usize) -> Option<PackedChannel<'a>> {
        let block = self.blocks.get(index / 4 * self.block_words() + index % 4..)?;
        let (doubled_bias, words) = (*block.first()?, block.get(4..)?);
        Some(PackedChannel { doubled_bias, scale: self.scale, words, lanes: 4, is_split: true })
    }

    /// Applies the layer to each row of `input`.
    pub fn run(&self, mut input: &[i8], mut output: &mut [i8]) -> Result<()> {
        while let Some(results) = output.split_off_mut(..self.outputs) {
            let row = input.split_off(..self.inputs).ok_or(Error::ShapeMismatch)?;
            for (index, result) in results.iter_mut().enumerate() {
                let channel = self.channel(index).ok_or(Error::ShapeMismatch)?;
                *result = channel.finish(channel.add(channel.doubled_bias, 0, row), self.range);
            }
        }
        Error::OutputShape.unless(input.is_empty() && output.is_empty())
    }
}
