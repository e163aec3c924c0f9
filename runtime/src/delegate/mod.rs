//! Backends for the parts of a program that the exporter lowered to them, and with the feature
//! `std`, the host's GPU for programs that were not lowered at all.

#[cfg(feature = "std")]
pub(crate) mod gpu;

#[cfg(feature = "std")]
pub use gpu::{Gpu, GpuActivity};

pub use crate::format::Payload;
pub use crate::resolve::Delegate;
