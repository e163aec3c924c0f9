//! The host's side of Rushlight: writes ExecuTorch programs.
//!
//! [`ProgramBuilder`] writes a program from Rust, with no Python.

mod builder;
mod bytes;
mod ir;
mod write;

pub use builder::{Argument, MethodBuilder, ProgramBuilder};
pub use bytes::AlignedBytes;
pub use ir::{Datum, Tensor, ValueId};
pub use rushlight_kernels::tensor::DType;
