//! What every image needs of its board: start-up, fault reports, logs and a stack gauge.
//!
//! Nothing here allocates or can panic. The host is reached through semihosting.

#![no_std]

mod fault;
pub mod link;
pub mod log;
// Cortex-M0 lacks these instructions, and has no compare-and-swap either.
#[cfg(all(target_arch = "arm", target_has_atomic = "32"))]
mod memory;
pub mod protocol;
pub mod stack;

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;
use rushlight::tensor::{DType, Scalar};
use rushlight::{Method, Outputs};

/// An input or an expected output of a case, as the command has found it in the bundle.
pub enum Stored {
    /// Its dtype, sizes and dim order, and where its bytes lie in the bundle.
    Tensor(DType, &'static [u32], &'static [u8], core::ops::Range<usize>),
    /// A number.
    Scalar(Scalar),
}

/// One execution and nothing else, as a function that a cycle meter can find.
#[inline(never)]
#[unsafe(no_mangle)]
pub fn rushlight_inference<'m>(method: &'m mut Method<'_, '_>) -> rushlight::Result<Outputs<'m>> {
    method.execute()
}
