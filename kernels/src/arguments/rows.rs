//! Evenly spaced rows of a slice, whose bounds are checked once for all.
//!
//! On a Cortex-M, checking each row of three operands takes as long as adding 16 floats.

use core::marker::PhantomData;
use core::slice;

/// `count` rows of `len` elements, `stride` apart from offset `start` on. They may overlap.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub start: usize,
    pub stride: isize,
    pub count: usize,
    pub len: usize,
}

impl Table {
    /// Whether there are rows, and all lie in a slice of `available` elements.
    #[inline(always)]
    pub(crate) fn fits(self, available: usize) -> bool {
        let end = || {
            let reach = self.count.checked_sub(1)?.checked_mul(self.stride.unsigned_abs())?;
            let highest = match self.stride {
                ..0 => Some(self.start).filter(|&start| start >= reach)?,
                _ => self.start.checked_add(reach)?,
            };
            highest.checked_add(self.len)
        };
        end().is_some_and(|end| end <= available)
    }
}

/// Yields the rows of a [`Table`].
pub(crate) struct Rows<'a, T> {
    /// While `table.count` is not zero, a row of the slice starts here.
    next: *const T,
    table: Table,
    slice: PhantomData<&'a [T]>,
}

impl<'a, T> Rows<'a, T> {
    /// `None` if there is no row, or one that leaves `data`.
    #[inline(always)]
    pub fn new(data: &'a [T], table: Table) -> Option<Self> {
        Self::over(data.as_ptr(), data.len(), table)
    }

    #[inline(always)]
    fn over(data: *const T, available: usize, table: Table) -> Option<Self> {
        let next = data.wrapping_add(table.start);
        table.fits(available).then_some(Self { next, table, slice: PhantomData })
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<*const T> {
        let row = self.next;
        self.table.count = self.table.count.checked_sub(1)?;
        self.next = row.wrapping_offset(self.table.stride);
        Some(row)
    }
}

impl<'a, T> Iterator for Rows<'a, T> {
    type Item = &'a [T];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [T]> {
        // SAFETY: the first and the last row lie in the slice, and so do those between.
        Some(unsafe { slice::from_raw_parts(self.advance()?, self.table.len) })
    }
}

/// Lends the rows of a [`Table`] mutably, one at a time.
pub(crate) struct RowsMut<'a, T>(Rows<'a, T>, PhantomData<&'a mut [T]>);

impl<'a, T> RowsMut<'a, T> {
    /// As [`Rows::new`].
    #[inline(always)]
    pub fn new(data: &'a mut [T], table: Table) -> Option<Self> {
        Some(Self(Rows::over(data.as_mut_ptr(), data.len(), table)?, PhantomData))
    }

    #[inline(always)]
    pub fn next_row(&mut self) -> Option<&mut [T]> {
        // SAFETY: as for `Rows`. The slice is borrowed mutably, and only one row is lent at a time.
        Some(unsafe { slice::from_raw_parts_mut(self.0.advance()?.cast_mut(), self.0.table.len) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_given_exactly_if_all_lie_inside() {
        let data = Vec::from_iter(0..12);
        let mut rng = fastrand::Rng::with_seed(16);
        for _ in 0..3000 {
            let stride =
                [rng.isize(-6..7), isize::MIN, isize::MAX][rng.usize(..9).saturating_sub(6)];
            let table = Table {
                start: rng.usize(..15),
                stride,
                count: rng.usize(..5),
                len: rng.usize(..5),
            };
            let row = |number: usize| {
                let start = table.start as i128 + number as i128 * stride as i128;
                data.get(usize::try_from(start).ok()?..)?.get(..table.len)
            };
            let expected: Option<Vec<_>> = (0..table.count).map(row).collect();
            let rows = Rows::new(&data, table).map(Vec::from_iter);
            assert_eq!(rows, expected.filter(|rows| !rows.is_empty()));
        }
    }
}
