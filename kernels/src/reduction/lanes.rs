//! The two loops of a reduction: over its outputs, and over the lane of elements that makes each.
//!
//! Where the outputs' elements are neighbours in memory, as in a sum down the columns of a matrix,
//! [`STEP`] lanes run side by side as a band. Memory is then read in order, whatever is reduced.

use super::stream::Source;
use super::wide::{STEP, Wide, is_unrolled};
use crate::Result;
use crate::index::{Extent, Reduction, Runs, advance};
use crate::tensor::Layout;

/// One output, or a band of them.
pub(super) struct Group {
    /// The offset of its first element in the input and in each output.
    pub starts: [usize; 3],
    pub is_band: bool,
}

/// Yields every output once.
pub(super) struct Groups {
    runs: Runs<3>,
    next: [usize; 3],
    left: usize,
    has_bands: bool,
}

impl Groups {
    /// Checks the shapes of the outputs. A kernel with one output gives it twice.
    pub fn new(reduction: &Reduction<'_>, outputs: [&Layout; 2]) -> Result<Self> {
        let runs = reduction.kept_runs(outputs, Extent::Collapsed)?;
        Ok(Self { runs, next: [0; 3], left: 0, has_bands: false })
    }

    /// Yields bands where `lanes` can read them.
    #[inline]
    pub fn allow_bands<C: Wide>(&mut self, lanes: &Lanes<'_, '_, C>) {
        self.has_bands =
            is_unrolled::<C>() && self.runs.strides()[0] == 1 && !lanes.source.direct.is_empty();
    }

    /// The distance between the outputs of a band, in the input and in each output.
    #[inline]
    pub fn strides(&self) -> [isize; 3] {
        self.runs.strides()
    }
}

impl Iterator for Groups {
    type Item = Group;

    fn next(&mut self) -> Option<Group> {
        if self.left == 0 {
            (self.next, self.left) = (self.runs.next()?, self.runs.len());
        }
        let is_band = self.has_bands && self.left >= STEP;
        let (starts, strides, count) = (self.next, self.strides(), if is_band { STEP } else { 1 });
        let after = |k: usize| advance(starts[k], strides[k], count);
        (self.next, self.left) = ([after(0), after(1), after(2)], self.left - count);
        Some(Group { starts, is_band })
    }
}

/// Reads the elements of any one output.
pub(super) struct Lanes<'a, 'b, C> {
    source: &'b mut Source<'a, C>,
    runs: Runs<1>,
    /// The size and stride of the dimension just outside the runs, which `runs` leaves out.
    rows: (usize, isize),
}

impl<'a, 'b, C: Wide> Lanes<'a, 'b, C> {
    /// Elements come in row-major order if `in_order`, and otherwise in memory order.
    #[inline]
    pub fn new(source: &'b mut Source<'a, C>, reduction: &Reduction<'_>, in_order: bool) -> Self {
        let mut runs = reduction.reduced_runs(in_order);
        let (rows, [stride]) = runs.take_rows();
        Self { source, runs, rows: (rows, stride) }
    }

    /// Calls `visit` with the source and each run of the lane at `start`.
    #[inline(always)]
    fn each_run(
        &mut self,
        start: usize,
        mut visit: impl FnMut(&mut Source<'a, C>, (usize, isize, usize)),
    ) {
        let ([stride], len, (rows, row_stride)) = (self.runs.strides(), self.runs.len(), self.rows);
        self.runs.restart([start]);
        for [mut at] in &mut self.runs {
            for _ in 0..rows {
                visit(self.source, (at, stride, len));
                at = advance(at, row_stride, 1);
            }
        }
    }

    /// Shows `visit` the lane at `start`, piece by piece.
    #[inline(always)]
    pub fn visit(&mut self, start: usize, mut visit: impl FnMut(&[C])) {
        self.each_run(start, |source, run| source.visit(run, &mut visit));
    }

    /// Shows `visit` the band at `start`, in pieces of up to `limit` rows.
    #[inline(always)]
    pub fn visit_band(&mut self, start: usize, limit: usize, mut visit: impl FnMut(Rows<'a, C>)) {
        self.each_run(start, |source, (mut at, stride, mut len)| {
            while len > 0 {
                let left = len.min(limit);
                visit(Rows { data: source.direct, at, stride, left });
                (at, len) = (advance(at, stride, left), len - left);
            }
        });
    }
}

/// Yields one element of each lane of a band at a time.
pub(super) struct Rows<'a, C> {
    data: &'a [C],
    at: usize,
    stride: isize,
    left: usize,
}

impl<'a, C> Iterator for Rows<'a, C> {
    type Item = &'a [C; STEP];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        // One comparison with a bound that does not change stands for both ends of the row.
        if self.at > self.data.len().checked_sub(STEP)? {
            return None;
        }
        let row = self.data.get(self.at..)?.first_chunk();
        self.at = advance(self.at, self.stride, 1);
        row
    }
}
