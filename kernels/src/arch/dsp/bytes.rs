//! Loops that move and clamp bytes.

use core::arch::asm;

use super::assembly::{check_code_size, naked_asm};
use crate::arch::portable::clamp::clamp_each;
use crate::layer::OutputRange;

/// Copies `rows` runs of `length` bytes with no unaligned access: at 2 cycles a word if all are whole
/// words, and otherwise at 2 a byte.
///
/// # Safety
///
/// There is at least one run, and all of them are readable at `from` and writable at `to`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn copy_runs(
    from: *const i8,
    to: *mut i8,
    length: usize,
    rows: usize,
    from_step: usize,
    to_step: usize,
) {
    naked_asm!(
        // A run goes in pieces of 12 units, from its end. The first turn enters at r7, so that it
        // skips the units that the last piece lacks. A unit takes 4 bytes of code.
        ".macro copy_units size, width",
        "movs r6, #12 * \\width",
        "udiv r7, r2, r6",
        "muls r6, r7",
        "subs r2, r2, r6",
        "adr r7, 4f",
        ".if \\width == 1",
        "lsls r2, r2, #2",
        ".endif",
        "subs r7, r7, r2",
        "subs r7, #3",
        "2:",
        "add r0, r6",
        "add r1, r6",
        "mov r12, r6",
        "bx r7",
        ".p2align 2",
        "3:",
        "subs r0, #12 * \\width",
        "subs r1, #12 * \\width",
        "6:",
        ".irp at, 11,10,9,8,7,6,5,4,3,2,1,0",
        "ldr\\size r2, [r0, #\\at * \\width]",
        "str\\size r2, [r1, #\\at * \\width]",
        check_code_size!("6b", "4 * (12 - \\at)"),
        ".endr",
        "4:",
        check_code_size!("6b", "4 * 12"),
        "subs r12, #12 * \\width",
        "bcs 3b",
        "add r0, r4",
        "add r1, r5",
        "subs r3, #1",
        "bne 2b",
        "pop {{r4-r7, pc}}",
        ".endm",
        "push {{r4-r7, lr}}",
        "ldrd r4, r5, [sp, #20]",
        "orr r6, r0, r1",
        "orrs r6, r4",
        "orrs r6, r5",
        "orrs r6, r2",
        "subs r2, #1",
        "lsls r6, r6, #30",
        "bne 5f",
        "subs r2, #3",
        "copy_units .n, 4",
        "5:",
        "copy_units b.n, 1",
        ".purgem copy_units",
    )
}

/// Copies `len` bytes between buffers that may overlap, at 0.72 cycles a byte. It takes a tenth of the
/// code of `memmove`.
///
/// # Safety
///
/// `from` is readable and `to` is writable for so many bytes.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
    naked_asm!(
        // Moves pieces of `bytes` while any is left. Going backward, r3 is -1, and r0 and r1 are ends.
        ".macro pieces bytes, size, registers:vararg",
        "subs r2, #\\bytes",
        "bcc 3f",
        "and r12, r3, #\\bytes",
        "sub r0, r12",
        "sub r1, r12",
        "rsb lr, r12, #\\bytes",
        "sub lr, r12",
        "2:",
        ".set .Lat, 0",
        ".irp register, \\registers",
        "ldr\\size \\register, [r1, #.Lat]",
        ".set .Lat, .Lat + 4",
        ".endr",
        ".set .Lat, 0",
        ".irp register, \\registers",
        "str\\size \\register, [r0, #.Lat]",
        ".set .Lat, .Lat + 4",
        ".endr",
        "add r0, lr",
        "add r1, lr",
        "subs r2, #\\bytes",
        "bcs 2b",
        "add r0, r12",
        "add r1, r12",
        "3:",
        "adds r2, #\\bytes",
        ".endm",
        "push {{r4-r11, lr}}",
        "subs r3, r0, r1",
        "cmp r3, r2",
        "sbcs r3, r3",
        "mls r0, r2, r3, r0",
        "mls r1, r2, r3, r1",
        "pieces 32, , r4, r5, r6, r7, r8, r9, r10, r11",
        "pieces 4, , r4",
        "pieces 1, b, r4",
        "pop {{r4-r11, pc}}",
        ".purgem pieces",
    )
}

/// Clamps four values at a time.
#[inline(always)]
fn clamp_words(words: &mut [[i8; 4]], range: OutputRange) {
    let repeated = |limit: i8| u32::from(limit as u8) * 0x0101_0101;
    let (min, max) = (repeated(range.min), repeated(range.max));
    for bytes in words {
        let mut word: u32 = bytemuck::must_cast(*bytes);
        // SAFETY: it touches only registers and flags.
        unsafe {
            asm!(
                "ssub8 {difference}, {word}, {min}",
                "sel {word}, {word}, {min}",
                "ssub8 {difference}, {max}, {word}",
                "sel {word}, {word}, {max}",
                word = inout(reg) word,
                min = in(reg) min,
                max = in(reg) max,
                difference = out(reg) _,
                options(pure, nomem, nostack),
            );
        }
        *bytes = bytemuck::must_cast(word);
    }
}

/// Applies an activation's limits to values that are already saturated.
#[inline(always)]
pub(crate) fn clamp(values: &mut [i8], range: OutputRange) {
    #[inline(never)]
    fn hold(values: &mut [i8], limits: u16) {
        let [min, max] = bytemuck::must_cast(limits);
        let (range, (words, tail)) =
            (OutputRange { zero_point: 0, min, max }, values.as_chunks_mut());
        clamp_words(words, range);
        clamp_each(tail, range);
    }
    // As one number, the limits take one load and one comparison.
    let limits: u16 = bytemuck::must_cast([range.min, range.max]);
    if limits != bytemuck::must_cast([i8::MIN, i8::MAX]) {
        hold(values, limits);
    }
}
