//! Transposed convolution, as ordinary ones.
//!
//! The outputs whose position leaves one remainder by the stride, a phase, use the same few taps.
//! Each phase is a convolution of stride 1 with those taps reversed, so no product with an inserted
//! zero is computed, and every instruction set's tuned convolution does the work.

use super::{Axis, Convolution, Filter, Window, convolve};
use crate::{Error, Isa, Result, arch};

/// The weights of a phase, and its results, are staged in pieces of about this many bytes.
const PIECE: usize = 1536;

/// It bounds the time that sizing the scratch takes.
const MOST_PHASES: usize = 256;

/// How a transposed convolution spreads the rows or the columns of an image.
///
/// Holding one proves that no size is zero, and that the uncropped output is at most
/// [`Axis::LIMIT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransposedAxis {
    input: usize,
    output: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

/// The outputs `first`, `first + stride`, and so on.
#[derive(Clone, Copy)]
struct Phase {
    first: usize,
    count: usize,
    /// Computes them, after `skip` others.
    axis: Axis,
    skip: usize,
    /// The tap of the whole kernel that comes first here, unless none reaches this phase.
    last_tap: Option<usize>,
    tap_step: usize,
}

impl TransposedAxis {
    /// `padding` is cropped from both ends, and `output_padding` then added after the last. The
    /// stride is at most 256, unless the output is no longer than that.
    pub fn new(
        input: usize,
        kernel: usize,
        stride: usize,
        dilation: usize,
        [padding, output_padding]: [usize; 2],
    ) -> Result<Self> {
        Error::ZeroStep.unless(stride != 0 && dilation != 0)?;
        Error::InvalidArgument.unless(output_padding < stride.max(dilation))?;
        Error::ShapeMismatch.unless(input != 0 && kernel != 0)?;
        let reach = (input - 1).saturating_mul(stride).saturating_add(output_padding);
        let whole = reach.saturating_add((kernel - 1).saturating_mul(dilation)).saturating_add(1);
        Error::SizeOverflow.unless(whole.max(stride).max(dilation) <= Axis::LIMIT)?;
        let output = whole.saturating_sub(padding.saturating_mul(2));
        Error::ShapeMismatch.unless(output != 0)?;
        Error::SizeOverflow.unless(stride.min(output) <= MOST_PHASES)?;
        Ok(Self { input, output, kernel, stride, dilation, padding })
    }

    /// The number of output elements.
    pub fn output(&self) -> usize {
        self.output
    }

    fn phases(&self) -> impl Iterator<Item = Result<Phase>> {
        (0..self.stride.min(self.output)).map(|first| self.phase(first))
    }

    fn phase(&self, first: usize) -> Result<Phase> {
        let (stride, origin) = (self.stride.max(1), first + self.padding);
        let count = (self.output - first).div_ceil(stride);
        let mut taps =
            (0..self.kernel).rev().filter(|tap| tap * self.dilation % stride == origin % stride);
        let last_tap = taps.next();
        let tap_step = last_tap.zip(taps.clone().next()).map_or(0, |(last, next)| last - next);
        let (kernel, dilation) = (1 + taps.count(), (tap_step * self.dilation / stride).max(1));
        let back = last_tap.map_or(origin, |tap| tap * self.dilation);
        let (before, skip) =
            (back.saturating_sub(origin) / stride, origin.saturating_sub(back) / stride);
        let padded = skip + count + (kernel - 1) * dilation;
        let after = padded.saturating_sub(before + self.input);
        let axis = Axis::new(self.input, kernel, 1, dilation, [before, after])?;
        Ok(Phase { first, count, axis, skip, last_tap, tap_step })
    }
}

/// The shape of a transposed convolution of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransposedConvolution {
    /// From top to bottom.
    pub rows: TransposedAxis,
    /// From left to right.
    pub columns: TransposedAxis,
    /// The channels of an input pixel.
    pub input_channels: usize,
    /// The channels of an output pixel.
    pub output_channels: usize,
}

/// One phase, for the output channels that begin at `channel`.
struct Piece {
    rows: Phase,
    columns: Phase,
    channel: usize,
    shape: Convolution,
}

impl Piece {
    fn weight_bytes(&self) -> usize {
        self.shape.depth().saturating_mul(self.shape.output_channels)
    }

    /// The bytes of one row of results.
    fn line(&self) -> usize {
        self.columns.axis.output.saturating_mul(self.shape.output_channels).max(1)
    }

    fn band_rows(&self) -> usize {
        (PIECE / self.line()).min(self.rows.count).max(1)
    }

    /// The bytes of weights, of results, and of the convolution's own scratch: multiples of 4.
    fn scratch(&self, isa: Isa) -> [usize; 3] {
        let words = |bytes: usize| bytes.saturating_add(3) & !3;
        let results = self.line().saturating_mul(self.band_rows());
        [words(self.weight_bytes()), words(results), self.shape.scratch_bytes(isa)]
    }
}

impl TransposedConvolution {
    /// The bytes of scratch that [`transposed_convolve`] needs on `isa`.
    pub fn scratch_bytes(&self, isa: Isa) -> Result<usize> {
        let mut most = 0;
        self.for_each_piece(&mut |piece| {
            most = piece.scratch(isa).into_iter().fold(0, usize::saturating_add).max(most);
            Ok(())
        })?;
        Ok(most)
    }

    fn for_each_piece(&self, visit: &mut dyn FnMut(&Piece) -> Result<()>) -> Result<()> {
        for rows in self.rows.phases() {
            let rows = rows?;
            for columns in self.columns.phases() {
                let columns = columns?;
                let mut shape = Convolution {
                    window: Window { rows: rows.axis, columns: columns.axis },
                    input_channels: self.input_channels,
                    output_channels: 0,
                    groups: 1,
                };
                let block = (PIECE / shape.depth().max(1) & !7).max(8);
                let mut channel = 0;
                while channel < self.output_channels {
                    shape.output_channels = block.min(self.output_channels - channel);
                    visit(&Piece { rows, columns, channel, shape })?;
                    channel += shape.output_channels;
                }
            }
        }
        Ok(())
    }

    /// Copies the piece's taps, in reverse, from the whole filter.
    fn select_weights(&self, piece: &Piece, weights: &[i8], selected: &mut [i8]) -> Option<()> {
        let (Some(top), Some(left)) = (piece.rows.last_tap, piece.columns.last_tap) else {
            selected.fill(0);
            return Some(());
        };
        let mut slots = selected.chunks_exact_mut(self.input_channels.max(1));
        for channel in piece.channel..piece.channel + piece.shape.output_channels {
            for y in 0..piece.rows.axis.kernel {
                let row = channel * self.rows.kernel + top - y * piece.rows.tap_step;
                for x in 0..piece.columns.axis.kernel {
                    let tap = row * self.columns.kernel + left - x * piece.columns.tap_step;
                    let from = weights.get(tap * self.input_channels..)?;
                    arch::native_lanes::gather(from, 1, slots.next()?);
                }
            }
        }
        Some(())
    }

    /// Moves the results of the piece's rows from `y` on to their places in the image.
    fn spread(&self, piece: &Piece, y: usize, results: &[i8], image: &mut [i8]) -> Option<()> {
        let (channels, width) = (piece.shape.output_channels, self.columns.output);
        let step = self.columns.stride.wrapping_mul(self.output_channels);
        for (y, line) in (y..).zip(results.chunks(piece.line())) {
            let pixel = (piece.rows.first + y * self.rows.stride) * width + piece.columns.first;
            let from = line.get(piece.columns.skip * channels..)?;
            let to = image.get_mut(pixel * self.output_channels + piece.channel..)?;
            arch::native_lanes::spread(
                from.get(..piece.columns.count * channels)?,
                channels,
                step,
                to,
            );
        }
        Some(())
    }

    fn run(
        &self,
        piece: &Piece,
        filter: &Filter,
        input: &[i8],
        output: &mut [i8],
        scratch: &mut [u8],
    ) -> Result<()> {
        let [weight_bytes, result_bytes, _] = piece.scratch(Isa::NATIVE);
        let short = Error::ScratchTooSmall;
        let (weights, scratch) = scratch.split_at_mut_checked(weight_bytes).ok_or(short)?;
        let (results, scratch) = scratch.split_at_mut_checked(result_bytes).ok_or(short)?;
        let weights = bytemuck::must_cast_slice_mut(weights).get_mut(..piece.weight_bytes());
        let (weights, results) = (weights.ok_or(short)?, bytemuck::must_cast_slice_mut(results));
        self.select_weights(piece, filter.weights, weights).ok_or(Error::ShapeMismatch)?;

        // A list that is too short becomes empty, which the convolution refuses.
        let channels = piece.channel..piece.channel + piece.shape.output_channels;
        let filter = Filter {
            weights,
            bias: filter.bias.map(|bias| bias.get(channels.clone()).unwrap_or_default()),
            multipliers: filter.multipliers.get(channels.clone()).unwrap_or_default(),
            shifts: filter.shifts.get(channels).unwrap_or_default(),
            ..*filter
        };
        let (mut shape, mut y) = (piece.shape, 0);
        let line = self.columns.input * self.input_channels;
        while y < piece.rows.count {
            let (first, count) = (piece.rows.skip + y, piece.band_rows().min(piece.rows.count - y));
            let rows;
            (rows, shape.window.rows) = piece.rows.axis.band(first..first + count)?;
            let band = input.get(rows.start * line..rows.end * line).ok_or(Error::ShapeMismatch)?;
            let results = results.get_mut(..count * piece.line()).ok_or(short)?;
            convolve(&shape, &filter, band, results, scratch)?;
            self.spread(piece, y, results, output).ok_or(Error::OutputShape)?;
            y += count;
        }
        Ok(())
    }
}

/// Spreads a batch of NHWC images by weights `[O, H, W, I]`. `scratch` is aligned to 4.
pub fn transposed_convolve(
    shape: &TransposedConvolution,
    filter: &Filter,
    mut input: &[i8],
    mut output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    let &TransposedConvolution { rows, columns, input_channels, output_channels } = shape;
    let product = |sizes: [usize; 3]| sizes.into_iter().fold(1, usize::saturating_mul);
    let depth = product([rows.kernel, columns.kernel, input_channels]);
    Error::ShapeMismatch.unless(
        !filter.weights.is_empty() && filter.weights.len() == depth.saturating_mul(output_channels),
    )?;
    let inputs = product([rows.input, columns.input, input_channels]);
    let outputs = product([rows.output, columns.output, output_channels]);
    while !output.is_empty() {
        let (image, result);
        (image, input) = input.split_at_checked(inputs).ok_or(Error::ShapeMismatch)?;
        (result, output) = output.split_at_mut_checked(outputs).ok_or(Error::OutputShape)?;
        shape.for_each_piece(&mut |piece| shape.run(piece, filter, image, result, scratch))?;
    }
    Error::OutputShape.unless(input.is_empty())
}
