//! Plain Rust, for cores with no SIMD and for hosts.

#[cfg(arm_v7m)]
mod armv7m;
mod lanes;
mod matrix;

pub(crate) use super::add::add;
pub(crate) use super::depthwise::depthwise;
pub(crate) use super::im2col::{convolve, linear};
pub(crate) use lanes::{LANES, Lanes};
pub(crate) use matrix::{Product, dot, widen};

/// Calls `step` for `0..N`, with no loop up to 4: builds for size unroll nothing themselves.
#[inline(always)]
fn unroll<const N: usize>(mut step: impl FnMut(usize)) {
    if N > 4 {
        return (0..N).for_each(step);
    }
    step(0);
    if N > 1 {
        step(1);
    }
    if N > 2 {
        step(2);
    }
    if N > 3 {
        step(3);
    }
}
