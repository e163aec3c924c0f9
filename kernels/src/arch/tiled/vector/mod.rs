//! The arithmetic of RISC-V's vector extension. It needs only Zve32x, with vectors of 64 bits or more.
//!
//! Lanes are output channels. Their sums fill a group of four registers, so a loop takes 16 channels
//! at a time with 128-bit vectors, and asks `vsetvli` how many that is on the core that runs it.

/// As `asm!`, with vector instructions. Stable Rust has no target feature for them.
macro_rules! vector_asm {
    ([$($line:expr),* $(,)?], $($operand:tt)*) => {
        core::arch::asm!(
            ".option push", ".option arch, +zve32x", $($line,)* ".option pop",
            $($operand)*
            out("v0") _, out("v1") _, out("v2") _, out("v3") _, out("v4") _, out("v5") _,
            out("v6") _, out("v7") _, out("v8") _, out("v9") _, out("v10") _, out("v11") _,
            out("v12") _, out("v13") _, out("v14") _, out("v15") _, out("v16") _, out("v17") _,
            out("v18") _, out("v19") _, out("v20") _, out("v21") _, out("v22") _, out("v23") _,
            out("v24") _, out("v25") _, out("v26") _, out("v27") _, out("v28") _, out("v29") _,
            out("v30") _, out("v31") _,
            options(nostack),
        )
    };
}

/// Repeats some lines for each of `$groups`, which they call `\sums`.
macro_rules! for_each {
    ($groups:literal: $($line:literal),*) => {
        concat!(".irp sums, ", $groups, "\n", $($line, "\n",)* ".endr\n")
    };
}

/// Scales the words in `$groups` by the multipliers in v0 and the shifts in v4, none of which is
/// positive. It overwrites both. Vectors round ties upward, so a negative product first loses 1.
macro_rules! scale {
    ($groups:literal) => {
        concat!(
            "csrwi vxrm, 0\n",
            for_each!($groups: "vsmul.vv \\sums, \\sums, v0"),
            for_each!($groups: "vand.vv v0, \\sums, v4", "vsra.vi v0, v0, 31", "vadd.vv \\sums, \\sums, v0"),
            "vrsub.vi v4, v4, 0\n",
            for_each!($groups: "vssra.vv \\sums, \\sums, v4"),
        )
    };
}

/// Shifts the words in `$groups` left by those shifts in v4 that are positive. A word that would overflow
/// is first brought down to one that just fits, whose output saturates too. It overwrites v0 and v4.
macro_rules! shift_left {
    ($groups:literal) => {
        concat!(
            "vmax.vx v4, v4, zero\n",
            "vmv.v.i v0, -1\n",
            "vsrl.vi v0, v0, 1\n",
            "vsrl.vv v0, v0, v4\n",
            for_each!($groups: "vmin.vv \\sums, \\sums, v0"),
            "vnot.v v0, v0\n",
            for_each!($groups: "vmax.vv \\sums, \\sums, v0", "vsll.vv \\sums, \\sums, v4"),
        )
    };
}

/// Adds `{zero_point}` to the words in `$groups`, and saturates them to bytes in each group's first register.
macro_rules! narrow {
    ($groups:literal) => {
        concat!(
            "vsetvli zero, zero, e16, m2, ta, ma\n",
            for_each!($groups: "vnclip.wi \\sums, \\sums, 0", "vsadd.vx \\sums, \\sums, {zero_point}"),
            "vsetvli zero, zero, e8, m1, ta, ma\n",
            for_each!($groups: "vnclip.wi \\sums, \\sums, 0"),
        )
    };
}

mod add;
mod depthwise;
mod matrix;

pub(crate) use add::add;
pub(crate) use depthwise::depthwise;
pub(crate) use matrix::{add_dots, finish_row, multiply, stage};

use crate::layer::{Filter, OutputRange};

/// Turns the vector unit on. It is off after a reset, and the usual start-up code leaves it so.
#[inline(always)]
pub(crate) fn start() {
    // SAFETY: this only sets the field VS, to say that the registers are in use.
    unsafe { core::arch::asm!("csrs mstatus, {}", in(reg) 3 << 9, options(nostack)) };
}

/// Copies `len` bytes between buffers that may overlap, eight vectors at a time.
///
/// # Safety
///
/// `from` is readable and `to` is writable for so many bytes.
#[inline(never)]
pub(crate) unsafe fn move_bytes(to: *mut u8, from: *const u8, len: usize) {
    let mut left = len;
    while left != 0 {
        // SAFETY: it copies the first or the last of the bytes that are left. It loads them before it
        // stores any, and starts at the end at which no store reaches a byte that is yet to be loaded.
        unsafe {
            vector_asm!([
                "vsetvli {lanes}, {left}, e8, m8, ta, ma",
                "sub {left}, {left}, {lanes}",
                "bleu {to}, {from}, 2f",
                "mv {at}, {left}",
                "2:",
                "add {from}, {from}, {at}",
                "add {to}, {to}, {at}",
                "vle8.v v0, ({from})",
                "vse8.v v0, ({to})",
            ],
                at = inout(reg) len - left => _,
                left = inout(reg) left,
                from = inout(reg) from => _,
                to = inout(reg) to => _,
                lanes = out(reg) _,
            );
        }
    }
}

/// Whether `shift_left!` is exact for every scale. A word that it has brought down is at least 2^30, and
/// has to give 512 or more.
#[inline(always)]
pub(crate) fn takes(filter: &Filter) -> bool {
    filter.is_regular
        || are_quick(filter.multipliers, filter.shifts)
        || saturate_early(filter.multipliers, filter.shifts)
}

#[inline(never)]
fn saturate_early(multipliers: &[i32], shifts: &[i32]) -> bool {
    let mut scales = multipliers.iter().zip(shifts);
    scales
        .all(|(multiplier, &shift)| shift <= 0 || shift <= 30 && multiplier.unsigned_abs() >= 1024)
}

/// Whether no scale shifts left.
#[inline(never)]
pub(crate) fn are_quick(_: &[i32], mut shifts: &[i32]) -> bool {
    let mut largest = 0;
    while !shifts.is_empty() {
        let lanes: usize;
        // SAFETY: it reads at most the shifts that are left.
        unsafe {
            vector_asm!([
                "vsetvli {lanes}, {lanes}, e32, m8, ta, ma",
                "vle32.v v8, ({shifts})",
                "vmv.s.x v0, {largest}",
                "vredmax.vs v0, v8, v0",
                "vmv.x.s {largest}, v0",
            ],
                lanes = inout(reg) shifts.len() => lanes,
                shifts = in(reg) shifts.as_ptr(),
                largest = inout(reg) largest,
            );
        }
        shifts = shifts.get(lanes..).unwrap_or_default();
    }
    largest == 0
}

/// Applies an activation's limits to values that are only saturated so far.
#[inline(always)]
pub(crate) fn clamp(mut values: &mut [i8], range: OutputRange) {
    while (range.min, range.max) != (i8::MIN, i8::MAX) && !values.is_empty() {
        let lanes: usize;
        // SAFETY: it reads and writes at most the values that are left.
        unsafe {
            vector_asm!([
                "vsetvli {lanes}, {lanes}, e8, m8, ta, ma",
                "vle8.v v0, ({values})",
                "vmax.vx v0, v0, {min}",
                "vmin.vx v0, v0, {max}",
                "vse8.v v0, ({values})",
            ],
                lanes = inout(reg) values.len() => lanes,
                values = in(reg) values.as_mut_ptr(),
                min = in(reg) i32::from(range.min),
                max = in(reg) i32::from(range.max),
            );
        }
        values = values.get_mut(lanes..).unwrap_or_default();
    }
}
