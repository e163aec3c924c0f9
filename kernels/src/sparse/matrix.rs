//! The storage formats. Each is checked once, when it is made.

use super::index::{Index, check_below, index_of, position_of};
use crate::index::advance;
use crate::tensor::View;
use crate::{Error, Result};

/// One of a matrix's two dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Axis {
    /// Dimension 0.
    Rows,
    /// Dimension 1.
    Columns,
}

/// The row and the column of each entry: the coordinate format.
///
/// Holding one proves that every entry lies inside the shape. They may be in any order, and repeat.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Coo<'a, I> {
    shape: [u64; 2],
    /// The memory that holds the rows and the offset of the first, then the same for the columns.
    lists: [(&'a [I], usize); 2],
    stride: isize,
    len: usize,
}

impl<'a, I: Index> Coo<'a, I> {
    /// Entry `k` lies at `(rows[k], cols[k])`.
    pub fn new(shape: [u64; 2], rows: &'a [I], cols: &'a [I]) -> Result<Self> {
        Error::ShapeMismatch.unless(rows.len() == cols.len())?;
        Self { shape, lists: [(rows, 0), (cols, 0)], stride: 1, len: rows.len() }.checked()
    }

    /// From a `[2, n]` tensor in any dim order, as PyTorch holds a sparse tensor's indices.
    pub fn from_view(shape: [u64; 2], indices: &View<'a, I>) -> Result<Self> {
        let (&[2, len], &[apart, stride]) = (&**indices.shape(), indices.layout().strides()) else {
            return Err(Error::ShapeMismatch);
        };
        let list = |number| (indices.data(), advance(indices.layout().offset(), apart, number));
        Self { shape, lists: [list(0), list(1)], stride, len }.checked()
    }

    fn checked(self) -> Result<Self> {
        check_below(self.entries().map(|[row, _]| row), self.shape[0])?;
        check_below(self.entries().map(|[_, col]| col), self.shape[1])?;
        Ok(self)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [u64; 2] {
        self.shape
    }

    /// The row and column of each entry, as they are stored.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = [I; 2]> + Clone + use<'a, I> {
        let this = *self;
        (0..self.len).map(move |position| this.entry(position))
    }

    #[inline(always)]
    pub(super) fn entry(&self, position: usize) -> [I; 2] {
        let index = |(list, start): (&[I], usize)| {
            list.get(advance(start, self.stride, position)).copied().unwrap_or(I::ZERO)
        };
        [index(self.lists[0]), index(self.lists[1])]
    }
}

/// The entries of each row in turn (CSR), or of each column (CSC).
///
/// Holding one proves that the pointers rise from 0 to the number of entries, and that every entry
/// lies inside the shape. Within a row or column they may be in any order, and repeat.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Compressed<'a, I> {
    shape: [u64; 2],
    axis: Axis,
    pointers: &'a [I],
    indices: &'a [I],
}

impl<'a, I: Index> Compressed<'a, I> {
    /// Row `r` has entries in the columns `cols[pointers[r]..pointers[r + 1]]`.
    pub fn csr(shape: [u64; 2], pointers: &'a [I], cols: &'a [I]) -> Result<Self> {
        Self { shape, axis: Axis::Rows, pointers, indices: cols }.checked(shape)
    }

    /// Column `c` has entries in the rows `rows[pointers[c]..pointers[c + 1]]`.
    pub fn csc(shape: [u64; 2], pointers: &'a [I], rows: &'a [I]) -> Result<Self> {
        Self { shape, axis: Axis::Columns, pointers, indices: rows }.checked([shape[1], shape[0]])
    }

    fn checked(self, [lines, width]: [u64; 2]) -> Result<Self> {
        let Self { pointers, indices, .. } = self;
        Error::ShapeMismatch.unless(lines.checked_add(1) == Some(pointers.len() as u64))?;
        index_of::<I>(pointers.len().saturating_sub(2))?;
        let ends = [pointers.first(), pointers.last()].map(|end| end.copied().map(position_of));
        Error::InvalidArgument
            .unless(ends == [Some(0), Some(indices.len())] && pointers.is_sorted())?;
        check_below(indices.iter().copied(), width)?;
        Ok(self)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [u64; 2] {
        self.shape
    }

    /// The row and column of each entry, as they are stored.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = [I; 2]> + Clone + use<'a, I> {
        let (Self { axis, pointers, indices, .. }, mut line) = (*self, 0);
        indices.iter().enumerate().map(move |(position, &index)| {
            while pointers.get(line + 1).is_some_and(|&end| position_of(end) <= position) {
                line += 1;
            }
            let line = index_of(line).unwrap_or(I::ZERO);
            if axis == Axis::Rows { [line, index] } else { [index, line] }
        })
    }
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Pattern<'a, I> {
    Coo(Coo<'a, I>),
    Compressed(Compressed<'a, I>),
}

/// A sparse matrix in any format, with a value for each entry.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Matrix<'a, I, V> {
    pattern: Pattern<'a, I>,
    len: usize,
    values: &'a [V],
    value_indices: Option<&'a [I]>,
}

impl<'a, I: Index, V: Copy> Matrix<'a, I, V> {
    /// Entry `k` has the value `values[k]`, or `values[value_indices[k]]`.
    pub fn coo(
        entries: Coo<'a, I>,
        values: &'a [V],
        value_indices: Option<&'a [I]>,
    ) -> Result<Self> {
        Self { pattern: Pattern::Coo(entries), len: entries.len, values, value_indices }.checked()
    }

    /// As [`coo`](Self::coo), for CSR or CSC.
    pub fn compressed(
        entries: Compressed<'a, I>,
        values: &'a [V],
        value_indices: Option<&'a [I]>,
    ) -> Result<Self> {
        let (pattern, len) = (Pattern::Compressed(entries), entries.indices.len());
        Self { pattern, len, values, value_indices }.checked()
    }

    fn checked(self) -> Result<Self> {
        let given = self.value_indices.map_or(self.values.len(), <[I]>::len);
        Error::ShapeMismatch.unless(given == self.len)?;
        check_below(self.value_indices.into_iter().flatten().copied(), self.values.len() as u64)?;
        Ok(self)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [u64; 2] {
        match self.pattern {
            Pattern::Coo(entries) => entries.shape,
            Pattern::Compressed(entries) => entries.shape,
        }
    }

    /// The number of entries.
    pub fn nnz(&self) -> usize {
        self.len
    }

    /// The row, column and value of each entry, as they are stored.
    pub fn entries(&self) -> impl Iterator<Item = (I, I, V)> + Clone + use<'a, I, V> {
        let Self { pattern, values, value_indices, .. } = *self;
        let (coo, compressed) = match pattern {
            Pattern::Coo(entries) => (Some(entries.entries()), None),
            Pattern::Compressed(entries) => (None, Some(entries.entries())),
        };
        let places = coo.into_iter().flatten().chain(compressed.into_iter().flatten());
        places.enumerate().map_while(move |(position, [row, col])| {
            let at = match value_indices {
                Some(indices) => position_of(*indices.get(position)?),
                None => position,
            };
            Some((row, col, *values.get(at)?))
        })
    }
}
