//! Writes the words of a [`PackedConvolution`].

use core::ops::Range;

use super::convolution::Runs;
use super::scale::Sums;
use super::{Images, PackedConvolution, Sink, elements, pair, write_sizes, write_window};
use crate::quantized::requantize::zero_point_of;
use crate::quantized::{Axis, Convolution, Filter, Requantization, Window};

/// How a transposed convolution spreads the rows or the columns of an image.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The input elements.
    pub input: usize,
    /// The output elements.
    pub output: usize,
    /// The taps.
    pub kernel: usize,
    /// From the outputs of one input to those of the next.
    pub stride: usize,
    /// From the output of one tap to that of the next.
    pub dilation: usize,
    /// The outputs that are cropped before the first.
    pub padding: usize,
}

/// The outputs of a [`Spread`] that leave one remainder by its stride: a convolution of stride 1.
#[derive(Clone, Copy)]
struct Phase {
    axis: Axis,
    /// The tap of the whole kernel that comes first here, unless none reaches this phase.
    last_tap: Option<usize>,
    tap_step: usize,
}

impl Spread {
    /// `None` if so much is cropped that the first input reaches none of the phase's outputs.
    fn phase(&self, first: usize) -> Option<Phase> {
        let Self { input, stride, dilation, .. } = *self;
        let (origin, output) = (first + self.padding, (self.output - first).div_ceil(stride));
        let mut taps =
            (0..self.kernel).rev().filter(|tap| tap * dilation % stride == origin % stride);
        let last_tap = taps.next();
        let tap_step = last_tap.zip(taps.clone().next()).map_or(0, |(last, next)| last - next);
        let (kernel, dilation) = (1 + taps.count(), (tap_step * dilation / stride).max(1));
        let padding =
            last_tap.map_or(origin, |tap| tap * self.dilation).checked_sub(origin)? / stride;
        let axis = Axis { input, output, kernel, stride: 1, dilation, padding };
        Some(Phase { axis, last_tap, tap_step })
    }
}

impl Phase {
    fn tap(&self, tap: usize) -> Option<usize> {
        Some(self.last_tap? - tap * self.tap_step)
    }
}

/// A part of a convolution, before it is packed.
struct Draft<'a> {
    window: Window,
    inputs: Range<usize>,
    outputs: Range<usize>,
    first_pixel: usize,
    /// In pixels, to the next row of outputs and to the next column.
    pixel_steps: [usize; 2],
    /// The weight at an output channel, row, column and input channel of the part.
    weight: &'a dyn Fn([usize; 4]) -> i8,
}

impl Draft<'_> {
    fn write(&self, images: &Images, filter: &Filter, sink: Sink) -> Option<()> {
        let Self { window, inputs, outputs, .. } = self;
        let (channels, step) = (inputs.len(), images.output[2]);
        write_window(sink, window)?;
        write_sizes(
            sink,
            &[inputs.start, channels, outputs.len(), self.first_pixel * step + outputs.start],
        )?;
        write_sizes(sink, &self.pixel_steps.map(|pixels| pixels * step))?;

        let Runs { across, length, whole_words } =
            Runs::new(window, [inputs.start, channels, images.input[2]]);
        let runs = (0..across).flat_map(|tap| (0..window.rows.kernel).map(move |row| (tap, row)));
        let steps = runs.flat_map(|run| (0..length.div_ceil(2)).map(move |step| (run, step)));
        let weights = |output: usize, ((tap, row), step): ((usize, usize), usize)| {
            elements(step, whole_words).map(|at| match at < length {
                true => (self.weight)([output, row, tap + at / channels, at % channels]).into(),
                false => 0,
            })
        };
        let constants = |output: usize| {
            let bias = filter.bias.map_or(0, |bias| bias[output]);
            let sums = Sums::new(
                bias,
                filter.input_offset,
                steps.clone().flat_map(|step| weights(output, step)),
            );
            let scale = Requantization {
                multiplier: filter.multipliers[output],
                shift: filter.shifts[output],
            };
            let zero_point = filter.output.zero_point;
            sums.scaled(scale, zero_point).or_else(|| sums.stepped(scale, zero_point))
        };
        for first in outputs.clone().step_by(2) {
            let block = first..outputs.end.min(first + 2);
            let constants = [constants(first)?, constants(block.end - 1)?];
            let constants = &constants[..block.len()];
            constants.iter().for_each(|&(bias, _)| sink(bias));
            for step in steps.clone() {
                block.clone().for_each(|output| sink(pair(weights(output, step))));
            }
            constants.iter().flat_map(|(_, scale)| scale.0).for_each(&mut *sink);
        }
        Some(())
    }
}

impl Images {
    /// `None` unless `filter` has `depth` weights and the other constants for each output channel.
    pub(super) fn new(
        input: [usize; 3],
        output: [usize; 3],
        filter: &Filter,
        depth: usize,
    ) -> Option<Self> {
        let (channels, input_zero_point) = (output[2], zero_point_of(filter.input_offset).ok()?);
        let images = Self { input, output, input_zero_point, range: filter.output };
        let lengths = [
            filter.multipliers.len(),
            filter.shifts.len(),
            filter.bias.map_or(channels, <[_]>::len),
        ];
        let fits = images.lengths().iter().all(|len| (1..=i32::MAX as usize).contains(len));
        let complete = depth != 0 && Some(filter.weights.len()) == depth.checked_mul(channels);
        (fits && complete && lengths == [channels; 3]).then_some(images)
    }

    pub(super) fn of(shape: &Convolution, filter: &Filter) -> Option<Self> {
        let Convolution {
            window: Window { rows, columns },
            input_channels,
            output_channels,
            groups,
        } = *shape;
        (input_channels.checked_rem(groups)? == 0 && output_channels % groups == 0).then_some(())?;
        let input = [rows.input, columns.input, input_channels];
        Self::new(input, [rows.output, columns.output, output_channels], filter, shape.depth())
    }
}

impl PackedConvolution<'_> {
    /// Writes a layer with the weights of [`convolve`](crate::quantized::convolve), or those of
    /// [`depthwise`](crate::quantized::depthwise). `None` means that it cannot be packed, because of
    /// a scale that exporters do not write or arguments that do not fit: drop what was written.
    pub fn pack(shape: &Convolution, filter: &Filter, depthwise: bool, sink: Sink) -> Option<()> {
        let (images, window) = (Images::of(shape, filter)?, shape.window);
        let (inputs, outputs) =
            (shape.input_channels / shape.groups, shape.output_channels / shape.groups);
        (!depthwise || inputs == 1).then(|| images.write(sink))??;
        let weight = |[output, row, column, input]: [usize; 4]| {
            let tap = row * window.columns.kernel + column;
            filter.weights[match depthwise {
                true => tap * shape.output_channels + output,
                false => output * shape.depth() + tap * inputs + input,
            }]
        };
        (0..shape.groups).try_for_each(|group| {
            let (inputs, outputs) =
                (group * inputs..(group + 1) * inputs, group * outputs..(group + 1) * outputs);
            let pixel_steps = [window.columns.output, 1];
            Draft { window, inputs, outputs, first_pixel: 0, pixel_steps, weight: &weight }
                .write(&images, filter, sink)
        })
    }

    /// As [`pack`](Self::pack), for a transposed convolution with weights `[O, H, W, I]`. The spreads
    /// are those of a layer that [`TransposedAxis`](crate::quantized::TransposedAxis) accepts.
    pub fn pack_transposed(
        [rows, columns]: [Spread; 2],
        [inputs, outputs]: [usize; 2],
        filter: &Filter,
        sink: Sink,
    ) -> Option<()> {
        let depth = rows.kernel.checked_mul(columns.kernel)?.checked_mul(inputs)?;
        let images = Images::new(
            [rows.input, columns.input, inputs],
            [rows.output, columns.output, outputs],
            filter,
            depth,
        )?;
        images.write(sink)?;
        for y in 0..rows.stride.min(rows.output) {
            for x in 0..columns.stride.min(columns.output) {
                let (down, across) = (rows.phase(y)?, columns.phase(x)?);
                let weight = |[output, row, column, input]: [usize; 4]| {
                    let tap =
                        down.tap(row).zip(across.tap(column)).map(|(i, j)| i * columns.kernel + j);
                    tap.map_or(0, |tap| filter.weights[output * depth + tap * inputs + input])
                };
                let draft = Draft {
                    window: Window { rows: down.axis, columns: across.axis },
                    inputs: 0..inputs,
                    outputs: 0..outputs,
                    first_pixel: y * columns.output + x,
                    pixel_steps: [
                        rows.stride.min(rows.output) * columns.output,
                        columns.stride.min(columns.output),
                    ],
                    weight: &weight,
                };
                draft.write(&images, filter, sink)?;
            }
        }
        Some(())
    }
}
