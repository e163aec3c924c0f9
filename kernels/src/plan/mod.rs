//! The decisions that a kernel and its scratch size share. They are compiled for every target.

pub(crate) mod depthwise;
pub mod direct;
pub mod gathered;
pub mod helium;
pub(crate) mod im2col;
pub(crate) mod interleaved;
pub mod scratch;
pub mod tiled;
