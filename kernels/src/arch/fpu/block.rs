//! The sums of a float layer, for blocks of four channels. On a Cortex-M4, a MAC takes 2.8 cycles with four pixels and
//! 3.8 with one.
//!
//! The sums lie in s16 to s31, which are also Helium's q4 to q7. So only the loops over a run differ there.

use core::arch::asm;
use core::mem::offset_of;

use crate::arguments::float::Windows;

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
        macro_rules! run_of_one { () => { run!("{a}" => "q4") }; }
        macro_rules! run_of_four { () => { run!("{a}" => "q4", "{b}" => "q5", "{c}" => "q6", "{d}" => "q7") }; }
    }
    _ => {
        /// Takes the `len` inputs of a run at `a`: the odd ones, and then four at a time.
        macro_rules! run_of_one {
            () => {
                concat!(
                    "ands {value}, {len}, #3\n",
                    "beq 2f\n",
                    "5: vldmia {a}!, {{s8}}\n",
                    run_of_one!(8),
                    "subs {value}, #1\n",
                    "bne 5b\n",
                    "2: lsrs {len}, {len}, #2\n",
                    "beq 4f\n",
                    ".p2align 2\n",
                    "3: vldmia {a}!, {{s8-s11}}\n",
                    run_of_one!(8), run_of_one!(9), run_of_one!(10), run_of_one!(11),
                    "subs {len}, #1\n",
                    "bne 3b\n",
                    "4:\n",
                )
            };
            ($input:literal) => {
                concat!("vldmia {panel}!, {{s0-s3}}\n", step!($input => 16, 17, 18, 19))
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

/// Writes those of one pixel, or of four, for each block. It may change the `bias` of `windows`.
///
/// # Safety
///
/// The runs and the biases can be read, and the sums can be written from `output` on.
#[inline(always)]
pub unsafe fn multiply(
    windows: &mut Windows,
    is_four: bool,
    weights: *const [f32; 4],
    output: *mut f32,
) {
    // SAFETY: it reads the runs and the biases, and writes only the sums and `windows`.
    unsafe {
        asm!(
            "cmp {c}, #0",
            "bne 6f",
            "ldrd {b}, {c}, [{windows}, #{bias}]",
            "ldr {d}, [{windows}, #{block_skip}]",
            "9: ldr {a}, [{windows}, #{input}]",
            "ldr {runs}, [{windows}, #{runs_at}]",
            "vldmia {b}!, {{s16-s19}}",
            "7: ldr {len}, [{windows}, #{run}]",
            run_of_one!(),
            "ldrd {len}, {value}, [{windows}, #{skips}]",
            "add {a}, {len}",
            "add {panel}, {value}",
            "subs {runs}, #1",
            "bne 7b",
            "vstmia {out}!, {{s16-s19}}",
            "add {panel}, {d}",
            "cmp {b}, {c}",
            "bne 9b",
            "b 8f",
            "6: ldrd {a}, {b}, [{windows}, #{input}]",
            "ldr {runs}, [{windows}, #{runs_at}]",
            "ldr {len}, [{windows}, #{pixel_step}]",
            "vldmia {b}, {{s16-s19}}; vldmia {b}, {{s20-s23}}; vldmia {b}, {{s24-s27}}; vldmia {b}!, {{s28-s31}}",
            "str {b}, [{windows}, #{bias}]",
            "add {b}, {a}, {len}; add {c}, {b}, {len}; add {d}, {c}, {len}",
            "7: ldr {len}, [{windows}, #{run}]",
            run_of_four!(),
            "ldrd {len}, {value}, [{windows}, #{skips}]",
            "add {a}, {len}; add {b}, {len}; add {c}, {len}; add {d}, {len}",
            "add {panel}, {value}",
            "subs {runs}, #1",
            "bne 7b",
            "ldr {len}, [{windows}, #{output_step}]",
            "ldr {value}, [{windows}, #{block_skip}]",
            "add {b}, {out}, {len}; add {c}, {b}, {len}; add {d}, {c}, {len}",
            "vstmia {out}!, {{s16-s19}}; vstmia {b}, {{s20-s23}}; vstmia {c}, {{s24-s27}}; vstmia {d}, {{s28-s31}}",
            "ldrd {b}, {c}, [{windows}, #{bias}]",
            "add {panel}, {value}",
            "cmp {b}, {c}",
            "bne 6b",
            "8:",
            a = out(reg) _,
            b = out(reg) _,
            c = inout(reg) usize::from(is_four) => _,
            d = out(reg) _,
            panel = inout(reg) weights => _,
            len = out(reg) _,
            value = out(reg) _,
            runs = out(reg) _,
            windows = in(reg) windows,
            out = inout(reg) output => _,
            input = const offset_of!(Windows, input),
            bias = const offset_of!(Windows, bias),
            block_skip = const offset_of!(Windows, block_skip),
            run = const offset_of!(Windows, run),
            runs_at = const offset_of!(Windows, runs),
            skips = const offset_of!(Windows, input_skip),
            pixel_step = const offset_of!(Windows, pixel_step),
            output_step = const offset_of!(Windows, output_step),
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            options(nostack),
        );
    }
}
