//! What an int8 layer is: its geometry, its constants, and the checks that make it safe to run.
//!
//! Nothing here computes a layer or knows an instruction set. The loops in `arch` take a *job*: a
//! layer together with the buffers of one image, or of one band of its rows. A job has private
//! fields and one constructor, so holding one proves the bounds that assembly relies on. Those
//! checks take constant time. A wrong weight or scale only gives a wrong number.

mod convolution;
mod elementwise;
mod interleaved;
mod linear;
mod pool;
mod recurrent;
mod requantization;
mod window;

pub use convolution::{Convolution, Filter};
pub use elementwise::{Add, Addend, Extremum, Multiply, Plane, Quantization, Source};
pub use interleaved::{FilterHeader, InterleavedFilter, pair_words};
pub use linear::Linear;
pub use recurrent::{LstmOperands, LstmScales, Sequences};
pub use requantization::{OutputRange, Requantization, zero_point_of};
pub use window::{Axis, Travel, Window};

pub(crate) use convolution::{ConvolutionJob, ConvolutionParts, Measured, product};
pub(crate) use interleaved::{InterleavedJob, InterleavedParts};
pub(crate) use linear::LinearJob;
pub(crate) use pool::{PoolingRun, PoolingRunParts};
pub(crate) use requantization::check_scales;
pub(crate) use window::{Clip, saturated};
