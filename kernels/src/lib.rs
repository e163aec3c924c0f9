//! Tensor kernels for microcontrollers.
//!
//! Nothing here allocates or panics: tensors borrow the caller's memory in any dim order, scratch
//! is the caller's, and a bad argument is an [`Error`]. Results follow eager PyTorch.

#![cfg_attr(not(test), no_std)]

#[cfg(target_endian = "big")]
compile_error!("tensors are read in place from little-endian files");

#[doc(hidden)]
pub mod affine;
mod arch;
#[doc(hidden)]
pub mod chain;
pub mod elementwise;
mod error;
pub mod index;
mod isa;
mod layer;
pub mod movement;
#[doc(hidden)]
pub mod nn;
pub mod order;
#[doc(hidden)]
pub mod quantized;
pub mod reduction;
pub mod sparse;
mod target;
pub mod tensor;

pub use error::{Error, Result};
pub use isa::Isa;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
struct Manual;
