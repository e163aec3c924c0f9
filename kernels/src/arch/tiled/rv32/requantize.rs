//! Requantization with regular scales, by the sign of the sum.

use core::arch::asm;

use crate::arch::tiled::packed_arguments::Sums;

/// Turns `$sum` into an output, in nine instructions, or four if a ReLU cuts it off. It takes twice
/// the multiplier, the right shift, and twice the zero point plus 1. It overwrites `$work`.
macro_rules! requantize {
    ($sum:literal, $work:literal, $multiplier:literal, $shift:literal, $rounding:literal) => {
        concat!(
            concat!(".irp sum, ", $sum, "\n.irp work, ", $work, "\n"),
            "bltz \\sum, 80f\n",
            "slli \\sum, \\sum, 1\n",
            concat!("mulhu \\sum, \\sum, ", $multiplier, "\n"),
            "addi \\sum, \\sum, 1\n",
            concat!("srl \\sum, \\sum, ", $shift, "\n"),
            concat!("add \\sum, \\sum, ", $rounding, "\n"),
            "srai \\sum, \\sum, 1
            slti \\work, \\sum, 128
            bnez \\work, 82f
            li \\sum, 127
            j 82f
            80:\n",
            concat!("addi \\work, ", $rounding, ", 255\n"),
            "beqz \\work, 81f\n",
            concat!("mul \\work, \\sum, ", $multiplier, "\n"),
            concat!("mulhsu \\sum, \\sum, ", $multiplier, "\n"),
            // The product is rounded, and loses 1 so that its ties round away from zero.
            "srli \\work, \\work, 31
            add \\sum, \\sum, \\work
            addi \\sum, \\sum, -1\n",
            concat!("addi \\work, ", $shift, ", -1\n"),
            "sra \\sum, \\sum, \\work\n",
            concat!("add \\sum, \\sum, ", $rounding, "\n"),
            "srai \\sum, \\sum, 1
            addi \\work, \\sum, 128
            bgez \\work, 82f
            81:
            li \\sum, -128
            82:
            .endr
            .endr",
        )
    };
}

/// # Safety
///
/// `sums` is as its type describes.
#[inline(always)]
pub(in crate::arch::tiled) unsafe fn requantize(sums: &mut Sums) {
    // SAFETY: it has this function's contract.
    unsafe {
        asm!(
            "2:",
            "lw {multiplier}, ({multipliers})",
            "lw {shift}, ({shifts})",
            "slli {multiplier}, {multiplier}, 1",
            "neg {shift}, {shift}",
            "add {used_end}, {sums}, {used_bytes}",
            "mv {slot}, {output}",
            "bnez {odd_bytes}, 4f",
            // Four sums a turn, where that leaves none over.
            "3:",
            ".irp at, 0, 4, 8, 12",
            "lw {sum}, \\at({sums})",
            requantize!("{sum}", "{work}", "{multiplier}", "{shift}", "{rounding}"),
            "sb {sum}, ({slot})",
            "add {slot}, {slot}, {output_step}",
            ".endr",
            "addi {sums}, {sums}, 16",
            "bne {sums}, {used_end}, 3b",
            "5:",
            "addi {multipliers}, {multipliers}, 4",
            "addi {shifts}, {shifts}, 4",
            "addi {output}, {output}, 1",
            "add {sums}, {sums}, {unused_bytes}",
            "bne {sums}, {end}, 2b",
            "j 6f",
            "4:",
            "lw {sum}, ({sums})",
            "addi {sums}, {sums}, 4",
            requantize!("{sum}", "{work}", "{multiplier}", "{shift}", "{rounding}"),
            "sb {sum}, ({slot})",
            "add {slot}, {slot}, {output_step}",
            "bne {sums}, {used_end}, 4b",
            "j 5b",
            "6:",
            sums = inout(reg) sums.sums => _,
            multipliers = inout(reg) sums.multipliers => _,
            shifts = inout(reg) sums.shifts => _,
            output = inout(reg) sums.output => _,
            end = in(reg) sums.end,
            used_bytes = in(reg) sums.used_bytes,
            odd_bytes = in(reg) sums.used_bytes % 16,
            unused_bytes = in(reg) sums.unused_bytes,
            output_step = in(reg) sums.output_step,
            rounding = in(reg) sums.zero_point.rounding,
            multiplier = out(reg) _, shift = out(reg) _, used_end = out(reg) _,
            slot = out(reg) _, sum = out(reg) _, work = out(reg) _,
            options(nostack),
        );
    }
}
