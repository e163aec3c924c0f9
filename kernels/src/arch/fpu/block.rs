//! The sums of a float layer, for blocks of four channels. On a Cortex-M4, a MAC takes 2.8 cycles with four pixels and
//! 3.6 with one.
//!
//! The sums of four pixels lie in s16 to s31, which are also Helium's q4 to q7. Those of one lie in s12 to s15, or q3,
//! which a call need not save. So only the loops over a run differ on Helium.

use core::arch::asm;
use core::mem::offset_of;

use crate::arguments::float::{Pixels, Row, Windows};

cfg_select! {
    all(arm_helium, not(no_vector_floats)) => {
        /// Takes the `len` inputs of a run at these pointers.
        macro_rules! run {
            ($($pointer:literal => $sums:literal),+) => {
                concat!(
                    "cmp {len}, #0\n",
                    "beq 4f\n",
                    "3: vldrw.u32 q0, [{panel}], #16\n",
                    $(
                        "ldr {value}, [", $pointer, "], #4\n",
                        "vmul.f32 q1, q0, {value}\n",
                        "vadd.f32 ", $sums, ", ", $sums, ", q1\n",
                    )+
                    "subs {len}, #1\n",
                    "bne 3b\n",
                    "4:\n",
                )
            };
        }
        macro_rules! run_of_one { () => { run!("{a}" => "q3") }; }
        macro_rules! run_of_lane { () => { run_of_one!() }; }
        macro_rules! run_of_four { () => { run!("{a}" => "q4", "{b}" => "q5", "{c}" => "q6", "{d}" => "q7") }; }
    }
    _ => {
        /// Takes the `len` inputs of a run at `a`: the odd ones, and then four at a time.
        macro_rules! run_of_one {
            () => {
                concat!(
                    "ands {value}, {len}, #3\n",
                    "beq 2f\n",
                    "5: vldmia {a}!, {{s8}}; vldmia {panel}!, {{s0-s3}}\n",
                    run_of_one!(8, 0, 1, 2, 3),
                    "subs {value}, #1\n",
                    "bne 5b\n",
                    "2: lsrs {len}, {len}, #2\n",
                    "beq 4f\n",
                    ".p2align 2\n",
                    "3: vldmia {a}!, {{s8-s11}}; vldmia {panel}!, {{s0-s7}}\n",
                    run_of_one!(8, 0, 1, 2, 3), run_of_one!(9, 4, 5, 6, 7),
                    "vldmia {panel}!, {{s0-s7}}\n",
                    run_of_one!(10, 0, 1, 2, 3), run_of_one!(11, 4, 5, 6, 7),
                    "subs {len}, #1\n",
                    "bne 3b\n",
                    "4:\n",
                )
            };
            ($input:literal, $w:literal, $x:literal, $y:literal, $z:literal) => {
                concat!(
                    ".irp weight, s", $w, ", s", $x, ", s", $y, ", s", $z, "\n",
                    "vmul.f32 \\weight, \\weight, s", $input, "\n",
                    ".endr\n",
                    "vadd.f32 s12, s12, s", $w, "; vadd.f32 s13, s13, s", $x, "\n",
                    "vadd.f32 s14, s14, s", $y, "; vadd.f32 s15, s15, s", $z, "\n",
                )
            };
        }

        /// Likewise for the block's first channel alone.
        macro_rules! run_of_lane {
            () => {
                concat!(
                    "subs {len}, #4\n",
                    "bcc 2f\n",
                    "3: vldmia {a}!, {{s8-s11}}\n",
                    "vldr s0, [{panel}]; vldr s1, [{panel}, #16]; vldr s2, [{panel}, #32]; vldr s3, [{panel}, #48]\n",
                    "vmul.f32 s0, s0, s8; vmul.f32 s1, s1, s9; vadd.f32 s12, s12, s0\n",
                    "vmul.f32 s2, s2, s10; vadd.f32 s12, s12, s1\n",
                    "vmul.f32 s3, s3, s11; vadd.f32 s12, s12, s2\n",
                    "add {panel}, #64; subs {len}, #4; vadd.f32 s12, s12, s3\n",
                    "bcs 3b\n",
                    "2: adds {len}, #4\n",
                    "beq 4f\n",
                    "5: vldmia {a}!, {{s8}}; vldmia {panel}!, {{s0-s3}}\n",
                    "subs {len}, #1; vmla.f32 s12, s0, s8\n",
                    "bne 5b\n",
                    "4:\n",
                )
            };
        }

        /// Likewise at `a` to `d`, two at a time.
        macro_rules! run_of_four {
            () => {
                concat!(
                    "lsrs {len}, {len}, #1\n",
                    "bcc 2f\n",
                    "vldmia {a}!, {{s8}}; vldmia {b}!, {{s10}}; vldmia {c}!, {{s12}}; vldmia {d}!, {{s14}}\n",
                    step!(8, 10, 12, 14),
                    "2: beq 4f\n",
                    ".p2align 2\n",
                    "3: vldmia {a}!, {{s8-s9}}; vldmia {b}!, {{s10-s11}}\n",
                    "vldmia {c}!, {{s12-s13}}; vldmia {d}!, {{s14-s15}}\n",
                    step!(8, 10, 12, 14),
                    step!(9, 11, 13, 15),
                    "subs {len}, #1\n",
                    "bne 3b\n",
                    "4:\n",
                )
            };
        }
    }
}

/// Writes those of one pixel.
///
/// # Safety
///
/// The runs and the biases can be read, and the sums can be written.
#[inline(never)]
pub unsafe fn one_pixel(windows: &Windows, input: *const f32, output: *mut f32) {
    // SAFETY: it reads the runs and the biases, and writes only the sums.
    unsafe {
        asm!(
            "9: mov {a}, {input}",
            "vldmia {bias}!, {{s12-s15}}",
            "ldrd {len}, {runs}, [{windows}, #{run}]",
            "7:",
            run_of_one!(),
            "ldr {value}, [{windows}, #{weight_skip}]",
            "add {panel}, {value}",
            "subs {runs}, #1",
            "bne 6f",
            "ldr {value}, [{windows}, #{block_skip}]",
            "subs {left}, #4",
            "bmi 10f",
            "vstmia {out}!, {{s12-s15}}",
            "add {panel}, {value}",
            "bne 9b",
            "b 8f",
            "6: ldr {value}, [{windows}, #{input_skip}]",
            "ldr {len}, [{windows}, #{run}]",
            "add {a}, {value}",
            "b 7b",
            // The last block has one channel, two or three.
            "10: vstr s12, [{out}]",
            "adds {left}, #2",
            "bmi 8f",
            "vstr s13, [{out}, #4]",
            "beq 8f",
            "vstr s14, [{out}, #8]",
            "8:",
            a = out(reg) _,
            len = out(reg) _,
            value = out(reg) _,
            runs = out(reg) _,
            panel = inout(reg) windows.weights => _,
            bias = inout(reg) windows.bias => _,
            left = inout(reg) windows.channels => _,
            out = inout(reg) output => _,
            input = in(reg) input,
            windows = in(reg) windows,
            run = const offset_of!(Windows, run),
            input_skip = const offset_of!(Windows, input_skip),
            weight_skip = const offset_of!(Windows, weight_skip),
            block_skip = const offset_of!(Windows, block_skip),
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            options(nostack),
        );
    }
}

/// Likewise for a linear layer, whose window is one run of `inputs` floats.
///
/// # Safety
///
/// The run can be read. There is a channel, and each block has a bias and a weight for each input. The sums can be
/// written. A block's bias may be its sums.
#[inline(always)]
pub unsafe fn one_row(row: Row, input: *const f32, output: *mut f32) {
    // SAFETY: it reads the run and the constants, and writes only the sums.
    unsafe {
        asm!(
            "9: vldmia {bias}!, {{s12-s15}}",
            "mov {a}, {input}",
            "mov {len}, {inputs}",
            "cmp {left}, #1",
            "beq 7f",
            run_of_one!(),
            "subs {left}, #4",
            "bmi 10f",
            "vstmia {out}!, {{s12-s15}}",
            "bne 9b",
            "b 8f",
            // The last block has one channel; or else two or three.
            "7:",
            run_of_lane!(),
            "b 6f",
            "10: vstr s13, [{out}, #4]",
            "adds {left}, #2",
            "it ne",
            "vstrne s14, [{out}, #8]",
            "6: vstr s12, [{out}]",
            "8:",
            a = out(reg) _,
            len = out(reg) _,
            value = out(reg) _,
            panel = inout(reg) row.weights => _,
            bias = inout(reg) row.bias => _,
            left = inout(reg) row.channels => _,
            out = inout(reg) output => _,
            input = in(reg) input,
            inputs = in(reg) row.inputs,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            options(nostack),
        );
    }
}

/// As [`one_pixel`], for four.
///
/// # Safety
///
/// As for [`one_pixel`], for each.
#[inline(always)]
pub unsafe fn four_pixels(windows: &Windows, pixels: &Pixels) {
    // SAFETY: it reads the runs and the biases, and writes only the sums.
    unsafe {
        asm!(
            // `done` counts the bytes of each pixel's sums.
            "6: ldr {value}, [{windows}, #{bias}]",
            "ldr {runs}, [{windows}, #{runs_at}]",
            "add {value}, {done}",
            "ldr {a}, [{pixels}]; ldr {b}, [{pixels}, #4]; ldr {c}, [{pixels}, #8]; ldr {d}, [{pixels}, #12]",
            "vldmia {value}, {{s16-s19}}; vldmia {value}, {{s20-s23}}",
            "vldmia {value}, {{s24-s27}}; vldmia {value}, {{s28-s31}}",
            "7: ldr {len}, [{windows}, #{run}]",
            run_of_four!(),
            "ldrd {len}, {value}, [{windows}, #{skips}]",
            "add {a}, {len}; add {b}, {len}; add {c}, {len}; add {d}, {len}",
            "add {panel}, {value}",
            "subs {runs}, #1",
            "bne 7b",
            "ldr {a}, [{pixels}, #16]; ldr {b}, [{pixels}, #20]; ldr {c}, [{pixels}, #24]; ldr {d}, [{pixels}, #28]",
            "ldr {len}, [{windows}, #{channels}]",
            "ldr {value}, [{windows}, #{block_skip}]",
            "add {a}, {done}; add {b}, {done}; add {c}, {done}; add {d}, {done}",
            "add {panel}, {value}",
            "add {done}, #16",
            "rsbs {len}, {done}, {len}, lsl #2",
            "bmi 10f",
            "vstmia {a}, {{s16-s19}}; vstmia {b}, {{s20-s23}}; vstmia {c}, {{s24-s27}}; vstmia {d}, {{s28-s31}}",
            "bne 6b",
            "b 8f",
            // The last block has one channel, two or three.
            "10: vstr s16, [{a}]; vstr s20, [{b}]; vstr s24, [{c}]; vstr s28, [{d}]",
            "adds {len}, #8",
            "bmi 8f",
            "vstr s17, [{a}, #4]; vstr s21, [{b}, #4]; vstr s25, [{c}, #4]; vstr s29, [{d}, #4]",
            "beq 8f",
            "vstr s18, [{a}, #8]; vstr s22, [{b}, #8]; vstr s26, [{c}, #8]; vstr s30, [{d}, #8]",
            "8:",
            a = out(reg) _,
            b = out(reg) _,
            c = out(reg) _,
            d = out(reg) _,
            len = out(reg) _,
            value = out(reg) _,
            runs = out(reg) _,
            panel = inout(reg) windows.weights => _,
            done = inout(reg) 0 => _,
            pixels = in(reg) pixels,
            windows = in(reg) windows,
            bias = const offset_of!(Windows, bias),
            channels = const offset_of!(Windows, channels),
            block_skip = const offset_of!(Windows, block_skip),
            run = const offset_of!(Windows, run),
            runs_at = const offset_of!(Windows, runs),
            skips = const offset_of!(Windows, input_skip),
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            options(nostack),
        );
    }
}
