//! Transposed convolution, as ordinary ones.
//!
//! The outputs whose position leaves one remainder by the stride, a phase, use the same few taps.
//! Each phase is a convolution of stride 1 with those taps reversed, so no product with an inserted
//! zero is computed, and every instruction set's tuned convolution does the work.
//! Where all phases read the same inputs, a small layer computes them at once, as more channels.

use core::ops::Range;

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use super::convolution::{convolve, words};
use crate::driver::strided::{self, Grid};
use crate::layer::{Axis, Convolution, Filter, Travel, Window};
use crate::{Error, Isa, Result};

/// The weights of a phase, and its results, are staged in pieces of about this many bytes.
const PIECE: usize = 1536;

/// It bounds the time that sizing the scratch takes.
const MOST_PHASES: usize = 256;

/// How a transposed convolution spreads the rows or the columns of an image.
///
/// Holding one proves that no size is zero, and that the uncropped output is at most
/// [`Axis::LIMIT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransposedAxis {
    input: usize,
    output: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

/// The outputs `origin`, `origin + stride`, and so on, counted before the padding is cropped.
#[derive(Clone, Copy)]
struct Phase {
    origin: usize,
    count: usize,
    /// The phases that it stands for: each has the next outputs and the next taps.
    merged: usize,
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

    /// An axis whose number of outputs is given: those from `padding` on, in the uncropped output.
    pub fn checked(travel: Travel) -> Result<Self> {
        let Travel { input, output, kernel, stride, dilation, padding } = travel;
        // It spreads its inputs over as much as a convolution with these numbers reads.
        Axis::checked(Travel { input: 0, output: input, ..travel })?;
        let fits =
            padding.saturating_add(output) <= Axis::LIMIT && stride.min(output) <= MOST_PHASES;
        Error::SizeOverflow.unless(output != 0 && fits)?;
        Ok(Self { input, output, kernel, stride, dilation, padding })
    }

    /// Its numbers. Here the stride is from the outputs of one input to those of the next.
    pub fn travel(&self) -> Travel {
        let Self { input, output, kernel, stride, dilation, padding } = *self;
        Travel { input, output, kernel, stride, dilation, padding }
    }

    /// The inputs that reach `outputs`, at least one, and the axis that computes those outputs from
    /// them alone.
    pub fn band(&self, outputs: Range<usize>) -> Result<(Range<usize>, Self)> {
        Error::InvalidArgument.unless(outputs.start < outputs.end && outputs.end <= self.output)?;
        let (first, last) = (outputs.start + self.padding, outputs.end - 1 + self.padding);
        let (stride, reach) = (self.stride.max(1), (self.kernel - 1) * self.dilation);
        let start =
            first.saturating_sub(reach).div_ceil(stride).min(first / stride).min(self.input - 1);
        let inputs = start..(last / stride + 1).min(self.input);
        let (input, output, padding) = (inputs.len(), outputs.len(), first - start * stride);
        Ok((inputs, Self { input, output, padding, ..*self }))
    }

    /// The number of output elements.
    pub fn output(&self) -> usize {
        self.output
    }

    /// The arguments that made it, in their order.
    pub fn to_array(&self) -> [usize; 6] {
        let Self { input, output, kernel, stride, dilation, padding } = *self;
        let reach = (input - 1) * stride + (kernel - 1) * dilation + 1;
        [input, kernel, stride, dilation, padding, output + 2 * padding - reach]
    }

    /// The phases that can be computed at once: all, if each has as many taps, or else one.
    fn mergeable(&self) -> usize {
        let even = self.dilation == 1 && self.kernel.checked_rem(self.stride) == Some(0);
        if even { self.stride } else { 1 }
    }

    fn phases(&self, merged: usize) -> impl Iterator<Item = Result<Phase>> {
        let (first, count) = match merged {
            ..=1 => (self.padding, self.stride.min(self.output)),
            _ => (self.padding - self.padding % merged, 1),
        };
        (first..first + count).map(move |origin| self.phase(origin, merged))
    }

    /// Which of `origin`, `origin + stride`, and so on are left after cropping, and where the first
    /// then lies. Only `origin` itself may lie before them.
    fn kept(&self, origin: usize) -> (Range<usize>, usize) {
        let start = usize::from(origin < self.padding);
        let end = (self.padding + self.output).saturating_sub(origin).div_ceil(self.stride.max(1));
        (start..end, origin + start * self.stride - self.padding)
    }

    #[inline(never)]
    fn phase(&self, origin: usize, merged: usize) -> Result<Phase> {
        let (stride, count) = (self.stride.max(1), self.kept(origin).0.end);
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
        Ok(Phase { origin, count, merged, axis, skip, last_tap, tap_step })
    }
}

/// The shape of a transposed convolution of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// One phase of each axis, for some output channels. Its convolution has those channels once for
/// each pair of merged phases.
struct Piece {
    rows: Phase,
    columns: Phase,
    channels: Range<usize>,
    shape: Convolution,
}

/// Copies `rows` runs of `length` bytes that lie `steps` apart in the target and in the source.
fn grid<'a>(
    to: &'a mut [i8],
    from: &'a [i8],
    length: usize,
    rows: usize,
    steps: [usize; 2],
) -> Result<Grid<'a>> {
    let axes = [
        strided::Axis { count: length, steps: [1, 1] },
        strided::Axis { count: rows, steps: [steps[0] as isize, steps[1] as isize] },
    ];
    Grid::new(must_cast_slice_mut(to), must_cast_slice(from), 1, axes)
}

impl Piece {
    /// Calls `visit` with each pair of merged phases, and its first channel in the convolution.
    #[inline(always)]
    fn for_each_merged(
        &self,
        mut visit: impl FnMut(usize, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns.merged.max(1);
        (0..self.rows.merged * columns)
            .try_for_each(|at| visit(at / columns, at % columns, at * self.channels.len()))
    }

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

    /// The bytes of weights, of results, of the bias and scales, and of the convolution's own
    /// scratch: multiples of 4.
    fn scratch(&self, isa: Isa) -> [usize; 4] {
        let words = |bytes: usize| bytes.saturating_add(3) & !3;
        let results = self.line().saturating_mul(self.band_rows());
        let constants = self.shape.output_channels.saturating_mul(12);
        [words(self.weight_bytes()), words(results), constants, self.shape.scratch_bytes(isa)]
    }
}

impl TransposedConvolution {
    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        product([self.rows.kernel, self.columns.kernel, self.input_channels])
    }

    /// The elements of an input image and of an output image.
    pub fn lengths(&self) -> [usize; 2] {
        let Self { rows, columns, input_channels, output_channels } = *self;
        [
            product([rows.input, columns.input, input_channels]),
            product([rows.output, columns.output, output_channels]),
        ]
    }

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
        let is_small = self.depth().saturating_mul(self.output_channels) <= PIECE;
        let merged = |axis: &TransposedAxis| if is_small { axis.mergeable() } else { 1 };
        for rows in self.rows.phases(merged(&self.rows)) {
            let rows = rows?;
            for columns in self.columns.phases(merged(&self.columns)) {
                let columns = columns?;
                let mut shape = Convolution {
                    window: Window { rows: rows.axis, columns: columns.axis },
                    input_channels: self.input_channels,
                    output_channels: 0,
                    groups: 1,
                };
                let block = ((PIECE / shape.depth().max(1)) & !7).max(8);
                let mut first = 0;
                while first < self.output_channels {
                    let channels = first..self.output_channels.min(first + block);
                    shape.output_channels = channels.len() * rows.merged * columns.merged;
                    first = channels.end;
                    visit(&Piece { rows, columns, channels, shape })?;
                }
            }
        }
        Ok(())
    }

    /// Copies the piece's taps, in reverse, from the whole filter.
    fn select_weights(&self, piece: &Piece, weights: &[i8], selected: &mut [i8]) -> Result<()> {
        let (Some(top), Some(left)) = (piece.rows.last_tap, piece.columns.last_tap) else {
            selected.fill(0);
            return Ok(());
        };
        let (inputs, depth) = (self.input_channels, piece.shape.depth());
        let whole = self.depth();
        let mut taps = grid(selected, weights, inputs, piece.channels.len(), [depth, whole])?;
        piece.for_each_merged(|down, right, channel| {
            let mut to = channel * depth;
            for y in 0..piece.rows.axis.kernel {
                let row = top + down - y * piece.rows.tap_step;
                for x in 0..piece.columns.axis.kernel {
                    let tap = row * self.columns.kernel + left + right - x * piece.columns.tap_step;
                    taps.copy([to, piece.channels.start * whole + tap * inputs])?;
                    to += inputs;
                }
            }
            Ok(())
        })
    }

    /// Moves the results of the piece's rows `band` to their places in the image.
    fn spread(
        &self,
        piece: &Piece,
        band: Range<usize>,
        results: &[i8],
        image: &mut [i8],
    ) -> Result<()> {
        let (all, own) = (self.output_channels, piece.shape.output_channels);
        let steps = [self.columns.stride.wrapping_mul(all), own];
        piece.for_each_merged(|down, right, channel| {
            let (ys, top) = self.rows.kept(piece.rows.origin + down);
            let (xs, left) = self.columns.kept(piece.columns.origin + right);
            if xs.is_empty() {
                return Ok(());
            }
            let mut line = grid(image, results, piece.channels.len(), xs.len(), steps)?;
            let from = (piece.columns.skip + xs.start) * own + channel;
            (band.start.max(ys.start)..band.end.min(ys.end)).try_for_each(|y| {
                let pixel = (top + (y - ys.start) * self.rows.stride) * self.columns.output + left;
                line.copy([
                    pixel * all + piece.channels.start,
                    (y - band.start) * piece.line() + from,
                ])
            })
        })
    }

    fn run(
        &self,
        piece: &Piece,
        filter: &Filter,
        input: &[i8],
        output: &mut [i8],
        mut scratch: &mut [u8],
    ) -> Result<()> {
        let [weight_bytes, result_bytes, constant_bytes, _] = piece.scratch(Isa::NATIVE);
        let short = Error::ScratchTooSmall;
        let mut take = |bytes: usize| scratch.split_off_mut(..bytes).ok_or(short);
        let weights = must_cast_slice_mut(take(weight_bytes)?).get_mut(..piece.weight_bytes());
        let (weights, results) = (weights.ok_or(short)?, must_cast_slice_mut(take(result_bytes)?));
        self.select_weights(piece, filter.weights, weights)?;

        let mut constants = words(take(constant_bytes)?, constant_bytes)?;
        let mut repeat = |all: &[i32]| {
            let own = all.get(piece.channels.clone()).unwrap_or(&[0]);
            let repeated = constants.split_off_mut(..piece.shape.output_channels).ok_or(short)?;
            repeated.iter_mut().zip(own.iter().cycle()).for_each(|(slot, &value)| *slot = value);
            Ok::<_, Error>(&*repeated)
        };
        let filter = Filter {
            weights,
            bias: filter.bias.map(&mut repeat).transpose()?,
            multipliers: repeat(filter.multipliers)?,
            shifts: repeat(filter.shifts)?,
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
            self.spread(piece, y..y + count, results, output)?;
            y += count;
        }
        Ok(())
    }
}

fn product(sizes: [usize; 3]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

/// Spreads a batch of NHWC images by weights `[O, H, W, I]`. `scratch` is aligned to 4.
pub fn transposed_convolve(
    shape: &TransposedConvolution,
    filter: &Filter,
    mut input: &[i8],
    mut output: &mut [i8],
    scratch: &mut [u8],
) -> Result<()> {
    let output_channels = shape.output_channels;
    Error::ShapeMismatch.unless(
        !filter.weights.is_empty()
            && filter.weights.len() == shape.depth().saturating_mul(output_channels)
            && filter.has_channels(output_channels),
    )?;
    let [inputs, outputs] = shape.lengths();
    while !output.is_empty() {
        let (image, result);
        (image, input) = input.split_at_checked(inputs).ok_or(Error::ShapeMismatch)?;
        (result, output) = output.split_at_mut_checked(outputs).ok_or(Error::OutputShape)?;
        shape.for_each_piece(&mut |piece| shape.run(piece, filter, image, result, scratch))?;
    }
    Error::OutputShape.unless(input.is_empty())
}
