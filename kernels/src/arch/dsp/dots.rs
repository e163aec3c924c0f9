//! One output at a time, from [rows of constants](crate::driver::dots::row_words).

use super::assembly::naked_asm;
use crate::arguments::steps;

/// # Safety
///
/// Neither the input nor the output is empty, and each output has a row.
#[inline(always)]
pub(crate) unsafe fn multiply(input: &[i8], rows: *const i32, zero_point: i8, output: &mut [i8]) {
    let ((last, others), output) = (steps(input), output.as_mut_ptr_range());
    let (others, rounding) = (others.as_ptr_range(), 2 * i32::from(zero_point) + 1);
    // SAFETY: the caller vouches for it.
    unsafe { dots(others.end, rows, output.start, output.end, others.start, last, rounding) }
}

/// An output takes 24 cycles, and each word of input before the `last` 13 more.
///
/// Registers: r0 and r4 the end of those words and minus their bytes, r1 the rows, r2 and r3 the output and its end,
/// r8 and r9 the halves of the last word, r10 the rounding, r5 the index, r6 the sum, and the others elements.
#[unsafe(naked)]
unsafe extern "C" fn dots(
    end: *const [i8; 4],
    rows: *const i32,
    output: *mut i8,
    output_end: *mut i8,
    start: *const [i8; 4],
    last: u32,
    rounding: i32,
) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldr r4, [sp, #36]",
        "ldr r5, [sp, #40]",
        "ldr r10, [sp, #44]",
        "subs r4, r4, r0",
        "sxtb16 r8, r5",
        "sxtb16 r9, r5, ror #8",
        ".p2align 2",
        "2:",
        "ldr r6, [r1], #4",
        "movs r5, r4",
        "beq 4f",
        "3:",
        "ldr r11, [r1], #4",
        "ldr r7, [r0, r5]",
        "adds r5, #4",
        "sxtb16 r12, r11",
        "sxtb16 lr, r7",
        "sxtb16 r11, r11, ror #8",
        "sxtb16 r7, r7, ror #8",
        "smlad r6, r12, lr, r6",
        "smlad r6, r11, r7, r6",
        "bne 3b",
        "4:",
        "ldm r1!, {{r5, r7, r11}}",
        "sxtb16 r12, r5",
        "sxtb16 r5, r5, ror #8",
        "smlad r6, r12, r8, r6",
        "smlad r6, r5, r9, r6",
        // `Requantizer::apply`.
        "lsls r7, #1",
        "mvn r11, r11",
        "smmlar r7, r6, r7, r6",
        "add r7, r7, r6, asr #31",
        "asr r7, r11",
        "add r7, r10",
        "ssat r7, #8, r7, asr #1",
        "strb r7, [r2], #1",
        "cmp r2, r3",
        "bne 2b",
        "pop {{r4-r11, pc}}",
    )
}
