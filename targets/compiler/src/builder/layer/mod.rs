//! Makes the layers of every front end, in every type of element. A new kind of layer gets its constructor here.
//!
//! A front end works out the windows and rounds the scales, as its own framework does. What it gets back is
//! not yet [checked](crate::ir::Layer::checked), and may be too large for a chain.

mod elementwise;
mod movement;
mod pool;
mod weighted;

pub use elementwise::{BinaryScales, binary, look_up, unary, with_constant};
pub use movement::{bilinear, copy, pad};
pub use pool::{covering, pool};
pub use weighted::{convolution, linear, transposed, transposed_by_cells};
