//! Requantization with regular scales, on a core whose products have only 32 bits.
//!
//! The multiplier is split into its `upper` 15 bits and its `lower` 16. Most sums are below 65,536,
//! and then take two multiplications and not four.

use core::arch::naked_asm;
use core::mem::offset_of;

use crate::arch::tiled::packed_arguments::Sums;

/// Turns the sum in r5 into an output, and goes on after itself. It overwrites r3 and r4.
///
/// r11 holds the sum below which every output is -128. `$lower`, `$upper` and `$shift` each put that
/// constant in the register `\to`, and `$round` adds twice the zero point and 1 to r5, perhaps by r3.
/// [`unusual_sums`] must lie nearby.
macro_rules! requantize {
    ($lower:literal, $upper:literal, $shift:literal, $round:literal) => {
        concat!(
            "cmp r5, r11
            blt 87f
            lsrs r3, r5, #16
            bne 85f\n",
            get!("r4", $lower),
            get!("r3", $upper),
            "muls r4, r5
            lsrs r4, #16
            muls r5, r3
            adds r5, r4
            lsrs r5, #14
            81:
            adds r5, #1\n",
            get!("r3", $shift),
            "lsrs r5, r3\n",
            $round,
            "
            asrs r5, #1
            cmp r5, #127
            ble 82f
            movs r5, #127
            b 82f
            87:
            movs r5, #128
            82:",
        )
    };
}

/// The part of [`requantize`] for sums that are large or negative. It follows that one, and also
/// overwrites r2, which `$restore` may load again.
macro_rules! unusual_sums {
    ($lower:literal, $upper:literal, $shift:literal, $round:literal, $restore:literal) => {
        concat!(
            // r4 gets the middle terms, which fit a word of the sum's sign, and r5 twice the top one.
            "85:
            uxth r3, r5
            asrs r5, #16\n",
            get!("r4", $lower),
            "muls r4, r3
            lsrs r4, #16\n",
            get!("r2", $upper),
            "muls r3, r2
            adds r4, r3\n",
            get!("r3", $lower),
            "muls r3, r5
            adds r4, r3
            muls r5, r2\n",
            $restore,
            "
            lsls r5, #1
            bmi 86f
            lsls r5, #1
            lsrs r4, #14
            adds r5, r4
            b 81b\n",
            // A negative product loses 1, so that its ties round away from zero.
            "86:
            asrs r4, #14
            subs r4, #1
            asrs r4, #1
            adds r5, r4\n",
            get!("r3", $shift),
            "subs r3, #1
            asrs r5, r3\n",
            $round,
            "
            asrs r5, #1
            movs r3, #128
            cmn r5, r3
            bge 82b
            b 87b",
        )
    };
}

/// Runs `$line` with `$register` as its `\to`.
macro_rules! get {
    ($register:literal, $line:literal) => {
        concat!(".irp to, ", $register, "\n", $line, "\n.endr\n")
    };
}

/// Takes about 13 cycles for a sum that a ReLU cuts off, 27 for a usual one, and 45 for any other.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the places of a sum and of its output |
/// | r2 to r5 | work |
/// | r6, r7 | the description, and the end of a channel's sums |
/// | r8, r9, r10 | the multiplier's lower and upper parts, and the shift |
/// | r11, r12, lr | the floor, the rounding, and the step of outputs |
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn requantize(sums: &mut Sums) {
    naked_asm!(
        enter!(),
        "movs r6, r0",
        "ldr r3, [r6, #{floor}]",
        "mov r11, r3",
        "ldr r3, [r6, #{rounding}]",
        "mov r12, r3",
        "ldr r3, [r6, #{output_step}]",
        "mov lr, r3",
        "ldr r0, [r6, #{sums}]",
        // A channel.
        "2:",
        "ldr r1, [r6, #{output}]",
        "adds r3, r1, #1",
        "str r3, [r6, #{output}]",
        "ldr r3, [r6, #{multipliers}]",
        "ldm r3!, {{r4}}",
        "str r3, [r6, #{multipliers}]",
        "uxth r3, r4",
        "mov r8, r3",
        "lsrs r4, #16",
        "mov r9, r4",
        "ldr r3, [r6, #{shifts}]",
        "ldm r3!, {{r4}}",
        "str r3, [r6, #{shifts}]",
        "negs r4, r4",
        "mov r10, r4",
        "ldr r7, [r6, #{used_bytes}]",
        "adds r7, r0",
        "3:",
        "ldm r0!, {{r5}}",
        requantize!("mov \\to, r8", "mov \\to, r9", "mov \\to, r10", "add r5, r12"),
        "strb r5, [r1]",
        "add r1, lr",
        "cmp r0, r7",
        "bne 3b",
        "ldr r3, [r6, #{unused_bytes}]",
        "adds r0, r3",
        "ldr r3, [r6, #{end}]",
        "cmp r0, r3",
        "bne 2b",
        leave!(),
        unusual_sums!("mov \\to, r8", "mov \\to, r9", "mov \\to, r10", "add r5, r12", ""),
        sums = const offset_of!(Sums, sums),
        end = const offset_of!(Sums, end),
        used_bytes = const offset_of!(Sums, used_bytes),
        unused_bytes = const offset_of!(Sums, unused_bytes),
        multipliers = const offset_of!(Sums, multipliers),
        shifts = const offset_of!(Sums, shifts),
        output = const offset_of!(Sums, output),
        output_step = const offset_of!(Sums, output_step),
        rounding = const offset_of!(Sums, zero_point.rounding),
        floor = const offset_of!(Sums, zero_point.floor),
    )
}
