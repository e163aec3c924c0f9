//! The two loops of a reduction: over its outputs, and over the lane of elements that makes each.
//!
//! Where the outputs' elements are neighbours in memory, as in a sum down the columns of a matrix,
//! [`STEP`] lanes run side by side as a band. Memory is then read in order, whatever is reduced.

use super::stream::Source;
use super::wide::{STEP, Wide, is_unrolled};
use crate::Result;
use crate::arguments::rows::{Rows, Table};
use crate::index::{Extent, Reduction, Runs, advance};
use crate::tensor::Layout;

/// Up to [`STEP`] outputs that are evenly spaced, and are stored together.
#[derive(Clone, Copy)]
pub(super) struct Group {
    /// The offset of the first one's first element, and its own offset in each output.
    pub starts: [usize; 3],
    /// The same offsets' steps to the next one.
    pub strides: [isize; 3],
    pub len: usize,
}

impl Group {
    /// Where the elements of each output start.
    #[inline(always)]
    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |lane| advance(self.starts[0], self.strides[0], lane))
    }
}

/// Checks the shapes of the outputs, and shows `visit` each of their elements once, in groups.
/// A kernel with one output gives it twice.
pub(super) fn each_group(
    reduction: &Reduction<'_>,
    outputs: [&Layout; 2],
    visit: &mut dyn FnMut(&Group),
) -> Result<()> {
    let mut runs = Runs::single([0; 3]);
    reduction.plan_kept(outputs, Extent::Collapsed, &mut runs)?;
    let (len, strides) = (runs.len(), runs.strides());
    for starts in &mut runs {
        let (mut group, mut left) = (Group { starts, strides, len: 0 }, len);
        while left > 0 {
            group.len = left.min(STEP);
            visit(&group);
            let after = |k: usize| advance(group.starts[k], strides[k], STEP);
            (group.starts, left) = ([after(0), after(1), after(2)], left - group.len);
        }
    }
    Ok(())
}

/// Reads the elements of any one output.
pub(super) struct Lanes<'a, 'b, C> {
    source: &'b mut Source<'a, C>,
    runs: &'b mut Runs<1>,
}

/// The start, stride and length of some elements or rows.
pub(super) type Run = (usize, isize, usize);

impl<'a, 'b, C: Wide> Lanes<'a, 'b, C> {
    /// `runs` is a [`Reduction::reduced_runs`].
    #[inline(always)]
    pub fn new(source: &'b mut Source<'a, C>, runs: &'b mut Runs<1>) -> Self {
        Self { source, runs }
    }

    /// Whether a group's lanes can be read as a band.
    #[inline(always)]
    pub fn is_band(&self, group: &Group) -> bool {
        (const { is_unrolled::<C>() })
            && group.len == STEP
            && group.strides[0] == 1
            && !self.source.direct.is_empty()
    }

    /// The length of the runs, if they are dense and need no conversion.
    #[inline(always)]
    pub fn dense_len(&self) -> Option<usize> {
        (self.runs.strides()[0] == 1 && !self.source.direct.is_empty()).then_some(self.runs.len())
    }

    /// Shows `visit` the source, and where each evenly spaced set of runs of a lane starts.
    #[inline(always)]
    pub fn visit_starts(&mut self, start: usize, mut visit: impl FnMut(&mut Source<'a, C>, Run)) {
        let (count, [gap]) = self.runs.take_rows();
        self.runs.restart([start]);
        for [first] in &mut *self.runs {
            visit(self.source, (first, gap, count));
        }
    }

    /// Shows `visit` the source and each run of the lane, or each run of rows of the band, at `start`.
    #[inline(always)]
    pub fn visit_runs(&mut self, start: usize, mut visit: impl FnMut(&mut Source<'a, C>, Run)) {
        let ([stride], len) = (self.runs.strides(), self.runs.len());
        self.visit_starts(start, |source, (first, gap, count)| {
            (0..count).for_each(|number| visit(source, (advance(first, gap, number), stride, len)));
        });
    }

    /// Shows `visit` the lane at `start`, piece by piece.
    #[inline(always)]
    pub fn visit(&mut self, start: usize, mut visit: impl FnMut(&[C])) {
        self.visit_runs(start, |source, run| source.visit(run, &mut visit));
    }
}

/// Yields one element of each lane of a band at a time.
#[inline(always)]
pub(super) fn rows<C>(data: &[C], (start, stride, count): Run) -> impl Iterator<Item = &[C; STEP]> {
    let mut rows = Rows::new(data, Table { start, stride, count, len: STEP });
    core::iter::from_fn(move || rows.as_mut()?.next()?.first_chunk())
}
