//! The inner loops of the elementwise int8 kernels. Each stops at the end of its shortest slice,
//! and predicates its last vector.

use super::copy::{Rows, copy, copy_rows};
pub(crate) use super::pool::{average, maximum};
use crate::arch::lanes;
use crate::quantized::{Extremum, Multiply, OutputRange, Quantization};

/// Repeats `$body` for r2 elements of `$bits` bits, then returns.
macro_rules! each {
    ($bits:literal, $($body:expr),+ $(,)?) => {
        lines!(
            "mov r12, lr",
            concat!("wlstp.", $bits, " lr, r2, 2f"),
            "1:",
            $($body),+,
            "letp lr, 1b",
            "2:",
            "bx r12",
        )
    };
}

pub(crate) fn multiply(product: &Multiply, left: &[i8], right: &[i8], output: &mut [i8]) {
    let scale = product.requantization;
    // Two 16-bit lanes share a 32-bit one, so the vector loop takes an even count.
    let length = output.len().min(left.len()).min(right.len());
    let even = if scale.shift < 0 { length & !1 } else { 0 };
    let constants = [
        product.left_zero_point.into(),
        product.right_zero_point.into(),
        scale.multiplier,
        scale.shift,
        product.output_zero_point.into(),
        1,
    ];
    // SAFETY: all three slices hold `even` elements.
    unsafe {
        multiply_vectors(left.as_ptr(), right.as_ptr(), even, output.as_mut_ptr(), &constants)
    };
    if even < length {
        lanes::multiply(product, &left[even..], &right[even..], &mut output[even..]);
    }
}

/// 23 cycles for eight elements. Registers: q0 and q1 the operands, q2 and q3 the even and odd
/// products, r4-r9 the constants.
#[unsafe(naked)]
unsafe extern "C" fn multiply_vectors(
    left: *const i8,
    right: *const i8,
    count: usize,
    output: *mut i8,
    constants: &[i32; 6],
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4-r9, lr}}",
        "ldm r12, {{r4-r9}}",
        "wlstp.16 lr, r2, 2f",
        "1:",
        "vldrb.s16 q0, [r0], #8",
        "vsub.i16 q0, q0, r4",
        "vldrb.s16 q1, [r1], #8",
        "vsub.i16 q1, q1, r5",
        "vmullb.s16 q2, q0, q1",
        "vmullt.s16 q3, q0, q1",
        "vqrdmulh.s32 q2, q2, r6",
        "vqdmlah.s32 q2, q2, r9",
        "vrshl.s32 q2, r7",
        "vqrdmulh.s32 q3, q3, r6",
        "vqmovnb.s32 q2, q2",
        "vqdmlah.s32 q3, q3, r9",
        "vrshl.s32 q3, r7",
        "vqmovnt.s32 q2, q3",
        "vqadd.s16 q2, q2, r8",
        "vqmovnb.s16 q2, q2",
        "vstrb.16 q2, [r3], #8",
        "letp lr, 1b",
        "2:",
        "pop {{r4-r9, pc}}",
    )
}

/// `right` is as long as `output`, or one value for all of it.
pub(crate) fn extremum(kind: Extremum, left: &[i8], right: &[i8], output: &mut [i8]) {
    let (count, left, output) = (output.len().min(left.len()), left.as_ptr(), output.as_mut_ptr());
    // SAFETY: every slice that is walked holds the count that is passed.
    unsafe {
        match (kind, right) {
            (Extremum::Minimum, &[limit]) => {
                clamp(left, output, count, i32::from(limit) << 8 | 0x80)
            }
            (Extremum::Maximum, &[limit]) => {
                clamp(left, output, count, 0x7f00 | i32::from(limit as u8))
            }
            (Extremum::Minimum, _) => smaller(left, output, count.min(right.len()), right.as_ptr()),
            (Extremum::Maximum, _) => larger(left, output, count.min(right.len()), right.as_ptr()),
        }
    }
}

/// Holds `values` to the limits of `range`.
pub(super) fn clamp_in_place(values: &mut [i8], range: OutputRange) {
    let (start, limits) =
        (values.as_mut_ptr(), i32::from(range.max) << 8 | i32::from(range.min as u8));
    // SAFETY: it reads and writes the slice's own elements.
    unsafe { clamp(start, start, values.len(), limits) }
}

/// 6 cycles for 16 elements. The low two bytes of `limits`, in q1 and q2, are the lower and upper.
#[unsafe(naked)]
unsafe extern "C" fn clamp(input: *const i8, output: *mut i8, count: usize, limits: i32) {
    assembly!(
        "vdup.8 q1, r3",
        "lsrs r3, #8",
        "vdup.8 q2, r3",
        each!(
            8,
            "vldrb.u8 q0, [r0], #16",
            "vmax.s8 q0, q0, q1",
            "vmin.s8 q0, q0, q2",
            "vstrb.8 q0, [r1], #16"
        )
    )
}

macro_rules! extremum {
    ($name:ident, $operation:literal) => {
        /// 6 cycles for 16 elements. Registers: q0 and q1.
        #[unsafe(naked)]
        unsafe extern "C" fn $name(
            left: *const i8,
            output: *mut i8,
            count: usize,
            right: *const i8,
        ) {
            assembly!(each!(
                8,
                "vldrb.u8 q0, [r0], #16",
                "vldrb.u8 q1, [r3], #16",
                concat!($operation, " q0, q0, q1"),
                "vstrb.8 q0, [r1], #16",
            ))
        }
    };
}

extremum!(smaller, "vmin.s8");
extremum!(larger, "vmax.s8");

pub(crate) fn look_up(table: &[i8; 256], input: &[i8], output: &mut [i8]) {
    // SAFETY: both slices hold the count, and any byte indexes the table.
    unsafe {
        look_up_vectors(input.as_ptr(), output.as_mut_ptr(), input.len().min(output.len()), table)
    }
}

/// 13 cycles for 16 elements. Registers: q0 the indices, q1 the entries, q2 the sign bits.
#[unsafe(naked)]
unsafe extern "C" fn look_up_vectors(
    input: *const i8,
    output: *mut i8,
    count: usize,
    table: &[i8; 256],
) {
    assembly!(
        "vmov.i8 q2, #0x80",
        each!(
            8,
            "vldrb.u8 q0, [r0], #16",
            "veor q0, q0, q2",
            "vldrb.u8 q1, [r3, q0]",
            "vstrb.8 q1, [r1], #16"
        )
    )
}

/// Whether flushing subnormal numbers to zero, as the vector unit does, changes no result.
fn is_moderate(scale: f32) -> bool {
    (1e-30..1e30).contains(&scale)
}

pub(crate) fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
    if !is_moderate(inverse_scale) {
        return lanes::quantize(to, inverse_scale, input, output);
    }
    let constants = [to.min, to.max, to.zero_point, inverse_scale.to_bits() as i32];
    let count = input.len().min(output.len());
    // SAFETY: both slices hold `count` elements.
    unsafe { quantize_vectors(input.as_ptr(), output.as_mut_ptr(), count, &constants) }
}

/// 11 cycles for four elements. Registers: q0, q1 and q2 the limits, q3 the zero point.
#[unsafe(naked)]
unsafe extern "C" fn quantize_vectors(
    input: *const f32,
    output: *mut i8,
    count: usize,
    constants: &[i32; 4],
) {
    assembly!(
        "ldr r12, [r3]",
        "vdup.32 q1, r12",
        "ldr r12, [r3, #4]",
        "vdup.32 q2, r12",
        "ldrd r12, r3, [r3, #8]",
        "vdup.32 q3, r12",
        each!(
            32,
            "vldrw.u32 q0, [r0], #16",
            "vmul.f32 q0, q0, r3",
            "vcvtn.s32.f32 q0, q0",
            "vqadd.s32 q0, q0, q3",
            "vmax.s32 q0, q0, q1",
            "vmin.s32 q0, q0, q2",
            "vstrb.32 q0, [r1], #4",
        )
    )
}

pub(crate) fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
    if !is_moderate(scale) {
        return lanes::dequantize(scale, zero_point, input, output);
    }
    let (count, constants) = (input.len().min(output.len()), [zero_point, scale.to_bits() as i32]);
    // SAFETY: both slices hold `count` elements.
    unsafe { dequantize_vectors(input.as_ptr(), output.as_mut_ptr(), count, &constants) }
}

/// 7 cycles for four elements. Registers: q0, and q1 the zero point.
#[unsafe(naked)]
unsafe extern "C" fn dequantize_vectors(
    input: *const i8,
    output: *mut f32,
    count: usize,
    constants: &[i32; 2],
) {
    assembly!(
        "ldrd r12, r3, [r3]",
        "vdup.32 q1, r12",
        each!(
            32,
            "vldrb.s32 q0, [r0], #4",
            "vsub.i32 q0, q0, q1",
            "vcvt.f32.s32 q0, q0",
            "vmul.f32 q0, q0, r3",
            "vstrw.32 q0, [r1], #16",
        )
    )
}

/// Fills `output` with every `stride`th element of `input`.
pub(crate) fn gather(input: &[i8], stride: usize, output: &mut [i8]) {
    let last = output.len().saturating_sub(1).saturating_mul(stride);
    // SAFETY: the last element that is read lies in `input`, and eight strides fit 16 bits.
    unsafe {
        match stride {
            _ if last >= input.len() => lanes::gather(input, stride, output),
            1 => copy(input.as_ptr(), output.as_mut_ptr(), output.len()),
            ..8192 => gather_vectors(input.as_ptr(), output.as_mut_ptr(), output.len(), stride),
            _ => lanes::gather(input, stride, output),
        }
    }
}

/// 6 cycles for eight elements. Registers: q0, and q1 the offsets.
#[unsafe(naked)]
unsafe extern "C" fn gather_vectors(
    input: *const i8,
    output: *mut i8,
    count: usize,
    stride: usize,
) {
    assembly!(
        "mov r12, #0",
        "vidup.u16 q1, r12, #1",
        "vmul.i16 q1, q1, r3",
        each!(16, "vldrb.u16 q0, [r0, q1]", "add r0, r0, r3, lsl #3", "vstrb.16 q0, [r1], #8")
    )
}

/// Copies each `length` elements of `input` to `output`, where they begin `step` apart.
pub(crate) fn spread(input: &[i8], length: usize, step: usize, output: &mut [i8]) {
    let Some(count @ 1..) = input.len().checked_div(length) else { return };
    if (count - 1).saturating_mul(step).saturating_add(length) <= output.len() {
        let (from_stride, to_stride, planes) = (length, step, 1);
        let rows =
            Rows { from_stride, to_stride, count, length, planes, from_pitch: 0, to_pitch: 0 };
        // SAFETY: the last piece lies in both slices.
        unsafe { copy_rows(input.as_ptr(), output.as_mut_ptr(), &rows) }
    }
}
