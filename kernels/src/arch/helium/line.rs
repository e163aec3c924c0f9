//! The loops of a [`Line`](crate::driver::line::Line), which gather four elements a turn.

use core::mem::offset_of;

/// The sum of `count` elements that lie `stride` apart, and that of their squares.
///
/// # Safety
///
/// They are all readable.
#[inline(always)]
pub(crate) unsafe fn moments(values: *const i8, stride: usize, count: usize) -> (i32, i64) {
    let mut sum = 0;
    // SAFETY: it has this function's contract.
    let squares = unsafe { sum_lanes(values, stride, count, &mut sum) };
    (sum, squares)
}

/// 6 cycles a turn. Registers: q0 the elements, q1 their offsets; r4 and r5 the squares, r6 the sum.
#[unsafe(naked)]
unsafe extern "C" fn sum_lanes(
    values: *const i8,
    stride: usize,
    count: usize,
    sum: &mut i32,
) -> i64 {
    assembly!(
        "push {{r4-r6, lr}}",
        "movs r4, #0",
        "vidup.u32 q1, r4, #1",
        "vmul.i32 q1, q1, r1",
        "movs r4, #0",
        "movs r5, #0",
        "movs r6, #0",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrb.s32 q0, [r0, q1]",
        "vaddva.s32 r6, q0",
        "add r0, r0, r1, lsl #2",
        "vmlalva.s32 r4, r5, q0, q0",
        "letp lr, 1b",
        "2:",
        "str r6, [r3]",
        "mov r0, r4",
        "mov r1, r5",
        "pop {{r4-r6, pc}}",
    )
}

#[repr(C)]
pub(crate) struct Rescale {
    pub factor: i32,
    pub addend: i32,
    pub gains: *const i32,
    pub offsets: *const i32,
    /// The bytes from four gains or offsets to the next four.
    pub step: usize,
    /// The bytes from one element to the next.
    pub stride: usize,
}

/// 16 cycles a turn. Registers: q0 the elements, q1 their offsets, q2 gains or offsets, q3 the factor,
/// q4 and q5 the limits of int8; r4-r9 the job.
///
/// # Safety
///
/// `count` elements, `job.stride` apart, are readable at `values` and writable at `output`. The gains
/// and the offsets are readable for each of them.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn rescale(
    values: *const i8,
    output: *mut i8,
    count: usize,
    job: &Rescale,
) {
    assembly!(
        "push {{r4-r9, lr}}",
        "vpush {{d8-d11}}",
        "ldrd r4, r5, [r3, #{factor}]",
        "ldrd r6, r7, [r3, #{gains}]",
        "ldrd r8, r9, [r3, #{step}]",
        "vdup.32 q3, r4",
        "movs r4, #0",
        "vidup.u32 q1, r4, #1",
        "vmul.i32 q1, q1, r9",
        "vmvn.i32 q4, #127",
        "vmov.i32 q5, #127",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrb.s32 q0, [r0, q1]",
        "vmlas.u32 q0, q3, r5",
        "vldrw.u32 q2, [r6]",
        "vmulh.s32 q0, q0, q2",
        "vldrw.u32 q2, [r7]",
        "vadd.i32 q0, q0, q2",
        "add r6, r8",
        "vshr.s32 q0, q0, #8",
        "add r7, r8",
        "vmax.s32 q0, q0, q4",
        "add r0, r0, r9, lsl #2",
        "vmin.s32 q0, q0, q5",
        "vstrb.32 q0, [r1, q1]",
        "add r1, r1, r9, lsl #2",
        "letp lr, 1b",
        "2:",
        "vpop {{d8-d11}}",
        "pop {{r4-r9, pc}}",
        factor = const offset_of!(Rescale, factor),
        gains = const offset_of!(Rescale, gains),
        step = const offset_of!(Rescale, step),
    )
}
