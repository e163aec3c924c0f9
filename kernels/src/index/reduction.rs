//! Which elements of a tensor each output of a reduction is made from.

use core::ops::{Bound, RangeBounds};

use super::{Dims, Runs, advance};
use crate::tensor::{Layout, Shape};
use crate::{Error, Result};

/// A layout whose dimensions are split into reduced and kept ones.
///
/// Outputs are numbered in row-major order of the kept dimensions, and the elements of one output
/// in row-major order of the reduced ones, whatever the dim order. The functions of
/// [`reduction`](crate::reduction) are faster; this is for reductions that they do not have.
///
/// ```
/// use rushlight_kernels::{index::Reduction, tensor::View};
///
/// let x = View::new(&[1, -7, 3, 4, 5, -6], &[2, 3])?;
/// let rows = Reduction::along(x.layout(), -1)?;
/// assert_eq!((rows.output_len(), rows.reduced_len()), (2, 3));
/// assert_eq!(*rows.output_shape(true), [2, 1]);
/// assert!(rows.offsets(1, -2..)?.eq([4, 5]));
///
/// // The sum of squares of row 1, and the value and place of the greatest magnitude in row 0.
/// assert_eq!(rows.map_reduce(x.data(), 1, |v| v * v, |a, b| a + b)?, 77);
/// let louder = |a: (i32, usize), b: (i32, usize)| if b.0 > a.0 { b } else { a };
/// assert_eq!(rows.map_reduce_indexed(x.data(), 0, i32::abs, louder)?, (7, 1));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Reduction<'a> {
    layout: &'a Layout,
    dims: Dims,
}

impl<'a> Reduction<'a> {
    /// Reduces `dims` of `layout`.
    pub fn new(layout: &'a Layout, dims: Dims) -> Result<Self> {
        dims.check(layout.rank())?;
        Ok(Self { layout, dims })
    }

    /// Reduces one dimension, which may count from the end.
    pub fn along(layout: &'a Layout, dim: i64) -> Result<Self> {
        Ok(Self { layout, dims: Dims::new([dim], layout.rank())? })
    }

    /// The size and stride of the reduced dimensions, or of the kept ones.
    fn axes(&self, reduced: bool) -> impl DoubleEndedIterator<Item = (usize, isize)> + use<'a> {
        let dims = self.dims;
        let axes = self.layout.axes().enumerate();
        axes.filter(move |&(dim, _)| dims.contains(dim) == reduced).map(|(_, axis)| axis)
    }

    /// The shape of the result. With `keepdim`, each reduced dimension stays with size 1.
    pub fn output_shape(&self, keepdim: bool) -> Shape {
        let sizes = self.layout.shape().iter().enumerate().filter_map(|(dim, &size)| {
            if self.dims.contains(dim) { keepdim.then_some(1) } else { Some(size) }
        });
        // Some of a shape's sizes always make a shape.
        Shape::from_sizes(sizes).unwrap_or_default()
    }

    /// The rank of the result.
    pub fn output_rank(&self, keepdim: bool) -> usize {
        if keepdim { self.layout.rank() } else { self.axes(false).count() }
    }

    /// The number of outputs.
    pub fn output_len(&self) -> usize {
        self.axes(false).map(|(size, _)| size).product()
    }

    /// The number of elements that make one output.
    pub fn reduced_len(&self) -> usize {
        self.axes(true).map(|(size, _)| size).product()
    }

    /// The offset of the first element of output number `output`.
    pub fn first_offset(&self, output: usize) -> Result<usize> {
        Error::IndexOutOfRange.unless(output < self.output_len())?;
        Ok(self.locate(false, self.layout.offset(), output))
    }

    /// The offset that lies `number` row-major steps after `start`, through one set of dimensions.
    fn locate(&self, reduced: bool, start: usize, mut number: usize) -> usize {
        self.axes(reduced).rev().fold(start, |offset, (size, stride)| {
            let coordinate = number.checked_rem(size).unwrap_or(0);
            number = number.checked_div(size).unwrap_or(0);
            advance(offset, stride, coordinate)
        })
    }

    /// The offsets of a `part` of the elements of output number `output`; `..` is all of them.
    ///
    /// As in a Python slice, a negative bound counts from the end, and bounds are clamped.
    pub fn offsets<R: RangeBounds<i64>>(
        &self,
        output: usize,
        part: R,
    ) -> Result<impl ExactSizeIterator<Item = usize> + Clone + use<'a, R>> {
        let (this, first, len) = (*self, self.first_offset(output)?, self.reduced_len() as i64);
        let edge = |at: i64, after: i64| {
            (if at < 0 { at + len } else { at }).saturating_add(after).max(0).min(len) as usize
        };
        let start = match part.start_bound() {
            Bound::Included(&at) => edge(at, 0),
            Bound::Excluded(&at) => edge(at, 1),
            Bound::Unbounded => 0,
        };
        let end = match part.end_bound() {
            Bound::Included(&at) => edge(at, 1),
            Bound::Excluded(&at) => edge(at, 0),
            Bound::Unbounded => len as usize,
        };
        // Only the first element of each innermost row costs divisions.
        let (row, stride) = self.axes(true).rfind(|&(size, _)| size > 1).unwrap_or((1, 0));
        let (mut at, mut left) = (0, 0);
        Ok((start..end).map(move |number| {
            if left == 0 {
                (at, left) = (this.locate(true, first, number), row - number % row.max(1));
            } else {
                at = advance(at, stride, 1);
            }
            left -= 1;
            at
        }))
    }

    /// Maps each element of output number `output`, and combines the results from first to last.
    ///
    /// `data` is the memory that the layout indexes. No elements are an error.
    pub fn map_reduce<T: Copy, U>(
        &self,
        data: &[T],
        output: usize,
        mut map: impl FnMut(T) -> U,
        reduce: impl FnMut(U, U) -> U,
    ) -> Result<U> {
        Error::BufferTooSmall.unless(data.len() >= self.layout.extent())?;
        let elements = self.offsets(output, ..)?.map_while(|offset| data.get(offset));
        elements.map(|&element| map(element)).reduce(reduce).ok_or(Error::EmptyReduction)
    }

    /// As [`map_reduce`](Self::map_reduce), where each value comes with the number of its element.
    pub fn map_reduce_indexed<T: Copy, U>(
        &self,
        data: &[T],
        output: usize,
        mut map: impl FnMut(T) -> U,
        reduce: impl FnMut((U, usize), (U, usize)) -> (U, usize),
    ) -> Result<(U, usize)> {
        let mut count = 0;
        let numbered = |element| {
            count += 1;
            (map(element), count - 1)
        };
        self.map_reduce(data, output, numbered, reduce)
    }

    /// Walks the elements of one output: in row-major order if `in_order`, else in memory order.
    #[inline(always)]
    pub(crate) fn reduced_runs(&self, in_order: bool) -> Runs<1> {
        Runs::from_axes(&mut self.axes(true).map(|(size, stride)| (size, [stride])), [0], !in_order)
    }

    /// Sets `runs` to walk the kept dimensions of the input and of two outputs, whose shapes it checks.
    pub(crate) fn plan_kept(
        &self,
        outputs: [&Layout; 2],
        extent: Extent,
        runs: &mut Runs<3>,
    ) -> Result<()> {
        // The dimensions that each output has left.
        let mut left = [outputs[0].rank(), outputs[1].rank()];
        for (dim, (own, stride)) in self.layout.axes().enumerate().rev() {
            let reduced = self.dims.contains(dim);
            let expected = match extent {
                Extent::Collapsed if reduced => 1,
                Extent::Cut(len) if reduced => len,
                _ => own,
            };
            let mut next_stride = |k: usize| {
                let out = outputs[k];
                if reduced && extent == Extent::Collapsed && out.rank() != self.layout.rank() {
                    return Ok(0);
                }
                left[k] = left[k].wrapping_sub(1);
                match out.axis(left[k]) {
                    Ok((size, stride)) if size == expected => Ok(stride),
                    _ => Err(Error::OutputShape),
                }
            };
            let strides = [stride, next_stride(0)?, next_stride(1)?];
            if !reduced {
                runs.add(own, strides, true)?;
            }
        }
        runs.merge();
        runs.restart([self.layout.offset(), outputs[0].offset(), outputs[1].offset()]);
        Error::OutputShape.unless(left[0] == 0 && left[1] == 0)
    }
}

/// The size that an output has along the reduced dimensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// 1, or the dimensions are absent.
    Collapsed,
    /// The input's.
    Whole,
    /// This one.
    Cut(usize),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::random::{self, Sample};

    #[test]
    fn offsets_shapes_and_folds_agree_with_coordinates() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..400 {
            let shape = random::shape(&mut rng, 5);
            let input = Sample::new(&mut rng, &shape, |rng| rng.i64(-99..99));
            let (view, split) = (input.view(), random::Split::new(&mut rng, &shape));
            let reduction = Reduction::new(view.layout(), split.dims).unwrap();
            for keepdim in [false, true] {
                assert_eq!(*reduction.output_shape(keepdim), split.shape(keepdim));
                assert_eq!(reduction.output_rank(keepdim), split.shape(keepdim).len());
            }
            let lanes = split.lanes();
            assert_eq!(reduction.output_len(), lanes.len());
            assert_eq!(reduction.first_offset(lanes.len()), Err(Error::IndexOutOfRange));
            for (output, lane) in lanes.iter().enumerate() {
                let all: Vec<_> =
                    lane.iter().map(|at| view.layout().offset_of(at).unwrap()).collect();
                let len = all.len() as i64;
                assert_eq!(reduction.reduced_len(), all.len());
                assert!(all.first().is_none_or(|&at| reduction.first_offset(output) == Ok(at)));
                let (start, end) = (rng.i64(-9..9), rng.i64(-9..9));
                let [from, to] = [start, end].map(|at| if at < 0 { at + len } else { at });
                let part = |last| (0..len).filter(move |at| (from..=last).contains(at));
                let offset = |at: i64| all[at as usize];
                assert!(
                    reduction.offsets(output, start..end).unwrap().eq(part(to - 1).map(offset))
                );
                assert!(reduction.offsets(output, start..=end).unwrap().eq(part(to).map(offset)));

                let doubled = lane.iter().map(|at| 2 * input.get(at));
                assert_eq!(
                    reduction.map_reduce(view.data(), output, |v| 2 * v, |a, b| a - b),
                    doubled.clone().reduce(|a, b| a - b).ok_or(Error::EmptyReduction)
                );
                assert_eq!(
                    reduction.map_reduce_indexed(view.data(), output, |v| 2 * v, Ord::min).ok(),
                    doubled.zip(0..).min()
                );
            }
        }
    }

    #[test]
    fn a_scalar_takes_dims_0_and_minus_1() {
        let scalar = Layout::contiguous(&[]).unwrap();
        for dim in [0, -1] {
            let reduction = Reduction::along(&scalar, dim).unwrap();
            assert_eq!((reduction.output_rank(true), reduction.reduced_len()), (0, 1));
            assert!(reduction.offsets(0, i64::MIN..=i64::MAX).unwrap().eq([0]));
        }
        assert_eq!(Reduction::along(&scalar, 1).err(), Some(Error::DimOutOfRange));
        let of_a_matrix = Dims::new([1], 2).unwrap();
        assert_eq!(Reduction::new(&scalar, of_a_matrix).err(), Some(Error::DimOutOfRange));
    }
}
