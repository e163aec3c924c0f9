//! The loop engine behind copies, broadcasts and reductions.
//!
//! It walks `N` layouts of one shape together. Dimensions are sorted by stride and merged where
//! every layout allows, and the kernel gets whole inner runs: so dim order costs nothing, and no
//! kernel divides per element.

use crate::tensor::{Layout, MAX_RANK};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
struct Axis<const N: usize> {
    size: usize,
    position: usize,
    strides: [isize; N],
}

/// Yields the offset, in each of `N` layouts, of the first element of every run.
///
/// All runs have [`len`](Self::len) elements, [`strides`](Self::strides) apart. A scalar is one
/// run of one element, and an empty tensor has no run.
#[derive(Clone, Debug)]
pub struct Runs<const N: usize> {
    inner: Axis<N>,
    /// Innermost first.
    outer: heapless::Vec<Axis<N>, MAX_RANK>,
    rows_taken: bool,
    next: Option<[usize; N]>,
}

impl<const N: usize> Runs<N> {
    /// Walks layouts of equal shape in the memory order of the first.
    pub fn new(layouts: [&Layout; N]) -> Result<Self> {
        Self::over(layouts, true)
    }

    /// Walks layouts of equal shape in row-major order.
    pub fn in_order(layouts: [&Layout; N]) -> Result<Self> {
        Self::over(layouts, false)
    }

    fn over(layouts: [&Layout; N], sort: bool) -> Result<Self> {
        let shape = layouts.first().ok_or(Error::InvalidArgument)?.shape();
        Error::ShapeMismatch.unless(layouts.iter().all(|layout| layout.shape() == shape))?;
        let mut axes = shape.iter().enumerate().map(|(dim, &size)| {
            (size, core::array::from_fn(|k| layouts[k].strides().get(dim).copied().unwrap_or(0)))
        });
        Ok(Self::from_axes(&mut axes, core::array::from_fn(|k| layouts[k].offset()), sort))
    }

    /// Walks some dimensions of the layouts, given outermost first as a size and `N` strides; in
    /// the memory order of the first layout if `sort`. They come from one [`Shape`].
    ///
    /// [`Shape`]: crate::tensor::Shape
    // Inlined so that the walk is planned where the caller keeps it, and never moved.
    #[inline(always)]
    pub fn from_axes(
        axes: &mut dyn DoubleEndedIterator<Item = (usize, [isize; N])>,
        starts: [usize; N],
        sort: bool,
    ) -> Self {
        let mut runs = Self::single(starts);
        runs.plan(axes, sort);
        runs
    }

    /// A walk of one element, to [`add`](Self::add) dimensions to and then [`merge`](Self::merge).
    #[inline(always)]
    pub(crate) fn single(starts: [usize; N]) -> Self {
        Self {
            inner: Axis { size: 1, position: 0, strides: [1; N] },
            outer: heapless::Vec::new(),
            rows_taken: false,
            next: Some(starts),
        }
    }

    #[inline(never)]
    fn plan(&mut self, axes: &mut dyn DoubleEndedIterator<Item = (usize, [isize; N])>, sort: bool) {
        while let Some((size, strides)) = axes.next_back() {
            let _ = self.add(size, strides, sort);
        }
        self.merge();
    }

    /// Adds a dimension outside the others or, if `sort`, where its first stride belongs. It fails
    /// for more than [`MAX_RANK`] dimensions of two or more elements.
    #[inline]
    pub(crate) fn add(&mut self, size: usize, strides: [isize; N], sort: bool) -> Result<()> {
        if size == 0 {
            (self.inner.size, self.next) = (0, None);
        }
        if size < 2 {
            return Ok(());
        }
        let key = |axis: &Axis<N>| axis.strides.first().map_or(0, |stride| stride.unsigned_abs());
        let axis = Axis { size, position: 0, strides };
        self.outer.push(axis).map_err(|_| Error::RankTooLarge)?;
        let mut unsorted = &mut self.outer[..];
        while sort && matches!(unsorted, [.., before, _] if key(before) > key(&axis)) {
            let Some((last, rest)) = unsorted.split_last_mut() else { break };
            rest.last_mut().into_iter().for_each(|before| (*last, *before) = (*before, axis));
            unsorted = rest;
        }
        Ok(())
    }

    /// Joins the dimensions that continue each other in every layout, and makes the innermost the run.
    #[inline(never)]
    pub(crate) fn merge(&mut self) {
        let mut kept = 0usize;
        for at in 0..if self.inner.size == 0 { 0 } else { self.outer.len() } {
            let Some(&axis) = self.outer.get(at) else { break };
            let last = self.outer.get_mut(kept.wrapping_sub(1)).unwrap_or(&mut self.inner);
            let span = |k: usize| last.strides[k].wrapping_mul(last.size as isize);
            if last.size == 1 {
                *last = axis;
            } else if (0..N).all(|k| span(k) == axis.strides[k]) {
                last.size = last.size.wrapping_mul(axis.size);
            } else if let Some(slot) = self.outer.get_mut(kept) {
                (*slot, kept) = (axis, kept + 1);
            }
        }
        self.outer.truncate(kept);
    }

    /// Swaps the two dimensions outside the runs if that makes few [rows](Self::take_rows) more: for
    /// a kernel to which the order means nothing, before the first item.
    #[inline]
    pub(crate) fn lengthen_rows(&mut self) {
        if let [rows, next, ..] = &mut self.outer[..]
            && rows.size < next.size.min(8)
        {
            (*rows, *next) = (*next, *rows);
        }
    }

    /// Elements in each run.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "it is the length of a run, not of the walk")]
    pub fn len(&self) -> usize {
        self.inner.size
    }

    /// The distance between a run's elements in each layout.
    #[inline]
    pub fn strides(&self) -> [isize; N] {
        self.inner.strides
    }

    /// Takes the dimension just outside the runs out of the walk, and gives its size and strides:
    /// each item is then the start of that many runs. For use before the first item; a second call
    /// gives the same dimension.
    #[inline]
    pub fn take_rows(&mut self) -> (usize, [isize; N]) {
        self.rows_taken = true;
        self.outer.first().map_or((1, [0; N]), |rows| (rows.size, rows.strides))
    }

    /// Begins again from other offsets, as the inner one of two nested walks does.
    #[inline]
    pub fn restart(&mut self, starts: [usize; N]) {
        if self.next.is_some() {
            self.outer.iter_mut().for_each(|axis| axis.position = 0);
        }
        self.next = (self.inner.size > 0).then_some(starts);
    }

    /// The offsets of every element rather than of every run.
    pub fn elements(mut self) -> impl Iterator<Item = [usize; N]> + Clone {
        let (mut at, mut left) = ([0; N], 0);
        core::iter::from_fn(move || {
            if left == 0 {
                (at, left) = (self.next()?, self.len());
            }
            let current = at;
            at = core::array::from_fn(|k| current[k].wrapping_add_signed(self.inner.strides[k]));
            left -= 1;
            Some(current)
        })
    }
}

impl Runs<1> {
    /// The offset of every element of `layout`, in row-major order.
    pub fn offsets(layout: &Layout) -> impl Iterator<Item = usize> + Clone + use<> {
        let mut axes = layout.axes().map(|(size, stride)| (size, [stride]));
        Self::from_axes(&mut axes, [layout.offset()], false).elements().map(|[offset]| offset)
    }
}

impl<const N: usize> Iterator for Runs<N> {
    type Item = [usize; N];

    #[inline]
    fn next(&mut self) -> Option<[usize; N]> {
        let current = self.next.take()?;
        let mut at = current;
        for axis in self.outer.get_mut(self.rows_taken.into()..).unwrap_or_default() {
            let wraps = axis.position + 1 == axis.size;
            let steps = if wraps { axis.position.wrapping_neg() } else { 1 };
            axis.position = axis.position.wrapping_add(steps);
            for (at, &stride) in at.iter_mut().zip(&axis.strides) {
                *at = advance(*at, stride, steps);
            }
            if !wraps {
                self.next = Some(at);
                break;
            }
        }
        Some(current)
    }
}

/// The offset `steps` strides after `start`.
#[inline(always)]
pub fn advance(start: usize, stride: isize, steps: usize) -> usize {
    start.wrapping_add_signed(stride.wrapping_mul(steps as isize))
}

/// Fills `out` from a run of `data`, through `map`. It stops where the run leaves `data`.
#[inline]
pub fn gather_run<T: Copy, U>(
    data: &[T],
    start: usize,
    stride: isize,
    out: &mut [U],
    map: impl Fn(T) -> U,
) {
    if stride == 1 {
        for (slot, &value) in out.iter_mut().zip(data.get(start..).unwrap_or_default()) {
            *slot = map(value);
        }
        return;
    }
    let mut at = start;
    for slot in out {
        let Some(&value) = data.get(at) else { return };
        *slot = map(value);
        at = at.wrapping_add_signed(stride);
    }
}

/// Writes `values` to a run of `data`, through `map`. It stops where the run leaves `data`.
#[inline]
pub fn scatter_run<T: Copy, U>(
    values: &[T],
    data: &mut [U],
    start: usize,
    stride: isize,
    map: impl Fn(T) -> U,
) {
    if stride == 1 {
        return gather_run(values, 0, 1, data.get_mut(start..).unwrap_or_default(), map);
    }
    let mut at = start;
    for &value in values {
        let Some(slot) = data.get_mut(at) else { return };
        *slot = map(value);
        at = at.wrapping_add_signed(stride);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{DimOrder, random};

    #[test]
    fn every_element_is_visited_once_in_each_layout() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(..5)).collect();
            let (a, b) = (random::layout(&mut rng, &shape), random::layout(&mut rng, &shape));
            let mut expected = Vec::new();
            for mut index in 0..a.numel() {
                let mut at = shape.clone();
                for size in at.iter_mut().rev() {
                    (index, *size) = (index / *size, index % *size);
                }
                expected.push([a.offset_of(&at).unwrap(), b.offset_of(&at).unwrap()]);
            }
            assert_eq!(Runs::in_order([&a, &b]).unwrap().elements().collect::<Vec<_>>(), expected);
            let mut visited: Vec<_> = Runs::new([&a, &b]).unwrap().elements().collect();
            visited.sort();
            expected.sort();
            assert_eq!(visited, expected);
        }
    }

    #[test]
    fn equal_dim_orders_merge_into_one_run() {
        let layout = Layout::with_dim_order(&[2, 3, 4, 5], DimOrder::CHANNELS_LAST).unwrap();
        let runs = Runs::new([&layout, &layout]).unwrap();
        assert_eq!((runs.len(), runs.strides(), runs.count()), (120, [1, 1], 1));
    }
}
