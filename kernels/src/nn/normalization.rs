//! Batch, layer and group normalization: one computation over different dimensions.

use super::access::{Reader, Writer, compute};
use crate::elementwise::Float;
use crate::index::{Runs, advance};
use crate::tensor::{Layout, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// Which elements are normalized together.
#[derive(Clone, Copy, Debug)]
pub enum Normalization {
    /// Each channel, over the batch.
    Batch,
    /// The last dimensions, this many; weight and bias have their shape.
    Layer(usize),
    /// Each of this many groups of channels, in each batch.
    Group(usize),
}

/// Where the mean and variance come from.
pub enum Statistics<'a, 'b> {
    /// These tensors hold a mean and a variance for each channel.
    Given([&'a Tensor<'b>; 2]),
    /// They are computed, and each mean and inverse standard deviation is written here.
    Computed([&'a mut TensorMut<'b>; 2]),
}

impl Normalization {
    /// The shape of the computed statistics.
    pub fn statistics_shape(&self, input: &[usize]) -> Result<Shape> {
        match (*self, input) {
            (Self::Batch, [_, channels, ..]) => Shape::new(&[*channels]),
            (Self::Group(groups), [batches, channels, ..])
                if channels.checked_rem(groups) == Some(0) =>
            {
                Shape::new(&[*batches, groups])
            }
            (Self::Layer(dims), _) if dims <= input.len() => Shape::from_sizes(
                input
                    .iter()
                    .enumerate()
                    .map(|(dim, &size)| if dim + dims < input.len() { size } else { 1 }),
            ),
            _ => Err(Error::ShapeMismatch),
        }
    }

    /// `layout` with the channels split into groups, if there are any.
    fn split(&self, layout: &Layout) -> Result<Layout> {
        let Self::Group(groups) = *self else { return Ok(layout.clone()) };
        let (channels, stride) = layout.axis(1)?;
        let len = channels / groups.max(1);
        let middle = [(groups, stride.wrapping_mul(len as isize)), (len, stride)];
        Layout::from_axes(
            layout.axes().take(1).chain(middle).chain(layout.axes().skip(2)),
            layout.offset(),
        )
    }

    /// Whether dimension `dim` of a split layout of rank `rank` tells sets of elements apart.
    fn is_kept(&self, dim: usize, rank: usize) -> bool {
        match *self {
            Self::Batch => dim == 1,
            Self::Layer(dims) => dim + dims < rank,
            Self::Group(_) => dim < 2,
        }
    }

    /// The layout of a weight or a bias, spread over an input of `shape`.
    fn spread(&self, parameter: Option<&Tensor<'_>>, shape: &[usize]) -> Result<Layout> {
        let layout = match (parameter.map(Tensor::layout), *self) {
            (None, _) => Layout::contiguous(&[])?,
            (Some(layout), Self::Layer(dims)) => {
                Error::ShapeMismatch
                    .unless(layout.rank() == dims && shape.ends_with(layout.shape()))?;
                layout.clone()
            }
            (Some(layout), _) => {
                Error::ShapeMismatch.unless(Some(&**layout.shape()) == shape.get(1..2))?;
                Layout::from_axes(
                    layout.axes().chain(shape.iter().skip(2).map(|_| (1, 0))),
                    layout.offset(),
                )?
            }
        };
        self.split(&layout.broadcast_to(shape)?)
    }

    /// `out = (input - mean) / sqrt(variance + epsilon) * weight + bias`
    ///
    /// Without `input`, the elements of `out` are replaced.
    pub fn run<const D: u32>(
        &self,
        input: Option<&Tensor<'_>>,
        weight_and_bias: [Option<&Tensor<'_>>; 2],
        epsilon: f64,
        statistics: Statistics<'_, '_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let shape = self.statistics_shape(out.shape())?;
        Error::OutputShape.unless(input.is_none_or(|input| out.shape() == input.shape()))?;
        Error::DtypeMismatch.unless(input.is_none_or(|input| out.dtype() == input.dtype()))?;
        Error::ShapeMismatch.unless(match &statistics {
            Statistics::Given(given) => given.iter().all(|tensor| *tensor.shape() == shape),
            Statistics::Computed(saved) => saved.iter().all(|tensor| *tensor.shape() == shape),
        })?;
        compute!(D, out.dtype(), C => self.normalize::<D, C>(input, weight_and_bias, epsilon as C, statistics, out))
    }

    fn normalize<const D: u32, C: Float>(
        &self,
        input: Option<&Tensor<'_>>,
        [weight, bias]: [Option<&Tensor<'_>>; 2],
        epsilon: C,
        statistics: Statistics<'_, '_>,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let (mut results, layout) = Writer::<C>::new::<D>(out)?;
        let shape = layout.shape();
        let layouts = [
            self.split(input.map_or(layout, Tensor::layout))?,
            self.split(layout)?,
            self.spread(weight, shape)?,
            self.spread(bias, shape)?,
        ];
        let walk = |kept: bool| {
            let dims = layouts[0]
                .shape()
                .iter()
                .enumerate()
                .filter(|&(dim, _)| self.is_kept(dim, layouts[0].rank()) == kept);
            let mut axes = dims.map(|(dim, &size)| {
                (size, layouts.each_ref().map(|layout| layout.axis(dim).unwrap_or_default().1))
            });
            Runs::from_axes(&mut axes, layouts.each_ref().map(Layout::offset), !kept)
        };
        let (sets, mut members) = (walk(true).elements(), walk(false));
        let (one, zero) = (C::ONE, C::ZERO);
        let values = input.map(Reader::new::<D>).transpose()?;
        let (weights, biases) = (Reader::or::<D>(weight, &one)?, Reader::or::<D>(bias, &zero)?);
        let read = |results: &Writer<'_, C>, at| {
            values.map_or_else(|| results.at(at), |values| values.at(at))
        };
        let apply =
            |results: &mut Writer<'_, C>, members: &mut Runs<4>, starts, mean: C, scale: C| {
                members.restart(starts);
                let (len, strides) = (members.len(), members.strides());
                for [from, to, weight, bias] in members {
                    if strides[2..] == [0, 0] {
                        let (scale, bias) = (scale * weights.at(weight), biases.at(bias));
                        let source = values.as_ref().map(|values| (values, (from, strides[0])));
                        results.map(source, (to, strides[1]), len, |value| {
                            (value - mean) * scale + bias
                        });
                        continue;
                    }
                    for step in 0..len {
                        let value = (read(results, advance(from, strides[0], step)) - mean) * scale;
                        let (weight, bias) = (
                            weights.at(advance(weight, strides[2], step)),
                            biases.at(advance(bias, strides[3], step)),
                        );
                        results.set(advance(to, strides[1], step), value * weight + bias);
                    }
                }
            };

        match statistics {
            Statistics::Given([mean, variance]) => {
                let (means, variances) =
                    (Reader::<C>::new::<D>(mean)?, Reader::<C>::new::<D>(variance)?);
                for (starts, [mean, variance]) in
                    sets.zip(Runs::in_order([mean.layout(), variance.layout()])?.elements())
                {
                    apply(
                        &mut results,
                        &mut members,
                        starts,
                        means.at(mean),
                        one / (variances.at(variance) + epsilon).sqrt(),
                    );
                }
            }
            Statistics::Computed([mean, scale]) => {
                let ((mut means, mean), (mut scales, scale)) =
                    (Writer::new::<D>(mean)?, Writer::new::<D>(scale)?);
                for (starts, [mean_at, scale_at]) in
                    sets.zip(Runs::in_order([mean, scale])?.elements())
                {
                    let mean = average(&mut members, starts, |at| read(&results, at));
                    let variance = average(&mut members, starts, |at| {
                        let gap = read(&results, at) - mean;
                        gap * gap
                    });
                    let scale = one / (variance + epsilon).sqrt();
                    means.set(mean_at, mean);
                    scales.set(scale_at, scale);
                    apply(&mut results, &mut members, starts, mean, scale);
                }
            }
        }
        Ok(())
    }
}

/// The mean of `term` over a set's offsets in the input; zero if it is empty. Sums of 32 terms are
/// added with Kahan's compensation, so a long sum stays accurate at little cost.
fn average<C: Float>(members: &mut Runs<4>, starts: [usize; 4], term: impl Fn(usize) -> C) -> C {
    members.restart(starts);
    let (len, [stride, ..]) = (members.len(), members.strides());
    let (mut sum, mut lost, mut count) = (C::ZERO, C::ZERO, 0u32);
    for [start, ..] in members {
        for first in (0..len).step_by(32) {
            let part = (first..len.min(first + 32))
                .fold(lost, |part, step| part + term(advance(start, stride, step)));
            let next = sum + part;
            lost = if next.abs() < C::HIGHEST { part - (next - sum) } else { C::ZERO };
            sum = next;
        }
        count = count.wrapping_add(len as u32);
    }
    sum / crate::tensor::Element::cast::<C>(count.max(1))
}
