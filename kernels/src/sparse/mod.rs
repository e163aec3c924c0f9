//! Sparse matrices over borrowed index arrays: their intersection, and their compaction.
//!
//! [`Coo`] and [`Compressed`] (CSR or CSC) say where the entries are, and a [`Matrix`] adds their
//! values. Indices are `i32` or `i64`. Nothing multiplies a row by a width or needs memory for each
//! row, so time and scratch depend on the lengths of the arrays alone, however large the matrix.
//!
//! ```
//! use rushlight_kernels::sparse::{Coo, intersection, intersection_scratch_len};
//!
//! let shape = [1 << 40, 1 << 40];
//! let seen = Coo::<i64>::new(shape, &[9, 1 << 39, 2], &[4, 0, 2])?;
//! let wanted = Coo::new(shape, &[2, 3, 9], &[2, 3, 4])?;
//! let mut scratch = [0; intersection_scratch_len(3, 3)];
//! let shared = intersection(&seen, &wanted, &mut scratch)?;
//! assert!(shared.map(|at| (at.row, at.col, at.lhs, at.rhs)).eq([(2, 2, 2, 0), (9, 4, 0, 2)]));
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

mod compact;
mod index;
mod intersection;
mod matrix;
mod permutation;
#[cfg(test)]
mod tests;

pub use compact::{Buffers, compact, compact_indices, compact_scratch_len};
pub use index::Index;
pub use intersection::{Shared, intersection, intersection_scratch_len};
pub use matrix::{Axis, Compressed, Coo, Matrix};
pub use permutation::invert_permutation;
