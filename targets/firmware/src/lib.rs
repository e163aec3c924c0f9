//! What every image needs of its board: start-up, fault reports, logs and a stack gauge.
//!
//! Nothing here allocates or can panic. The host is reached through semihosting or a debugger.

#![no_std]

mod debugger;
mod fault;
pub mod host;
pub mod link;
pub mod log;
// Cortex-M0 lacks these instructions, and has no compare-and-swap either.
#[cfg(all(target_arch = "arm", target_has_atomic = "32"))]
mod memory;
pub mod protocol;
pub mod stack;
#[cfg(target_arch = "arm")]
mod stopwatch;
pub mod verdict;

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry as start_up;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry as start_up;
use rushlight::tensor::{DType, Scalar};
use rushlight::{TensorInfo, TensorRef, Value};

/// Has the start-up code call the function `$run`, which never returns.
#[macro_export]
macro_rules! entry {
    ($run:ident) => {
        #[cfg(not(target_arch = "xtensa"))]
        #[$crate::start_up]
        fn main() -> ! {
            $run()
        }

        #[cfg(target_arch = "xtensa")]
        #[unsafe(no_mangle)]
        extern "C" fn main() -> ! {
            $run()
        }
    };
}

// `cortex-m-rt` turns the vector unit on only for a hard-float target. It calls this first.
#[cfg(all(target_arch = "arm", target_abi = "eabi"))]
core::arch::global_asm!(
    ".if {HAS_HELIUM}",
    ".section .text.__pre_init, \"ax\"",
    ".global __pre_init",
    ".thumb_func",
    "__pre_init:",
    "ldr r0, =0xe000ed88", // CPACR
    "ldr r1, =0xf << 20", // Full access to coprocessors 10 and 11
    "str r1, [r0]",
    "dsb",
    "isb",
    "bx lr",
    ".ltorg",
    ".endif",
    HAS_HELIUM = const matches!(rushlight::Isa::NATIVE, rushlight::Isa::Helium) as u8,
);

/// An input or an expected output of a case, as the command has found it.
pub enum Stored {
    /// Its dtype, sizes and dim order, and where its bytes lie.
    Tensor(DType, &'static [u32], &'static [u8], core::ops::Range<usize>),
    /// A number.
    Scalar(Scalar),
}

impl Stored {
    /// The value, whose bytes lie in `file`.
    #[inline(always)]
    pub fn value(&self, file: &'static [u8]) -> Value<'static> {
        match *self {
            Self::Tensor(dtype, sizes, dim_order, ref bytes) => {
                let info = TensorInfo::with_dim_order(dtype, sizes, dim_order);
                let bytes = core::hint::black_box(file.get(bytes.clone()).unwrap_or_default());
                let tensor = info.and_then(|info| TensorRef::from_bytes(info, bytes));
                tensor.unwrap_or_else(|cause| verdict::refuse(cause)).into()
            }
            Self::Scalar(scalar) => scalar.into(),
        }
    }
}
