//! The `cortex_m::` operators. A file exported for any core runs on every other, and the scratch
//! tensor that it declares is never used.

pub(super) mod add;
mod convolution;
pub(super) mod decoded;
pub(super) mod elementwise;
mod general;
pub(super) mod image;
pub(super) mod linear;
pub(super) mod matmul;
pub(super) mod movement;
mod pool;
pub(super) mod table;
mod transposed;
