//! int8 kernels over plain slices in NHWC order, equal bit for bit to CMSIS-NN.
//!
//! Each takes a whole call's arguments, makes a job of each image, and hands it to the loops of the
//! instruction set. Sums wrap in 32 bits, as they do in CMSIS-NN.

mod add;
mod broadcast;
mod convolution;
mod elementwise;
#[doc(hidden)]
pub mod fixed_point;
pub mod int16;
mod linear;
mod logistic;
pub(crate) mod lstm;
mod matrix;
mod movement;
mod normalize;
mod pairs;
mod pool;
mod quantize;
mod recurrent;
mod rescale;
mod resize;
mod rows;
mod softmax;
mod sum;
mod svdf;
mod tabled_softmax;
mod transposed;
#[doc(hidden)]
pub mod wide;
mod windows;

pub use add::add;
pub use broadcast::{add_broadcast, multiply_broadcast, subtract_broadcast};
pub use convolution::{convolve, depthwise};
pub(crate) use convolution::{each_image, words};
pub use elementwise::{divide, extremum, look_up, multiply};
pub use linear::linear;
pub use logistic::{logistic_at, tanh_at};
pub use lstm::{GateWeights, lstm};
pub use matrix::{Matrix, RowMajor};
pub use movement::{pad, transpose};
pub use normalize::Normalization;
pub use pairs::{Prelu, Quotient, prelu, quotient};
pub use pool::{MOST_TAPS, average_pool, max_pool, mean};
pub use quantize::{Quantized, dequantize, quantize};
pub use recurrent::{
    Cell, Continued, Recurrent, Sequence, StateScale, continue_recurrent, recurrent,
};
pub use rescale::{Integer, Rescaling, quantize_by_division, requantize};
pub(crate) use resize::resize_rows;
pub use resize::{Sampling, resize_bilinear};
pub use rows::{l2_normalize, log_softmax, softmax_to_int16};
pub(crate) use softmax::softmax_by;
pub use softmax::{Softmax, softmax};
pub use sum::{Sum, sum};
pub(crate) use svdf::TimeFilters;
pub use svdf::{Svdf, SvdfHistory, svdf};
pub use tabled_softmax::{HiddenRows, TabledSoftmax};
pub use transposed::{TransposedAxis, TransposedConvolution, transposed_convolve};
pub use windows::WindowAverage;

pub use crate::layer::*;
pub use crate::plan::scratch;
