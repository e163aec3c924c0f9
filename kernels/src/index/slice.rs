//! Which elements a slice takes, by the rules of ONNX or of PyTorch.

use core::ops::Range;

use super::{Dims, Region, advance};
use crate::tensor::{DimOrder, Layout, MAX_RANK, Shape, View, resolve_dim};
use crate::{Error, Result};

/// The positions that a slice takes along one dimension: `start`, `start + step`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Span {
    /// The first position; 0 if there is none.
    pub start: usize,
    /// How many positions there are.
    pub len: usize,
    /// Negative for a flip, and 1 unless there are two positions or more.
    pub step: isize,
}

impl Span {
    fn new(start: usize, len: usize, step: isize) -> Self {
        Self { start: if len > 0 { start } else { 0 }, len, step: if len > 1 { step } else { 1 } }
    }

    /// Resolves bounds that may count from the end or lie outside the dimension.
    fn clamped(size: usize, start: i64, end: i64, step: i64) -> Result<Self> {
        Error::ZeroStep.unless(step != 0)?;
        let size = size as i64;
        let resolve = |at: i64, low, high| (if at < 0 { at + size } else { at }).max(low).min(high);
        let (start, distance) = if step > 0 {
            let start = resolve(start, 0, size);
            (start, resolve(end, 0, size) - start)
        } else {
            let start = resolve(start, 0, size - 1);
            (start, start - resolve(end, -1, size - 1))
        };
        // A step beyond the dimension takes one position at most, so it narrows without loss.
        let step = step.max(-size).min(size) as isize;
        let len = (distance.max(0) as usize).div_ceil(step.unsigned_abs().max(1));
        Ok(Self::new(start as usize, len, step))
    }

    /// The smallest range of the input that holds the positions numbered `part`.
    fn to_input(self, part: &Range<usize>) -> Range<usize> {
        if part.is_empty() {
            return 0..0;
        }
        let [a, b] = [part.start, part.end - 1].map(|at| advance(self.start, self.step, at));
        a.min(b)..a.max(b) + 1
    }

    /// The numbers of the positions that lie in `part` of the input.
    fn to_output(self, part: &Range<usize>) -> Range<usize> {
        let count =
            |distance: usize| distance.div_ceil(self.step.unsigned_abs().max(1)).min(self.len);
        if self.step > 0 {
            let below = |edge: usize| count(edge.saturating_sub(self.start));
            below(part.start)..below(part.end)
        } else {
            let above = |edge: usize| count((self.start + 1).saturating_sub(edge));
            above(part.end)..above(part.start)
        }
    }
}

/// How one dimension of a slice's gradient grows back to the input's size: flip, then add zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Padding {
    /// Whether the dimension is reversed first.
    pub flip: bool,
    /// Zeros before the first position.
    pub before: usize,
    /// Zeros between neighbours. Where it is 0 throughout, a plain pad and flip is the gradient.
    pub between: usize,
    /// Zeros after the last position.
    pub after: usize,
}

/// A slice of tensors of one shape. Holding one proves that all its positions lie in that shape.
///
/// It holds no data: [`view`](Self::view) applies it without a copy, and
/// [`movement::slice`](crate::movement::slice) with one.
///
/// ```
/// use rushlight_kernels::{index::{Region, Slice}, tensor::View};
///
/// // x[1:, ::-2]
/// let slice = Slice::onnx(&[2, 4], &[1, -1], &[2, i64::MIN], &[], &[1, -2])?;
/// assert_eq!(**slice.output_shape(), [1, 2]);
/// assert!(slice.view(&View::new(&[1, 2, 3, 4, 5, 6, 7, 8], &[2, 4])?)?.iter().eq([8, 6]));
/// assert_eq!(slice.input_region()?, Region::new([1..2, 1..4])?);
/// assert_eq!(slice.to_output(&Region::new([0..2, 0..2])?)?, Region::new([0..1, 1..2])?);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Slice {
    input: Shape,
    output: Shape,
    /// The start and step of each dimension.
    walks: [(usize, isize); MAX_RANK],
}

impl Slice {
    #[inline(always)]
    fn whole(shape: &[usize]) -> Result<Self> {
        let input = Shape::new(shape)?;
        Ok(Self { output: input.clone(), input, walks: [(0, 1); MAX_RANK] })
    }

    fn set(&mut self, dim: usize, span: Span) -> Result<()> {
        self.output.shrink(dim, span.len)?;
        self.walks[dim % MAX_RANK] = (span.start, span.step);
        Ok(())
    }

    /// ONNX's `Slice` of versions 1, 10 and 11, from `i32` or `i64` arguments.
    ///
    /// Empty `axes` mean the first dimensions, and empty `steps` mean 1. Negative axes and
    /// indices count from the end, and indices are clamped. A zero step or a repeated axis is an
    /// error.
    pub fn onnx<I: Copy + Into<i64>>(
        shape: &[usize],
        starts: &[I],
        ends: &[I],
        axes: &[I],
        steps: &[I],
    ) -> Result<Self> {
        let fits = |list: &[I]| list.is_empty() || list.len() == starts.len();
        Error::InvalidArgument.unless(ends.len() == starts.len() && fits(axes) && fits(steps))?;
        let (mut slice, mut seen) = (Self::whole(shape)?, Dims::NONE);
        for (number, (&start, &end)) in starts.iter().zip(ends).enumerate() {
            let or = |list: &[I], default| list.get(number).map_or(default, |&item| item.into());
            let dim = resolve_dim(or(axes, number as i64), shape.len())?;
            seen = seen.with(dim)?;
            let size = slice.input.size(dim)?;
            slice.set(dim, Span::clamped(size, start.into(), end.into(), or(steps, 1))?)?;
        }
        Ok(slice)
    }

    /// PyTorch's `start:end:step` along `dim`. The step is positive, and the bounds are clamped.
    pub fn along(
        shape: &[usize],
        dim: i64,
        start: Option<i64>,
        end: Option<i64>,
        step: i64,
    ) -> Result<Self> {
        Error::InvalidArgument.unless(step >= 0)?;
        Self::onnx(shape, &[start.unwrap_or(0)], &[end.unwrap_or(i64::MAX)], &[dim], &[step])
    }

    /// `torch.narrow`: exactly `len` positions from `start`, which may count from the end.
    pub fn narrow(shape: &[usize], dim: i64, start: i64, len: i64) -> Result<Self> {
        let (mut slice, dim) = (Self::whole(shape)?, resolve_dim(dim, shape.len())?);
        let size = slice.input.size(dim)? as i64;
        let start = if start < 0 { start + size } else { start };
        Error::IndexOutOfRange.unless(start >= 0 && (0..=size - start).contains(&len))?;
        slice.set(dim, Span::new(start as usize, len as usize, 1))?;
        Ok(slice)
    }

    /// `torch.flip`: every element, with `dims` reversed.
    pub fn flip(shape: &[usize], dims: Dims) -> Result<Self> {
        dims.check(shape.len())?;
        let mut slice = Self::whole(shape)?;
        for (dim, &size) in shape.iter().enumerate().filter(|&(dim, _)| dims.contains(dim)) {
            slice.set(dim, Span::new(size.wrapping_sub(1), size, -1))?;
        }
        Ok(slice)
    }

    /// The shape that is sliced.
    pub fn input_shape(&self) -> &Shape {
        &self.input
    }

    /// The shape of the result, which has the input's rank.
    pub fn output_shape(&self) -> &Shape {
        &self.output
    }

    /// The positions taken along each dimension.
    pub fn spans(&self) -> impl Iterator<Item = Span> + Clone + '_ {
        self.output.iter().zip(&self.walks).map(|(&len, &(start, step))| Span { start, len, step })
    }

    /// Where the result's elements lie in an input that has the layout `input`.
    pub fn layout(&self, input: &Layout) -> Result<Layout> {
        let (start, stride) = self.strides(input)?;
        Layout::from_axes(
            self.output.iter().enumerate().map(|(dim, &len)| (len, stride(dim))),
            start,
        )
    }

    /// The offset of [`layout`](Self::layout), and its stride along each dimension.
    #[inline]
    pub(crate) fn strides(&self, input: &Layout) -> Result<(usize, impl Fn(usize) -> isize)> {
        Error::ShapeMismatch.unless(*input.shape() == self.input)?;
        let axes = self.spans().zip(input.strides());
        let start = axes.fold(input.offset(), |at, (span, &by)| advance(at, by, span.start));
        let step = |dim: usize| self.walks[dim % MAX_RANK].1;
        Ok((start, move |dim| input.axis(dim).map_or(0, |(_, by)| by.wrapping_mul(step(dim)))))
    }

    /// The result over the input's own memory.
    pub fn view<'a, T: Copy>(&self, input: &View<'a, T>) -> Result<View<'a, T>> {
        View::with_layout(input.data(), self.layout(input.layout())?)
    }

    /// The offset, in elements, at which the input's memory already holds the result as a dense
    /// tensor in `order`; `None` if the result needs a copy.
    pub fn alias(&self, input: &Layout, order: DimOrder<'_>) -> Result<Option<usize>> {
        let layout = self.layout(input)?;
        Ok(layout.has_dim_order(order).then_some(layout.offset()))
    }

    /// The smallest region of the input that holds every element of the result.
    pub fn input_region(&self) -> Result<Region> {
        self.to_input(&Region::whole(&self.output)?)
    }

    /// The smallest region of the input that holds the elements of a region of the result.
    pub fn to_input(&self, output: &Region) -> Result<Region> {
        output.check_inside(&self.output)?;
        Region::new(self.spans().zip(output.ranges()).map(|(span, part)| span.to_input(part)))
    }

    /// Exactly the elements of the result that come from a region of the input.
    pub fn to_output(&self, input: &Region) -> Result<Region> {
        input.check_inside(&self.input)?;
        Region::new(self.spans().zip(input.ranges()).map(|(span, part)| span.to_output(part)))
    }

    /// The gradient as a flip and a pad of each dimension, for a graph that has those operators.
    /// [`movement::slice_grad`](crate::movement::slice_grad) computes it directly.
    pub fn gradient(&self) -> impl Iterator<Item = Padding> + Clone + '_ {
        self.spans().zip(self.input.iter()).map(|(span, &size)| {
            let used = span.to_input(&(0..span.len));
            Padding {
                flip: span.step < 0,
                before: used.start,
                between: span.step.unsigned_abs() - 1,
                after: size - used.end,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::random::{self, Sample};

    fn positions(span: Span) -> Vec<usize> {
        (0..span.len).map(|number| advance(span.start, span.step, number)).collect()
    }

    /// Walks from the clamped start to the clamped end, in integers that cannot overflow.
    fn naive(size: usize, start: i64, end: i64, step: i64) -> Vec<usize> {
        let size = size as i128;
        let [start, end] = [start, end].map(|at| at as i128 + if at < 0 { size } else { 0 });
        let mut at = if step > 0 { start.max(0) } else { start.min(size - 1).max(0) };
        let mut taken = Vec::new();
        while (0..size).contains(&at) && if step > 0 { at < end } else { at > end } {
            taken.push(at as usize);
            at += step as i128;
        }
        taken
    }

    #[test]
    fn every_bound_and_step_is_clamped_by_the_onnx_rule() {
        let numbers = || (-7..=7).chain([i64::MIN, i64::MAX, 1 << 32, -(1 << 32)]);
        for size in 0..6 {
            for (start, end) in numbers().flat_map(|start| numbers().map(move |end| (start, end))) {
                for step in numbers().filter(|&step| step != 0) {
                    let span = Span::clamped(size, start, end, step).unwrap();
                    assert_eq!(positions(span), naive(size, start, end, step));
                }
            }
        }
    }

    #[test]
    fn bad_arguments_are_named() {
        let slice = |starts: &[i32], ends: &[i32], axes: &[i32], steps: &[i32]| {
            Slice::onnx(&[3, 4], starts, ends, axes, steps).unwrap_err()
        };
        assert_eq!(slice(&[0], &[1], &[], &[0]), Error::ZeroStep);
        assert_eq!(slice(&[0, 0], &[1, 1], &[1, -1], &[]), Error::RepeatedDim);
        assert_eq!(slice(&[0], &[1], &[2], &[]), Error::DimOutOfRange);
        assert_eq!(slice(&[0; 3], &[1; 3], &[], &[]), Error::DimOutOfRange);
        assert_eq!(slice(&[0], &[1, 2], &[], &[]), Error::InvalidArgument);
        assert_eq!(Slice::along(&[], 0, None, None, 1), Err(Error::DimOutOfRange));
        assert_eq!(Slice::along(&[3], 0, None, None, -1), Err(Error::InvalidArgument));
        for (start, len) in [(2, 2), (-4, 1), (4, 0), (0, -1), (i64::MAX, i64::MAX)] {
            assert_eq!(Slice::narrow(&[3], 0, start, len), Err(Error::IndexOutOfRange));
        }
    }

    #[test]
    fn only_dense_results_alias() {
        let rows = DimOrder::contiguous(2).unwrap();
        let columns = DimOrder::new(&[1, 0]).unwrap();
        let alias = |dim, step, order| {
            let slice = Slice::along(&[4, 5], dim, Some(1), None, step).unwrap();
            slice.alias(&Layout::with_dim_order(&[4, 5], order).unwrap(), order).unwrap()
        };
        assert_eq!((alias(0, 1, rows), alias(1, 1, rows)), (Some(5), None));
        assert_eq!((alias(0, 1, columns), alias(1, 1, columns)), (None, Some(4)));
        assert_eq!((alias(0, 2, rows), alias(0, 3, rows)), (None, Some(5)));
    }

    #[test]
    fn views_regions_and_gradients_agree_with_the_positions() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let shape = random::shape(&mut rng, 7);
            let mut list = |from: &[i64]| -> Vec<i64> {
                shape.iter().map(|_| *rng.choice(from).unwrap()).collect()
            };
            let (starts, ends) = (list(&[0, 1, -1, -2, 9]), list(&[-9, 9, 0, 3, -1]));
            let steps = list(&[1, 1, 2, 3, -1, -2]);
            let slice = Slice::onnx(&shape, &starts, &ends, &[], &steps).unwrap();
            let taken: Vec<_> = slice.spans().map(positions).collect();
            let mut region = |shape: &[usize]| {
                Region::new(shape.iter().map(|&n| rng.usize(..=n / 2)..rng.usize(n / 2..=n)))
            };
            let (read, written) = (region(&shape).unwrap(), region(slice.output_shape()).unwrap());
            let input = Sample::new(&mut rng, &shape, |rng| rng.i32(..));
            let view = slice.view(&input.view()).unwrap();
            let (fed, needed) =
                (slice.to_output(&read).unwrap(), slice.to_input(&written).unwrap());
            for at in random::all_coordinates(slice.output_shape()) {
                let source: Vec<_> = at.iter().zip(&taken).map(|(&at, list)| list[at]).collect();
                assert_eq!(view.get(&at), Ok(input.get(&source)));
                assert_eq!(fed.contains(&at), read.contains(&source));
                assert_eq!(needed.contains(&source), written.contains(&at));
            }
            let used = slice.input_region().unwrap();
            for (dim, (padding, list)) in slice.gradient().zip(&taken).enumerate() {
                let mut padded: Vec<_> =
                    used.ranges()[dim].clone().step_by(padding.between + 1).collect();
                assert_eq!(padding.before..shape[dim] - padding.after, used.ranges()[dim]);
                if padding.flip {
                    padded.reverse();
                }
                assert_eq!(padded, *list);
            }
        }
    }
}
