//! Resizing images. Source positions are computed in the same precision and order as PyTorch's,
//! since a last bit can decide which pixel is read.

use core::ops::Range;

use super::access::{Reader, Writer, compute};
use super::image::Image;
use crate::elementwise::Float;
use crate::tensor::{DType, DTypes, Element, Tensor, TensorMut};
use crate::{Error, Result};

/// How pixels are mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The pixel at or before the source position.
    Nearest,
    /// The two pixels around it.
    Linear,
    /// A triangle, widened when the image shrinks.
    AntialiasedLinear,
    /// Keys' cubic with `a = -0.5`, widened when the image shrinks.
    AntialiasedCubic,
}

/// Resizes the last two dimensions of a batch of images.
#[derive(Clone, Copy, Debug)]
pub struct Upsample {
    /// How pixels are mixed.
    pub filter: Filter,
    /// Whether the centres of the corner pixels coincide, rather than their edges.
    pub align_corners: bool,
    /// Output size over input size, down and across, where the sizes alone do not give it.
    pub scales: [Option<f64>; 2],
}

/// The input positions of one output position along one axis.
struct Support<C> {
    filter: Filter,
    positions: Range<usize>,
    /// The source position.
    centre: C,
    /// The filter's argument for each position of distance.
    pitch: C,
    total: C,
}

impl<C: Float> Support<C> {
    fn single(position: usize) -> Self {
        Self {
            filter: Filter::Nearest,
            positions: position..position + 1,
            centre: C::ZERO,
            pitch: C::ONE,
            total: C::ONE,
        }
    }

    fn weight(&self, position: usize) -> C {
        let distance = || ((number::<C>(position) - self.centre + C::of(0.5)) * self.pitch).abs();
        match self.filter {
            Filter::Nearest => C::ONE,
            Filter::Linear if position == self.positions.start => C::ONE - self.centre,
            Filter::Linear => self.centre,
            Filter::AntialiasedLinear => (C::ONE - distance()).maximum(C::ZERO) / self.total,
            Filter::AntialiasedCubic => cubic(distance(), C::of(-0.5)) / self.total,
        }
    }
}

/// Keys' cubic convolution kernel at a distance of `x`, which is not negative.
pub(super) fn cubic<C: Float>(x: C, a: C) -> C {
    if x <= C::ONE {
        ((a + C::of(2.0)) * x - (a + C::of(3.0))) * x * x + C::ONE
    } else if x < C::of(2.0) {
        ((a * x - C::of(5.0) * a) * x + C::of(8.0) * a) * x - C::of(4.0) * a
    } else {
        C::ZERO
    }
}

pub(super) fn number<C: Float>(count: usize) -> C {
    (count as i32).cast()
}

/// `position` rounded toward zero and brought into `0..=last`.
fn index<C: Float>(position: C, last: usize) -> usize {
    (position.cast::<i32>().max(0) as usize).min(last)
}

impl Upsample {
    /// Fills `out`, which has the batch and channels of `input`.
    pub fn run<const D: u32>(&self, input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
        let ([n, c, height, width], [batches, channels, ..]) =
            (input.shape().sizes()?, out.shape().sizes::<4>()?);
        Error::OutputShape.unless([n, c] == [batches, channels])?;
        Error::EmptyReduction.unless(height > 0 && width > 0)?;
        Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
        let dtype = if input.dtype() == DType::U8 { DType::F32 } else { input.dtype() };
        compute!(D, dtype, C => self.resize::<D, C>(input, out))
    }

    /// Input positions for each output position.
    fn step<C: Float>(&self, axis: usize, [size, outputs]: [usize; 2]) -> C {
        match self.scales[axis % 2] {
            _ if self.align_corners => number::<C>(size - 1) / number(outputs.max(2) - 1),
            Some(scale) if scale > 0.0 => C::of(1.0 / scale),
            _ => number::<C>(size) / number(outputs),
        }
    }

    fn support<C: Float>(
        &self,
        axis: usize,
        output: usize,
        sizes @ [size, outputs]: [usize; 2],
    ) -> Support<C> {
        let (half, at) = (C::of(0.5), number::<C>(output));
        let step =
            if self.align_corners && outputs == 1 { C::ZERO } else { self.step::<C>(axis, sizes) };
        match self.filter {
            _ if size == outputs => Support::single(output),
            Filter::Nearest if outputs / 2 == size && outputs % 2 == 0 => {
                Support::single(output / 2)
            }
            Filter::Nearest => {
                Support::single(index(output as f32 * self.step::<f32>(axis, sizes), size - 1))
            }
            Filter::Linear => {
                let source = if self.align_corners {
                    step * at
                } else {
                    (step * (at + half) - half).maximum(C::ZERO)
                };
                let first = index(source, size - 1);
                if first == size - 1 {
                    return Support::single(first);
                }
                Support {
                    filter: self.filter,
                    positions: first..first + 2,
                    centre: source - number(first),
                    ..Support::single(0)
                }
            }
            filter => {
                let (widening, centre) = (step.maximum(C::ONE), step * (at + half));
                let reach =
                    widening * C::of(if filter == Filter::AntialiasedCubic { 2.0 } else { 1.0 });
                let positions =
                    index(centre - reach + half, size)..index(centre + reach + half, size);
                let support =
                    Support { filter, positions, centre, pitch: C::ONE / widening, total: C::ONE };
                let total = support
                    .positions
                    .clone()
                    .fold(C::ZERO, |total, position| total + support.weight(position));
                Support { total: if total == C::ZERO { C::ONE } else { total }, ..support }
            }
        }
    }

    /// PyTorch mixes bytes with weights in fixed point. This is their unit's inverse: the greatest
    /// power of two, up to 2^22, at which every weight along the axis fits 16 bits.
    fn fixed_point<C: Float>(&self, axis: usize, sizes @ [_, outputs]: [usize; 2]) -> C {
        let greatest = (0..outputs).fold(C::ZERO, |greatest, output| {
            let support = self.support::<C>(axis, output, sizes);
            support.positions.clone().fold(greatest, |most, at| most.maximum(support.weight(at)))
        });
        let mut scales = (0..=22).rev().map(|bits| number::<C>(1 << bits));
        scales.find(|&scale| greatest * scale < C::of(32767.5)).unwrap_or(C::ONE)
    }

    fn resize<const D: u32, C: Float>(
        &self,
        input: &Tensor<'_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let (values, (mut out, layout)) = (Reader::<C>::new::<D>(input)?, Writer::new::<D>(out)?);
        let (x, y) = (Image::new(input.layout(), 0)?, Image::new(layout, 0)?);
        // PyTorch rounds bytes after each of its two passes.
        let bytes =
            const { DTypes::from_bits(D).contains(DType::U8) } && input.dtype() == DType::U8;
        let round = |value: C| {
            if bytes {
                (value + C::of(0.5)).floor().maximum(C::ZERO).minimum(C::of(255.0))
            } else {
                value
            }
        };
        let sizes = [[x.sizes[2], y.sizes[2]], [x.sizes[3], y.sizes[3]]];
        let fixed = bytes && layout.numel() > 0;
        let [down, across] = [0, 1].map(|axis| fixed.then(|| self.fixed_point(axis, sizes[axis])));
        let weight = |support: &Support<C>, at, scale: Option<C>| {
            let weight = support.weight(at);
            scale.map_or(weight, |scale| (weight * scale + C::of(0.5)).floor() / scale)
        };
        for [i, j] in y.positions() {
            let (rows, columns) = (self.support(0, i, sizes[0]), self.support(1, j, sizes[1]));
            for (plane, target) in x.planes().zip(y.planes()) {
                // Starting from minus zero keeps the sign of a zero that is only copied.
                let sum = rows.positions.clone().fold(-C::ZERO, |sum, row| {
                    let term = |sum, column| {
                        sum + weight(&columns, column, across)
                            * values.at(plane.wrapping_add(x.pixel(row, column)))
                    };
                    sum + weight(&rows, row, down)
                        * round(columns.positions.clone().fold(-C::ZERO, term))
                });
                out.set(target.wrapping_add(y.pixel(i, j)), round(sum));
            }
        }
        Ok(())
    }
}
