//! int8 kernels over plain slices in NHWC order, equal bit for bit to CMSIS-NN.
//!
//! Each kernel checks its arguments here and then hands them to `arch`, which holds one
//! implementation for each instruction set. Sums wrap in 32 bits, as they do in CMSIS-NN.

mod add;
mod convolution;
mod linear;
mod requantize;
mod window;

pub use add::{Add, Addend, Source, add};
pub use convolution::{Convolution, Filter, convolve, depthwise};
pub use linear::{Linear, linear};
pub use requantize::{OutputRange, Requantization};
pub use window::{Axis, Window};

pub(crate) use convolution::ConvolutionJob;
pub(crate) use linear::LinearJob;
