//! int16 kernels without weights, equal bit for bit to TensorFlow Lite Micro's. Zero stands for zero.

mod elementwise;
mod pool;
mod rows;

pub use elementwise::{Binary, BinaryFunction, Interpolation, Table, Unary, UnaryFunction};
pub use pool::{Pool, PoolFunction};
pub use rows::{SOFTMAX_POINTS, matmul, softmax};

/// Holds a value to a least and a greatest one.
#[inline(always)]
fn limited(value: i32, &[min, max]: &[i32; 2]) -> i32 {
    value.max(min).min(max)
}
