//! The inner loops for RV32 with the M extension. They leave `gp` and `tp` alone.

/// A naked function that may use every other register. The word at `(sp)` keeps its first argument,
/// and the two after it are free.
macro_rules! function {
    ([$($line:expr),* $(,)?], $($operand:tt)*) => {
        core::arch::naked_asm!(
            // With link-time optimization, a naked function does not inherit the target's features.
            ".option push",
            ".option arch, +m",
            "addi sp, sp, -64",
            "sw a0, (sp)",
            saved_registers!("sw"),
            $($line,)*
            saved_registers!("lw"),
            "addi sp, sp, 64",
            "ret",
            ".option pop",
            $($operand)*
        )
    };
}

macro_rules! saved_registers {
    ($access:literal) => {
        concat!(
            $access,
            " ra, 12(sp)\n",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n",
            $access,
            " s\\index, 16 + 4 * \\index(sp)\n",
            ".endr",
        )
    };
}

#[macro_use]
mod requantize;
mod matrix;
mod sliding;

pub(super) use super::plain_taps::sum_taps;
pub(crate) use matrix::add_dots;
pub(super) use matrix::{pack, products};
pub(super) use requantize::requantize;
pub(super) use sliding::slide;
