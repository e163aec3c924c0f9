//! Tensor kernels for microcontrollers.
//!
//! Nothing here allocates or panics: tensors borrow the caller's memory in any dim order, scratch
//! is the caller's, and a bad argument is an [`Error`]. Results follow eager PyTorch.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(all(mac16, not(rushlight_assembled_apart)), feature(asm_experimental_arch))]

#[cfg(target_endian = "big")]
compile_error!("tensors are read in place from little-endian files");

#[doc(hidden)]
pub mod affine;
mod arch;
mod arguments;
#[doc(hidden)]
pub mod chain;
mod driver;
pub mod elementwise;
mod error;
mod exponential;
pub mod index;
mod isa;
#[macro_use]
mod kind;
#[doc(hidden)]
pub mod kernel;
mod layer;
pub mod movement;
#[doc(hidden)]
pub mod nn;
pub mod order;
mod plan;
#[doc(hidden)]
pub mod quantized;
pub mod reduction;
#[cfg_attr(arm_helium, allow(unused))]
mod requantizer;
pub mod sparse;
mod step;
mod target;
pub mod tensor;

pub use error::{Error, Result};
pub use isa::Isa;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
struct Manual;
