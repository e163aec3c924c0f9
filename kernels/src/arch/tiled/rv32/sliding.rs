//! The 3x3 depthwise loop, in about 35 instructions an output.

use core::mem::offset_of;

use crate::arch::tiled::packed_arguments::Lines;

/// Loads the next three inputs and moves on; or else takes the zero point, if the line has ended or
/// `$is_before` branches to 70.
macro_rules! load {
    ($is_before:literal) => {
        concat!(
            $is_before,
            "
            bne a1, a2, 71f
            70:
            lw t0, (sp)
            lw t0, {input_zero_point}(t0)
            mv t1, t0
            mv t2, t0
            j 72f
            71:
            add t1, a1, a4
            add t2, a1, a5
            lb t0, (a1)
            lb t1, (t1)
            lb t2, (t2)
            add a1, a1, a3
            72:",
        )
    };
}

/// Sets `$to` to `$from` plus the products of the inputs and three weights.
macro_rules! add {
    ($to:literal = $from:literal + [$u:literal, $v:literal, $w:literal]) => {
        concat!(
            concat!("mul t3, t0, ", $u, "\n", "add ", $to, ", ", $from, ", t3\n"),
            concat!("mul t3, t1, ", $v, "\n", "add ", $to, ", ", $to, ", t3\n"),
            concat!("mul t3, t2, ", $w, "\n", "add ", $to, ", ", $to, ", t3"),
        )
    };
}

/// Loads the weights of one tap across from t0 on, and adds them to t4.
macro_rules! weights {
    ($tap:literal, $first:literal, $middle:literal, $last:literal) => {
        concat!(
            concat!("lw t5, {masks} + 4 * ", $tap, "(a0)\n"),
            "mv t3, t0\n",
            concat!(".irp weight, ", $first, ", ", $middle, ", ", $last, "\n"),
            "lb \\weight, (t3)
            add t3, t3, t1
            and \\weight, \\weight, t5
            add t4, t4, \\weight
            .endr
            add t0, t0, t2",
        )
    };
}

/// | Registers | Hold |
/// |---|---|
/// | s0 to s8, s9 | the weights, by their place along and then across, and the bias |
/// | s10, s11, ra | the scale and the rounding |
/// | t0, t1, t2, t3 | three inputs and a product |
/// | t4, t5, t6 | the sums that have three places along, two, and one |
/// | a1 to a5 | the next input, the line's end, the step, and the offsets of the two beside it |
/// | a6, a7, a0 | the next output, the step, and the line's end; between lines, a0 is `lines` |
///
/// The stack keeps the lines that are left, and the line's first input.
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn slide<const STRIDE: usize>(lines: &mut Lines) {
    function!([
        "lw a3, {input_step}(a0)",
        "lw a4, {beside}(a0)",
        "lw a5, {beside} + 4(a0)",
        "lw a7, {output_step}(a0)",
        "lw ra, {rounding}(a0)",
        // A channel.
        "2:",
        "lw t0, {weights}(a0)",
        "addi t1, t0, 1",
        "sw t1, {weights}(a0)",
        "lw t1, {tap_step}(a0)",
        "lw t2, {side_tap_step}(a0)",
        "li t4, 0",
        weights!(0, "s0", "s3", "s6"),
        weights!(1, "s1", "s4", "s7"),
        weights!(2, "s2", "s5", "s8"),
        "lw t0, {bias}(a0)",
        "lw t1, {bias_step}(a0)",
        "lw t2, {input_zero_point}(a0)",
        "lw s9, (t0)",
        "add t0, t0, t1",
        "sw t0, {bias}(a0)",
        "mul t4, t4, t2",
        "sub s9, s9, t4",
        "lw t0, {multipliers}(a0)",
        "lw t1, {shifts}(a0)",
        "lw s10, (t0)",
        "lw s11, (t1)",
        "addi t0, t0, 4",
        "addi t1, t1, 4",
        "sw t0, {multipliers}(a0)",
        "sw t1, {shifts}(a0)",
        "slli s10, s10, 1",
        "neg s11, s11",
        "lw a1, {input}(a0)",
        "lw a6, {output}(a0)",
        "lw t0, {count}(a0)",
        // A line.
        "3:",
        "sw t0, 4(sp)",
        "sw a1, 8(sp)",
        "lw a2, {input_length}(a0)",
        "lw t4, {padding}(a0)",
        "lw a0, {output_length}(a0)",
        "add a2, a2, a1",
        "add a0, a0, a6",
        load!("bnez t4, 70f"),
        ".if {stride} == 1",
        add!("t6" = "s9" + ["s0", "s1", "s2"]),
        load!("srli t4, t4, 1; bnez t4, 70f"),
        "4:",
        add!("t5" = "t6" + ["s3", "s4", "s5"]),
        add!("t6" = "s9" + ["s0", "s1", "s2"]),
        ".else",
        "4:",
        add!("t6" = "s9" + ["s0", "s1", "s2"]),
        load!(""),
        add!("t5" = "t6" + ["s3", "s4", "s5"]),
        ".endif",
        load!(""),
        add!("t4" = "t5" + ["s6", "s7", "s8"]),
        requantize!("t4", "t3", "s10", "s11", "ra"),
        "sb t4, (a6)",
        "add a6, a6, a7",
        "bne a6, a0, 4b",
        "lw a0, (sp)",
        "lw t0, 4(sp)",
        "lw a1, 8(sp)",
        "lw t1, {input_line_step}(a0)",
        "lw t2, {output_line_step}(a0)",
        "lw t3, {output_length}(a0)",
        "addi t0, t0, -1",
        "add a1, a1, t1",
        "add a6, a6, t2",
        "sub a6, a6, t3",
        "bnez t0, 3b",
        // The next channel, which may read the same input.
        "lw t0, {to_serve}(a0)",
        "addi t0, t0, -1",
        "bnez t0, 5f",
        "lw t1, {input}(a0)",
        "lw t0, {depth_multiplier}(a0)",
        "addi t1, t1, 1",
        "sw t1, {input}(a0)",
        "5:",
        "sw t0, {to_serve}(a0)",
        "lw t0, {output}(a0)",
        "lw t1, {pixel_end}(a0)",
        "addi t0, t0, 1",
        "sw t0, {output}(a0)",
        "bne t0, t1, 2b",
    ],
        stride = const STRIDE,
        count = const offset_of!(Lines, count),
        input = const offset_of!(Lines, input),
        beside = const offset_of!(Lines, beside),
        input_step = const offset_of!(Lines, input_step),
        input_length = const offset_of!(Lines, input_length),
        input_line_step = const offset_of!(Lines, input_line_step),
        padding = const offset_of!(Lines, padding),
        output = const offset_of!(Lines, output),
        pixel_end = const offset_of!(Lines, pixel_end),
        output_step = const offset_of!(Lines, output_step),
        output_length = const offset_of!(Lines, output_length),
        output_line_step = const offset_of!(Lines, output_line_step),
        weights = const offset_of!(Lines, weights),
        tap_step = const offset_of!(Lines, tap_step),
        side_tap_step = const offset_of!(Lines, side_tap_step),
        masks = const offset_of!(Lines, masks),
        bias = const offset_of!(Lines, bias),
        bias_step = const offset_of!(Lines, bias_step),
        multipliers = const offset_of!(Lines, multipliers),
        shifts = const offset_of!(Lines, shifts),
        depth_multiplier = const offset_of!(Lines, depth_multiplier),
        to_serve = const offset_of!(Lines, to_serve),
        input_zero_point = const offset_of!(Lines, input_zero_point),
        rounding = const offset_of!(Lines, zero_point.rounding),
    )
}
