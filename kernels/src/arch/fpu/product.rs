//! The tile on Arm's floating-point unit, at 2.25 instructions a MAC.
//!
//! On a Cortex-M4 a multiply and an add are a cycle faster than either instruction that does both,
//! as long as no result is used by the very next instruction.
//!
//! | Registers | Hold |
//! |---|---|
//! | s0 to s3 | A row of the panel |
//! | s4 to s7 | Its products with one weight |
//! | s8 to s15 | Two weights of each of the four rows |
//! | s16 to s31 | The sums |

use core::arch::asm;

use crate::arguments::float::{Band, Lanes};

/// Sets four sums to one bias.
macro_rules! spread {
    ($bias:literal => $w:literal, $x:literal, $y:literal, $z:literal) => {
        concat!(
            "vmov.f32 s",
            $w,
            ", s",
            $bias,
            "\n",
            "vmov.f32 s",
            $x,
            ", s",
            $bias,
            "\n",
            "vmov.f32 s",
            $y,
            ", s",
            $bias,
            "\n",
            "vmov.f32 s",
            $z,
            ", s",
            $bias,
            "\n",
        )
    };
}

/// Loads or stores the four rows of sums; `{b}` is free for it.
macro_rules! sums {
    ($move:literal) => {
        concat!(
            $move,
            " {out}, {{s16-s19}}\n",
            "add {b}, {out}, {pitch}, lsl #2\n",
            $move,
            " {b}, {{s20-s23}}\n",
            "add {b}, {b}, {pitch}, lsl #2\n",
            $move,
            " {b}, {{s24-s27}}\n",
            "add {b}, {b}, {pitch}, lsl #2\n",
            $move,
            " {b}, {{s28-s31}}\n",
        )
    };
}

/// As [`tile`](crate::driver::float::tile).
///
/// # Safety
///
/// `rows`, each as long as the panel, lie in `data`; `targets`, of four floats each, lie in `out`.
#[inline(always)]
pub unsafe fn tile(
    data: &[f32],
    rows: Band,
    panel: &[Lanes],
    bias: Option<&[f32; 4]>,
    out: &mut [f32],
    targets: Band,
) {
    // SAFETY: it reads the panel, the bias and the two bands, and writes only the band of `out`.
    unsafe {
        asm!(
            "cmp {c}, #0",
            "beq 5f",
            "vldmia {c}, {{s0-s3}}",
            spread!(0 => 16, 17, 18, 19),
            spread!(1 => 20, 21, 22, 23),
            spread!(2 => 24, 25, 26, 27),
            spread!(3 => 28, 29, 30, 31),
            "b 6f",
            "5:",
            sums!("vldmia"),
            "6:",
            "add {b}, {a}, {d}, lsl #2",
            "add {c}, {b}, {d}, lsl #2",
            "add {d}, {c}, {d}, lsl #2",
            "lsrs {len}, {len}, #1",
            "bcc 2f",
            "vldmia {a}!, {{s8}}",
            "vldmia {b}!, {{s10}}",
            "vldmia {c}!, {{s12}}",
            "vldmia {d}!, {{s14}}",
            step!(8, 10, 12, 14),
            "2:",
            "beq 4f",
            "3:",
            "vldmia {a}!, {{s8-s9}}",
            "vldmia {b}!, {{s10-s11}}",
            "vldmia {c}!, {{s12-s13}}",
            "vldmia {d}!, {{s14-s15}}",
            step!(8, 10, 12, 14),
            step!(9, 11, 13, 15),
            "subs {len}, {len}, #1",
            "bne 3b",
            "4:",
            sums!("vstmia"),
            a = inout(reg) data.as_ptr().add(rows.0) => _,
            b = out(reg) _,
            c = inout(reg) bias.map_or(core::ptr::null(), |bias| bias.as_ptr()) => _,
            d = inout(reg) rows.1 => _,
            panel = inout(reg) panel.as_ptr() => _,
            len = inout(reg) panel.len() => _,
            out = in(reg) out.as_mut_ptr().add(targets.0),
            pitch = in(reg) targets.1,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            options(nostack),
        );
    }
}

/// One instruction of 14 cycles, which `libm` does not use on this architecture.
#[inline(always)]
pub fn square_root(value: f32) -> f32 {
    // On a core without `f64`, the compiler gives assembly no operands in float registers.
    let mut bits = value.to_bits();
    // SAFETY: it changes only the two registers that it names.
    unsafe {
        asm!(
            "vmov s15, {bits}",
            "vsqrt.f32 s15, s15",
            "vmov {bits}, s15",
            bits = inout(reg) bits,
            out("s15") _,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    f32::from_bits(bits)
}
