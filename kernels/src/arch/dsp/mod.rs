//! Arm's DSP extension: two 16-bit multiplications an instruction, and 14 registers.
//!
//! Costs are Cortex-M4 cycles: a run of loads takes one more than their number, and a taken branch
//! three. Loops address by constant offsets, since a load that writes back does not pipeline.

/// The body of a naked function. The compiler also parses it without `-Ctarget-cpu`, to list its
/// symbols, and on Armv8-M the target alone does not imply the extension.
macro_rules! naked_asm {
    ($($body:tt)*) => {
        cfg_select! {
            arm_v8m => { core::arch::naked_asm!(".cpu cortex-m33", $($body)*) }
            _ => { core::arch::naked_asm!($($body)*) }
        }
    };
}

mod bytes;
mod dot;
mod elementwise;
mod lanes;
pub(crate) mod packed;
mod product;
pub(crate) mod strips;

pub(crate) use super::add::add;
pub(crate) use super::depthwise::depthwise;
pub(crate) use super::im2col::{convolve, linear};
pub(crate) use super::rescale::clamp;
pub(crate) use bytes::{clamp_words, copy_runs, widen};
pub(crate) use dot::dot;
pub(crate) use elementwise::{add_turns, multiply_turns};
pub(crate) use lanes::{LANES, Lanes};
pub(crate) use product::Product;

/// `value` in both halves of a word.
#[inline(always)]
fn both_halves(value: i32) -> u32 {
    u32::from(value as u16) * 0x1_0001
}
