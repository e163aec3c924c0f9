//! The loops of SVDF and LSTM: dot products of short rows, the scaling of sums to int16, and an LSTM's cells.

use core::mem::offset_of;

use crate::arguments::recurrent::{Cells, Dots, GateTerms};
use crate::layer::LstmScales;

/// The elements by which [`add_dots`] moves along a row at the least, by the bytes of a left one.
pub(crate) const fn lanes(width: usize) -> usize {
    16 / width
}

/// Each element is an `i8` or an `i16`, and the right one is no wider than the left. A vector takes 4 cycles,
/// and a row 10 more, or 5 if it is one vector.
///
/// Registers: r0 and r1 the rows, r2 the length, r3 the next sum's place and r5 their end, r4 the sum, r6 and
/// r7 the skips, r12 the bias.
///
/// # Safety
///
/// Every sum has its two rows.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn add_dots<Left, Right>(dots: &Dots<Left, Right>) {
    assembly!(
        // Adds the products of a vector of each row to r4. Its instructions are predicated if `t` says so.
        ".macro add_vector t",
        ".if {left} == 1",
        "vldrb\\t\\().u8 q0, [r0], #16",
        "vldrb\\t\\().u8 q1, [r1], #16",
        "vmlava.s8 r4, q0, q1",
        ".else",
        "vldrh\\t\\().u16 q0, [r0], #16",
        ".if {right} == 1",
        "vldrb\\t\\().s16 q1, [r1], #8",
        ".else",
        "vldrh\\t\\().u16 q1, [r1], #16",
        ".endif",
        "vmlava.s16 r4, q0, q1",
        ".endif",
        ".endm",
        "push {{r4-r7, lr}}",
        "ldm r0, {{r0-r3, r5-r7, r12}}",
        "cmp r2, #16 / {left}",
        "bls 3f",
        "1:",
        "ldr r4, [r12], #4",
        ".if {left} == 1",
        "dlstp.8 lr, r2",
        ".else",
        "dlstp.16 lr, r2",
        ".endif",
        "2:",
        "add_vector",
        "letp lr, 2b",
        "stm r3!, {{r4}}",
        "add r0, r6",
        "add r1, r7",
        "cmp r3, r5",
        "bne 1b",
        "pop {{r4-r7, pc}}",
        // Rows of one vector need no loop of their own.
        "3:",
        ".if {left} == 1",
        "vctp.8 r2",
        ".else",
        "vctp.16 r2",
        ".endif",
        "subs r5, r3",
        "lsrs r5, #2",
        "dls lr, r5",
        "4:",
        "ldr r4, [r12], #4",
        "vpstt",
        "add_vector t",
        "add r0, r6",
        "add r1, r7",
        "stm r3!, {{r4}}",
        "le lr, 4b",
        "pop {{r4-r7, pc}}",
        ".purgem add_vector",
        left = const size_of::<Left>(),
        right = const size_of::<Right>(),
    )
}

/// Scales `count` sums and saturates them, four in about 10 cycles. The multiplier is at least 2^30, and the
/// shift is negative just if the scale `SHRINKS`. `vrshl` rounds ties upward, so one is first taken from a
/// negative value.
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
    assembly!(
        "push {{lr}}",
        "ldrd r3, r12, [r3]",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrw.u32 q0, [r0], #16",
        ".if {shrinks}",
        "vshr.s32 q1, q0, #31",
        "vqrdmulh.s32 q0, q0, r3",
        "vadd.i32 q0, q0, q1",
        "vrshl.s32 q0, r12",
        ".else",
        "vqshl.s32 q0, r12",
        "vqrdmulh.s32 q0, q0, r3",
        ".endif",
        "vqmovnb.s32 q0, q0",
        "vstrh.32 q0, [r1], #8",
        "letp lr, 1b",
        "2:",
        "pop {{pc}}",
        shrinks = const SHRINKS as u8,
    )
}

/// Adds a zero point to `count` steps, and stores them saturated as `i8` or `i16`, four in about 10 cycles.
/// `places` has that zero point, which lies within int16, and the bytes from one place to the next.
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
    assembly!(
        "push {{r4, lr}}",
        "ldrd r3, r12, [r3]",
        "movs r4, #0",
        "vidup.u32 q1, r4, #1",
        "vmul.i32 q1, q1, r12",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrh.s32 q0, [r0], #8",
        ".if {twice} && {width} == 1",
        "vqshl.s16 q0, q0, #8",
        "vshr.s16 q0, q0, #8",
        ".endif",
        "vqadd.s16 q0, q0, r3",
        ".if {width} == 1",
        "vqmovnb.s16 q0, q0",
        "vstrb.32 q0, [r1, q1]",
        ".else",
        "vstrh.32 q0, [r1, q1]",
        ".endif",
        "add r1, r1, r12, lsl #2",
        "letp lr, 1b",
        "2:",
        "pop {{r4, pc}}",
        width = const size_of::<T>(),
        twice = const SATURATES_TWICE as u8,
    )
}

/// Updates the cells and computes the outputs, which are `i8` or `i16`: four units in about 220 cycles.
///
/// Registers: r0 and r3 the terms of the two sources, r1 the cells, r2 the output, r4 the scales, r5 and r9
/// the table and its second point, r6 to r8 the cells' scale, r10 and r11 constants, r12 the number 3.
/// q0 is the value in hand, q1 to q4 temporaries, q5 and q6 the factors that wait.
///
/// # Safety
///
/// There are `count` cells and outputs, from 1 to a block.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn update_cells<T>(cells: &Cells<T>) {
    assembly!(
        // From 12,288ths to the table's value less a half, with `bits` of a position between two points.
        ".macro interpolate bits",
        "vabs.s32 q1, q0",
        ".if \\bits == 8",
        // From just before the last point on, tanh rounds to its limit.
        "vmov.i32 q2, #0xfeff",
        "vmin.u32 q1, q1, q2",
        ".endif",
        "vshr.u32 q2, q1, #\\bits",
        "vldrh.u32 q3, [r5, q2, uxtw #1]",
        "vshr.s32 q0, q0, #31",
        "vldrh.u32 q4, [r9, q2, uxtw #1]",
        "vshl.i32 q2, q2, #\\bits",
        "vsub.i32 q1, q1, q2",
        "vsub.i32 q4, q4, q3",
        "vmul.i32 q4, q4, q1",
        "vsub.i32 q3, q3, q7",
        "vshl.i32 q3, q3, #\\bits",
        "vadd.i32 q4, q4, q3",
        "veor q0, q0, q4",
        ".endm",
        ".macro gate_sum gate",
        "vldrh.s32 q0, [r0, #{gate_bytes} * \\gate]",
        "vldrh.s32 q1, [r3, #{gate_bytes} * \\gate]",
        "vqadd.s16 q0, q0, q1",
        "vmovlb.s16 q0, q0",
        "vmul.i32 q0, q0, r12",
        ".endm",
        ".macro logistic_gate gate, result",
        "gate_sum \\gate",
        "interpolate 9",
        "vrshr.s32 q0, q0, #10",
        "vmov.i32 q1, #0x4000",
        "vadd.i32 \\result, q0, q1",
        ".endm",
        // Multiplies q0 by q5, and leaves the scaled product in the low half of each lane.
        ".macro scaled_product index, result",
        "ldrd r10, r11, [r4, #{products} + 8 * \\index]",
        "vmul.i32 q0, q0, q5",
        "vshr.s32 q1, q0, #31",
        "vqrdmulh.s32 q0, q0, r10",
        "vadd.i32 q0, q0, q1",
        "vrshl.s32 q0, r11",
        "vqmovnb.s32 \\result, q0",
        ".endm",
        "push {{r4-r11, lr}}",
        "vpush {{d8-d15}}",
        "ldm r0, {{r0-r8}}",
        "rsb r8, r8, #0",
        "add r9, r5, #2",
        "mov r12, #3",
        "vmov.i32 q7, #0x8000",
        "mov r10, r3",
        "add r3, r0, #4 * {gate_bytes}",
        "dlstp.32 lr, r10",
        "1:",
        "logistic_gate 1, q5",
        "vldrh.s32 q0, [r1]",
        "scaled_product 0, q6",
        "logistic_gate 0, q5",
        "gate_sum 2",
        "interpolate 8",
        "vrshr.s32 q0, q0, #8",
        "scaled_product 1, q0",
        "ldrd r10, r11, [r4, #{cell_limits}]",
        "vqadd.s16 q0, q0, q6",
        "vmovlb.s16 q0, q0",
        "vdup.32 q1, r11",
        "vmin.s32 q0, q0, q1",
        "vdup.32 q1, r10",
        "vmax.s32 q6, q0, q1",
        "vstrh.32 q6, [r1], #8",
        "logistic_gate 3, q5",
        "vmul.i32 q0, q6, r6",
        "adds r0, #8",
        "vadd.i32 q0, q0, r7",
        "adds r3, #8",
        "vshl.s32 q0, r8",
        "interpolate 8",
        "vrshr.s32 q0, q0, #8",
        "scaled_product 2, q0",
        "ldr r10, [r4, #{zero_point}]",
        "vqadd.s16 q0, q0, r10",
        ".if {width} == 1",
        "vqmovnb.s16 q0, q0",
        "vstrb.32 q0, [r2], #4",
        ".else",
        "vstrh.32 q0, [r2], #8",
        ".endif",
        "letp lr, 1b",
        "vpop {{d8-d15}}",
        "pop {{r4-r11, pc}}",
        ".purgem interpolate",
        ".purgem gate_sum",
        ".purgem logistic_gate",
        ".purgem scaled_product",
        width = const size_of::<T>(),
        gate_bytes = const size_of::<GateTerms>() / 8,
        products = const offset_of!(LstmScales, products),
        zero_point = const offset_of!(LstmScales, output_zero_point),
        cell_limits = const offset_of!(LstmScales, cell_limits),
    )
}
