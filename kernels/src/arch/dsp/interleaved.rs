//! The loops for int16 activations and int4 weights. `arch/portable/interleaved.rs` has their contracts.
//!
//! | Cycles a MAC | Three pixels | One pixel |
//! |---|---|---|
//! | int16 by int8 | 1.08 | 1.5 |
//! | int8 by int4 | 1.04 | 1.38 |
//! | Depthwise int16 | 2.5 | |
//!
//! A pair of channels takes about 30 more, and requantizing 10 to 12 an output.

use core::mem::offset_of;

use super::assembly::{check_code_size, naked_asm};
use crate::arguments::interleaved::{BLOCK, Products, Requantize, Runs, Sums, TapProducts};
use crate::layer::FilterHeader;

/// One `and` leaves two weights, each at the top of a halfword with its sign.
pub(crate) const INT4_SHIFT: u32 = 12;

/// A word of input holds two channels.
pub(crate) const DEPTHWISE_GRAIN: usize = 2;

// What `multiply` multiplies.
const INT16: u8 = 0;
const INT4: u8 = 1;
const TAPS: u8 = 2;

pub(crate) const MERGES: bool = true;

#[inline(always)]
pub(crate) unsafe fn products<const IS_INT4: bool>(it: &Products, is_single: bool) {
    let it = core::ptr::from_ref(it).cast();
    // SAFETY: they have this function's contract.
    unsafe {
        match (IS_INT4, is_single) {
            (false, false) => multiply::<INT16, 3>(it),
            (false, true) => multiply::<INT16, 1>(it),
            (true, false) => multiply::<INT4, 3>(it),
            (true, true) => multiply::<INT4, 1>(it),
        }
    }
}

/// # Safety
///
/// The fields are as [`TapProducts`] says.
#[inline(always)]
pub(crate) unsafe fn tap_products(it: &TapProducts) {
    // SAFETY: it has this function's contract.
    unsafe { multiply::<TAPS, 3>(core::ptr::from_ref(it).cast()) }
}

/// Whether nothing below zero is kept, so that it does not matter how that rounds.
#[inline(always)]
fn is_rectified(header: &FilterHeader) -> bool {
    header.limits[0] >= header.output_zero_point
}

#[inline(always)]
pub(crate) fn requantizer<const IS_INT4: bool>(header: &FilterHeader) -> Option<Requantize> {
    Some(match (IS_INT4, header.has(FilterHeader::ROUNDS_TWICE), is_rectified(header)) {
        (true, _, false) => requantize::<8, true, false>,
        (true, _, true) => requantize::<8, true, true>,
        (false, true, false) => requantize::<16, true, false>,
        (false, true, true) => requantize::<16, true, true>,
        (false, false, false) => requantize::<16, false, false>,
        (false, false, true) => requantize::<16, false, true>,
    })
}

#[inline(always)]
pub(crate) fn clamp<const IS_INT4: bool>(output: &mut [i8], header: &FilterHeader) {
    let [min, max] = header.limits;
    if IS_INT4 {
        let range = crate::layer::OutputRange { zero_point: 0, min: min as i8, max: max as i8 };
        super::bytes::clamp(output, range);
    } else if header.limits != [0, 32767] && header.limits != [-32768, 32767] {
        for value in bytemuck::try_cast_slice_mut::<_, i16>(output).unwrap_or_default() {
            *value = i32::from(*value).max(min).min(max) as i16;
        }
    }
}

/// For each word of three patches of int16, the target gets every pixel's word, at 1.5 cycles an element.
/// For one of int8 it gets every pixel's elements 0 and 2, and then every pixel's 1 and 3, at 1.75.
///
/// Registers: r0, r2 and r3 the runs, r12 their words that are left and lr all of them, r1 the target, r4
/// to r9 the elements, r10 the arguments and r11 the runs that are left.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn merge<const IS_INT4: bool>(runs: &Runs, target: *mut i32) {
    naked_asm!(
        ".macro load a, b, c",
        "ldr \\a, [r0], #4",
        "ldr \\b, [r2], #4",
        "ldr \\c, [r3], #4",
        ".endm",
        "push {{r4-r11, lr}}",
        "mov r10, r0",
        "ldr r11, [r10, #{count}]",
        "ldm r10, {{r0, r2, r3, lr}}",
        "1:",
        ".if {int4}",
        "mov r12, lr",
        "2:",
        "load r7, r8, r9",
        "sxtb16 r4, r7",
        "sxtb16 r5, r8",
        "sxtb16 r6, r9",
        ".irp odd, r7,r8,r9",
        "sxtb16 \\odd, \\odd, ror #8",
        ".endr",
        "stm r1!, {{r4-r9}}",
        "subs r12, #1",
        "bne 2b",
        ".else",
        "lsrs r12, lr, #1",
        "bcc 2f",
        "load r4, r5, r6",
        "stm r1!, {{r4-r6}}",
        "beq 3f",
        "2:",
        "load r4, r5, r6",
        "load r7, r8, r9",
        "stm r1!, {{r4-r9}}",
        "subs r12, #1",
        "bne 2b",
        "3:",
        ".endif",
        "ldr r4, [r10, #{steps}]",
        "ldr r5, [r10, #{steps} + 4]",
        "ldr r6, [r10, #{steps} + 8]",
        ".irp run, r0,r2,r3",
        "sub \\run, \\run, lr, lsl #2",
        ".endr",
        "add r0, r4",
        "add r2, r5",
        "add r3, r6",
        "subs r11, #1",
        "bne 1b",
        "pop {{r4-r11, pc}}",
        ".purgem load",
        int4 = const IS_INT4 as u8,
        steps = const offset_of!(Runs, steps),
        count = const offset_of!(Runs, count),
    )
}

/// Sums the products of each pair of channels. `arguments` is a [`TapProducts`] for [`TAPS`], and else
/// a [`Products`]. A *step* is a word of weights, or a tap. The first turn of the unrolled loop is
/// entered part of the way through, so every step has the same size of code.
///
/// | Registers | int16 | int4 | Taps |
/// |---|---|---|---|
/// | r0, r1, r2 | the merged patches, nothing, an input | the merged patches, a mask, an input | the addresses, the offset, an input |
/// | r3 and r4, r5 | the weights, and those of one step | | |
/// | r6, r7 | inputs | | |
/// | r8, r9, r10 and r11, r12, lr | the sums of the first channel, and of the second | | |
///
/// A single pixel takes two pairs at a time, and its patch as it is. It has the second pair in r2, that
/// pair's weights in r10 and its sums in r9 and r12, and the bytes of a pair on the stack in place of r2.
/// An odd last pair is taken twice.
///
/// The stack holds r0 for the first turn (0), r2 (8), r0 in the last turn (12), the way from the
/// last turn's weights to the next pair's (16), the next sums and their end (20), and the entry (28).
#[unsafe(naked)]
unsafe extern "C" fn multiply<const KIND: u8, const PIXELS: usize>(arguments: *const usize) {
    naked_asm!(
        // One channel's products with two inputs of each pixel. A shift left brings their weights to the
        // tops of the halfwords.
        ".macro nibbles shift, a, b, c",
        "and.w r5, r1, r4, lsl #\\shift",
        "smlad \\a, r2, r5, \\a",
        "smlad \\b, r6, r5, \\b",
        "smlad \\c, r7, r5, \\c",
        ".endm",
        ".macro nibbles_of_one weights, shift, inputs, sum",
        "and.w r5, r1, \\weights, lsl #\\shift",
        "smlad \\sum, \\inputs, r5, \\sum",
        ".endm",
        // It takes the next sums in r5, their end in r4, and the entry in r7.
        ".macro start_pair",
        ".if {pixels} == 3",
        "mov r10, #0",
        "mov lr, #0",
        ".else",
        "ldr r2, [sp, #8]",
        "subs r4, r5",
        "cmp r4, #8",
        "ite hi",
        "addhi r2, r3",
        "movls r2, r3",
        ".endif",
        ".irp sum, r8,r9,r11,r12",
        "mov \\sum, #0",
        ".endr",
        "bx r7",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r7}}",
        // r8 is the steps that the first turn skips, and r9 those before the last turn.
        "rsb r8, r4, #0",
        "and r8, r8, #{unroll} - 1",
        "add r9, r4, r8",
        "sub r9, r9, #{unroll}",
        "sub r3, r3, r8, lsl #{weight_bits}",
        ".if {pixels} == 1",
        "mov r2, r5",
        "add r5, r5",
        ".endif",
        "sub r5, r5, r9, lsl #{weight_bits}",
        "add r7, r6, r7, lsl #3",
        "mov r10, #{input_bytes}",
        "mls r0, r8, r10, r0",
        "mla r4, r9, r10, r0",
        ".if {kind} == {int4}",
        "mov r1, #0xf000f000",
        ".endif",
        // The bytes of code that a step takes.
        "mov.w r10, #(5f - 3f)",
        "adr r11, 3f + 1",
        "mla r8, r8, r10, r11",
        "push {{r0-r2, r4-r8}}",
        "mov r4, r7",
        "mov r5, r6",
        "mov r7, r8",
        "start_pair",
        ".p2align 2",
        "2:",
        "add.w r0, r0, #{input_bytes} * {unroll}",
        "add.w r3, r3, #{unroll} << {weight_bits}",
        ".if {pixels} == 1",
        "add.w r2, r2, #4 * {unroll}",
        ".endif",
        "3:",
        ".set .Linput, 0",
        ".set .Lweight, 0",
        ".rept {unroll}",
        ".if {pixels} == 1",
        "ldr.w r4, [r3, #.Lweight]",
        "ldr.w r10, [r2, #.Lweight]",
        "ldr.w r6, [r0, #.Linput]",
        ".if {kind} == {int16}",
        "sxtb16 r5, r4",
        "sxtb16 r4, r4, ror #8",
        "sxtb16 r7, r10",
        "sxtb16 r10, r10, ror #8",
        "smlad r8, r6, r5, r8",
        "smlad r11, r6, r4, r11",
        "smlad r9, r6, r7, r9",
        "smlad r12, r6, r10, r12",
        ".else",
        "sxtb16 r7, r6, ror #8",
        "sxtb16 r6, r6",
        "nibbles_of_one r4, 12, r6, r8",
        "nibbles_of_one r4, 8, r6, r11",
        "nibbles_of_one r4, 4, r7, r8",
        "nibbles_of_one r4, 0, r7, r11",
        "nibbles_of_one r10, 12, r6, r9",
        "nibbles_of_one r10, 8, r6, r12",
        "nibbles_of_one r10, 4, r7, r9",
        "nibbles_of_one r10, 0, r7, r12",
        ".endif",
        ".elseif {kind} == {int16}",
        "ldr.w r4, [r3, #.Lweight]",
        "ldr.w r2, [r0, #.Linput]",
        "ldr.w r6, [r0, #.Linput + 4]",
        "ldr.w r7, [r0, #.Linput + 8]",
        "sxtb16 r5, r4",
        "sxtb16 r4, r4, ror #8",
        "smlad r8, r2, r5, r8",
        "smlad r9, r6, r5, r9",
        "smlad r10, r7, r5, r10",
        "smlad r11, r2, r4, r11",
        "smlad r12, r6, r4, r12",
        "smlad lr, r7, r4, lr",
        ".elseif {kind} == {int4}",
        "ldr.w r4, [r3, #.Lweight]",
        "ldr.w r2, [r0, #.Linput]",
        "ldr.w r6, [r0, #.Linput + 4]",
        "ldr.w r7, [r0, #.Linput + 8]",
        "nibbles 12, r8, r9, r10",
        "nibbles 8, r11, r12, lr",
        "ldr.w r2, [r0, #.Linput + 12]",
        "ldr.w r6, [r0, #.Linput + 16]",
        "ldr.w r7, [r0, #.Linput + 20]",
        "nibbles 4, r8, r9, r10",
        "nibbles 0, r11, r12, lr",
        ".else",
        "ldr.w r2, [r0, #.Linput]",
        "ldr.w r6, [r0, #.Linput + 4]",
        "ldr.w r7, [r0, #.Linput + 8]",
        "ldrsb.w r4, [r3, #.Lweight]",
        "ldr.w r2, [r2, r1]",
        "ldr.w r6, [r6, r1]",
        "ldr.w r7, [r7, r1]",
        "ldrsb.w r5, [r3, #.Lweight + 1]",
        "smlabb r8, r2, r4, r8",
        "smlabb r9, r6, r4, r9",
        "smlabb r10, r7, r4, r10",
        "smlatb r11, r2, r5, r11",
        "smlatb r12, r6, r5, r12",
        "smlatb lr, r7, r5, lr",
        ".endif",
        ".if .Linput == 0",
        "5:",
        ".endif",
        ".set .Linput, .Linput + {input_bytes}",
        ".set .Lweight, .Lweight + (1 << {weight_bits})",
        check_code_size!("3b", "(5b - 3b) * (.Linput / {input_bytes})"),
        ".endr",
        "ldr r4, [sp, #12]",
        "ldr r5, [sp, #20]",
        "cmp r0, r4",
        "bne 2b",
        "str r8, [r5]",
        "str r11, [r5, #4]",
        ".if {pixels} == 3",
        "str r9, [r5, #{pitch}]",
        "str r12, [r5, #{pitch} + 4]",
        "str r10, [r5, #2 * {pitch}]",
        "str lr, [r5, #2 * {pitch} + 4]",
        ".else",
        "str r9, [r5, #8]",
        "str r12, [r5, #12]",
        ".endif",
        "ldr r4, [sp, #24]",
        "ldr r6, [sp, #16]",
        "ldr r7, [sp, #28]",
        "ldr r0, [sp]",
        ".if {kind} == {taps}",
        "adds r1, #4",
        ".endif",
        "adds r5, #{sum_bytes}",
        "add r3, r6",
        "str r5, [sp, #20]",
        "cmp r5, r4",
        "bhs 4f",
        "start_pair",
        "4:",
        "add sp, #32",
        "pop {{r4-r11, pc}}",
        ".purgem nibbles",
        ".purgem nibbles_of_one",
        ".purgem start_pair",
        kind = const KIND,
        int16 = const INT16,
        int4 = const INT4,
        taps = const TAPS,
        pixels = const PIXELS,
        // Each loop stays under 1 KB, which is the cache of some Cortex-M4 chips.
        unroll = const if KIND == INT4 { 8 } else { 16 },
        weight_bits = const if KIND == TAPS { 1 } else { 2 },
        input_bytes = const if PIXELS == 1 { 4 } else { [12, 24, 12][KIND as usize] },
        sum_bytes = const if PIXELS == 1 { 16 } else { 8 },
        pitch = const 4 * BLOCK,
    )
}

// `multiply` loads the first eight fields of either type into r0 to r7, `requantize` nine, and
// `merge` four.
const _: () = assert!(offset_of!(Runs, words) == 12);
const _: () = assert!(offset_of!(Products, pairs) == 28 && offset_of!(TapProducts, pairs) == 28);
const _: () = assert!(offset_of!(Sums, channels) == 28 && offset_of!(Sums, zero_point) == 32);

/// Requantizes to so many `BITS`, and saturates. `RECTIFIED` int16 is held at zero. In int8, what
/// stands for less than zero may then be a step too high.
///
/// | Registers | Hold |
/// |---|---|
/// | r0 and r1, r2, r3 | the sums, and the ends of the bias, the multipliers and the shifts |
/// | r4, r5, r6 and r7 | the ends of the outputs, and the channel's index from there |
/// | r8 | twice the zero point plus one; or to round once, what a shift rotates into half a step |
/// | r9, r10, r11 and r12, lr | the channel's constants, and a sum |
#[unsafe(naked)]
unsafe extern "C" fn requantize<const BITS: u32, const TWICE: bool, const RECTIFIED: bool>(
    sums: &Sums,
) {
    naked_asm!(
        ".macro saturate operands:vararg",
        ".if {bits} == 16 && {rectified}",
        "usat r12, #15, \\operands",
        ".else",
        "ssat r12, #{bits}, \\operands",
        ".endif",
        ".endm",
        ".macro pixel output",
        ".if {bits} == 8",
        "add r12, r9, r12, asr #{int4_shift}",
        ".else",
        "add r12, r9",
        ".endif",
        ".if {twice}",
        "smmlar lr, r12, r10, r12",
        ".if {rectified} == 0",
        "add lr, lr, r12, asr #31",
        ".endif",
        "asr lr, lr, r11",
        "add lr, r8",
        "saturate lr, asr #1",
        ".else",
        "smmla r12, r12, r10, lr",
        "asr r12, r12, r11",
        "saturate r12",
        ".endif",
        ".if {bits} == 8",
        "strb r12, [\\output, r7]",
        ".else",
        "strh r12, [\\output, r7, lsl #1]",
        ".endif",
        ".endm",
        ".macro channels pixels",
        "1:",
        "ldr r11, [r3, r7, lsl #2]",
        "ldr r10, [r2, r7, lsl #2]",
        "ldr r9, [r1, r7, lsl #2]",
        "ldr r12, [r0], #4",
        ".if {twice}",
        "add r10, r10",
        ".else",
        "ror lr, r8, r11",
        ".endif",
        "mvn r11, r11",
        "pixel r4",
        ".if \\pixels == 3",
        "ldr r12, [r0, #{pitch} - 4]",
        "pixel r5",
        "ldr r12, [r0, #2 * {pitch} - 4]",
        "pixel r6",
        ".endif",
        "adds r7, #1",
        "bne 1b",
        "pop {{r4-r11, pc}}",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r8}}",
        ".irp array, r1,r2,r3",
        "add \\array, \\array, r7, lsl #2",
        ".endr",
        ".irp output, r4,r5,r6",
        "add \\output, \\output, r7, lsl #{bits} / 16",
        ".endr",
        "negs r7, r7",
        ".if {twice}",
        "add r8, r8",
        "add r8, #1",
        ".else",
        "mov r8, #1 << 30",
        ".endif",
        "cmp r4, r5",
        "beq 2f",
        "channels 3",
        "2:",
        "channels 1",
        ".purgem saturate",
        ".purgem pixel",
        ".purgem channels",
        bits = const BITS,
        twice = const TWICE as u8,
        rectified = const RECTIFIED as u8,
        int4_shift = const INT4_SHIFT,
        pitch = const 4 * BLOCK,
    )
}
