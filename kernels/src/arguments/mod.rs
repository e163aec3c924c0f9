//! What `driver` hands to the loops in `arch`, where several instruction sets take the same.

#![allow(unsafe_code)]

pub(crate) mod broadcast;
pub(crate) mod float;
#[cfg(not(any(arm_helium, tiled)))]
pub(crate) mod im2col;
pub(crate) mod int16;
pub(crate) mod interleaved;
pub(crate) mod recurrent;
pub(crate) mod rows;
pub(crate) mod strided;

/// The fraction bits of a weight in bilinear resizing.
pub(crate) const WEIGHT_BITS: u32 = 20;
