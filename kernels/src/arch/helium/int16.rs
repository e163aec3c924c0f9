//! The sum and the product of two int16, four elements at a time.

use core::mem::offset_of;

use crate::arguments::int16::Combination;

// The loop loads the fields into registers in their order.
const _: () =
    assert!(offset_of!(Combination, limits) == 8 && offset_of!(Combination, fine_sign) == 28);

/// A sum takes 16 instructions for four elements, and a product 10. `vrshl` rounds ties upward, so one is
/// first taken from a negative value.
///
/// Registers: r0 to r2 the pointers, r4 to r11 the constants, q0 and q1 the operands, q2 a sign, and q3
/// and q4 the limits.
///
/// # Safety
///
/// Each pointer leads to `count` elements, at least 1. The output is an operand, or lies apart from it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn combine<const IS_SUM: bool>(
    coarse: *const i16,
    fine: *const i16,
    output: *mut i16,
    count: usize,
    constants: &Combination,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4-r11, lr}}",
        "vpush {{d8, d9}}",
        "ldm r12, {{r4-r11}}",
        "vdup.32 q3, r6",
        "vdup.32 q4, r7",
        "dlstp.32 lr, r3",
        "1:",
        "vldrh.s32 q1, [r1], #8",
        ".if {is_sum}",
        "vshl.i32 q1, q1, #15",
        "vqrdmulh.s32 q1, q1, r9",
        "vshr.s32 q2, q1, #31",
        "vldrh.s32 q0, [r0], #8",
        "vadd.i32 q1, q1, q2",
        "vmul.i32 q0, q0, r8",
        "vrshl.s32 q1, r10",
        "vmla.i32 q0, q1, r11",
        ".else",
        "vldrh.s32 q0, [r0], #8",
        "vmul.i32 q0, q0, q1",
        ".endif",
        "vshr.s32 q2, q0, #31",
        "vqrdmulh.s32 q0, q0, r4",
        "vadd.i32 q0, q0, q2",
        "vrshl.s32 q0, r5",
        "vmax.s32 q0, q0, q3",
        "vmin.s32 q0, q0, q4",
        "vstrh.32 q0, [r2], #8",
        "letp lr, 1b",
        "vpop {{d8, d9}}",
        "pop {{r4-r11, pc}}",
        is_sum = const IS_SUM as u8,
    )
}
