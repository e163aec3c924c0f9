//! int8 kernels over plain slices in NHWC order, equal bit for bit to CMSIS-NN.
//!
//! Each kernel checks its arguments here and then hands them to `arch`, which holds one
//! implementation for each instruction set. Sums wrap in 32 bits, as they do in CMSIS-NN.

mod add;
mod clip;
mod convolution;
mod elementwise;
mod folded;
mod linear;
mod movement;
mod packed;
mod pool;
mod quantize;
mod requantize;
mod softmax;
mod transposed;
#[doc(hidden)]
pub mod wide;
mod window;

pub use add::{Add, Addend, Source, add};
pub use convolution::{Convolution, Filter, convolve, depthwise};
pub use elementwise::{Extremum, Multiply, divide, extremum, look_up, multiply};
pub use folded::{FoldedConvolution, LinearChain};
pub use linear::{Linear, linear};
pub use movement::{pad, transpose};
pub use packed::{Images, PackedConvolution, PackedDepthwise, PackedLinear, Spread};
pub use pool::{average_pool, max_pool};
pub use quantize::{Quantization, Quantized, dequantize, quantize};
pub use requantize::{OutputRange, Requantization};
pub use softmax::{Softmax, softmax};
pub use transposed::{TransposedAxis, TransposedConvolution, transposed_convolve};
pub use window::{Axis, Window};

pub(crate) use clip::Clip;
pub(crate) use convolution::ConvolutionJob;
pub(crate) use linear::LinearJob;
#[cfg(arm_dsp)]
pub(crate) use packed::{Part, Runs};
pub(crate) use pool::Patches;
