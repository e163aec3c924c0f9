//! Sampling images at the positions that a grid gives.

use super::access::{Reader, Writer, compute};
use super::image::{Image, positions};
use super::upsample::{cubic, number};
use crate::elementwise::Float;
use crate::tensor::{Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// How the pixels around a position are mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// Two by two.
    Bilinear,
    /// The nearest, with ties to even.
    Nearest,
    /// Four by four, with `a = -0.75`.
    Bicubic,
}

/// What lies outside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// Zeros.
    Zeros,
    /// The nearest pixel.
    Repeat,
    /// The image, mirrored.
    Reflect,
}

/// `torch.nn.functional.grid_sample` in two dimensions.
#[derive(Clone, Copy, Debug)]
pub struct GridSampler {
    /// How pixels are mixed.
    pub interpolation: Interpolation,
    /// What lies outside the image.
    pub border: Border,
    /// Whether -1 and 1 are the centres of the corner pixels, rather than their edges.
    pub align_corners: bool,
}

/// Up to four pixels along one axis, with their weights; `None` lies outside the image.
type Taps<C> = heapless::Vec<(Option<usize>, C), 4>;

impl GridSampler {
    /// The shape of the result.
    pub fn output_shape(input: &Shape, grid: &Shape) -> Result<Shape> {
        let ([batches, channels, height, width], [grids, rows, columns, coordinates]) =
            (input.sizes()?, grid.sizes()?);
        Error::ShapeMismatch
            .unless(batches == grids && coordinates == 2 && height > 0 && width > 0)?;
        Shape::new(&[batches, channels, rows, columns])
    }

    /// Samples `input` at each `(x, y)` of `grid`, which runs from -1 to 1 over the image.
    pub fn run<const D: u32>(
        &self,
        input: &Tensor<'_>,
        grid: &Tensor<'_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        Error::OutputShape
            .unless(*out.shape() == Self::output_shape(input.shape(), grid.shape())?)?;
        compute!(D, input.dtype(), C => self.sample::<D, C>(input, grid, out))
    }

    fn sample<const D: u32, C: Float>(
        &self,
        input: &Tensor<'_>,
        grid: &Tensor<'_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let (values, points) = (Reader::<C>::new::<D>(input)?, Reader::<C>::new::<D>(grid)?);
        let (mut out, layout) = Writer::new::<D>(out)?;
        let (x, g, y) =
            (Image::new(input.layout(), 0)?, Image::new(grid.layout(), 0)?, Image::new(layout, 0)?);
        for [n, i, j] in positions([y.sizes[0], y.sizes[2], y.sizes[3]]) {
            let columns = self.taps(points.at(g.at([n, i, j, 0])), x.sizes[3]);
            let rows = self.taps(points.at(g.at([n, i, j, 1])), x.sizes[2]);
            for channel in 0..y.sizes[1] {
                let sum = rows.iter().fold(C::ZERO, |sum, &(row, down)| {
                    columns.iter().fold(sum, |sum, &(column, across)| {
                        let value = row.zip(column).map_or(C::ZERO, |(row, column)| {
                            values.at(x.at([n, channel, row, column]))
                        });
                        sum + value * (down * across)
                    })
                });
                out.set(y.at([n, channel, i, j]), sum);
            }
        }
        Ok(())
    }

    fn taps<C: Float>(&self, coordinate: C, size: usize) -> Taps<C> {
        let (half, len) = (C::of(0.5), number::<C>(size));
        let shifted = coordinate + C::ONE;
        let position = if self.align_corners {
            shifted * ((len - C::ONE) * half)
        } else {
            shifted * (len * half) - half
        };
        let pixel = |at: C| (at > -C::ONE && at < len).then(|| at.cast::<i32>() as usize);
        match self.interpolation {
            Interpolation::Nearest => {
                [(pixel(self.confine(position, len).round_even()), C::ONE)].into_iter().collect()
            }
            Interpolation::Bilinear => {
                let position = self.confine(position, len);
                let (first, fraction) = (position.floor(), position - position.floor());
                [(pixel(first), C::ONE - fraction), (pixel(first + C::ONE), fraction)]
                    .into_iter()
                    .collect()
            }
            Interpolation::Bicubic => {
                let (first, fraction) = (position.floor(), position - position.floor());
                let tap = |step: C| {
                    (
                        pixel(self.confine(first + step, len)),
                        cubic((fraction - step).abs(), C::of(-0.75)),
                    )
                };
                [-1.0, 0.0, 1.0, 2.0].into_iter().map(|step| tap(C::of(step))).collect()
            }
        }
    }

    /// Brings a position into an image of `len` pixels, unless zeros lie around it.
    fn confine<C: Float>(&self, position: C, len: C) -> C {
        let position = match self.border {
            Border::Zeros => return position,
            Border::Repeat => position,
            Border::Reflect => {
                let (low, span) =
                    if self.align_corners { (C::ZERO, len - C::ONE) } else { (C::of(-0.5), len) };
                let along = (position - low).abs().fmod(span + span);
                along.minimum(span + span - along) + low
            }
        };
        // NaN goes to the first pixel.
        if position > C::ZERO { position.minimum(len - C::ONE) } else { C::ZERO }
    }
}
