//! Sorting, the greatest `k`, and distinct elements.
//!
//! Elements are compared in their own type, so no `i64` is rounded. NaN is greater than every
//! number, whatever its sign, and `-0.0` equals `0.0`. Equal elements always keep their order.
//!
//! All take O(n log n) steps in the worst case, with no recursion. Their scratch is one `u32` for
//! each position that is sorted, and outputs of positions or counts are `i32` or `i64`.
//!
//! ```
//! use rushlight_kernels::order::{Direction, topk, topk_scratch_len};
//! use rushlight_kernels::tensor::{View, ViewMut};
//!
//! let scores = View::new(&[0.1f32, 0.5, 0.1, 0.3], &[4])?;
//! let (mut best, mut classes, mut scratch) = ([0f32; 2], [0i32; 2], [0; topk_scratch_len(2)]);
//! let (mut a, mut b) = (ViewMut::new(&mut best, &[2])?, ViewMut::new(&mut classes, &[2])?);
//! topk(&scores, 2, -1, Direction::Descending, &mut a, &mut b, &mut scratch)?;
//! assert_eq!((best, classes), ([0.5, 0.3], [1, 3]));
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

pub(crate) mod heap;
mod sort;
#[cfg(test)]
mod tests;
mod unique;

pub use sort::{Direction, sort, sort_scratch_len, topk, topk_scratch_len};
pub use unique::Unique;
