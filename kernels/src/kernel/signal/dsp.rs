//! The loop for the DSP extension, which multiplies a channel's two taps in one instruction.

use core::mem::offset_of;

use super::blocks::Blocks;
use crate::arch::dsp::assembly::naked_asm;

/// The kernel's arguments, which it copies to its stack. Distances are in bytes.
#[repr(C)]
struct Signal {
    /// The pixel's first tap, and its first output.
    input: *const i8,
    output: *mut i8,
    /// The first channel of the block, and of the last block.
    channel: usize,
    last_channel: usize,
    /// The weights of a block.
    weight_bytes: usize,
    /// From the first pair's first tap to its second. It is 0 if the first one only meets zeros.
    first_step: usize,
    /// Twice the zero point, plus one.
    rounding: i32,
    blocks: *const i32,
    pixel_step: usize,
    output_end: *mut i8,
    tap_step: usize,
}

/// Its outputs are only saturated.
///
/// # Safety
///
/// The words are those of the blocks. The output is one or more pixels, and the input has their taps at these steps.
#[inline(always)]
pub(super) unsafe fn convolve(
    (Blocks { channels, taps }, words): (Blocks, &[i32]),
    zero_point: i8,
    input: &[i8],
    [tap_step, pixel_step]: [usize; 2],
    output: &mut [i8],
) {
    let core::ops::Range { start: output, end: output_end } = output.as_mut_ptr_range();
    let signal = &Signal {
        input: input.as_ptr(),
        output,
        channel: 0,
        last_channel: channels - Blocks::LANES,
        weight_bytes: 4 * (taps + taps % 2),
        first_step: if taps % 2 == 1 { 0 } else { tap_step },
        rounding: 2 * i32::from(zero_point) + 1,
        blocks: words.as_ptr(),
        pixel_step,
        output_end,
        tap_step,
    };
    // SAFETY: it has this function's contract.
    unsafe { sweep(signal) }
}

/// For four channels, a pair of taps takes 24 cycles, and the rest 55.
///
/// Registers: r0 the tap, r1 the constants, r2 the step, r3 the end of the weights, r4 and r5 a pair's inputs, r6 and
/// r7 its weights, r8 to r11 the sums, r12 and lr temporaries.
#[unsafe(naked)]
unsafe extern "C" fn sweep(signal: &Signal) {
    naked_asm!(
        ".macro two_channels inputs, weights, first, second",
        "sxtb16 r4, \\inputs",
        "sxtb16 lr, \\weights",
        "smlad \\first, r4, lr, \\first",
        "sxtb16 r4, \\inputs, ror #8",
        "sxtb16 lr, \\weights, ror #8",
        "smlad \\second, r4, lr, \\second",
        ".endm",
        // `Requantizer::apply`, on two sums.
        ".macro finish first, second, at",
        "ldm r1!, {{r4-r7}}",
        "smmlar r4, \\first, r4, \\first",
        "smmlar r6, \\second, r6, \\second",
        "add r4, r4, \\first, asr #31",
        "add r6, r6, \\second, asr #31",
        "asrs r4, r5",
        "asrs r6, r7",
        "add r4, r12",
        "add r6, r12",
        "ssat r4, #8, r4, asr #1",
        "ssat r6, #8, r6, asr #1",
        "strb r4, [r0, #\\at]",
        "strb r6, [r0, #\\at + 1]",
        ".endm",
        "push {{r4-r11, lr}}",
        "ldm r0, {{r0-r10}}",
        "push {{r0-r10}}",
        "mov r2, r10",
        // Starts a pixel.
        "1:",
        "ldr r1, [sp, #{blocks}]",
        "movs r3, #0",
        // Starts the block of channel r3.
        "2:",
        "str r3, [sp, #{channel}]",
        "ldr r0, [sp, #{input}]",
        "ldr r6, [sp, #{first_step}]",
        "ldr r7, [sp, #{weight_bytes}]",
        "add r0, r3",
        "ldm r1!, {{r8-r11}}",
        "ldr r4, [r0]",
        "ldr r5, [r0, r6]",
        "add r0, r6",
        "adds r3, r1, r7",
        "b 4f",
        ".p2align 2",
        "3:",
        "ldr.w r4, [r0, r2]",
        "ldr.w r5, [r0, r2, lsl #1]",
        "add.w r0, r0, r2, lsl #1",
        "4:",
        "ldm r1!, {{r6, r7}}",
        "cmp r1, r3",
        "pkhbt r12, r4, r5, lsl #16",
        "pkhtb r5, r5, r4, asr #16",
        "two_channels r12, r6, r8, r9",
        "two_channels r5, r7, r10, r11",
        "bne 3b",
        "ldr r0, [sp, #{output}]",
        "ldr r3, [sp, #{channel}]",
        "ldr r12, [sp, #{rounding}]",
        "ldr lr, [sp, #{last_channel}]",
        "add r0, r3",
        "finish r8, r9, 0",
        "finish r10, r11, 2",
        "adds r3, #4",
        "cmp r3, lr",
        "bls 2b",
        "subs r3, #4",
        "cmp r3, lr",
        "mov r3, lr",
        "bne 2b",
        "ldr r4, [sp, #{input}]",
        "ldr r5, [sp, #{pixel_step}]",
        "ldr r6, [sp, #{output_end}]",
        "adds r0, #4",
        "add r4, r5",
        "str r0, [sp, #{output}]",
        "str r4, [sp, #{input}]",
        "cmp r0, r6",
        "bne 1b",
        "add sp, #{size}",
        "pop {{r4-r11, pc}}",
        ".purgem two_channels",
        ".purgem finish",
        size = const size_of::<Signal>(),
        input = const offset_of!(Signal, input),
        output = const offset_of!(Signal, output),
        channel = const offset_of!(Signal, channel),
        last_channel = const offset_of!(Signal, last_channel),
        weight_bytes = const offset_of!(Signal, weight_bytes),
        first_step = const offset_of!(Signal, first_step),
        rounding = const offset_of!(Signal, rounding),
        blocks = const offset_of!(Signal, blocks),
        pixel_step = const offset_of!(Signal, pixel_step),
        output_end = const offset_of!(Signal, output_end),
    )
}

// The kernel loads its arguments into r0 to r10, and finds the last one there.
const _: () = assert!(size_of::<Signal>() == 44 && offset_of!(Signal, tap_step) == 40);
