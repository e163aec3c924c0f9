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
//!
//! Assembly checks nothing. A naked function that states no contract is private to its family, and
//! the `SAFETY` comment at its call says what it relies on.

#![allow(unsafe_code)]

#[cfg(not(arm_helium))]
mod add;
#[cfg(not(arm_helium))]
mod depthwise;
#[cfg(arm_dsp)]
pub(crate) mod dsp;
pub(crate) mod float;
pub(crate) mod group;
#[cfg(arm_helium)]
pub(crate) mod helium;
#[cfg(not(arm_helium))]
mod im2col;
#[cfg_attr(arm_helium, expect(unused, reason = "Helium falls back on a few of them"))]
pub(crate) mod lanes;
pub(crate) mod patches;
mod periods;
mod plan;
#[cfg(not(any(arm_dsp, arm_helium)))]
pub(crate) mod portable;
#[cfg(not(arm_helium))]
mod rescale;
pub(crate) mod rows;
pub(crate) mod scratch;
pub(crate) mod strided;

#[cfg(arm_dsp)]
pub(crate) use dsp as native;
#[cfg(arm_helium)]
pub(crate) use helium::{self as native, lanes as native_lanes};
#[cfg(not(arm_helium))]
pub(crate) use lanes as native_lanes;
#[cfg(not(any(arm_dsp, arm_helium)))]
pub(crate) use portable as native;
