//! Arm's floating-point unit.

#[cfg(arm_fpu)]
#[macro_use]
mod step;

#[cfg(arm_fpu)]
pub(crate) mod block;
pub(crate) mod eights;
#[cfg(arm_fpu)]
pub(crate) mod product;
