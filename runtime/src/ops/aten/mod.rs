//! The operators of PyTorch itself, by family: argument binding only.

pub(super) mod binary;
pub(super) mod copies;
pub(super) mod creation;
pub(super) mod indexing;
pub(super) mod operands;
pub(super) mod padding;
pub(super) mod unary;
