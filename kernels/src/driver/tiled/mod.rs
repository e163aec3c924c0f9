//! The geometry that the cores of [`arch::tiled`](crate::arch::tiled) share.

pub(super) mod convolution;
pub(super) mod rows;

/// The most channels whose sums, or folded biases, lie on the stack at once.
const BLOCK: usize = 64;
