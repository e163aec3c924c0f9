//! The decisions that a kernel and its scratch size share. They are compiled for every target.

pub(crate) mod add;
pub(crate) mod depthwise;
pub(crate) mod expanded;
pub(crate) mod helium;
pub(crate) mod im2col;
pub mod in_place;
pub(crate) mod interleaved;
pub(crate) mod paired;
pub mod tiled;
