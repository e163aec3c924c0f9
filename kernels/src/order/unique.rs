//! The distinct elements of a tensor, or its distinct slices along a dimension.

use core::cmp::Ordering;
use core::fmt;

use super::heap;
use super::sort::{Direction, Line, Select, compare, select};
use crate::index::{Positions, Runs, advance, gather_run};
use crate::movement::{copy_runs, offset_at};
use crate::tensor::{AsTensor, AsTensorMut, DType, Element, Layout, Shape, resolve_dim};
use crate::{Error, Result, dispatch};

/// A tensor's items, grouped where they are equal: `torch.unique` and `torch.unique_consecutive`.
///
/// The items are the elements in row-major order or, given a `dim`, the slices along it. Grouping
/// comes first, so the size of each result is known before the caller provides memory for it, and
/// a result that is not asked for costs nothing. As in PyTorch, a NaN equals nothing.
///
/// ```
/// use rushlight_kernels::{order::Unique, tensor::{View, ViewMut}};
///
/// let labels = View::new(&[7u8, 2, 7, 7, 5], &[5])?;
/// let mut scratch = [0; 5];
/// let unique = Unique::sorted(&labels, None, &mut scratch)?;
///
/// let (mut values, mut counts, mut inverse) = ([0u8; 5], [0i32; 5], [0i32; 5]);
/// unique.values(&mut ViewMut::new(&mut values, &[unique.len()])?)?;
/// unique.counts(&mut ViewMut::new(&mut counts, &[unique.len()])?)?;
/// unique.inverse(&mut ViewMut::new(&mut inverse, &[5])?)?;
/// assert_eq!((&values[..3], &counts[..3]), (&[2, 5, 7][..], &[1, 1, 3][..]));
/// assert_eq!(inverse, [2, 0, 2, 2, 1]);
///
/// assert_eq!(Unique::consecutive(&labels, None)?.len(), 4);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub struct Unique<'a> {
    items: Items<'a>,
    dtype: DType,
    /// The shape that is grouped, and the dimension if there is one.
    shape: &'a Shape,
    dim: Option<usize>,
    /// The items' positions in sorted order; empty where they stay as they come.
    order: &'a [u32],
    len: usize,
}

/// How two items sort, and whether a NaN makes them distinct although they sort as equal.
type Verdict = (Ordering, bool);

struct Items<'a> {
    bytes: &'a [u8],
    /// Where each item starts.
    starts: Layout,
    /// The [`even_stride`] of the starts.
    stride: Option<isize>,
    /// Where the elements of the first item lie.
    item: Layout,
    compare: fn(&[u8], usize, usize) -> Verdict,
}

impl Items<'_> {
    #[inline]
    fn start(&self, position: usize) -> usize {
        locate(&self.starts, self.stride, position)
    }

    /// Compares items element by element, in row-major order.
    fn comparer(&self) -> impl FnMut(usize, usize) -> Verdict {
        let mut axes = self.item.axes().map(|(size, stride)| (size, [stride]));
        let mut runs = Runs::from_axes(&mut axes, [0], false);
        let is_single = self.item.numel() == 1;
        move |a, b| {
            let (a, b) = (self.start(a), self.start(b));
            if is_single {
                return (self.compare)(self.bytes, a, b);
            }
            let ([stride], len) = (runs.strides(), runs.len());
            let mut has_nan = false;
            runs.restart([0]);
            for [run] in &mut runs {
                for at in (0..len).map(|step| advance(run, stride, step)) {
                    match (self.compare)(self.bytes, a.wrapping_add(at), b.wrapping_add(at)) {
                        (Ordering::Equal, is_nan) => has_nan |= is_nan,
                        unequal => return unequal,
                    }
                }
            }
            (Ordering::Equal, has_nan)
        }
    }
}

fn compare_at<T: Element>(bytes: &[u8], a: usize, b: usize) -> Verdict {
    let element = Line { bytes, start: 0, stride: 1 }.reader::<T>();
    (compare(element(a), element(b)), element(a).is_nan())
}

impl<'a> Unique<'a> {
    /// The words of scratch that [`sorted`](Self::sorted) needs: one for each item.
    pub fn scratch_len(shape: &[usize], dim: Option<i64>) -> Result<usize> {
        let shape = Shape::new(shape)?;
        dim.map_or(Ok(shape.numel()), |dim| shape.size(resolve_dim(dim, shape.rank())?))
    }

    /// Groups all equal items, in ascending order. Slices are ordered by their first difference.
    pub fn sorted<I: AsTensor>(
        input: &'a I,
        dim: Option<i64>,
        scratch: &'a mut [u32],
    ) -> Result<Self> {
        let select: Select =
            dispatch!(I::DTYPES, input.dtype(), T in real => Ok(select::<T> as _))?;
        Self::ungrouped(input, dim)?.sort(select, scratch)
    }

    /// Groups equal items that follow each other. It needs no scratch.
    pub fn consecutive<I: AsTensor>(input: &'a I, dim: Option<i64>) -> Result<Self> {
        Ok(Self::ungrouped(input, dim)?.counted())
    }

    fn ungrouped<I: AsTensor>(input: &'a I, dim: Option<i64>) -> Result<Self> {
        let (layout, dtype) = (input.layout(), input.dtype());
        let compare = dispatch!(I::DTYPES, dtype, T in real => Ok(compare_at::<T> as _))?;
        let dim = dim.map(|dim| resolve_dim(dim, layout.rank())).transpose()?;
        let (starts, item) = split(layout, dim)?;
        let stride = even_stride(&starts)?;
        let items = Items { bytes: input.memory(), starts, stride, item, compare };
        Ok(Self { items, dtype, shape: layout.shape(), dim, order: &[], len: 0 })
    }

    fn sort(mut self, select: Select, scratch: &'a mut [u32]) -> Result<Self> {
        let items = &self.items;
        let order = heap::slots(scratch, items.starts.numel())?;
        match items.stride {
            Some(stride) if items.item.numel() == 1 => {
                let line = Line { bytes: items.bytes, start: items.start(0), stride };
                select(line, order.len() as u32, Direction::Ascending, order);
            }
            _ => {
                let mut compare = items.comparer();
                heap::sort(order, |a, b| compare(a, b).0);
            }
        }
        self.order = order;
        Ok(self.counted())
    }

    fn counted(mut self) -> Self {
        let mut len = 0;
        self.each(&mut |group, _, _| len = group + 1);
        self.len = len;
        self
    }

    /// Calls `visit`, group by group, with the number of the group, the position of an item, and
    /// how many of the group's items came before it.
    fn each(&self, visit: &mut dyn FnMut(usize, usize, usize)) {
        let (mut compare, mut previous) = (self.items.comparer(), None);
        let (mut group, mut earlier) = (0, 0);
        for rank in 0..self.items.starts.numel() {
            let position = self.order.get(rank).map_or(rank, |&position| position as usize);
            (group, earlier) = match previous.replace(position) {
                Some(last) if compare(last, position) == (Ordering::Equal, false) => {
                    (group, earlier + 1)
                }
                Some(_) => (group + 1, 0),
                None => (0, 0),
            };
            visit(group, position, earlier);
        }
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The shape of [`values`](Self::values): `[len]`, or the input's with `len` along `dim`.
    pub fn values_shape(&self) -> Shape {
        let along = |dim| self.shape.with_size(dim, self.len);
        // There are no more groups than items, so neither can overflow.
        self.dim.map_or_else(|| Shape::new(&[self.len]), along).unwrap_or_default()
    }

    /// The shape of [`inverse`](Self::inverse): the input's, or its size along `dim`.
    pub fn inverse_shape(&self) -> &Shape {
        self.items.starts.shape()
    }

    /// Writes the first item of each group.
    pub fn values(&self, out: &mut impl AsTensorMut) -> Result<()> {
        Error::DtypeMismatch.unless(out.dtype() == self.dtype)?;
        let (bytes, layout) = out.memory_mut();
        self.copy_firsts(bytes, layout)
    }

    fn copy_firsts(&self, bytes: &mut [u8], layout: &Layout) -> Result<()> {
        Error::OutputShape.unless(*layout.shape() == self.values_shape())?;
        let (slots, slot) = split(layout, self.dim)?;
        let (mut runs, mut result) = (Runs::new([&slot, &self.items.item])?, Ok(()));
        let ((_, stride), width) = (slots.axis(0)?, self.dtype.width());
        let is_single = slot.numel() == 1;
        self.each(&mut |group, position, earlier| {
            if earlier > 0 {
                return;
            }
            let (to, from) = (advance(slots.offset(), stride, group), self.items.start(position));
            if is_single {
                let element = bytes.get_mut(to * width..(to + 1) * width).unwrap_or_default();
                gather_run(self.items.bytes, from * width, 1, element, |byte| byte);
            } else {
                runs.restart([to, from]);
                result = result.and(copy_runs(self.dtype, &mut runs, self.items.bytes, bytes));
            }
        });
        result
    }

    /// Writes the number of each item's group, so that `values[inverse]` is the input.
    pub fn inverse(&self, out: &mut impl AsTensorMut) -> Result<()> {
        self.write(out, self.inverse_shape(), |group, position, _| Some((position, group)))
    }

    /// Writes the number of items in each group, to an output of shape `[len]`.
    pub fn counts(&self, out: &mut impl AsTensorMut) -> Result<()> {
        self.write(out, &[self.len], |group, _, earlier| Some((group, earlier + 1)))
    }

    /// Writes the position of each group's first item, to an output of shape `[len]`.
    pub fn first_positions(&self, out: &mut impl AsTensorMut) -> Result<()> {
        self.write(out, &[self.len], |group, at, earlier| (earlier == 0).then_some((group, at)))
    }

    /// `entry` turns the arguments of [`each`](Self::each) into a position in `out` and its value.
    fn write(
        &self,
        out: &mut impl AsTensorMut,
        shape: &[usize],
        entry: fn(usize, usize, usize) -> Option<(usize, usize)>,
    ) -> Result<()> {
        let (mut numbers, layout) = Positions::new(out, self.items.starts.numel())?;
        Error::OutputShape.unless(**layout.shape() == *shape)?;
        let stride = even_stride(layout)?;
        self.each(&mut |group, position, earlier| {
            if let Some((at, number)) = entry(group, position, earlier) {
                numbers.set(locate(layout, stride, at), number);
            }
        });
        Ok(())
    }
}

/// The stride between the elements of a layout in row-major order, if there is just one.
fn even_stride(layout: &Layout) -> Result<Option<isize>> {
    let mut runs = Runs::in_order([layout])?;
    Ok((runs.take_rows().0 == 1).then_some(runs.strides()[0]))
}

/// The offset of the element at a row-major position, without a division given an [`even_stride`].
#[inline(always)]
fn locate(layout: &Layout, stride: Option<isize>, position: usize) -> usize {
    stride.map_or_else(|| offset_at(layout, position), |by| advance(layout.offset(), by, position))
}

/// The layout of the items' starts, and that of the first item.
fn split(layout: &Layout, dim: Option<usize>) -> Result<(Layout, Layout)> {
    let Some(dim) = dim else { return Ok((layout.clone(), Layout::contiguous(&[])?)) };
    let (size, stride) = layout.axis(dim)?;
    // The slices of an empty tensor start nowhere, and PyTorch takes only a list of none.
    Error::ShapeMismatch.unless(size == 0 || layout.numel() > 0)?;
    let item = if size == 0 { Layout::contiguous(&[])? } else { layout.select(dim, 0)? };
    Ok((Layout::strided(&[size], &[stride], layout.offset())?, item))
}

impl fmt::Debug for Unique<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unique").field("len", &self.len).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Unique<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Unique {{ len: {}, .. }}", self.len);
    }
}
