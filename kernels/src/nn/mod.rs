//! The layers of neural networks, on floats and on the integers that PyTorch allows.
//!
//! Each kernel is written once over the type that it computes in, and takes any dtype and dim
//! order through `access`. Convolution and matrix products have a tuned path for `f32` as well.

mod access;
mod adaptive_max;
mod complex;
mod complex_fft;
mod convolution;
mod depthwise;
mod distance;
mod fft;
mod fourier;
mod gemm;
mod grid;
mod image;
mod lstm;
mod matmul;
mod normalization;
mod patches;
mod pool;
#[cfg(test)]
mod tests;
mod upsample;
mod window;

pub use crate::exponential::{logistic, tanh};
pub use adaptive_max::{adaptive_max_pool, adaptive_max_pool_shape};
pub use complex_fft::{ComplexFft, Direction};
pub use convolution::{Convolution, bias_gradient};
pub use distance::{cdist, cdist_shape, pdist, pdist_shape};
pub use fft::RealFft;
pub use grid::{Border, GridSampler, Interpolation};
pub use lstm::FloatLstm;
pub use matmul::{linear, linear_shape, matmul, matmul_shape};
pub use normalization::{Normalization, Statistics};
pub use pool::{Divisor, Pool, adaptive_average_pool, max_pool_gradient};
pub use upsample::{Filter, Upsample};
pub use window::Slide;
