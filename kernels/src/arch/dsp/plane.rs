//! The loop of a [`Plane`].

use super::assembly::naked_asm;
use crate::layer::Plane;

/// Four elements take 28 cycles. Each stands in the high byte of a halfword, which `smlawb` and `smlawt` multiply.
///
/// Registers: r0, r1 and r2 the operands and the output, r3 the elements that are left, r4 to r6 the plane, r7 the
/// mask of the high bytes, r8 to r11 the heights, r12 and lr elements.
///
/// # Safety
///
/// Each pointer leads to `count` elements. An operand is the output or lies apart from it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn add(
    left: *const i8,
    right: *const i8,
    output: *mut i8,
    count: usize,
    plane: &Plane,
) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldr r4, [sp, #36]",
        "ldm r4, {{r4-r6}}",
        "mov r7, #0xff00ff00",
        "subs r3, #4",
        "bcc 3f",
        // It goes from the end, so that one index serves all three.
        ".p2align 2",
        "2:",
        "ldr.w r11, [r0, r3]",
        "ldr.w lr, [r1, r3]",
        "and r10, r7, r11, lsl #8",
        "and r11, r7",
        "smlawb r8, r4, r10, r6",
        "smlawb r9, r4, r11, r6",
        "smlawt r10, r4, r10, r6",
        "smlawt r11, r4, r11, r6",
        "and r12, r7, lr, lsl #8",
        "and lr, r7",
        "smlawb r8, r5, r12, r8",
        "smlawb r9, r5, lr, r9",
        "smlawt r10, r5, r12, r10",
        "smlawt r11, r5, lr, r11",
        "add.w r12, r2, r3",
        ".irp height, r8, r9, r10, r11",
        "ssat \\height, #8, \\height, asr #{bits}",
        ".endr",
        "strb r8, [r12]",
        "strb r9, [r12, #1]",
        "strb r10, [r12, #2]",
        "strb r11, [r12, #3]",
        "subs r3, #4",
        "bcs 2b",
        "3:",
        "adds r3, #3",
        "bmi 5f",
        "4:",
        "ldrb r8, [r0, r3]",
        "ldrb r9, [r1, r3]",
        "lsl r8, #8",
        "lsl r9, #8",
        "smlawb r8, r4, r8, r6",
        "smlawb r8, r5, r9, r8",
        "ssat r8, #8, r8, asr #{bits}",
        "strb r8, [r2, r3]",
        "subs r3, #1",
        "bcs 4b",
        "5:",
        "pop {{r4-r11, pc}}",
        bits = const Plane::BITS,
    )
}
