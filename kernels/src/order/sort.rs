//! Sorting along one dimension, wholly or as far as the first `k`.

use core::cmp::Ordering;

use super::heap;
use crate::index::{Extent, Lines, Positions, advance};
use crate::tensor::{
    AsTensor, AsTensorMut, Element, cast_elements, cast_elements_mut, resolve_dim,
};
use crate::{Error, Result, dispatch};

/// Which elements come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Direction {
    /// The least, and NaN last.
    Ascending,
    /// NaN, then the greatest.
    Descending,
}

/// The words of scratch that [`sort`] needs.
pub fn sort_scratch_len(shape: &[usize], dim: i64) -> Result<usize> {
    Ok(shape.get(resolve_dim(dim, shape.len())?).copied().unwrap_or(1))
}

/// The words of scratch that [`topk`] needs.
pub const fn topk_scratch_len(k: usize) -> usize {
    k
}

/// Sorts along `dim`, stably. `indices` gets the position that each value had.
///
/// ```
/// use rushlight_kernels::order::{Direction, sort};
/// use rushlight_kernels::tensor::{View, ViewMut};
///
/// let (mut sorted, mut from) = ([0i16; 4], [0i64; 4]);
/// let (mut a, mut b) = (ViewMut::new(&mut sorted, &[4])?, ViewMut::new(&mut from, &[4])?);
/// sort(&View::new(&[7i16, -2, 7, 0], &[4])?, 0, Direction::Ascending, &mut a, &mut b, &mut [0; 4])?;
/// assert_eq!((sorted, from), ([-2, 0, 7, 7], [1, 3, 0, 2]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn sort(
    input: &impl AsTensor,
    dim: i64,
    direction: Direction,
    values: &mut impl AsTensorMut,
    indices: &mut impl AsTensorMut,
    scratch: &mut [u32],
) -> Result<()> {
    let len = sort_scratch_len(input.layout().shape(), dim)?;
    topk(input, len, dim, direction, values, indices, scratch)
}

/// The first `k` results of [`sort`], in O(n log k) steps. The outputs have size `k` along `dim`.
pub fn topk<I: AsTensor>(
    input: &I,
    k: usize,
    dim: i64,
    direction: Direction,
    values: &mut impl AsTensorMut,
    indices: &mut impl AsTensorMut,
    scratch: &mut [u32],
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == values.dtype())?;
    let lines =
        Lines::new(input.layout(), dim, [values.layout(), indices.layout()], Extent::Cut(k))?;
    Error::InvalidArgument.unless(k <= lines.len)?;
    let len = u32::try_from(lines.len).map_err(|_| Error::SizeOverflow)?;
    // A scalar's outputs are scalars even for a `k` of 0, as in PyTorch.
    let mut only = [0];
    let order = if input.layout().rank() == 0 { &mut only } else { heap::slots(scratch, k)? };
    let (mut positions, _) = Positions::new(indices, lines.len)?;
    let (select, place): (Select, Place) =
        dispatch!(I::DTYPES, input.dtype(), T in real => Ok((select::<T> as _, place::<T> as _)))?;
    let ([stride, value_stride, index_stride], out) = (lines.strides, values.memory_mut().0);
    for [start, value_at, index_at] in lines.starts() {
        let line = Line { bytes: input.memory(), start, stride };
        select(line, len, direction, order);
        place(line, order, out, value_at, value_stride);
        for (rank, &position) in order.iter().enumerate() {
            positions.set(advance(index_at, index_stride, rank), position as usize);
        }
    }
    Ok(())
}

/// Evenly spaced elements. `start` and `stride` count elements.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub bytes: &'a [u8],
    pub start: usize,
    pub stride: isize,
}

impl Line<'_> {
    #[inline(always)]
    pub fn reader<T: Element>(self) -> impl Fn(usize) -> T {
        let data = cast_elements::<T>(self.bytes).unwrap_or_default();
        move |at| data.get(advance(self.start, self.stride, at)).copied().unwrap_or(T::ZERO)
    }
}

/// A total order in which all NaNs are equal, and greater than every number.
#[inline(always)]
pub(super) fn compare<T: Element>(a: T, b: T) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

pub(super) type Select = fn(Line<'_>, u32, Direction, &mut [u32]);
type Place = fn(Line<'_>, &[u32], &mut [u8], usize, isize);

/// Fills `order` with the positions that sort first of a line of `len` elements.
pub(super) fn select<T: Element>(
    line: Line<'_>,
    len: u32,
    direction: Direction,
    order: &mut [u32],
) {
    let element = line.reader::<T>();
    heap::select(order, len, move |a, b| {
        let (a, b) = if direction == Direction::Ascending { (a, b) } else { (b, a) };
        compare(element(a), element(b))
    });
}

/// Copies the elements at the positions `order` to a run of `out`.
fn place<T: Element>(line: Line<'_>, order: &[u32], out: &mut [u8], start: usize, stride: isize) {
    let (element, out) = (line.reader::<T>(), cast_elements_mut::<T>(out).unwrap_or_default());
    for (rank, &position) in order.iter().enumerate() {
        if let Some(slot) = out.get_mut(advance(start, stride, rank)) {
            *slot = element(position as usize);
        }
    }
}
