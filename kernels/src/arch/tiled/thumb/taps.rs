//! The depthwise loop for any window, in 10.5 cycles a MAC.

use core::arch::naked_asm;
use core::mem::offset_of;

use crate::arch::tiled::packed_arguments::{Pass, ROOM};

/// Adds the product of the input in r6 and a lane's weight to its sum.
macro_rules! lane {
    ($lane:literal, $sum:literal) => {
        concat!(
            concat!("ldrb r7, [r1, #", $lane, "]\n"),
            "sxtb r7, r7
            add r6, r12
            muls r6, r7\n",
            concat!("add ", $sum, ", r6"),
        )
    };
}

/// | Registers | Hold |
/// |---|---|
/// | r0, r1, lr | a tap's input and weights, and the end of its row's weights |
/// | r2, r3 to r5 | the pass, and its `inputs` |
/// | r6, r7 | an input and a weight |
/// | r8 to r11, r12 | the sums and the offset |
///
/// The stack keeps the rows that are left.
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn sum_taps(pass: &mut Pass) {
    naked_asm!(
        enter!(),
        "sub sp, #8",
        "movs r2, r0",
        "adds r0, #{inputs}",
        "ldm r0!, {{r3-r5}}",
        "ldr r0, [r2, #{offset}]",
        "mov r12, r0",
        // A pixel.
        "2:",
        "ldr r0, [r2, #{bias}]",
        "ldm r0, {{r0, r1, r6, r7}}",
        "mov r8, r0",
        "mov r9, r1",
        "mov r10, r6",
        "mov r11, r7",
        "ldr r0, [r2, #{input}]",
        "ldr r6, [r2, #{pixel_step}]",
        "adds r6, r0",
        "str r6, [r2, #{input}]",
        "ldr r1, [r2, #{weights}]",
        "ldr r6, [r2, #{rows}]",
        "cmp r6, #0",
        "beq 5f",
        // A row of taps.
        "3:",
        "str r6, [sp]",
        "ldr r6, [r2, #{row_bytes}]",
        "adds r6, r1",
        "mov lr, r6",
        "4:",
        "ldrb r6, [r0]",
        "sxtb r6, r6",
        lane!(0, "r8"),
        "ldrsb r6, [r0, r3]",
        lane!(1, "r9"),
        "ldrsb r6, [r0, r4]",
        lane!(2, "r10"),
        "ldrsb r6, [r0, r5]",
        lane!(3, "r11"),
        "ldr r6, [r2, #{tap_step}]",
        "ldr r7, [r2, #{channels}]",
        "adds r0, r6",
        "adds r1, r7",
        "cmp r1, lr",
        "bne 4b",
        "ldr r6, [r2, #{input_skip}]",
        "ldr r7, [r2, #{weight_skip}]",
        "adds r0, r6",
        "adds r1, r7",
        "ldr r6, [sp]",
        "subs r6, #1",
        "bne 3b",
        "5:",
        "ldr r0, [r2, #{sums}]",
        "adds r1, r0, #4",
        "str r1, [r2, #{sums}]",
        ".irp sum, r8, r9, r10, r11",
        "mov r1, \\sum",
        "str r1, [r0]",
        "adds r0, #4 * {room}",
        ".endr",
        "ldr r0, [r2, #{pixels}]",
        "subs r0, #1",
        "str r0, [r2, #{pixels}]",
        "bne 2b",
        "add sp, #8",
        leave!(),
        room = const ROOM,
        input = const offset_of!(Pass, run.input),
        weights = const offset_of!(Pass, run.weights),
        pixels = const offset_of!(Pass, run.pixels),
        pixel_step = const offset_of!(Pass, run.pixel_step),
        rows = const offset_of!(Pass, run.rows),
        row_bytes = const offset_of!(Pass, run.row_bytes),
        tap_step = const offset_of!(Pass, run.tap_step),
        channels = const offset_of!(Pass, run.channels),
        input_skip = const offset_of!(Pass, run.input_skip),
        weight_skip = const offset_of!(Pass, run.weight_skip),
        inputs = const offset_of!(Pass, inputs),
        offset = const offset_of!(Pass, offset),
        bias = const offset_of!(Pass, bias),
        sums = const offset_of!(Pass, sums),
    )
}
