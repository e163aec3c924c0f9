//! Walks a layer, and calls the inner loops that `arch` has for this build's instruction set.

#![allow(unsafe_code)]

pub(crate) mod blend;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
mod depthwise;
pub(crate) mod dots;
pub(crate) mod float;
#[cfg(not(any(arm_helium, tiled)))]
mod im2col;
mod int16;
pub(crate) mod interleaved;
pub(crate) mod line;
pub(crate) mod loops;
pub(crate) mod patches;
pub(crate) mod plane;
pub(crate) mod recurrent;
mod requantize;
pub(crate) mod strided;
#[cfg(tiled)]
mod tiled;

pub(crate) use loops::{Loops, Native};
pub(crate) use requantize::requantize_all;
