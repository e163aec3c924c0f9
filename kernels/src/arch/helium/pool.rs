//! Pooling, a vector of channels at a time.

use crate::arch::portable;
use crate::layer::{PoolingRun, PoolingRunParts};

/// A [`PoolingRun`] in the order of the registers that hold it.
#[repr(C)]
struct Walk {
    rows: usize,
    columns: usize,
    column_stride: usize,
    /// From the end of a window's row to the start of its next.
    gap: usize,
    step: usize,
    channels: usize,
    output_end: *const i8,
}

type Kernel = unsafe extern "C" fn(*const i8, *mut i8, &Walk, i32);

#[inline(always)]
fn pool(run: &mut PoolingRun, kernel: Kernel, argument: i32) {
    let PoolingRunParts { input, channels, rows, columns, row_stride, column_stride, step, .. } =
        **run;
    let gap = row_stride.wrapping_sub(columns.wrapping_mul(column_stride));
    let output = run.output().as_mut_ptr_range();
    let walk = Walk { rows, columns, column_stride, gap, step, channels, output_end: output.end };
    // SAFETY: the run's input holds every tap of a window for each pixel of the output.
    unsafe { kernel(input.as_ptr(), output.start, &walk, argument) }
}

pub(crate) fn average(run: &mut PoolingRun) {
    let taps = run.rows * run.columns;
    // A row's sum fits 16 bits, and the reciprocal is exact enough for 2896 taps.
    if run.columns > 256 || taps > 2896 {
        return portable::pool::average(run);
    }
    // It errs upward, so that the rounding multiply sends ties away from zero.
    let reciprocal = ((1 << 31) / taps.max(1) + 1).min(i32::MAX as usize);
    pool(run, average_vectors, reciprocal as i32);
}

pub(crate) fn maximum(run: &mut PoolingRun, [min, max]: [i8; 2]) {
    pool(run, maximum_vectors, i32::from(max) << 8 | i32::from(min as u8));
}

pub(crate) fn accumulate(input: &[i8], sums: &mut [i32]) {
    let (mut left, mut input) = (input.len().checked_div(sums.len()).unwrap_or(0), input.as_ptr());
    while left > 0 {
        // So many fit a sum of 16 bits.
        let pixels = left.min(256);
        // SAFETY: the input has so many more pixels, each with an element for every sum.
        unsafe { accumulate_vectors(input, sums.as_mut_ptr(), sums.len(), pixels) };
        (left, input) = (left - pixels, input.wrapping_add(pixels * sums.len()));
    }
}

/// 3 cycles a pixel for eight channels. Registers: q0 the pixel's channels, q1 to q3 their sums;
/// r4 the pixel, r5 the channels left. Fewer than eight go four at a time, predicated.
#[unsafe(naked)]
unsafe extern "C" fn accumulate_vectors(
    input: *const i8,
    sums: *mut i32,
    channels: usize,
    pixels: usize,
) {
    assembly!(
        "push {{r4, r5, lr}}",
        "subs r5, r2, #8",
        "blo 3f",
        "1:",
        "vld20.32 {{q1, q2}}, [r1]",
        "vmov.i32 q3, #0",
        "vld21.32 {{q1, q2}}, [r1]",
        "mov r4, r0",
        "dls lr, r3",
        "2:",
        "vldrb.s16 q0, [r4]",
        "vadd.i16 q3, q3, q0",
        "add r4, r2",
        "le lr, 2b",
        "vmovlb.s16 q0, q3",
        "vadd.i32 q1, q1, q0",
        "vmovlt.s16 q0, q3",
        "vadd.i32 q2, q2, q0",
        "vst20.32 {{q1, q2}}, [r1]",
        "adds r0, #8",
        "vst21.32 {{q1, q2}}, [r1]!",
        "subs r5, #8",
        "bhs 1b",
        "3:",
        "adds r5, #8",
        "beq 6f",
        "4:",
        "vctp.32 r5",
        "vpst",
        "vldrwt.u32 q1, [r1]",
        "mov r4, r0",
        "dls lr, r3",
        "5:",
        "vpst",
        "vldrbt.s32 q0, [r4]",
        "vadd.i32 q1, q1, q0",
        "add r4, r2",
        "le lr, 5b",
        "vpst",
        "vstrwt.32 q1, [r1], #16",
        "adds r0, #4",
        "subs r5, #4",
        "bgt 4b",
        "6:",
        "pop {{r4, r5, pc}}",
    )
}

/// For each vector of channels, each pixel, each row and each tap. A partial vector is predicated.
///
/// Registers: r4-r10 the walk, r0 and r1 the pixel's input and output, r2 the tap, r11 the rows
/// left, r12 the channels left; the stack holds the vector's first input and output.
macro_rules! walk {
    ($bits:literal, $lanes:literal, $pixel:expr, $row:expr, $tap:expr, $after_row:expr, $store:expr) => {
        lines!(
            "push {{r0, r1, r4-r11, lr}}",
            "ldm r2, {{r4-r10}}",
            "mov r12, r9",
            "1:",
            concat!("vctp.", $bits, " r12"),
            "2:",
            $pixel,
            "mov r2, r0",
            "mov r11, r4",
            "3:",
            $row,
            "dls lr, r5",
            "4:",
            "vpst",
            $tap,
            "add r2, r6",
            "le lr, 4b",
            $after_row,
            "add r2, r7",
            "subs r11, #1",
            "bne 3b",
            $store,
            "add r0, r8",
            "add r1, r9",
            "cmp r1, r10",
            "blo 2b",
            "ldrd r0, r1, [sp]",
            concat!("adds r0, #", $lanes),
            concat!("adds r1, #", $lanes),
            "strd r0, r1, [sp]",
            concat!("subs r12, #", $lanes),
            "bgt 1b",
            "pop {{r0, r1, r4-r11, pc}}",
        )
    };
}

/// 4 cycles a tap for eight channels. Registers: q0 the tap, q1 a row's sum, q2 and q3 the even
/// and odd channels' sums.
#[unsafe(naked)]
unsafe extern "C" fn average_vectors(
    input: *const i8,
    output: *mut i8,
    walk: &Walk,
    reciprocal: i32,
) {
    assembly!(walk!(
        16,
        8,
        lines!("vmov.i32 q2, #0", "vmov.i32 q3, #0"),
        "vmov.i32 q1, #0",
        lines!("vldrbt.s16 q0, [r2]", "vadd.i16 q1, q1, q0"),
        lines!(
            "vmovlb.s16 q0, q1",
            "vadd.i32 q2, q2, q0",
            "vmovlt.s16 q0, q1",
            "vadd.i32 q3, q3, q0"
        ),
        lines!(
            "vqrdmulh.s32 q2, q2, r3",
            "vqrdmulh.s32 q3, q3, r3",
            "vmovnt.i32 q2, q3",
            "vpst",
            "vstrbt.16 q2, [r1]"
        )
    ))
}

/// 4 cycles a tap for 16 channels. The low two bytes of `limits` are the lower and the upper.
/// Registers: q0 the tap, q1 the largest, q2 and q3 the limits.
#[unsafe(naked)]
unsafe extern "C" fn maximum_vectors(input: *const i8, output: *mut i8, walk: &Walk, limits: i32) {
    assembly!(
        "vdup.8 q2, r3",
        "lsrs r3, #8",
        "vdup.8 q3, r3",
        walk!(
            8,
            16,
            "vmov q1, q2",
            "",
            lines!("vldrbt.u8 q0, [r2]", "vmax.s8 q1, q1, q0"),
            "",
            lines!("vmin.s8 q1, q1, q3", "vpst", "vstrbt.8 q1, [r1]")
        )
    )
}
