//! Computation on device tensors, as methods of [`Stream`](super::stream::Stream).
//!
//! Each `Parameters` struct has the layout of the one in its shader. Sizes fit 32 bits, since a
//! buffer holds at most 2^25 words.

mod keys;
mod map;
mod normalize;
mod pool;
mod product;
mod quarters;
mod reduce;
mod scan;
mod sort;
mod split;
mod statistics;
mod team;
mod unique;
mod walk;

pub use map::{COMPUTED, MOVED, Operand};
pub use normalize::Norm;
pub use pool::Pooling;
pub use product::Bias;
pub use reduce::{Folding, widens};
pub use unique::Grouping;

/// The most steps of one thread's loop. Drivers end work that runs for long, and Mesa's software
/// device silently leaves a shader's loops after 65,535 steps.
const MAX_STEPS: usize = 1 << 15;
