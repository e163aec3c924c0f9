//! Loops over groups of eight floats, for a Cortex-M with an FPU.
//!
//! LLVM picks registers that do not follow each other, so it forms no `vldm` and takes an
//! instruction for each load and store. Each function here gives `None` in other builds, where the
//! caller's own loop is as good, and that loop gives the same bits.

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

/// An operand of [`apply`] or [`select`].
#[derive(Clone, Copy)]
#[cfg_attr(not(arm_fpu), expect(dead_code, reason = "only the FPU's loops read it"))]
pub(crate) enum Side<'a> {
    Run(&'a [f32]),
    Repeat(f32),
    Output,
}

#[cfg(arm_fpu)]
pub(crate) use fpu::{apply, extremes, select, sum};
#[cfg(not(arm_fpu))]
pub(crate) use none::{apply, extremes, select, sum};

#[cfg(not(arm_fpu))]
mod none {
    use super::{Arithmetic, Group, Side};

    #[inline(always)]
    pub fn apply(_: Arithmetic, _: [Side<'_>; 2], _: &mut [Group]) -> Option<()> {
        None
    }

    #[inline(always)]
    pub fn select(_: &[u8], _: [Side<'_>; 2], _: &mut [Group]) -> Option<()> {
        None
    }

    #[inline(always)]
    pub fn sum(_: f32, _: &[Group]) -> Option<f32> {
        None
    }

    #[inline(always)]
    pub fn extremes<const MAX: bool>(
        _: &[f32],
        _: (usize, isize, usize),
        _: usize,
        _: &mut Group,
        _: &mut [usize; 8],
    ) -> Option<()> {
        None
    }
}

#[cfg(arm_fpu)]
mod fpu {
    use core::arch::asm;

    use super::{Arithmetic, Group, Side};
    use crate::arguments::rows::Table;

    /// Where each side's groups lie, if it has as many as `out`. A repeated value lies nowhere.
    #[inline(always)]
    fn pointers(sides: [Side<'_>; 2], len: usize, out: *mut Group) -> Option<[*const f32; 2]> {
        let pointer = |side| match side {
            Side::Run(run) => run.as_chunks::<8>().0.get(..len).map(|run| run.as_ptr().cast()),
            Side::Repeat(_) => Some(core::ptr::null()),
            Side::Output => Some(out.cast_const().cast()),
        };
        Some([pointer(sides[0])?, pointer(sides[1])?])
    }

    /// Sets `out` to `a` with `b`, in 13 instructions a group, or 12 if one side repeats.
    #[inline(always)]
    pub fn apply(operation: Arithmetic, sides: [Side<'_>; 2], out: &mut [Group]) -> Option<()> {
        // For Helium the compiler vectorizes the caller's loop, which is better still.
        if cfg!(all(arm_helium, not(no_vector_floats))) {
            return None;
        }
        let (count, out) = (out.len(), out.as_mut_ptr());
        let [a, b] = pointers(sides, count, out)?;
        if count == 0 {
            return Some(());
        }
        // `\i` is 0 to 7 and `\j` 8 to 15. The group of the first pointer is overwritten.
        macro_rules! with {
            ($name:literal, $operands:literal, [$($before:literal)?], [$($load:literal)?], $first:expr, $($rest:tt)*) => {
                // SAFETY: `out` and each pointer that is loaded cover `count` groups, and `count`
                // is not zero. A group of the output is read before it is written.
                unsafe {
                    asm!(
                        ".macro lane i, j",
                        concat!($name, " s\\i, ", $operands),
                        ".endm",
                        $($before,)?
                        "2: vldmia {first}!, {{s0-s7}}",
                        $($load,)?
                        "lane 0, 8; lane 1, 9; lane 2, 10; lane 3, 11",
                        "lane 4, 12; lane 5, 13; lane 6, 14; lane 7, 15",
                        "vstmia {out}!, {{s0-s7}}",
                        "subs {count}, #1",
                        "bne 2b",
                        ".purgem lane",
                        first = inout(reg) $first => _,
                        out = inout(reg) out => _,
                        count = inout(reg) count => _,
                        $($rest)*
                        out("d0") _, out("d1") _, out("d2") _, out("d3") _,
                        out("d4") _, out("d5") _, out("d6") _, out("d7") _,
                        options(nostack),
                    )
                }
            };
        }
        macro_rules! by_sides {
            ($name:literal) => {
                match sides {
                    [Side::Repeat(_), Side::Repeat(_)] => return None,
                    [_, Side::Repeat(value)] => with!(
                        $name, "s\\i, s8", ["vmov s8, {value}"], [], a, value = in(reg) value,
                    ),
                    [Side::Repeat(value), _] => with!(
                        $name, "s8, s\\i", ["vmov s8, {value}"], [], b, value = in(reg) value,
                    ),
                    _ => with!(
                        $name, "s\\i, s\\j", [], ["vldmia {second}!, {{s8-s15}}"], a,
                        second = inout(reg) b => _,
                    ),
                }
            };
        }
        match operation {
            Arithmetic::Add => by_sides!("vadd.f32"),
            Arithmetic::Sub => by_sides!("vsub.f32"),
            Arithmetic::Mul => by_sides!("vmul.f32"),
        }
        Some(())
    }

    /// Sets `out` to `a` where `mask` is not zero and elsewhere to `b`, in 30 instructions a group.
    /// It changes no bit, so the floats may stand for any four bytes.
    #[inline(always)]
    pub fn select(mask: &[u8], sides: [Side<'_>; 2], out: &mut [Group]) -> Option<()> {
        let (count, out) = (out.len(), out.as_mut_ptr());
        let ([a, b], mask) = (pointers(sides, count, out)?, mask.as_chunks::<8>().0.get(..count)?);
        if count == 0 {
            return Some(());
        }
        // A lane of the first pointer's group gives way to `$other` on `$condition`.
        macro_rules! with {
            ($condition:literal, $other:literal, [$($before:literal)?], [$($load:literal)?], $first:expr, $($rest:tt)*) => {
                // SAFETY: as in `apply`, and `mask` has eight bytes for each group. `ldr` needs no
                // alignment on these cores.
                unsafe {
                    asm!(
                        ".macro lane i, j",
                        "tst {flags}, #0xff << (8 * (\\i & 3))",
                        concat!("it ", $condition),
                        concat!("vmov", $condition, ".f32 s\\i, ", $other),
                        ".endm",
                        $($before,)?
                        "2: vldmia {first}!, {{s0-s7}}",
                        $($load,)?
                        "ldr {flags}, [{mask}], #4",
                        "lane 0, 8; lane 1, 9; lane 2, 10; lane 3, 11",
                        "ldr {flags}, [{mask}], #4",
                        "lane 4, 12; lane 5, 13; lane 6, 14; lane 7, 15",
                        "vstmia {out}!, {{s0-s7}}",
                        "subs {count}, #1",
                        "bne 2b",
                        ".purgem lane",
                        first = inout(reg) $first => _,
                        mask = inout(reg) mask.as_ptr() => _,
                        out = inout(reg) out => _,
                        count = inout(reg) count => _,
                        flags = out(reg) _,
                        $($rest)*
                        out("d0") _, out("d1") _, out("d2") _, out("d3") _,
                        out("d4") _, out("d5") _, out("d6") _, out("d7") _,
                        options(nostack),
                    )
                }
            };
        }
        match sides {
            [Side::Repeat(_), Side::Repeat(_)] => return None,
            [_, Side::Repeat(value)] => {
                with!("eq", "s8", ["vmov s8, {value}"], [], a, value = in(reg) value,);
            }
            [Side::Repeat(value), _] => {
                with!("ne", "s8", ["vmov s8, {value}"], [], b, value = in(reg) value,);
            }
            _ => with!(
                "eq", "s\\j", [], ["vldmia {second}!, {{s8-s15}}"], a, second = inout(reg) b => _,
            ),
        }
        Some(())
    }

    /// `sum` plus each group, added as a tree, in 11 instructions a group.
    #[inline(always)]
    pub fn sum(mut sum: f32, groups: &[Group]) -> Option<f32> {
        if !groups.is_empty() {
            // SAFETY: the loop reads the groups of the slice, of which there is at least one.
            unsafe {
                asm!(
                    "vmov s8, {sum}",
                    "2: vldmia {at}!, {{s0-s7}}",
                    "vadd.f32 s0, s0, s4",
                    "vadd.f32 s1, s1, s5",
                    "vadd.f32 s2, s2, s6",
                    "vadd.f32 s3, s3, s7",
                    "vadd.f32 s0, s0, s2",
                    "vadd.f32 s1, s1, s3",
                    "vadd.f32 s0, s0, s1",
                    "vadd.f32 s8, s8, s0",
                    "subs {count}, #1",
                    "bne 2b",
                    "vmov {sum}, s8",
                    at = inout(reg) groups.as_ptr() => _,
                    count = inout(reg) groups.len() => _,
                    sum = inout(reg) sum,
                    out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _,
                    options(nostack, readonly),
                );
            }
        }
        Some(sum)
    }

    /// Offers each lane of `best` its element of `rows` groups of `data`, `stride` apart and
    /// numbered from `first`. Where one is greater (or less, unless `MAX`) or the first NaN, it
    /// stays, and `places` gets its number. An element that does not costs three instructions.
    #[inline(always)]
    pub fn extremes<const MAX: bool>(
        data: &[f32],
        (start, stride, rows): (usize, isize, usize),
        first: usize,
        best: &mut Group,
        places: &mut [usize; 8],
    ) -> Option<()> {
        if !(Table { start, stride, count: rows, len: 8 }).fits(data.len()) {
            return None;
        }
        // SAFETY: the first and the last group lie in `data`, and so do those between. There is at
        // least one, and the stores go to the two arrays of eight words.
        unsafe {
            asm!(
                // "Higher" also holds if either side is NaN.
                ".macro offer i, j",
                ".if {max}; vcmp.f32 s\\i, s\\j; .else; vcmp.f32 s\\j, s\\i; .endif",
                "vmrs APSR_nzcv, fpscr",
                "bhi 3\\i\\()f",
                "4\\i:",
                ".endm",
                ".macro take i, j",
                "3\\i: vcmp.f32 s\\j, s\\j",
                "vmrs APSR_nzcv, fpscr",
                "bvs 4\\i\\()b",
                "vmov.f32 s\\j, s\\i",
                "str {row}, [{places}, #4 * \\i]",
                "b 4\\i\\()b",
                ".endm",
                "vldmia {best}, {{s8-s15}}",
                "2: vldmia {at}, {{s0-s7}}",
                "add {at}, {step}",
                "offer 0, 8; offer 1, 9; offer 2, 10; offer 3, 11",
                "offer 4, 12; offer 5, 13; offer 6, 14; offer 7, 15",
                "adds {row}, #1",
                "cmp {row}, {end}",
                "bne 2b",
                "b 5f",
                "take 0, 8; take 1, 9; take 2, 10; take 3, 11",
                "take 4, 12; take 5, 13; take 6, 14; take 7, 15",
                "5: vstmia {best}, {{s8-s15}}",
                ".purgem offer",
                ".purgem take",
                max = const MAX as u8,
                at = inout(reg) data.as_ptr().wrapping_add(start) => _,
                step = in(reg) stride.wrapping_mul(4),
                row = inout(reg) first => _,
                end = in(reg) first.wrapping_add(rows),
                best = in(reg) best.as_mut_ptr(),
                places = in(reg) places.as_mut_ptr(),
                out("d0") _, out("d1") _, out("d2") _, out("d3") _,
                out("d4") _, out("d5") _, out("d6") _, out("d7") _,
                options(nostack),
            );
        }
        Some(())
    }
}
