//! Averages and extrema over windows.

use rushlight_kernels::quantized::{Axis, MOST_TAPS};

use super::emit::{Emitter, View, tensor};
use super::filter::{Slide, scaled_sums};
use super::form::{Form, Operand, Pending, in_one_dtype};
use super::grid::{Grid, Target, all_codes, requantization};
use super::movement::{joined, picked};
use super::node::Node;
use super::weighted::{FROM_NHWC, TO_NHWC};
use crate::DType;
use crate::builder::{args, layer};
use crate::ir::{Output, Pooling};

/// An average over at most so many taps becomes a depthwise convolution, which chains can run.
const FEW_TAPS: usize = 16;
/// The most windows along one axis that a maximum computes with a call each.
const MAX_UNEVEN_WINDOWS: usize = 64;

/// The windows along the rows or the columns.
#[derive(Clone)]
struct Windows {
    /// For each: its first input, how many it reads, and its part of an average's divisor.
    spans: Vec<[usize; 3]>,
    /// How they move, if they do so evenly.
    slide: Option<Slide>,
}

impl Windows {
    fn adaptive(input: usize, output: usize) -> Self {
        let span = |at: usize| {
            let (start, end) = (at * input / output, ((at + 1) * input).div_ceil(output));
            [start, end - start, end - start]
        };
        let size = input / output;
        let slide = (size * output == input).then_some(Slide {
            kernel: size,
            stride: size,
            ..Slide::POINT
        });
        Self { spans: (0..output).map(span).collect(), slide }
    }

    fn has_one_divisor(&self) -> bool {
        self.spans.iter().all(|it| it[2] == self.spans[0][2])
    }

    fn sliding(input: usize, slide: Slide, ceil_mode: bool, counts_padding: bool) -> Option<Self> {
        let Slide { kernel, stride, dilation, padding: [padding, _] } = slide;
        let span = |at: usize| {
            let (start, end) = (at * stride, (at * stride + kernel).min(input + 2 * padding));
            let [first, last] = [start, end].map(|it| it.saturating_sub(padding).min(input));
            [first, last - first, if counts_padding { end - start } else { last - first }]
        };
        let count = Axis::pooling(input, kernel, stride, dilation, padding, ceil_mode).ok()?.output;
        Some(Self { spans: (0..count).map(span).collect(), slide: Some(slide) })
    }
}

/// A pooling of NHWC images.
#[derive(Clone)]
pub struct Pool {
    axes: [Windows; 2],
    ceil_mode: bool,
}

/// The sizes of one image or of a batch, as those of a batch.
fn as_batch(sizes: &[usize]) -> Option<[usize; 4]> {
    match *sizes {
        [channels, height, width] => Some([1, channels, height, width]),
        _ => sizes.try_into().ok(),
    }
}

impl Pool {
    fn of(node: &Node, input: &[usize]) -> Option<Self> {
        let ([.., height, width], [.., rows, columns]) =
            (as_batch(input)?, as_batch(&node.sizes())?);
        node.emitter.graph.budget.spend(16 * (height + width + rows + columns) as u64)?;
        if node.name.contains("adaptive") {
            let axes = [Windows::adaptive(height, rows), Windows::adaptive(width, columns)];
            return Some(Self { axes, ceil_mode: false });
        }
        let (kernel, padding) = (node.sizes_at(1, 2)?, node.sizes_at(3, 2)?);
        let stride = if node.ints(2)?.is_empty() { kernel.clone() } else { node.sizes_at(2, 2)? };
        let (dilation, ceil_mode, counts_padding) = match node.name {
            "avg_pool2d" => (vec![1; 2], node.bool(4)?, node.bool(5)?),
            _ => (node.sizes_at(4, 2)?, node.bool(5)?, false),
        };
        let axis = |at: usize, input| {
            let slide = Slide {
                kernel: kernel[at],
                stride: stride[at],
                dilation: dilation[at],
                padding: [padding[at]; 2],
            };
            Windows::sliding(input, slide, ceil_mode, counts_padding)
        };
        Some(Self { axes: [axis(0, height)?, axis(1, width)?], ceil_mode })
    }

    /// One window over all of an image.
    pub fn global(height: usize, width: usize) -> Self {
        Self { axes: [height, width].map(|size| Windows::adaptive(size, 1)), ceil_mode: false }
    }

    fn slides(&self) -> Option<[Slide; 2]> {
        Some([self.axes[0].slide?, self.axes[1].slide?])
    }

    fn output_sizes(&self, images: &View) -> Vec<usize> {
        let sizes = images.sizes();
        vec![sizes[0], self.axes[0].spans.len(), self.axes[1].spans.len(), sizes[3]]
    }

    /// Runs a layer with these windows, if they move evenly.
    fn layer(
        &self,
        emitter: &mut Emitter,
        images: &View,
        function: (Pooling, Output),
    ) -> Option<View> {
        let (slides, inputs, outputs) = (self.slides()?, images.sizes(), self.output_sizes(images));
        let window = [0, 1].map(|at| slides[at].travel(inputs[at + 1], outputs[at + 1]));
        let layer = layer::pool(emitter.dtype(images), inputs[0], window, inputs[3], function);
        emitter.layer(layer, &[images], &outputs)
    }

    /// Likewise one whose results stay on the grid of its input.
    fn on_same_grid(&self, emitter: &mut Emitter, images: &View, pooling: Pooling) -> Option<View> {
        let (min, max) = all_codes(emitter.dtype(images)).into_inner();
        self.layer(
            emitter,
            images,
            (pooling, Output { zero_point: 0, limits: [min.into(), max.into()] }),
        )
    }

    /// The sum that gives `factor` times the average, where all windows have one divisor.
    fn sum(&self, input: Grid, factor: f64, output: Grid) -> Option<Pooling> {
        let scale = requantization(factor / self.divisor() as f64 * input.scale / output.scale)?;
        Some(Pooling::Sum { zero_point: input.zero_point, scale })
    }

    fn int16_average(
        &self,
        emitter: &mut Emitter,
        images: Operand,
        factor: f64,
        target: Target,
    ) -> Option<View> {
        let Operand { view, grid } = images;
        if self.axes.iter().all(Windows::has_one_divisor) {
            return self.layer(
                emitter,
                &view,
                (self.sum(grid, factor, target.grid)?, target.output()),
            );
        } else if !self.divides_by_inputs() {
            return None;
        }
        let view = self.on_same_grid(emitter, &view, Pooling::Average)?;
        Operand { view, grid }.quantize(emitter, target.before_factor(factor)?)
    }

    pub fn maximum(&self, emitter: &mut Emitter, images: &View) -> Option<View> {
        if self.slides().is_some() {
            return self.on_same_grid(emitter, images, Pooling::Maximum);
        }
        // Uneven windows: first the rows of each, then the columns.
        let mut result = images.clone();
        for (dim, Windows { spans, .. }) in (1..).zip(&self.axes) {
            let window = |&[start, len, _]: &[usize; 3]| {
                let part = emitter.moved(&result, &|it| it.slice(dim, start, len, 1))?;
                let sizes = part.sizes();
                let axis =
                    |at: usize| Windows::adaptive(sizes[at], if at == dim { 1 } else { sizes[at] });
                Self { axes: [axis(1), axis(2)], ceil_mode: false }.maximum(emitter, &part)
            };
            let spans = Some(spans).filter(|it| it.len() <= MAX_UNEVEN_WINDOWS)?;
            let parts = spans.iter().map(window).collect::<Option<Vec<_>>>()?;
            result = joined(emitter, &parts, dim)?;
        }
        Some(result)
    }

    /// That of the first window.
    fn divisor(&self) -> usize {
        self.axes[0].spans[0][2] * self.axes[1].spans[0][2]
    }

    /// Whether a plain average serves, which neither rescales nor counts padding.
    fn is_plain(&self, images: &Operand, target: Target) -> bool {
        images.grid.matches(target.grid) && self.slides().is_some() && self.divides_by_inputs()
    }

    fn divides_by_inputs(&self) -> bool {
        self.axes.iter().flat_map(|it| &it.spans).all(|[_, len, divisor]| len == divisor)
    }

    /// Each window's sum times `factor`, over its divisor.
    pub fn average(
        &self,
        emitter: &mut Emitter,
        images: &Operand,
        factor: f64,
        target: Target,
    ) -> Option<View> {
        in_one_dtype(emitter, [images], target, |emitter, [images], target| {
            match target.grid.dtype {
                DType::I16 => self.int16_average(emitter, images, factor, target),
                _ => self.int8_average(emitter, &images, factor, target),
            }
        })
    }

    fn int8_average(
        &self,
        emitter: &mut Emitter,
        images: &Operand,
        factor: f64,
        target: Target,
    ) -> Option<View> {
        let Operand { view, grid } = images;
        let longest = |axis: &Windows| axis.spans.iter().map(|it| it[1].max(it[2])).max();
        let taps = Some(longest(&self.axes[0])? * longest(&self.axes[1])?)
            .filter(|&it| it <= MOST_TAPS)?;
        if factor == 1.0 && self.is_plain(images, target) {
            let mean = self.on_same_grid(emitter, view, Pooling::Average)?;
            return emitter.clamped(&mean, target);
        }
        if self
            .axes
            .iter()
            .zip(&view.sizes()[1..])
            .all(|(axis, &size)| axis.spans.len() == 1 && axis.spans[0][..2] == [0, size])
        {
            let [_, height, width, _] = view.sizes().try_into().ok()?;
            let function =
                (self.sum(*grid, factor, target.grid)?, Output::full(target.grid.zero_point));
            let mean = Self::global(height, width).layer(emitter, view, function)?;
            return emitter.clamped(&mean, target);
        }
        if let Some(slides) = self.slides()
            && slides[0].kernel * slides[1].kernel <= FEW_TAPS.min(taps)
            && (!self.ceil_mode && self.axes.iter().all(Windows::has_one_divisor))
        {
            let divisor = self.divisor();
            return scaled_sums(emitter, images, (slides, factor / divisor as f64), &[], target);
        }
        let [rows, columns] = self.axes.each_ref().map(|Windows { spans, .. }| {
            let words: Vec<i32> = spans.as_flattened().iter().map(|&it| it as i32).collect();
            tensor(DType::I32, &[spans.len(), 3]).map(|it| it.data(&words))
        });
        let (scale, Target { grid: result, min, max }) =
            (requantization(factor * grid.scale / target.grid.scale)?, target);
        let args = args![
            emitter.dense(view)?,
            rows?,
            columns?,
            grid.zero_point,
            result.zero_point,
            scale,
            min,
            max
        ];
        emitter.call("rushlight::average_pool.v1", args, DType::I8, &self.output_sizes(view))
    }
}

fn to_nhwc(view: &View) -> Option<View> {
    Some(view.reshape(&as_batch(&view.sizes())?)?.permute(&TO_NHWC))
}

pub fn average(node: &mut Node) -> Option<Form> {
    let (Operand { view, grid }, sizes) = (node.operand(0)?, node.sizes());
    let (mut pool, mut factor) = (Pool::of(node, &view.sizes())?, 1.0);
    if node.name == "avg_pool2d" && !node.is_none(6) {
        factor /= node.number(6)?;
        pool.axes.iter_mut().flat_map(|it| &mut it.spans).for_each(|span| span[2] = 1);
    }
    let images = Operand { view: to_nhwc(&view)?, grid };
    Some(Form::Pending(Pending::new(&sizes.clone(), move |emitter, target| {
        pool.average(emitter, &images, factor, target)?.permute(&FROM_NHWC).reshape(&sizes)
    })))
}

pub fn maximum(node: &mut Node) -> Option<Form> {
    let (input, sizes) = (node.form(0)?.in_rising_codes(node.emitter)?, node.sizes());
    let pool = Pool::of(node, &input.sizes())?;
    picked(node, vec![input], move |emitter, views| {
        pool.maximum(emitter, &to_nhwc(&views[0])?)?.permute(&FROM_NHWC).reshape(&sizes)
    })
}
