//! The matrix product's inner loop for Cortex-M3. It needs every register, and the compiler, which
//! keeps one for the frame, spills its sums and takes 3.3 instructions a MAC.

use core::arch::naked_asm;

/// As the portable `block`, in 2 instructions a MAC.
#[inline(always)]
pub(super) fn block(
    columns: &[[[i16; 4]; 3]],
    [first, second]: [&[[i8; 4]]; 2],
    sums: &mut [[i32; 3]; 2],
) {
    let quads = columns.len().min(first.len()).min(second.len());
    if quads != 0 {
        // SAFETY: the columns and both rows have so many quads.
        unsafe { multiply(columns.as_ptr(), first.as_ptr(), second.as_ptr(), quads, sums) };
    }
}

/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2, r3 | the columns, two rows of weights, and the quads left |
/// | r4 to r7 | two weights and two elements |
/// | r8, r9, r10 and r11, r12, lr | the sums of the first channel and of the second |
#[unsafe(naked)]
unsafe extern "C" fn multiply(
    columns: *const [[i16; 4]; 3],
    first: *const [i8; 4],
    second: *const [i8; 4],
    quads: usize,
    sums: &mut [[i32; 3]; 2],
) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldr r4, [sp, #36]",
        "ldm r4, {{r8-r12, lr}}",
        "2:",
        ".irp at, 0,1,2,3",
        "ldrsb r4, [r1, #\\at]",
        "ldrsb r5, [r2, #\\at]",
        "ldrsh r6, [r0, #2 * \\at]",
        "ldrsh r7, [r0, #2 * \\at + 8]",
        "mla r8, r6, r4, r8",
        "mla r11, r6, r5, r11",
        "ldrsh r6, [r0, #2 * \\at + 16]",
        "mla r9, r7, r4, r9",
        "mla r12, r7, r5, r12",
        "mla r10, r6, r4, r10",
        "mla lr, r6, r5, lr",
        ".endr",
        "adds r0, #24",
        "adds r1, #4",
        "adds r2, #4",
        "subs r3, #1",
        "bne 2b",
        "ldr r4, [sp, #36]",
        "stm r4, {{r8-r12, lr}}",
        "pop {{r4-r11, pc}}",
    )
}
