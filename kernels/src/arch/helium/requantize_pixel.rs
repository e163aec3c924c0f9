//! Narrows the sums of a single pixel, whose channels each have a scale of their own.
//!
//! [`narrow`](super::requantize::narrow) prepares eight channels' scales for many pixels, which takes
//! three times as long as one pixel does. Here the scales stream past with the sums.

use crate::layer::Filter;

/// The scales and limits of some channels, in the order of the registers that hold them.
#[repr(C)]
pub(super) struct PixelRequantizer {
    multipliers: *const i32,
    shifts: *const i32,
    count: usize,
    zero_point: i32,
    min: i32,
    max: i32,
}

impl PixelRequantizer {
    /// For `count` of the filter's channels, from `first` on.
    #[inline(always)]
    pub fn new(filter: &Filter, first: usize, count: usize) -> Self {
        Self {
            multipliers: filter.multipliers.as_ptr().wrapping_add(first),
            shifts: filter.shifts.as_ptr().wrapping_add(first),
            count,
            zero_point: filter.output.zero_point.into(),
            min: filter.output.min.into(),
            max: filter.output.max.into(),
        }
    }

    /// # Safety
    ///
    /// The filter lives and has the channels, which are at least one. So many sums are readable, and so
    /// many outputs are writable.
    #[inline(always)]
    pub unsafe fn narrow(&self, sums: *const i32, output: *mut i8) {
        // SAFETY: it has this function's contract.
        unsafe { narrow_channels(sums, output, self) }
    }
}

/// Four channels take 13 cycles if every shift is to the right. The first loop assumes that, and finds
/// out. If it was wrong, the second does all again in 24 cycles, in the way of
/// [`any_scales`](super::requantize::any_scales).
///
/// Registers: q0 the sums, q1 the multipliers, q2 the shifts, q3 ones or what is left of a left shift,
/// q4 and q5 the limits, q6 a spare; r2-r7 the requantizer, then r6 the factor 1 and r7 the largest shift.
#[unsafe(naked)]
unsafe extern "C" fn narrow_channels(
    sums: *const i32,
    output: *mut i8,
    requantizer: &PixelRequantizer,
) {
    assembly!(
        "push {{r0, r1, r4-r7, lr}}",
        "vpush {{d8-d13}}",
        "mov r12, r2",
        "ldm r2, {{r2-r7}}",
        "vdup.32 q4, r6",
        "movs r6, #1",
        "vdup.32 q5, r7",
        "mov r7, #-1",
        "vmov.i32 q3, #1",
        "dlstp.32 lr, r4",
        "1:",
        "vldrw.u32 q0, [r0], #16",
        "vldrw.u32 q1, [r2], #16",
        "vqrdmulh.s32 q0, q0, q1",
        "vldrw.u32 q2, [r3], #16",
        "vqdmlah.s32 q0, q0, r6",
        "vrshl.s32 q0, q0, q2",
        "vmla.s32 q0, q3, r5",
        "vmax.s32 q0, q0, q4",
        "vmin.s32 q0, q0, q5",
        "vstrb.32 q0, [r1], #4",
        "vmaxv.s32 r7, q2",
        "letp lr, 1b",
        "cmp r7, #0",
        "bge 3f",
        "2:",
        "vpop {{d8-d13}}",
        "pop {{r0, r1, r4-r7, pc}}",
        "3:",
        "ldrd r0, r1, [sp, #48]",
        "ldrd r2, r3, [r12]",
        "dlstp.32 lr, r4",
        "4:",
        "vmov.i32 q0, #0",
        "vldrw.u32 q2, [r3], #16",
        "vmax.s32 q3, q2, q0",
        "vldrw.u32 q1, [r2], #16",
        "vmin.s32 q2, q2, q0",
        "vldrw.u32 q0, [r0], #16",
        "vcls.s32 q6, q1",
        "vmin.s32 q6, q6, q3",
        "vshl.s32 q1, q1, q6",
        "vsub.i32 q3, q3, q6",
        "vqshl.s32 q0, q0, q3",
        "vqrdmulh.s32 q0, q0, q1",
        "vand q6, q0, q2",
        "vqdmlah.s32 q0, q6, r6",
        "vrshl.s32 q0, q0, q2",
        "vqadd.s32 q0, q0, r5",
        "vmax.s32 q0, q0, q4",
        "vmin.s32 q0, q0, q5",
        "vstrb.32 q0, [r1], #4",
        "letp lr, 4b",
        "b 2b",
    )
}
