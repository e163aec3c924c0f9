//! Winograd's transform of the four by four inputs of one tile.

use crate::arch::dsp::assembly::naked_asm;

/// Transforms `quads` times four channels, two to a word. The 16 values of a word lie 16 bytes apart
/// at `target`, and those of the next word 256 bytes on. A channel takes 45 cycles.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r3 | a row of the tile, and the target |
/// | r1, r4 and r2 | the bytes of one pixel and of three, and those of a row |
/// | r5 to r8, r9 to r12 | two rows, each transformed along its length |
/// | lr | a temporary |
///
/// # Safety
///
/// - Four rows of four pixels start at `tile`. So many quads can be read at each, and at least one.
/// - `target` has 512 bytes for each quad, less the last 12.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn transform(
    tile: *const i8,
    pixel_bytes: usize,
    row_bytes: usize,
    target: *mut i32,
    quads: usize,
) {
    naked_asm!(
        ".macro load_row half, a, b, c, d",
        "ldr \\a, [r0]",
        "ldr lr, [r0, r1]",
        "ldr \\c, [r0, r1, lsl #1]",
        "ldr \\d, [r0, r4]",
        ".irp word, \\a, lr, \\c, \\d",
        "sxtb16 \\word, \\word, ror #8 * \\half",
        ".endr",
        "ssub16 \\a, \\a, \\c",
        "ssub16 \\b, \\c, lr",
        "sadd16 \\c, \\c, lr",
        "ssub16 \\d, \\d, lr",
        ".endm",
        ".macro store_row half, row, values:vararg",
        ".set .Lat, 256 * \\half + 64 * \\row",
        ".irp value, \\values",
        "str \\value, [r3, #.Lat]",
        ".set .Lat, .Lat + 16",
        ".endr",
        ".endm",
        ".macro middle_rows at, first, second",
        "ssub16 lr, \\second, \\first",
        "sadd16 \\first, \\first, \\second",
        "str lr, [r3, #\\at + 64]",
        "str \\first, [r3, #\\at + 128]",
        ".endm",
        "push {{r4-r11, lr}}",
        // The end of the target takes the place of `quads`.
        "ldr r4, [sp, #36]",
        "add r4, r3, r4, lsl #9",
        "str r4, [sp, #36]",
        "add r4, r1, r1, lsl #1",
        "add r0, r2",
        ".p2align 2",
        // The rows come in the order 1, 3, 2, 0, so that two are enough in registers.
        "2:",
        ".irp half, 0, 1",
        "load_row \\half, r5, r6, r7, r8",
        "add r0, r0, r2, lsl #1",
        "load_row \\half, r9, r10, r11, r12",
        "subs r0, r0, r2",
        "ssub16 r9, r9, r5",
        "ssub16 r10, r10, r6",
        "ssub16 r11, r11, r7",
        "ssub16 r12, r12, r8",
        "store_row \\half, 3, r9, r10, r11, r12",
        "load_row \\half, r9, r10, r11, r12",
        "sub r0, r0, r2, lsl #1",
        "middle_rows 256*\\half, r5, r9",
        "middle_rows 256*\\half+16, r6, r10",
        "middle_rows 256*\\half+32, r7, r11",
        "middle_rows 256*\\half+48, r8, r12",
        "load_row \\half, r5, r6, r7, r8",
        "add r0, r2",
        "ssub16 r5, r5, r9",
        "ssub16 r6, r6, r10",
        "ssub16 r7, r7, r11",
        "ssub16 r8, r8, r12",
        "store_row \\half, 0, r5, r6, r7, r8",
        ".endr",
        "ldr r5, [sp, #36]",
        "adds r0, #4",
        "add r3, r3, #512",
        "cmp r3, r5",
        "bne 2b",
        "pop {{r4-r11, pc}}",
        ".irp name, load_row, store_row, middle_rows",
        ".purgem \\name",
        ".endr",
    )
}
