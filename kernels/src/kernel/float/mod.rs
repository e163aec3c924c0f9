//! The layers in float32.
//!
//! A sum starts from its bias, and takes its terms in the order of the weights. Each is multiplied, rounded and
//! added, so every core gives the same bits. Only Helium differs, in taking subnormal numbers as zero.

#[allow(unsafe_code)]
mod channels;
mod elementwise;
mod filter;
mod operands;
#[allow(unsafe_code)]
mod product;

pub(super) use channels::{depthwise, global_pool, pool};
pub use elementwise::{Function, FunctionRecord};
pub(super) use elementwise::{binary, clamp, saturating, softmax};
pub use filter::FloatFilter;
pub use product::takes_window;
pub(super) use product::{convolution, linear};
