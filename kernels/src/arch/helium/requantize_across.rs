//! Narrows a last block of very few channels, which would leave most lanes idle. Here the lanes are pixels.

use super::requantize::VectorRequantizer;
use crate::arch::plan::helium::PIXEL_SUMS;

/// The most channels that are quicker this way.
pub(super) const FEW_CHANNELS: usize = 3;

/// Narrows the channels from r8 on, one at a time and with any scale. It is the rest of a call of
/// [`narrow`](super::requantize::narrow), whose registers it takes and keeps. It also finds the
/// multipliers in r2, the shifts in r4, the stride in r12 and the return address on the stack.
///
/// Four pixels of a channel take 16 cycles, and a channel 25 more. The arithmetic is that of
/// [`any_scales`](super::requantize::any_scales).
///
/// Registers: q0 the sums, q1 and q2 the offsets of four pixels' sums and outputs, q3 what is left of a
/// left shift, q4 the multiplier, q6 and q7 the limits; r2 the right shift, r4 is 1 if there is one, r5
/// the zero point, r6 the channel, r12 the stride of four pixels. The stack holds the channel's first sum,
/// channel 0 of the output, the multipliers and the shifts.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn narrow_across() {
    assembly!(
        "push {{r0, r1, r2, r4}}",
        "movs r6, #0",
        "vidup.u32 q1, r6, #1",
        "vmul.i32 q2, q1, r12",
        "vshl.i32 q1, q1, #{sums_shift}",
        "lsl r12, r12, #2",
        "ldrd r5, r6, [r3, #{min}]",
        "vdup.32 q6, r5",
        "ldr r5, [r3, #{zero_point}]",
        "vdup.32 q7, r6",
        "mov r6, r8",
        "1:",
        "ldr r2, [r2, r6, lsl #2]",
        "vdup.32 q4, r2",
        "ldr r2, [r4, r6, lsl #2]",
        "bic r4, r2, r2, asr #31",
        "vcls.s32 q5, q4",
        "subs r2, r4",
        "vdup.32 q3, r4",
        "lsrs r4, r2, #31",
        "vmin.s32 q5, q5, q3",
        "add r1, r6",
        "vshl.s32 q4, q4, q5",
        "adds r6, #1",
        "vsub.i32 q3, q3, q5",
        "dlstp.32 lr, r11",
        "2:",
        "vldrw.u32 q0, [r0, q1]",
        "vqshl.s32 q0, q0, q3",
        "vqrdmulh.s32 q0, q0, q4",
        "adds r0, #4 * {sums}",
        "vqdmlah.s32 q0, q0, r4",
        "vrshl.s32 q0, r2",
        "vqadd.s32 q0, q0, r5",
        "vmax.s32 q0, q0, q6",
        "vmin.s32 q0, q0, q7",
        "vstrb.32 q0, [r1, q2]",
        "add r1, r12",
        "letp lr, 2b",
        "ldr r0, [r3, #{channels}]",
        "cmp r6, r0",
        "ldm sp, {{r0, r1, r2, r4}}",
        "add r0, #4",
        "str r0, [sp]",
        "blo 1b",
        "add sp, #16",
        "pop {{pc}}",
        sums = const PIXEL_SUMS,
        sums_shift = const PIXEL_SUMS.ilog2(),
        zero_point = const VectorRequantizer::ZERO_POINT,
        min = const VectorRequantizer::MIN,
        channels = const VectorRequantizer::CHANNELS,
    )
}
