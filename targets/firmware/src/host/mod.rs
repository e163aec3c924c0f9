//! The emulator's files and exit status, which each architecture reaches in its own way.

#[cfg(not(target_arch = "xtensa"))]
mod semihosted;
#[cfg(target_arch = "xtensa")]
mod simulator;

#[cfg(not(target_arch = "xtensa"))]
pub use semihosted::{File, exit};
#[cfg(target_arch = "xtensa")]
pub use simulator::{File, exit};
