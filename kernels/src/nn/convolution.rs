//! Convolution over one to three dimensions, and its gradients.

use super::access::{Accumulator, Reader, Writer, compute};
use super::direct::convolve;
use super::image::Image;
use super::patches::Job;
use super::window::Slide;
use crate::index::Runs;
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
