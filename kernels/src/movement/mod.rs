//! Kernels that move elements without computing on them. They take every dtype.

mod copy;

pub use copy::copy;
#[doc(hidden)]
pub use copy::{convert, copy_reshaped, copy_runs};
