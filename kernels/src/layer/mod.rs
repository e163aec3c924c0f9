//! What an int8 layer is: its geometry, its constants, and the checks that make it safe to run.
//!
//! Nothing here computes a layer or knows an instruction set. The loops in `arch` take a *job*: a
//! layer together with the buffers of one image, or of one band of its rows. A job has private
//! fields and one constructor, so holding one proves the bounds that assembly relies on. Those
//! checks take constant time. A wrong weight or scale only gives a wrong number.

mod block_scaling;
mod blocked;
mod convolution;
mod crossed;
mod elementwise;
mod expanded;
mod interleaved;
mod linear;
mod overlapping;
mod paired;
mod pool;
mod rectified;
mod requantization;
mod window;

pub use block_scaling::BlockScaling;
pub use blocked::{BlockHead, BlockedFilter};
pub use convolution::{Convolution, Filter};
pub use crossed::Crossed;
pub use elementwise::{Add, Addend, Extremum, Multiply, Quantization, Source};
pub use expanded::{Expansion, Line};
pub use interleaved::{FilterHeader, pair_words};
pub use linear::Linear;
pub use paired::{Exception, PairLayout, PairedWeights};
pub use rectified::RectifiedScale;
pub use requantization::{OutputRange, Requantization, zero_point_of};
pub use window::{Axis, Travel, Window};

pub(crate) use blocked::{BlockedJob, BlockedParts, BlockedShape};
pub(crate) use convolution::{ConvolutionJob, ConvolutionParts, Measured, product};
pub(crate) use crossed::CrossedJob;
pub(crate) use expanded::ExpandedJob;
pub(crate) use interleaved::{InterleavedFilter, InterleavedJob, InterleavedParts};
pub(crate) use linear::LinearJob;
pub(crate) use overlapping::OverlappingJob;
pub(crate) use paired::PairedJob;
pub(crate) use pool::{PoolingRun, PoolingRunParts};
pub(crate) use window::{Clip, saturated};
