//! Convolution over one to three dimensions, and its gradients.

use super::access::{Accumulator, Reader, Writer, compute};
use super::depthwise;
use super::image::{Axes, Image, positions};
use super::patches::Job;
use super::window::Slide;
use crate::index::{Runs, advance};
use crate::tensor::{DType, Element, Layout, Shape, Tensor, TensorMut, cast_elements_mut};
use crate::{Error, Result};

/// Everything about a convolution but its tensors.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// One for each spatial dimension, at the end; any before those are [`Slide::UNIT`].
    pub slides: [Slide; 3],
    /// Positions added at the end of a transposed convolution's output, likewise.
    pub output_padding: [u32; 3],
    /// Whether it is the gradient of a convolution with respect to its input.
    pub transposed: bool,
    /// How many independent parts the channels form.
    pub groups: usize,
}

impl Convolution {
    /// The shape of the result.
    pub fn output_shape(&self, input: &[usize], weight: &[usize]) -> Result<Shape> {
        let ([batches, channels, image @ ..], [first, second, kernel @ ..]) = (input, weight)
        else {
            return Err(Error::ShapeMismatch);
        };
        Error::ShapeMismatch
            .unless(image.len() == kernel.len() && (1..=3).contains(&image.len()))?;
        let whole = second.checked_mul(self.groups).ok_or(Error::SizeOverflow)?;
        let (inputs, filters) = if self.transposed { (*first, whole) } else { (whole, *first) };
        Error::InvalidArgument.unless(first.checked_rem(self.groups) == Some(0))?;
        Error::ShapeMismatch.unless(*channels == inputs)?;

        let mut sizes = [*batches, filters, 0, 0, 0];
        let geometry = self.slides.iter().zip(self.output_padding).skip(3 - image.len());
        for (((out, &size), &kernel), (slide, extra)) in
            sizes[2..].iter_mut().zip(image).zip(kernel).zip(geometry)
        {
            *out = if self.transposed {
                slide.inputs(size, kernel, extra)?
            } else {
                slide.outputs(size, kernel, false)?
            };
        }
        Shape::from_sizes(sizes.into_iter().take(input.len()))
    }

    /// Convolves `input` with `weight`, which is laid out as in PyTorch.
    pub fn run<const D: u32>(
        &self,
        input: &Tensor<'_>,
        weight: &Tensor<'_>,
        bias: Option<&Tensor<'_>>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        Error::OutputShape
            .unless(*out.shape() == self.output_shape(input.shape(), weight.shape())?)?;
        Error::ShapeMismatch
            .unless(bias.is_none_or(|bias| Some(&**bias.shape()) == out.shape().get(1..2)))?;
        Error::DtypeMismatch.unless([weight.dtype(), out.dtype()] == [input.dtype(); 2])?;
        if self.tuned(input, weight, bias, out).is_some() {
            return Ok(());
        }
        self.fill::<D>(input, weight, bias, out)
    }

    #[inline(never)]
    fn tuned(
        &self,
        input: &Tensor<'_>,
        weight: &Tensor<'_>,
        bias: Option<&Tensor<'_>>,
        out: &mut TensorMut<'_>,
    ) -> Option<()> {
        let image = |layout: &Layout| {
            let forward = layout.strides().iter().all(|&stride| stride >= 0);
            Image::new(layout, 2).ok().filter(|image| forward && !image.is_empty())
        };
        let bias = match bias {
            Some(bias) => bias
                .data()
                .ok()
                .filter(|_| bias.layout().is_contiguous())?
                .get(bias.layout().offset()..)?,
            None => &[],
        };
        (!self.transposed && out.dtype() == DType::F32).then_some(())?;
        let job = Job {
            input: (input.data().ok()?, image(input.layout())?),
            weight: (weight.data().ok()?, image(weight.layout())?),
            bias,
            output: image(out.layout())?,
            slides: [self.slides[1], self.slides[2]],
            groups: self.groups,
        };
        job.run(cast_elements_mut(out.parts().0).ok()?)
    }

    #[inline(never)]
    fn fill<const D: u32>(
        &self,
        input: &Tensor<'_>,
        weight: &Tensor<'_>,
        bias: Option<&Tensor<'_>>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        compute!(D, input.dtype(), C or i64 => convolve::<D, C>(self, [input, weight], bias, out))
    }

    /// The gradient of the input, which has the shape of `out`, from that of the output.
    pub fn input_gradient<const D: u32>(
        &self,
        gradient: &Tensor<'_>,
        weight: &Tensor<'_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        Error::ShapeMismatch
            .unless(*gradient.shape() == self.output_shape(out.shape(), weight.shape())?)?;
        Self { transposed: !self.transposed, ..*self }.fill::<D>(gradient, weight, None, out)
    }

    /// The gradient of the weight, which has the shape of `out`.
    ///
    /// It is a convolution too, with batch and channels swapped, and stride and dilation.
    pub fn weight_gradient<const D: u32>(
        &self,
        gradient: &Tensor<'_>,
        input: &Tensor<'_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        Error::ShapeMismatch
            .unless(*gradient.shape() == self.output_shape(input.shape(), out.shape())?)?;
        let (image, kernel) = if self.transposed { (gradient, input) } else { (input, gradient) };
        let slides = self.slides.map(|slide| Slide {
            stride: slide.dilation,
            dilation: slide.stride,
            ..slide
        });
        let swapped = Self { slides, transposed: false, groups: 1, ..*self };
        for group in 0..if out.layout().numel() == 0 { 0 } else { self.groups } {
            let part = |layout: &Layout, dim: usize| {
                let len = layout.shape().size(dim)? / self.groups.max(1);
                layout.narrow(dim, group * len, len, 1)?.transpose(0, 1)
            };
            let (image, kernel) = (
                image.with_layout(part(image.layout(), 1)?)?,
                kernel.with_layout(part(kernel.layout(), 1)?)?,
            );
            let layout = part(out.layout(), 0)?;
            swapped.fill::<D>(&image, &kernel, None, &mut out.with_layout(layout)?)?;
        }
        Ok(())
    }
}

/// The gradient of a convolution's bias: the sum of the output's over all but the channels.
pub fn bias_gradient<const D: u32>(gradient: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    Error::OutputShape.unless(Some(&**out.shape()) == gradient.shape().get(1..2))?;
    compute!(D, gradient.dtype(), C => {
        let (values, (mut out, layout)) = (Reader::<C>::new::<D>(gradient)?, Writer::<C>::new::<D>(out)?);
        for (channel, target) in Runs::offsets(layout).enumerate() {
            let offsets = Runs::offsets(&gradient.layout().select(1, channel)?);
            out.set(target, offsets.fold(C::ZERO, |sum, offset| sum.add_product(values.at(offset), C::ONE)));
        }
        Ok(())
    })
}

/// Convolution as it is defined, for every dtype, rank and direction. It fills `out`, whatever its spatial
/// sizes. The channel counts are checked.
fn convolve<const D: u32, C: Accumulator>(
    convolution: &Convolution,
    [input, weight]: [&Tensor<'_>; 2],
    bias: Option<&Tensor<'_>>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let Convolution { slides, transposed, groups, .. } = *convolution;
    let (x, w, zero) =
        (Axes::<5>::new(input.layout(), 2)?, Axes::<5>::new(weight.layout(), 2)?, C::ZERO);
    let bias_line = bias.map_or(Ok((0, 0)), |bias| {
        bias.layout().axis(0).map(|(_, stride)| (bias.layout().offset(), stride))
    })?;
    let (input, weight, bias) =
        (Reader::<C>::new::<D>(input)?, Reader::new::<D>(weight)?, Reader::or::<D>(bias, &zero)?);
    let (mut out, layout) = Writer::new::<D>(out)?;
    let y = Axes::<5>::new(layout, 2)?;
    let (depth, filters) = (x.sizes[1] / groups.max(1), (y.sizes[1] / groups.max(1)).max(1));
    if y.is_empty() {
        return Ok(());
    }

    for [n, i, j, k] in positions([y.sizes[0], y.sizes[2], y.sizes[3], y.sizes[4]]) {
        // The taps that lie on the input, as offsets into the input and the weights.
        let along = |axis: usize, at: usize| {
            let slide = slides[axis];
            (0..if depth == 0 { 0 } else { w.sizes[axis + 2] }).filter_map(move |tap| {
                let source = if transposed {
                    slide.output(at, tap)?
                } else {
                    slide.position(at, tap).try_into().ok()?
                };
                (source < x.sizes[axis + 2]).then(|| {
                    [advance(0, x.strides[axis + 2], source), advance(0, w.strides[axis + 2], tap)]
                })
            })
        };
        // Sums for several filters share the search for taps.
        for first in (0..y.sizes[1]).step_by(16) {
            let mut sums = [C::ZERO; 16];
            for a in along(0, i) {
                for b in along(1, j) {
                    for c in along(2, k) {
                        let [from, tap] =
                            [0, 1].map(|side| a[side].wrapping_add(b[side]).wrapping_add(c[side]));
                        for (channel, sum) in (first..y.sizes[1]).zip(&mut sums) {
                            let start = channel / filters * depth;
                            let (filter, stride) = if transposed {
                                (w.at([start, channel % filters, 0, 0, 0]), w.strides[0])
                            } else {
                                (advance(w.offset, w.strides[0], channel), w.strides[1])
                            };
                            let line = (
                                advance(advance(x.offset, x.strides[0], n), x.strides[1], start)
                                    .wrapping_add(from),
                                x.strides[1],
                            );
                            *sum = input.dot(
                                line,
                                &weight,
                                (filter.wrapping_add(tap), stride),
                                depth,
                                *sum,
                            );
                        }
                    }
                }
            }
            for (channel, sum) in (first..y.sizes[1]).zip(sums) {
                let bias = bias.at(advance(bias_line.0, bias_line.1, channel));
                out.set(y.at([n, channel, i, j, k]), sum.add_product(bias, C::ONE));
            }
        }
    }
    Ok(())
}

impl Job<'_> {
    /// Runs the convolution, unless its weights do not lie filter by filter.
    fn run(&self, out: &mut [f32]) -> Option<()> {
        let (input, weight) = (&self.input.1, &self.weight.1);
        let len = self.weight_order().iter().try_fold(1, |len, &dim| {
            let size = weight.sizes[dim % 4];
            (size == 1 || weight.strides[dim % 4] == len as isize).then(|| len * size)
        })?;
        // Coordinates in the padding must not wrap back into the image.
        for (slide, &size) in self.slides.iter().zip(&input.sizes[2..]) {
            i32::try_from(size as i64 + slide.added()).ok()?;
        }
        let filters = weight.sizes[0].checked_div(self.groups)?;
        if weight.sizes[1] == 1 && filters < 4 && len <= depthwise::MAX_TAPS {
            depthwise::convolve(self, len, filters, out);
        } else {
            self.multiply(len, filters, out);
        }
        Some(())
    }
}
