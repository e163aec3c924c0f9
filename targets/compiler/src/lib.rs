//! The host's side of Rushlight: writes and rewrites ExecuTorch programs.
//!
//! [`ProgramBuilder`] writes a program from Rust, with no Python. [`Optimizer`] turns a program
//! into one that gives the same outputs in less RAM or less time. [`Embed`] puts one into firmware
//! from a build script.

mod arguments;
mod budget;
mod builder;
mod bytes;
mod chain;
#[doc(hidden)]
pub mod compile;
mod cost;
mod embed;
mod error;
#[doc(hidden)]
pub mod estimate;
mod graph;
#[doc(hidden)]
pub mod host;
mod integer;
mod ir;
mod kernel;
mod labels;
mod layers;
mod movement;
mod objective;
mod optimize;
mod passes;
mod plan;
mod portable;
mod read;
mod repair;
#[doc(hidden)]
pub mod selection;
#[doc(hidden)]
pub mod sizes;
mod tflite;
mod write;

pub use builder::{Argument, MethodBuilder, ProgramBuilder};
pub use bytes::AlignedBytes;
pub use embed::Embed;
pub use error::Error;
pub use ir::{Datum, Tensor, ValueId};
pub use optimize::{Footprint, Goal, LeftAlone, Optimized, Optimizer, lay_out_for};
pub use repair::repair;
pub use rushlight::Isa;
pub use rushlight_kernels::tensor::DType;
#[doc(hidden)]
pub use tflite::BUILTINS as TFLITE_BUILTINS;
pub use tflite::{import_tflite, is_tflite};
#[doc(hidden)]
pub use {ir::Label, labels::labels_of};
