//! The `rushlight::` operators: those of our own, and those that `optimize` writes.
//!
//! The few that vary one of PyTorch's, a convolution and two slices, stand beside it in `aten`.

pub(super) mod broadcast;
pub mod chain;
pub(super) mod int16;
pub(super) mod integer;
pub(super) mod recurrent;
pub(super) mod rows;
pub(super) mod sparse;
pub(super) mod stateful;
pub(super) mod statistics;
