//! Widens patches into the columns of a matrix product.

use core::mem::offset_of;

use super::assembly::naked_asm;
use crate::arguments::im2col::Runs;

/// Stores the elements of so many `patches`, plus their offset, in neighbouring lanes of the columns: 0 and
/// 2 of each four, then 1 and 3, as `sxtb16` also splits the weights. What follows a patch in its last quad
/// is anything. An element takes 1.6 cycles, and a run 20 to 45 more.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 and r11, r10 | the next element and its place, and those that the patch started with |
/// | r2, r9, r12 | the patches, the runs and the bytes that are left |
/// | r3, lr | `runs`, and the offset in both halves |
/// | r4 to r8 | elements |
///
/// # Safety
///
/// The runs are readable, and so are the three bytes after each unless their length is a multiple of 4.
/// `to` is a lane of the first of the [`Columns`](crate::arguments::im2col::Columns), which have a quad for
/// every four elements of a patch. `patches` is at least 1, and there are so many lanes from that one on.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn widen(
    from: *const i8,
    to: *mut [i32; 2],
    patches: usize,
    runs: &Runs,
) {
    naked_asm!(
        ".macro store_quad word, at",
        "sxtab16 r8, lr, \\word",
        "sxtab16 \\word, lr, \\word, ror #8",
        "str r8, [r1, #24 * \\at]",
        "str \\word, [r1, #24 * \\at + 4]",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldr lr, [r3, #{offset}]",
        "pkhbt lr, lr, lr, lsl #16",
        // Starts a patch.
        "2:",
        "mov r11, r0",
        "mov r10, r1",
        "ldr r9, [r3, #{count}]",
        "ldr r12, [r3, #{length}]",
        // Starts a run.
        "3:",
        "subs r12, #16",
        "bmi 5f",
        "4:",
        "ldr r4, [r0]",
        "ldr r5, [r0, #4]",
        "ldr r6, [r0, #8]",
        "ldr r7, [r0, #12]",
        "store_quad r4, 0",
        "store_quad r5, 1",
        "store_quad r6, 2",
        "store_quad r7, 3",
        "adds r0, #16",
        "adds r1, #96",
        "subs r12, #16",
        "bpl 4b",
        "5:",
        "adds r12, #12",
        "bmi 7f",
        "6:",
        "ldr r4, [r0], #4",
        "store_quad r4, 0",
        "adds r1, #24",
        "subs r12, #4",
        "bpl 6b",
        "7:",
        "ldr r5, [r3, #{gap}]",
        "ldr r7, [r3, #{length}]",
        "adds r6, r12, #4",
        "bne 9f",
        "add r0, r5",
        "mov r12, r7",
        "subs r9, #1",
        "bne 3b",
        "8:",
        "ldr r0, [r3, #{step}]",
        "add r0, r11",
        "add r1, r10, #8",
        "subs r2, #1",
        "bne 2b",
        "pop {{r4-r11, pc}}",
        // The run's last r6 bytes share a quad with the first of the next runs, if there are any.
        "9:",
        "ldr r4, [r0], #4",
        "10:",
        "subs r9, #1",
        "beq 11f",
        "add r0, r5",
        "ldr r8, [r0, #-4]",
        "lsls r6, #3",
        "eor r8, r4",
        "lsr r8, r6",
        "lsl r8, r6",
        "eor r4, r8",
        "add r12, r7",
        "adds r6, r12, #4",
        "bcs 10b",
        "11:",
        "store_quad r4, 0",
        "adds r1, #24",
        "cmp r9, #0",
        "bne 3b",
        "b 8b",
        ".purgem store_quad",
        offset = const offset_of!(Runs, offset),
        count = const offset_of!(Runs, count),
        length = const offset_of!(Runs, length),
        gap = const offset_of!(Runs, gap),
        step = const offset_of!(Runs, step),
    )
}
