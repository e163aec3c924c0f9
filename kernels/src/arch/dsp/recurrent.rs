//! The loops of SVDF and LSTM: dot products of short rows, the scaling of sums to int16, and an LSTM's cells.

use core::mem::offset_of;

use super::assembly::naked_asm;
use crate::arguments::recurrent::{Cells, Dots, GateTerms};
use crate::layer::LstmScales;

/// The elements by which [`add_dots`] moves along a row at the least, by the bytes of a left one.
pub(crate) const fn lanes(_width: usize) -> usize {
    1
}

/// Each element is an `i8` or an `i16`, and the right one is no wider than the left. Eight pairs of `i16`
/// take 22 cycles, and a row 12 more.
///
/// Registers: r0 and r1 the rows, r2 the elements that are left, r3 the sum, r4 to r7 the elements, lr the bias,
/// r8 the length, r9 and r10 the skips, r12 the next sum's place and r11 their end.
///
/// # Safety
///
/// Every sum has its two rows.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn add_dots<Left, Right>(dots: &Dots<Left, Right>) {
    naked_asm!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r4, r9, r10, lr}}",
        "mov r8, r2",
        "mov r12, r3",
        "mov r11, r4",
        "1:",
        "ldr r3, [lr], #4",
        "subs r2, r8, #8",
        "blo 3f",
        "2:",
        ".irp first, 0, 4",
        "ldr r4, [r0, #{left} * \\first]",
        ".if {left} == 2",
        "ldr r5, [r0, #2 * \\first + 4]",
        ".endif",
        "ldr r6, [r1, #{right} * \\first]",
        ".if {right} == 2",
        "ldr r7, [r1, #2 * \\first + 4]",
        "smlad r3, r4, r6, r3",
        ".else",
        // Bytes come apart as the even ones and the odd ones.
        "sxtb16 r7, r6, ror #8",
        "sxtb16 r6, r6",
        ".if {left} == 2",
        // The two words of the left row change their halves to match.
        "eor r4, r4, r5, lsl #16",
        "eor r5, r5, r4, lsr #16",
        "eor r4, r4, r5, lsl #16",
        ".else",
        "sxtb16 r5, r4, ror #8",
        "sxtb16 r4, r4",
        ".endif",
        "smlad r3, r4, r6, r3",
        ".endif",
        "smlad r3, r5, r7, r3",
        ".endr",
        "adds r0, #8 * {left}",
        "adds r1, #8 * {right}",
        "subs r2, #8",
        "bhs 2b",
        "3:",
        "adds r2, #8",
        "bne 5f",
        "4:",
        "str r3, [r12], #4",
        "add r0, r9",
        "add r1, r10",
        "cmp r12, r11",
        "bne 1b",
        "pop {{r4-r11, pc}}",
        // The elements after the last eight.
        "5:",
        ".if {left} == 2",
        "ldrsh r4, [r0], #2",
        ".else",
        "ldrsb r4, [r0], #1",
        ".endif",
        ".if {right} == 2",
        "ldrsh r6, [r1], #2",
        ".else",
        "ldrsb r6, [r1], #1",
        ".endif",
        "subs r2, #1",
        "smlabb r3, r4, r6, r3",
        "bne 5b",
        "b 4b",
        left = const size_of::<Left>(),
        right = const size_of::<Right>(),
    )
}

/// Scales `count` sums and saturates them: 8 cycles each if the scale `SHRINKS`, and else 7. The multiplier is
/// at least 2^30. The shift is negative if it shrinks, and else from 0 to 13.
///
/// Registers: r0 the sums, r1 the results, r2 their count, r3 the multiplier, lr the shift, r4 to r7 four sums.
///
/// # Safety
///
/// Both pointers lead to `count` elements.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn scale_sums<const SHRINKS: bool>(
    sums: *const i32,
    results: *mut i16,
    count: usize,
    scale: &[i32; 2],
) {
    naked_asm!(
        ".macro scale_sum sum",
        ".if {shrinks}",
        "smmlar r12, \\sum, r3, \\sum",
        "add \\sum, r12, \\sum, asr #31",
        "asr \\sum, lr",
        "adds \\sum, #1",
        "ssat \\sum, #16, \\sum, asr #1",
        ".else",
        // The scale is at least a half, so a sum of more than 18 bits saturates all the same.
        "ssat \\sum, #18, \\sum",
        "lsl \\sum, lr",
        "smmulr \\sum, \\sum, r3",
        "ssat \\sum, #16, \\sum",
        ".endif",
        "strh \\sum, [r1], #2",
        ".endm",
        "push {{r4-r7, lr}}",
        "ldrd r3, lr, [r3]",
        ".if {shrinks}",
        "lsls r3, #1",
        "mvn lr, lr",
        ".else",
        "add lr, #1",
        ".endif",
        "subs r2, #4",
        "blo 2f",
        "1:",
        "ldm r0!, {{r4-r7}}",
        ".irp each, r4, r5, r6, r7",
        "scale_sum \\each",
        ".endr",
        "subs r2, #4",
        "bhs 1b",
        "2:",
        "adds r2, #4",
        "beq 4f",
        "3:",
        "ldr r4, [r0], #4",
        "scale_sum r4",
        "subs r2, #1",
        "bne 3b",
        "4:",
        "pop {{r4-r7, pc}}",
        ".purgem scale_sum",
        shrinks = const SHRINKS as u8,
    )
}

/// Adds a zero point to `count` steps, and stores them saturated as `i8` or `i16`, in 7 cycles each. `places`
/// has that zero point, and the bytes from one place to the next.
///
/// # Safety
///
/// Each step has its place.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn store_steps<T, const SATURATES_TWICE: bool>(
    steps: *const i16,
    output: *mut T,
    count: usize,
    places: &[i32; 2],
) {
    naked_asm!(
        ".macro store_step step",
        ".if {twice} && {bits} == 8",
        "ssat \\step, #8, \\step",
        ".endif",
        "add \\step, r3",
        "ssat \\step, #{bits}, \\step",
        ".if {bits} == 8",
        "strb \\step, [r1]",
        ".else",
        "strh \\step, [r1]",
        ".endif",
        "add r1, r12",
        ".endm",
        "push {{r4-r7}}",
        "ldrd r3, r12, [r3]",
        "subs r2, #4",
        "blo 2f",
        "1:",
        "ldrsh r4, [r0]",
        "ldrsh r5, [r0, #2]",
        "ldrsh r6, [r0, #4]",
        "ldrsh r7, [r0, #6]",
        "adds r0, #8",
        ".irp each, r4, r5, r6, r7",
        "store_step \\each",
        ".endr",
        "subs r2, #4",
        "bhs 1b",
        "2:",
        "adds r2, #4",
        "beq 4f",
        "3:",
        "ldrsh r4, [r0], #2",
        "store_step r4",
        "subs r2, #1",
        "bne 3b",
        "4:",
        "pop {{r4-r7}}",
        "bx lr",
        ".purgem store_step",
        bits = const 8 * size_of::<T>(),
        twice = const SATURATES_TWICE as u8,
    )
}

/// Updates the cells and computes the outputs, which are `i8` or `i16`: about 150 cycles a unit.
///
/// One load takes both points of the table around a position, and one dual multiplication weighs them. The
/// stack holds the six words of the products' scales as the loop takes them, then the output's zero point, the
/// limits of a cell, and the end of the cells.
///
/// Registers: r0 the terms, r1 the cells, r2 the output, r5 and lr the table and the point before it, r3, r11
/// and r12 the cells' scale, r4 what makes a rounded logistic function. r6 is the value in hand, r7 and r8
/// temporaries, r9 and r10 the values that wait.
///
/// # Safety
///
/// There are `count` cells and outputs, from 1 to a block.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn update_cells<T>(cells: &Cells<T>) {
    naked_asm!(
        // From 12,288ths to the table's value less a half, with `bits` of a position between two points.
        ".macro interpolate bits, table",
        "eor r7, r6, r6, asr #31",
        "sub r7, r7, r6, asr #31",
        ".if \\bits == 8",
        // From just before the last point on, tanh rounds to its limit. The position is now a point too high.
        "add r7, #256",
        "usat r7, #16, r7",
        ".endif",
        "lsr r8, r7, #\\bits",
        "ubfx r7, r7, #0, #\\bits",
        "rsb r7, r7, r7, lsl #16",
        "ldr r8, [\\table, r8, lsl #1]",
        "add r7, #1 << \\bits",
        "eor r8, #0x80008000",
        "smuad r7, r7, r8",
        "eor r6, r7, r6, asr #31",
        ".endm",
        ".macro gate_sum gate",
        "ldrsh r6, [r0, #{gate_bytes} * \\gate]",
        "ldrsh r7, [r0, #{gate_bytes} * (4 + \\gate)]",
        "add r6, r7",
        "ssat r6, #16, r6",
        "add r6, r6, r6, lsl #1",
        ".endm",
        ".macro logistic_gate gate",
        "gate_sum \\gate",
        "interpolate 9, r5",
        "add r6, r4",
        "asr r9, r6, #10",
        ".endm",
        ".macro squash",
        "interpolate 8, lr",
        "adds r6, #128",
        "asrs r6, #8",
        ".endm",
        // Scales the product of r6 and r9.
        ".macro scaled_product index, result",
        "ldrd r7, r8, [sp, #8 * \\index]",
        "mul r6, r6, r9",
        "smmlar r7, r6, r7, r6",
        "add r6, r7, r6, asr #31",
        "asr r6, r8",
        "adds r6, #1",
        "ssat \\result, #16, r6, asr #1",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r8}}",
        "add lr, r1, r3, lsl #1",
        "mov r3, r6",
        "mov r11, r7",
        "mov r12, r8",
        "ldr r6, [r4, #{zero_point}]",
        "ldrd r7, r8, [r4, #{cell_limits}]",
        "push {{r6-r8, lr}}",
        ".irp index, 2, 1, 0",
        "ldrd r6, r7, [r4, #{products} + 8 * \\index]",
        "lsls r6, #1",
        "mvns r7, r7",
        "push {{r6, r7}}",
        ".endr",
        "sub lr, r5, #2",
        "mov r4, #1 << 24",
        "add r4, #512",
        "1:",
        "logistic_gate 1",
        "ldrsh r6, [r1]",
        "scaled_product 0, r10",
        "logistic_gate 0",
        "gate_sum 2",
        "squash",
        "scaled_product 1, r6",
        "ldrd r7, r8, [sp, #28]",
        "add r6, r10",
        "cmp r6, r8",
        "it gt",
        "movgt r6, r8",
        "cmp r6, r7",
        "it lt",
        "movlt r6, r7",
        "strh r6, [r1], #2",
        "mla r10, r6, r3, r11",
        "logistic_gate 3",
        "asr r6, r10, r12",
        "squash",
        "scaled_product 2, r6",
        "ldr r7, [sp, #24]",
        "ldr r8, [sp, #36]",
        "add r6, r7",
        "ssat r6, #{bits}, r6",
        ".if {bits} == 8",
        "strb r6, [r2], #1",
        ".else",
        "strh r6, [r2], #2",
        ".endif",
        "adds r0, #2",
        "cmp r1, r8",
        "bne 1b",
        "add sp, #40",
        "pop {{r4-r11, pc}}",
        ".purgem interpolate",
        ".purgem gate_sum",
        ".purgem logistic_gate",
        ".purgem squash",
        ".purgem scaled_product",
        bits = const 8 * size_of::<T>(),
        gate_bytes = const size_of::<GateTerms>() / 8,
        products = const offset_of!(LstmScales, products),
        zero_point = const offset_of!(LstmScales, output_zero_point),
        cell_limits = const offset_of!(LstmScales, cell_limits),
    )
}
