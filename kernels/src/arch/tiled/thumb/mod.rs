//! The inner loops for Cortex-M0 and M0+, in Armv6-M's instructions. With Armv7-M's, as on Cortex-M3,
//! a few steps are shorter. Cycles are those of an M0+ with the quick multiplier.

/// Saves what a callee must, and r3, which keeps the stack aligned.
macro_rules! enter {
    () => {
        "push {{r3-r7, lr}}
        mov r4, r8
        mov r5, r9
        mov r6, r10
        mov r7, r11
        push {{r4-r7}}"
    };
}

macro_rules! leave {
    () => {
        "pop {{r4-r7}}
        mov r8, r4
        mov r9, r5
        mov r10, r6
        mov r11, r7
        pop {{r3-r7, pc}}"
    };
}

#[macro_use]
mod requantize;
mod matrix;
mod sliding;
mod taps;

pub(crate) use matrix::add_dots;
pub(super) use matrix::{pack, products};
pub(super) use requantize::requantize;
pub(super) use sliding::slide;
pub(super) use taps::sum_taps;
