//! The 3x3 depthwise loop, in about 70 cycles an output.

use core::arch::naked_asm;
use core::mem::offset_of;

use crate::arch::tiled::packed_arguments::Lines;

/// What the loop keeps on the stack.
#[repr(C, align(8))]
struct Frame {
    /// A copy, whose pointers advance by a channel at a time.
    lines: Lines,
    /// The channel's, by their place along and then across.
    weights: [[i32; 3]; 3],
    /// For each place along, the sum of its weights times the zero point.
    paddings: [i32; 3],
    bias: i32,
    lower: u32,
    upper: u32,
    shift: u32,
    /// The start of the current line.
    input: *const i8,
    output: *mut i8,
    lines_left: usize,
}

/// Adds the three inputs at r0 to some sums, and moves on; or else adds the padding, if the line has
/// ended or `$is_before` branches to 70. Each sum is `to = from + products`, with the weights of
/// one place along. For the first place, r7 is set to the bias beforehand.
macro_rules! column {
    ($is_before:literal, $($to:literal = $from:literal + $place:literal),*) => {
        concat!(
            $is_before,
            "
            cmp r0, lr
            bne 71f
            70:\n",
            $(
                column!(@start $place),
                "ldr r4, [sp, #{paddings} + 4 * ", $place, "]\n",
                "adds ", $to, ", ", $from, ", r4\n",
            )*
            "b 72f
            71:
            movs r3, #0
            ldrsb r3, [r0, r3]\n",
            $(
                column!(@start $place),
                "ldr r4, [sp, #{weights} + 12 * ", $place, "]\n",
                "muls r4, r3\n",
                "adds ", $to, ", ", $from, ", r4\n",
            )*
            ".irp tap, 1, 2
            ldrsb r3, [r0, r\\tap]\n",
            $(
                "ldr r4, [sp, #{weights} + 12 * ", $place, " + 4 * \\tap]\n",
                "muls r4, r3\n",
                "adds ", $to, ", r4\n",
            )*
            ".endr
            add r0, r8
            72:",
        )
    };
    (@start $place:literal) => {
        concat!(".if ", $place, " == 0\n", "ldr r7, [sp, #{bias}]\n", ".endif\n")
    };
}

/// | Registers | Hold |
/// |---|---|
/// | r0, r1, r2, lr | the next input, the offsets of the two beside it, and the line's end |
/// | r3, r4 | an input and a product |
/// | r5, r6, r7 | the sums that have three places along, two, and one |
/// | r8, r9 | the steps of inputs and of outputs |
/// | r12, r10, r11 | the next output, the line's end, and the floor |
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn slide<const STRIDE: usize>(lines: &mut Lines) {
    naked_asm!(
        enter!(),
        "sub sp, #{size}",
        "mov r1, sp",
        ".rept {lines_size} / 16",
        "ldm r0!, {{r4-r7}}",
        "stm r1!, {{r4-r7}}",
        ".endr",
        "ldr r3, [sp, #{input_step}]",
        "mov r8, r3",
        "ldr r3, [sp, #{output_step}]",
        "mov r9, r3",
        "ldr r3, [sp, #{floor}]",
        "mov r11, r3",
        // A channel. r5, r6 and r7 add up the weights of each place along.
        "2:",
        "ldr r0, [sp, #{next_weights}]",
        "adds r3, r0, #1",
        "str r3, [sp, #{next_weights}]",
        "ldr r1, [sp, #{tap_step}]",
        "lsls r2, r1, #1",
        "movs r5, #0",
        "movs r6, #0",
        "movs r7, #0",
        ".irp tap, 0, 1, 2",
        "ldr r4, [sp, #{masks} + 4 * \\tap]",
        "movs r3, #0",
        "ldrsb r3, [r0, r3]",
        "ands r3, r4",
        "str r3, [sp, #{weights} + 4 * \\tap]",
        "adds r5, r3",
        "ldrsb r3, [r0, r1]",
        "ands r3, r4",
        "str r3, [sp, #{weights} + 12 + 4 * \\tap]",
        "adds r6, r3",
        "ldrsb r3, [r0, r2]",
        "ands r3, r4",
        "str r3, [sp, #{weights} + 24 + 4 * \\tap]",
        "adds r7, r3",
        ".if \\tap < 2",
        "ldr r3, [sp, #{side_tap_step}]",
        "adds r0, r3",
        ".endif",
        ".endr",
        "ldr r0, [sp, #{next_bias}]",
        "ldr r4, [r0]",
        "ldr r3, [sp, #{bias_step}]",
        "adds r0, r3",
        "str r0, [sp, #{next_bias}]",
        "ldr r3, [sp, #{input_zero_point}]",
        ".irp sum, 5, 6, 7",
        "muls r\\sum, r3",
        "str r\\sum, [sp, #{paddings} + 4 * (\\sum - 5)]",
        "subs r4, r\\sum",
        ".endr",
        "str r4, [sp, #{bias}]",
        "ldr r3, [sp, #{multipliers}]",
        "ldm r3!, {{r4}}",
        "str r3, [sp, #{multipliers}]",
        "uxth r3, r4",
        "str r3, [sp, #{lower}]",
        "lsrs r4, #16",
        "str r4, [sp, #{upper}]",
        "ldr r3, [sp, #{shifts}]",
        "ldm r3!, {{r4}}",
        "str r3, [sp, #{shifts}]",
        "negs r4, r4",
        "str r4, [sp, #{shift}]",
        "ldr r1, [sp, #{beside}]",
        "ldr r2, [sp, #{beside} + 4]",
        "ldr r0, [sp, #{first_input}]",
        "ldr r4, [sp, #{first_output}]",
        "ldr r5, [sp, #{count}]",
        // A line.
        "3:",
        "str r0, [sp, #{input}]",
        "str r4, [sp, #{output}]",
        "str r5, [sp, #{lines_left}]",
        "mov r12, r4",
        "ldr r3, [sp, #{output_length}]",
        "adds r3, r4",
        "mov r10, r3",
        "ldr r3, [sp, #{input_length}]",
        "adds r3, r0",
        "mov lr, r3",
        "ldr r5, [sp, #{padding}]",
        column!("cmp r5, #0; bhi 70f", "r7" = "r7" + 0),
        ".if {stride} == 1",
        column!("cmp r5, #1; bhi 70f", "r6" = "r7" + 1, "r7" = "r7" + 0),
        "4:",
        column!("", "r5" = "r6" + 2, "r6" = "r7" + 1, "r7" = "r7" + 0),
        ".else",
        "4:",
        column!("", "r6" = "r7" + 1),
        column!("", "r5" = "r6" + 2, "r7" = "r7" + 0),
        ".endif",
        requantize!(
            "ldr \\to, [sp, #{lower}]",
            "ldr \\to, [sp, #{upper}]",
            "ldr \\to, [sp, #{shift}]",
            "ldr r3, [sp, #{rounding}]; adds r5, r3"
        ),
        "mov r3, r12",
        "strb r5, [r3]",
        "add r12, r9",
        "cmp r12, r10",
        "bne 4b",
        "ldr r5, [sp, #{lines_left}]",
        "subs r5, #1",
        "beq 5f",
        "ldr r0, [sp, #{input}]",
        "ldr r3, [sp, #{input_line_step}]",
        "adds r0, r3",
        "ldr r4, [sp, #{output}]",
        "ldr r3, [sp, #{output_line_step}]",
        "adds r4, r3",
        "b 3b",
        unusual_sums!(
            "ldr \\to, [sp, #{lower}]",
            "ldr \\to, [sp, #{upper}]",
            "ldr \\to, [sp, #{shift}]",
            "ldr r3, [sp, #{rounding}]; adds r5, r3",
            "ldr r2, [sp, #{beside} + 4]"
        ),
        // The next channel, which may read the same input.
        "5:",
        "ldr r3, [sp, #{to_serve}]",
        "subs r3, #1",
        "bne 6f",
        "ldr r3, [sp, #{first_input}]",
        "adds r3, #1",
        "str r3, [sp, #{first_input}]",
        "ldr r3, [sp, #{depth_multiplier}]",
        "6:",
        "str r3, [sp, #{to_serve}]",
        "ldr r3, [sp, #{first_output}]",
        "adds r3, #1",
        "str r3, [sp, #{first_output}]",
        "ldr r4, [sp, #{pixel_end}]",
        "cmp r3, r4",
        "beq 7f",
        "b 2b",
        "7:",
        "add sp, #{size}",
        leave!(),
        stride = const STRIDE,
        size = const size_of::<Frame>(),
        lines_size = const size_of::<Lines>(),
        weights = const offset_of!(Frame, weights),
        paddings = const offset_of!(Frame, paddings),
        bias = const offset_of!(Frame, bias),
        lower = const offset_of!(Frame, lower),
        upper = const offset_of!(Frame, upper),
        shift = const offset_of!(Frame, shift),
        input = const offset_of!(Frame, input),
        output = const offset_of!(Frame, output),
        lines_left = const offset_of!(Frame, lines_left),
        count = const offset_of!(Lines, count),
        first_input = const offset_of!(Lines, input),
        beside = const offset_of!(Lines, beside),
        input_step = const offset_of!(Lines, input_step),
        input_length = const offset_of!(Lines, input_length),
        input_line_step = const offset_of!(Lines, input_line_step),
        padding = const offset_of!(Lines, padding),
        first_output = const offset_of!(Lines, output),
        pixel_end = const offset_of!(Lines, pixel_end),
        output_step = const offset_of!(Lines, output_step),
        output_length = const offset_of!(Lines, output_length),
        output_line_step = const offset_of!(Lines, output_line_step),
        next_weights = const offset_of!(Lines, weights),
        tap_step = const offset_of!(Lines, tap_step),
        side_tap_step = const offset_of!(Lines, side_tap_step),
        masks = const offset_of!(Lines, masks),
        next_bias = const offset_of!(Lines, bias),
        bias_step = const offset_of!(Lines, bias_step),
        multipliers = const offset_of!(Lines, multipliers),
        shifts = const offset_of!(Lines, shifts),
        depth_multiplier = const offset_of!(Lines, depth_multiplier),
        to_serve = const offset_of!(Lines, to_serve),
        input_zero_point = const offset_of!(Lines, input_zero_point),
        rounding = const offset_of!(Lines, zero_point.rounding),
        floor = const offset_of!(Lines, zero_point.floor),
    )
}

const _: () = assert!(size_of::<Lines>().is_multiple_of(16));
