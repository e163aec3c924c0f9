//! The loops that differ between instruction sets.
//!
//! `native` is the one module that this build uses, so firmware links no second implementation.
//! Each provides the same functions, which take arguments that are already checked:
//!
//! - `convolve(&mut ConvolutionJob)` and `depthwise(&mut ConvolutionJob)`
//! - `linear(&mut LinearJob)`
//! - `add(&Add, left, right, output)`, where `left` is as long as `output`, which is not empty, and
//!   the length of `right` divides theirs
//!
//! `native_lanes` is likewise the one module with the functions of [`lanes`].

#![allow(unsafe_code)]

mod add;
#[cfg(arm_dsp)]
pub(crate) mod dsp;
pub(crate) mod group;
mod im2col;
pub(crate) mod lanes;
mod plan;
#[cfg(not(arm_dsp))]
pub(crate) mod portable;
mod rescale;
pub(crate) mod scratch;

#[cfg(arm_dsp)]
pub(crate) use dsp as native;
pub(crate) use lanes as native_lanes;
#[cfg(not(arm_dsp))]
pub(crate) use portable as native;
