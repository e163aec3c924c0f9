//! Kernels that move elements without computing on them. They take every dtype.

mod copy;
mod slice;

pub use copy::copy;
#[doc(hidden)]
pub use copy::{convert, copy_reshaped, copy_runs};
pub use slice::{slice, slice_assign, slice_grad};
