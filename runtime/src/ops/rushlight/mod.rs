//! The `rushlight::` operators: those of our own, and those that `optimize` writes.

pub(super) mod folded;
pub(super) mod packed;
pub(super) mod rows;
