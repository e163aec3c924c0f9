//! The C API. `rushlight library` builds it with the operators of some models, and `rushlight.h`
//! is generated from it, so the comments on public items are written for C.

#![cfg_attr(target_os = "none", no_std)]
#![allow(unsafe_code, reason = "C passes pointers")]
#![allow(clippy::missing_safety_doc, reason = "the header's preamble states the one contract")]

mod handle;
mod instance;
mod model;
#[cfg(target_os = "none")]
mod panic;
mod ports;
mod selection;
mod session;
mod status;
mod text;

pub use handle::*;
pub use instance::*;
pub use model::*;
pub use ports::*;
pub use status::*;
pub use text::*;
