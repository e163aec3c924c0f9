//! The loop of [`blend`](crate::driver::blend::blend).

use crate::arguments::WEIGHT_BITS;

/// 14 cycles for four outputs. Registers: q0 the sums, q1 and q2 elements; r4-r7 the pixels, r8-r11
/// their weights.
///
/// # Safety
///
/// Each of the pixels and the output hold `count` elements.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn blend(
    pixels: &[*const i8; 4],
    output: *mut i8,
    count: usize,
    weights: &[i32; 4],
) {
    assembly!(
        "push {{r4-r11, lr}}",
        "ldm r0, {{r4-r7}}",
        "ldm r3, {{r8-r11}}",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrb.s32 q1, [r4], #4",
        "vmul.i32 q0, q1, r8",
        "vldrb.s32 q2, [r5], #4",
        "vmla.u32 q0, q2, r9",
        "vldrb.s32 q1, [r6], #4",
        "vmla.u32 q0, q1, r10",
        "vldrb.s32 q2, [r7], #4",
        "vmla.u32 q0, q2, r11",
        "vshr.s32 q1, q0, #31",
        "vadd.i32 q0, q0, q1",
        "vrshr.s32 q0, q0, #{bits}",
        "vstrb.32 q0, [r1], #4",
        "letp lr, 1b",
        "2:",
        "pop {{r4-r11, pc}}",
        bits = const WEIGHT_BITS,
    )
}
