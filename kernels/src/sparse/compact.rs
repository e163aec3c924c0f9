//! Relabelling the ids that are in use from 0, so that no row or column is empty.

use super::index::{Index, check_below, index_of};
use super::{Axis, Coo, Matrix};
use crate::order::heap;
use crate::{Error, Result};

/// The words of scratch that [`compact_indices`] and [`compact`] need, for so many indices or
/// entries and so many leading ids.
pub const fn compact_scratch_len(indices: usize, leading: usize) -> usize {
    indices.saturating_add(leading)
}

/// Relabels `indices` from 0: the ids of `leading` first, in its order, then the rest ascending.
///
/// `compacted`, as long as `indices`, gets the labels. The start of `original` gets the id of each
/// label, and their number is returned: at most `indices.len() + leading.len()`. An id that
/// `leading` has twice is an error.
///
/// ```
/// use rushlight_kernels::sparse::{compact_indices, compact_scratch_len};
///
/// let (mut labels, mut ids, mut scratch) = ([0; 4], [0; 5], [0; compact_scratch_len(4, 1)]);
/// let count = compact_indices(&[40, 7, 90, 7], &[90], &mut labels, &mut ids, &mut scratch)?;
/// assert_eq!((labels, &ids[..count]), ([2, 1, 0, 1], &[90, 7, 40][..]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn compact_indices<I: Index>(
    indices: &[I],
    leading: &[I],
    compacted: &mut [I],
    original: &mut [I],
    scratch: &mut [u32],
) -> Result<usize> {
    Error::OutputShape.unless(compacted.len() == indices.len())?;
    compacted.iter_mut().zip(indices).for_each(|(slot, &id)| *slot = id);
    relabel(compacted, leading, original, scratch)
}

/// [`compact_indices`] in place.
fn relabel<I: Index>(
    ids: &mut [I],
    leading: &[I],
    original: &mut [I],
    scratch: &mut [u32],
) -> Result<usize> {
    // Positions count through `leading` and then `ids`, so a leading id sorts first of its equals.
    let id_at = |ids: &[I], position: usize| {
        let id = leading.get(position).or_else(|| ids.get(position - leading.len()));
        id.copied().unwrap_or(I::ZERO)
    };
    let order = heap::slots(scratch, compact_scratch_len(ids.len(), leading.len()))?;
    heap::sort(order, |a, b| id_at(ids, a).cmp(&id_at(ids, b)));

    let (mut count, mut previous, mut label) = (leading.len(), None, I::ZERO);
    for position in order.iter().map(|&position| position as usize) {
        let (id, own) = (id_at(ids, position), position.checked_sub(leading.len()));
        if previous.replace(id) == Some(id) {
            Error::DuplicateIndex.unless(own.is_some())?;
        } else {
            let number = if own.is_some() { count } else { position };
            *original.get_mut(number).ok_or(Error::OutputTooSmall)? = id;
            (label, count) = (index_of(number)?, count + usize::from(own.is_some()));
        }
        if let Some(slot) = own.and_then(|own| ids.get_mut(own)) {
            *slot = label;
        }
    }
    Ok(count)
}

/// The memory that [`compact`] builds its results in. Each may be longer than needed.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Buffers<'a, I, V> {
    /// Room for the row of each entry.
    pub rows: &'a mut [I],
    /// Room for the column of each entry.
    pub cols: &'a mut [I],
    /// Room for the value of each entry.
    pub values: &'a mut [V],
    /// Room for the id of each row or column that stays: one for each entry and leading id will do.
    pub original: &'a mut [I],
}

/// Drops the empty rows or columns, and relabels the others as [`compact_indices`] does.
///
/// The ids of `leading` come first, and stay even if they are empty. The result is the smaller
/// matrix, in coordinate format with its entries in the order of the input's, and the original id
/// of each of its rows or columns.
///
/// ```
/// use rushlight_kernels::sparse::{Axis, Buffers, Compressed, Matrix, compact};
///
/// // Two rows whose entries lie in columns 70 and 5, and in column 70.
/// let entries = Compressed::csr([2, 100], &[0, 2, 3], &[70, 5, 70])?;
/// let matrix = Matrix::compressed(entries, &[0.5, 1.5, 2.5], None)?;
///
/// let (rows, cols, values, original) = (&mut [0; 3], &mut [0; 3], &mut [0.0; 3], &mut [0; 3]);
/// let buffers = Buffers { rows, cols, values, original };
/// let (small, ids) = compact(&matrix, Axis::Columns, &[], buffers, &mut [0; 3])?;
/// assert_eq!((small.shape(), ids), ([2, 2], &[5, 70][..]));
/// assert!(small.entries().eq([(0, 1, 0.5), (0, 0, 1.5), (1, 1, 2.5)]));
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn compact<'a, I: Index, V: Copy>(
    matrix: &Matrix<'_, I, V>,
    axis: Axis,
    leading: &[I],
    out: Buffers<'a, I, V>,
    scratch: &mut [u32],
) -> Result<(Matrix<'a, I, V>, &'a [I])> {
    let (Buffers { rows, cols, values, original }, len) = (out, matrix.nnz());
    let (Some(rows), Some(cols), Some(values)) =
        (rows.get_mut(..len), cols.get_mut(..len), values.get_mut(..len))
    else {
        return Err(Error::OutputTooSmall);
    };
    let slots = rows.iter_mut().zip(cols.iter_mut()).zip(values.iter_mut());
    for (((row, col), value), entry) in slots.zip(matrix.entries()) {
        (*row, *col, *value) = entry;
    }
    let mut shape = matrix.shape();
    let (size, ids) = match axis {
        Axis::Rows => (&mut shape[0], &mut *rows),
        Axis::Columns => (&mut shape[1], &mut *cols),
    };
    check_below(leading.iter().copied(), *size)?;
    let count = relabel(ids, leading, original, scratch)?;
    *size = count as u64;
    let original = original.get(..count).ok_or(Error::OutputTooSmall)?;
    Ok((Matrix::coo(Coo::new(shape, rows, cols)?, values, None)?, original))
}
