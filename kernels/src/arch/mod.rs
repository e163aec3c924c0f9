//! The inner loops, in a folder for each instruction set. `driver` chooses among them.
//!
//! `portable` is plain Rust, and the only folder that the others may import. A new core gets a folder here,
//! and an implementation of [`Loops`](crate::driver::Loops). One with only 32-bit multiplications
//! needs less: a folder in `tiled`, beside `thumb` and `rv32`.
//!
//! Assembly checks nothing. A naked function that states no contract is private to its family, and
//! the `SAFETY` comment at its call says what it relies on.

#![allow(unsafe_code)]

#[cfg(arm_dsp)]
pub(crate) mod dsp;
pub(crate) mod fpu;
#[cfg(arm_helium)]
pub(crate) mod helium;
pub(crate) mod portable;
#[cfg(tiled)]
pub(crate) mod tiled;

#[cfg(arm_dsp)]
pub(crate) use dsp::clamp;
#[cfg(not(arm_dsp))]
pub(crate) use portable::clamp::clamp;

/// Marks a branch as seldom taken. It also keeps the compiler from computing both sides to save the branch.
#[inline(always)]
pub(crate) fn rarely() {
    core::hint::cold_path();
    core::hint::black_box(());
}
