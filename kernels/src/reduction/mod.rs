//! Reductions, running totals and softmax.
//!
//! A reduction's output has the input's shape without the reduced dimensions, or with size 1 for
//! each: [`Reduction::output_shape`](crate::index::Reduction::output_shape) gives both. Every
//! tensor may have its own dim order, and none of these kernels needs scratch. Outputs of
//! positions are `i32` or `i64`.
//!
//! ```
//! use rushlight_kernels::tensor::{View, ViewMut};
//! use rushlight_kernels::{index::Dims, reduction};
//!
//! // Three frames of scores for two classes: average over time, then pick the winner.
//! let scores = View::new(&[0.5f32, 1.0, 0.25, 2.0, 0.75, 0.0], &[3, 2])?;
//! let (mut means, mut winner) = ([0f32; 2], [0i32]);
//! reduction::mean(&scores, Dims::new([0], 2)?, &mut ViewMut::new(&mut means, &[2])?)?;
//! reduction::argmax(&View::new(&means, &[2])?, Dims::ALL, &mut ViewMut::new(&mut winner, &[])?)?;
//! assert_eq!((means, winner), ([0.5, 1.0], [1]));
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

mod extreme;
mod lanes;
mod scan;
mod softmax;
mod stream;
mod sum;
#[cfg(test)]
mod tests;
mod total;
mod variance;
mod wide;

pub use extreme::{amax, amin, argmax, argmin, max, min};
pub use scan::{cummax, cummin, cumsum};
pub use softmax::{log_softmax, softmax};
pub use sum::{any, mean, prod, sum};
pub use variance::{var, var_mean};
