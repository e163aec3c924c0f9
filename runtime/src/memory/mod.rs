//! Where everything lies, and who may touch it.
//!
//! Tensors in RAM have 32-bit addresses in one space that runs through the banks in order and on
//! into the caller's buffers. The arena holds, in this order, a directory of the methods' banks,
//! the [`Records`] of the current method, scratch, and the banks that have no memory of their own.

mod aligned;
mod buffer;
mod frame;
mod records;
mod split;
mod table;

#[cfg(feature = "alloc")]
pub use aligned::AlignedVec;
pub use aligned::{Aligned, Arena};
pub use buffer::Buffer;
pub(crate) use buffer::Direction;
pub(crate) use frame::{Banks, Frame};
pub(crate) use records::{Records, Slot};
pub(crate) use split::{ArenaSplit, Fragment, Memory, end_of};
pub(crate) use table::{Located, Location, ValueTable};
