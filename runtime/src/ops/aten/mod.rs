//! The operators of PyTorch itself, by family: argument binding only.

pub(super) mod binary;
pub(super) mod complex;
pub(crate) mod convolution;
pub(crate) mod copies;
pub(super) mod creation;
pub(super) mod indexing;
pub(super) mod normalization;
pub(super) mod operands;
pub(super) mod order;
pub(super) mod padding;
pub(crate) mod pooling;
pub(super) mod products;
pub(crate) mod reduction;
pub(super) mod resampling;
pub(crate) mod slicing;
pub(super) mod unary;
