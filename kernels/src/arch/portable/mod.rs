//! Plain Rust, for hosts and wherever a core has no loop of its own.

#[cfg(not(arm_helium))]
pub(crate) mod add;
#[cfg(not(arm_fpu))]
pub(crate) mod block;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
pub(crate) mod channels;
pub(crate) mod clamp;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
pub(crate) mod dot;
pub(crate) mod elementwise;
#[cfg(not(any(arm_dsp, arm_helium)))]
pub(crate) mod interleaved;
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
mod matrix;
pub(crate) mod pool;

#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
pub(crate) use {dot::multiply_one, matrix::Product, matrix::widen};

/// Calls `step` for `0..N`, with no loop up to 4: builds for size unroll nothing themselves.
#[cfg(not(any(arm_dsp, arm_helium, tiled)))]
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
