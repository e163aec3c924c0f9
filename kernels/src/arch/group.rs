//! Arithmetic on eight floats in memory, in eleven instructions on a Cortex-M FPU.
//!
//! LLVM picks registers that do not follow each other, and so takes 32: it forms no `vldm`.

/// The floats that are worked on together.
pub(crate) type Group = [f32; 8];

/// An operation that the FPU has an instruction for.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
}

/// Sets `out` to `a` with `b`, where `None` is `out` itself; false if this build has no such code.
#[cfg(all(arm_dsp, target_abi = "eabihf"))]
#[inline(always)]
pub(crate) fn apply(operation: Arithmetic, [a, b]: [Option<&Group>; 2], out: &mut Group) -> bool {
    let out = core::ptr::from_mut(out);
    let a = a.map_or(out.cast_const(), core::ptr::from_ref);
    let b = b.map_or(out.cast_const(), core::ptr::from_ref);
    macro_rules! with {
        ($instruction:literal) => {
            // SAFETY: each pointer comes from a reference to eight floats, `out` from a mutable one,
            // and the code touches those and the declared registers only.
            unsafe {
                core::arch::asm!(
                    "vldmia {a}, {{s0-s7}}",
                    "vldmia {b}, {{s8-s15}}",
                    concat!($instruction, " s0, s0, s8"),
                    concat!($instruction, " s1, s1, s9"),
                    concat!($instruction, " s2, s2, s10"),
                    concat!($instruction, " s3, s3, s11"),
                    concat!($instruction, " s4, s4, s12"),
                    concat!($instruction, " s5, s5, s13"),
                    concat!($instruction, " s6, s6, s14"),
                    concat!($instruction, " s7, s7, s15"),
                    "vstmia {out}, {{s0-s7}}",
                    a = in(reg) a, b = in(reg) b, out = in(reg) out,
                    out("d0") _, out("d1") _, out("d2") _, out("d3") _,
                    out("d4") _, out("d5") _, out("d6") _, out("d7") _,
                    options(nostack, preserves_flags),
                )
            }
        };
    }
    match operation {
        Arithmetic::Add => with!("vadd.f32"),
        Arithmetic::Sub => with!("vsub.f32"),
        Arithmetic::Mul => with!("vmul.f32"),
    }
    true
}

/// Elsewhere the compiler's own code is as good.
#[cfg(not(all(arm_dsp, target_abi = "eabihf")))]
#[inline(always)]
pub(crate) fn apply(_: Arithmetic, _: [Option<&Group>; 2], _: &mut Group) -> bool {
    false
}
