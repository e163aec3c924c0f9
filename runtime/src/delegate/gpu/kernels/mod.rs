//! Computation on device tensors, as methods of [`Stream`](super::stream::Stream).
//!
//! Each `Parameters` struct has the layout of the one in its shader. Sizes fit 32 bits, since a
//! buffer holds at most 2^25 words.

mod keys;
mod map;
mod normalize;
mod pool;
mod product;
mod reduce;
mod scan;
mod sort;
mod split;
mod statistics;
mod stripes;
mod team;
mod unique;
mod walk;

pub use map::{COMPUTED, MOVED, Operand};
pub use normalize::Norm;
pub use pool::Pooling;
pub use product::Bias;
pub use reduce::{Folding, widens};
pub use unique::Grouping;
