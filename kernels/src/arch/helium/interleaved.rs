//! The loops for int16 activations and int4 weights. `arch/portable/interleaved.rs` has their contracts.
//!
//! | Cycles a MAC | Three pixels | One pixel |
//! |---|---|---|
//! | int16 by int8 | 0.29 | 0.38 |
//! | int8 by int4 | 0.15 | 0.19 |
//! | Depthwise int16 | 1.5 | |

use core::mem::offset_of;

use crate::arguments::interleaved::{BLOCK, Products, Requantize, Runs, Sums, TapProducts};
use crate::layer::FilterHeader;

/// A shift or a mask leaves a weight at the top of its byte, with its sign.
pub(crate) const INT4_SHIFT: u32 = 4;

/// A vector holds four sums.
pub(crate) const DEPTHWISE_GRAIN: usize = 4;

pub(crate) const MERGES: bool = false;

#[inline(always)]
pub(crate) unsafe fn merge<const INT4: bool>(_: &Runs, _: *mut i32) {}

/// Copies `rows` runs of `length` bytes.
///
/// # Safety
///
/// There is at least one run and one byte, and all are readable at `from` and writable at `to`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn copy_runs(
    from: *const i8,
    to: *mut i8,
    length: usize,
    rows: usize,
    from_step: usize,
    to_step: usize,
) {
    assembly!(
        "push {{r4-r6, lr}}",
        "ldrd r4, r5, [sp, #16]",
        "1:",
        "mov r6, r0",
        "mov r12, r1",
        "dlstp.8 lr, r2",
        "2:",
        "vldrb.u8 q0, [r6], #16",
        "vstrb.8 q0, [r12], #16",
        "letp lr, 2b",
        "add r0, r4",
        "add r1, r5",
        "subs r3, #1",
        "bne 1b",
        "pop {{r4-r6, pc}}",
    )
}

#[inline(always)]
pub(crate) unsafe fn products<const INT4: bool>(it: &Products, is_single: bool) {
    // SAFETY: they have this function's contract.
    unsafe { if is_single { multiply::<INT4, 1>(it) } else { multiply::<INT4, 3>(it) } }
}

#[inline(always)]
pub(crate) fn requantizer<const INT4: bool>(header: &FilterHeader) -> Option<Requantize> {
    Some(match (INT4, header.has(FilterHeader::ROUNDS_TWICE)) {
        (true, _) => requantize::<8, true>,
        (false, true) => requantize::<16, true>,
        (false, false) => requantize::<16, false>,
    })
}

#[inline(always)]
pub(crate) fn clamp<const INT4: bool>(_: &mut [i8], _: &FilterHeader) {}

/// A vector of weights has both channels' for 8 inputs of int16, or for 16 of int8.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r2 and r4, r6 and r8, r10 | both channels' sums for each pixel |
/// | r1, r3, r5 and r7 | the patches, and the weights |
/// | r9, r11, r12 | the depth, the next sums, and the next pair |
/// | q0, q1 and q2, q3 and q4 | each channel's weights, the inputs, and the mask of the high halves |
///
/// The stack holds the patches (0), the bytes of a pair (12), and the end of the sums (16).
#[unsafe(naked)]
unsafe extern "C" fn multiply<const INT4: bool, const PIXELS: usize>(products: &Products) {
    assembly!(
        ".macro load vector, address",
        ".if {int4}",
        "vldrb.u8 \\vector, [\\address], #16",
        ".else",
        "vldrh.u16 \\vector, [\\address], #16",
        ".endif",
        ".endm",
        ".macro dot sum, weights, inputs",
        ".if {int4}",
        "vmlava.s8 \\sum, \\weights, \\inputs",
        ".else",
        "vmlava.s16 \\sum, \\weights, \\inputs",
        ".endif",
        ".endm",
        "push {{r4-r11, lr}}",
        ".if {int4}",
        "vpush {{d8, d9}}",
        "vmov.i8 q4, #0xf0",
        ".endif",
        "ldm r0, {{r0-r7, r9}}",
        "mov r12, r3",
        "mov r11, r6",
        "add r7, r6, r7, lsl #3",
        "push {{r0-r2, r5, r7}}",
        "1:",
        "ldrd r1, r3, [sp]",
        "ldrd r5, r0, [sp, #8]",
        "mov r7, r12",
        "add r12, r0",
        "movs r0, #0",
        "movs r2, #0",
        ".if {pixels} == 3",
        ".irp sum, r4,r6,r8,r10",
        "mov \\sum, #0",
        ".endr",
        ".endif",
        ".if {int4}",
        "dlstp.8 lr, r9",
        ".else",
        "dlstp.16 lr, r9",
        ".endif",
        "2:",
        "load q1, r7",
        ".if {int4}",
        "vshl.i8 q0, q1, #4",
        ".else",
        "vmovlb.s8 q0, q1",
        ".endif",
        "load q2, r1",
        "dot r0, q0, q2",
        ".if {int4}",
        "vand q1, q1, q4",
        ".else",
        "vmovlt.s8 q1, q1",
        ".endif",
        "dot r2, q1, q2",
        ".if {pixels} == 3",
        "load q3, r3",
        "dot r4, q0, q3",
        "load q2, r5",
        "dot r6, q1, q3",
        "dot r8, q0, q2",
        "dot r10, q1, q2",
        ".endif",
        "letp lr, 2b",
        "ldr r1, [sp, #16]",
        ".if {pixels} == 3",
        "strd r4, r6, [r11, #{pitch}]",
        "strd r8, r10, [r11, #2 * {pitch}]",
        ".endif",
        "strd r0, r2, [r11], #8",
        "cmp r11, r1",
        "bne 1b",
        "add sp, #20",
        ".if {int4}",
        "vpop {{d8, d9}}",
        ".endif",
        "pop {{r4-r11, pc}}",
        ".purgem load",
        ".purgem dot",
        int4 = const INT4 as u8,
        pixels = const PIXELS,
        pitch = const 4 * BLOCK,
    )
}

/// Four channels of three pixels at a time.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 and r3, r4, r5 | the addresses, the offset, and the pairs, their taps and their bytes |
/// | r6, r7 | the next sums, and the pairs that are left |
/// | r8, r9 and r10, r11, r2 | this tap's addresses and weights, and its three pixels |
/// | q0, q1, q2 and q3 | the sums, and where four channels' weights lie |
/// | q4 and q5, q6 | the weights, and the products |
///
/// # Safety
///
/// The fields are as [`TapProducts`] says.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn tap_products(products: &TapProducts) {
    assembly!(
        "push {{r4-r11, lr}}",
        "vpush {{d8-d13}}",
        "ldm r0, {{r0-r7}}",
        "vmov.i32 q3, #1",
        "movs r2, #0",
        "vmov.32 q3[0], r2",
        "vmov.32 q3[2], r5",
        "adds r2, r5, #1",
        "vmov.32 q3[3], r2",
        "1:",
        "vmov.i32 q0, #0",
        "mov r8, r0",
        "vmov.i32 q1, #0",
        "mov r9, r3",
        "vmov.i32 q2, #0",
        "dls lr, r4",
        "2:",
        "ldrd r10, r11, [r8], #12",
        "vldrb.s32 q4, [r9, q3]",
        // A load that widens takes only a low register.
        "add r2, r10, r1",
        "vldrh.s32 q5, [r2]",
        "add r2, r11, r1",
        "vmul.i32 q5, q5, q4",
        "vldrh.s32 q6, [r2]",
        "ldr r2, [r8, #-4]",
        "vadd.i32 q0, q0, q5",
        "add r2, r1",
        "vmul.i32 q6, q6, q4",
        "vldrh.s32 q5, [r2]",
        "vadd.i32 q1, q1, q6",
        "vmul.i32 q5, q5, q4",
        "add r9, #2",
        "vadd.i32 q2, q2, q5",
        "le lr, 2b",
        "vstrw.32 q1, [r6, #{pitch}]",
        "add r3, r3, r5, lsl #1",
        "vstrw.32 q2, [r6, #2 * {pitch}]",
        "adds r1, #8",
        "vstrw.32 q0, [r6], #16",
        "subs r7, #2",
        "bne 1b",
        "vpop {{d8-d13}}",
        "pop {{r4-r11, pc}}",
        pitch = const 4 * BLOCK,
    )
}

// The loops load these types' fields into registers in their order.
const _: () = assert!(offset_of!(Products, depth) == 32 && offset_of!(TapProducts, pairs) == 28);
const _: () = assert!(offset_of!(Sums, channels) == 28 && offset_of!(Sums, limits) == 36);

/// Requantizes four channels at a time to so many `BITS`, and clamps. `vrshl` rounds ties upward, so
/// to round `TWICE`, one is first taken from a negative value.
///
/// | Registers | Hold |
/// |---|---|
/// | r0 and r1, r2, r3 | the sums, and the bias, the multipliers and the shifts |
/// | r4, r5, r6 and r7, r8 | the outputs, the channels and the zero point |
/// | q0, q1, q2 and q3, q4 | four channels' constants, and their sums |
/// | q5, q6 | the limits |
#[unsafe(naked)]
unsafe extern "C" fn requantize<const BITS: u32, const TWICE: bool>(sums: &Sums) {
    assembly!(
        ".macro pixel output",
        ".if {bits} == 8",
        "vshr.s32 q3, q3, #{int4_shift}",
        ".endif",
        "vadd.i32 q3, q3, q0",
        ".if {twice}",
        "vqrdmulh.s32 q3, q3, q1",
        "vshr.s32 q4, q3, #31",
        "vqadd.s32 q3, q3, q4",
        ".else",
        "vqdmulh.s32 q3, q3, q1",
        ".endif",
        "vrshl.s32 q3, q3, q2",
        ".if {bits} == 8",
        "vadd.i32 q3, q3, r8",
        ".endif",
        "vmax.s32 q3, q3, q5",
        "vmin.s32 q3, q3, q6",
        ".if {bits} == 8",
        "vstrb.32 q3, [\\output], #4",
        ".else",
        "vstrh.32 q3, [\\output], #8",
        ".endif",
        ".endm",
        ".macro channels pixels",
        "dlstp.32 lr, r7",
        "1:",
        "vldrw.u32 q0, [r1], #16",
        "vldrw.u32 q1, [r2], #16",
        "vldrw.u32 q2, [r3], #16",
        ".if \\pixels == 3",
        "vldrw.u32 q3, [r0, #2 * {pitch}]",
        "pixel r6",
        "vldrw.u32 q3, [r0, #{pitch}]",
        "pixel r5",
        ".endif",
        "vldrw.u32 q3, [r0], #16",
        "pixel r4",
        "letp lr, 1b",
        ".endm",
        "push {{r4-r10, lr}}",
        "vpush {{d8-d13}}",
        "ldm r0, {{r0-r10}}",
        "vdup.32 q5, r9",
        "vdup.32 q6, r10",
        "cmp r4, r5",
        "beq 2f",
        "channels 3",
        "b 3f",
        "2:",
        "channels 1",
        "3:",
        "vpop {{d8-d13}}",
        "pop {{r4-r10, pc}}",
        ".purgem pixel",
        ".purgem channels",
        bits = const BITS,
        twice = const TWICE as u8,
        int4_shift = const INT4_SHIFT,
        pitch = const 4 * BLOCK,
    )
}
