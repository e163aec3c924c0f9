//! The inner loops of the elementwise int8 kernels. Each stops at the end of its shortest slice,
//! and predicates its last vector.

use super::copy::{Rows, copy, copy_rows};
use crate::arch::portable::elementwise as portable;
use crate::arguments::broadcast;
use crate::arguments::strided::Axis;
use crate::layer::{Extremum, Multiply, OutputRange, Quantization, Source};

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

/// Whether none of `values` is further from zero than `limit`.
#[inline(always)]
pub(crate) fn are_within(values: &[i32], limit: i32) -> bool {
    // SAFETY: the slice holds the count.
    unsafe { largest_magnitude(0, values.as_ptr(), values.len()) <= limit as u32 }
}

/// 2 cycles for four values. Registers: q0.
#[unsafe(naked)]
unsafe extern "C" fn largest_magnitude(least: u32, values: *const i32, count: usize) -> u32 {
    assembly!(each!(32, "vldrw.u32 q0, [r1], #16", "vmaxav.s32 r0, q0"))
}

pub(crate) fn multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]) {
    let scale = product.requantization;
    let constants = [
        product.left_zero_point.into(),
        product.right_zero_point.into(),
        scale.multiplier,
        scale.shift,
        1,
        128,
        i32::from(product.output_zero_point) << 8,
    ];
    broadcast::for_each(left, right, output, &|left, right, output, count| {
        // Two 16-bit lanes share a 32-bit one, so the vector loop takes an even count.
        let even = if scale.shift < 0 { count & !1 } else { 0 };
        // SAFETY: each pointer leads to `count` elements, and each is read before it is written.
        unsafe {
            multiply_vectors(left, right, output, even, &constants);
            for at in even..count {
                *output.add(at) = product.apply(*left.add(at), *right.add(at));
            }
        }
    });
}

/// Multiplies one vector, and narrows the products of the vector before. The zero point is added
/// by a multiplication, to keep it off the busier integer pipe.
macro_rules! product {
    ($multiply:ident, $narrow:ident) => {
        lines!(
            $narrow!("vqrdmulh.s32 q2, q5, r6"),
            $multiply!("vldrb.s16 q0, [r0], #8"),
            $narrow!("vqrdmulh.s32 q3, q6, r6"),
            $multiply!("vsub.i16 q0, q0, r4"),
            $narrow!("vqdmlah.s32 q2, q2, r8"),
            $narrow!("vrshl.s32 q2, r7"),
            $narrow!("vqdmlah.s32 q3, q3, r8"),
            $narrow!("vrshl.s32 q3, r7"),
            $multiply!("vldrb.s16 q1, [r1], #8"),
            $multiply!("vsub.i16 q1, q1, r5"),
            $multiply!("vmullb.s16 q5, q0, q1"),
            $narrow!("vqmovnb.s32 q2, q2"),
            $multiply!("vmullt.s16 q6, q0, q1"),
            $narrow!("vqmovnt.s32 q2, q3"),
            $narrow!("vqdmlah.s16 q2, q4, r9"),
            $narrow!("vqmovnb.s16 q2, q2"),
            $narrow!("vstrb.16 q2, [r2], #8"),
        )
    };
}

/// 17 cycles for eight elements. Registers: q0 and q1 the operands, q5 and q6 their even and odd
/// products, q2 and q3 those being narrowed, r4-r9 and q4 the constants.
#[unsafe(naked)]
unsafe extern "C" fn multiply_vectors(
    left: *const i8,
    right: *const i8,
    output: *mut i8,
    count: usize,
    constants: &[i32; 7],
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4-r9, lr}}",
        "vpush {{d8-d13}}",
        "ldm r12, {{r4-r9, r12}}",
        "vdup.16 q4, r12",
        "lsrs lr, r3, #3",
        pipelined!(product, 16, "and r12, r3, #7"),
        "vpop {{d8-d13}}",
        "pop {{r4-r9, pc}}",
    )
}

/// `right` may be one value for all.
pub(crate) fn extremum(kind: Extremum, left: Source, right: Source, output: &mut [i8]) {
    let (len, output) = (output.len(), output.as_mut_ptr());
    let (count, both) = (left.len(len).min(len), left.len(len).min(right.len(len)).min(len));
    let left = left.start(output);
    // SAFETY: all that is walked holds the count that is passed, and each element is read before it is written.
    unsafe {
        match (kind, right) {
            (Extremum::Minimum, Source::Slice(&[limit])) => {
                clamp(left, output, count, i32::from(limit) << 8 | 0x80)
            }
            (Extremum::Maximum, Source::Slice(&[limit])) => {
                clamp(left, output, count, 0x7f00 | i32::from(limit as u8))
            }
            (Extremum::Minimum, _) => smaller(left, output, both, right.start(output)),
            (Extremum::Maximum, _) => larger(left, output, both, right.start(output)),
        }
    }
}

/// Holds `values` to the limits of `range`.
pub(crate) fn clamp_in_place(values: &mut [i8], range: OutputRange) {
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

pub(crate) fn look_up(table: &[i8; 256], input: Source, output: &mut [i8]) {
    let (count, output) = (input.len(output.len()).min(output.len()), output.as_mut_ptr());
    // SAFETY: both hold the count, each element is read before it is written, and any byte indexes
    // the table.
    unsafe { look_up_vectors(input.start(output), output, count, table) }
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

pub(crate) fn look_up_by_channel(tables: &[[i8; 256]], input: Source, output: &mut [i8]) {
    let (count, output) = (input.len(output.len()).min(output.len()), output.as_mut_ptr());
    if !tables.is_empty() {
        // SAFETY: both hold the count, and each element is read before it is written. A channel is below the
        // number of tables, and any byte indexes its own.
        unsafe {
            channel_vectors(
                input.start(output),
                output,
                count,
                tables.as_ptr(),
                tables.len().min(256),
            )
        }
    }
}

/// 12 cycles for eight elements. Registers: q0 the indices, q1 the channels and then the entries, r4 the next
/// channel and r5 their number.
#[unsafe(naked)]
unsafe extern "C" fn channel_vectors(
    input: *const i8,
    output: *mut i8,
    count: usize,
    tables: *const [i8; 256],
    channels: usize,
) {
    assembly!(
        "push {{r4, r5, lr}}",
        "ldr r5, [sp, #12]",
        "movs r4, #0",
        "wlstp.16 lr, r2, 2f",
        "1:",
        "viwdup.u16 q1, r4, r5, #1",
        "vldrb.u16 q0, [r0], #8",
        "vsli.16 q0, q1, #8",
        "vldrb.u16 q1, [r3, q0]",
        "vstrb.16 q1, [r1], #8",
        "letp lr, 1b",
        "2:",
        "pop {{r4, r5, pc}}",
    )
}

pub(crate) fn quantize_by_division(scale: f32, zero_point: i8, input: &[f32], output: &mut [i8]) {
    // Within these, no remainder that matters is subnormal, and no correction overflows.
    if cfg!(no_vector_floats) || !(1e-18..1e18).contains(&scale) {
        return portable::quantize_by_division(scale, zero_point, input, output);
    }
    let bits = |value: f32| value.to_bits() as i32;
    let constants = [bits(1.0 / scale), bits(-scale), zero_point.into(), bits(1e19)];
    let count = input.len().min(output.len());
    // SAFETY: both slices hold `count` elements.
    unsafe { quotient_vectors(input.as_ptr(), output.as_mut_ptr(), count, &constants) }
}

/// Vectors cannot divide. But a product with the rounded inverse, corrected once by its exact remainder, is the
/// rounded quotient (Brisebarre, Muller and Raina, 2004). The remainder is held to bounds, since it is infinite or NaN
/// where the product is infinite.
///
/// 22 cycles for four elements. Registers: q0 the input and then the remainder, q1 the quotient, q2 and q3 the bounds.
#[unsafe(naked)]
unsafe extern "C" fn quotient_vectors(
    input: *const f32,
    output: *mut i8,
    count: usize,
    constants: &[i32; 4],
) {
    assembly!(
        "push {{r4, r5, lr}}",
        "ldm r3, {{r3-r5, r12}}",
        "vdup.32 q2, r12",
        "vneg.f32 q3, q2",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrw.u32 q0, [r0], #16",
        "vmul.f32 q1, q0, r3",
        "vfma.f32 q0, q1, r4",
        "vminnm.f32 q0, q0, q2",
        "vmaxnm.f32 q0, q0, q3",
        "vfma.f32 q1, q0, r3",
        "vcvta.s32.f32 q1, q1",
        "vqadd.s32 q1, q1, r5",
        "vqmovnb.s32 q1, q1",
        "vqmovnb.s16 q1, q1",
        "vstrb.32 q1, [r1], #4",
        "letp lr, 1b",
        "2:",
        "pop {{r4, r5, pc}}",
    )
}

/// Whether the vector unit has floats, and its flushing of subnormal numbers changes no result.
fn suits_vectors(scale: f32) -> bool {
    !cfg!(no_vector_floats) && (1e-30..1e30).contains(&scale)
}

pub(crate) fn quantize(to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
    if !suits_vectors(inverse_scale) {
        return portable::quantize(to, inverse_scale, input, output);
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
    if !suits_vectors(scale) {
        return portable::dequantize(scale, zero_point, input, output);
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

/// Copies a grid of bytes; false if this has no loop for its steps.
///
/// # Safety
///
/// The grid lies inside both buffers, which are disjoint.
#[inline(never)]
pub(crate) unsafe fn copy_bytes(to: *mut u8, from: *const u8, [row, rows]: &[Axis; 2]) -> bool {
    let (to, from) = (to.cast::<i8>(), from.cast::<i8>());
    let is_dense = row.steps[0] == 1 && row.steps[1] == 1;
    // SAFETY: each branch covers exactly the grid.
    unsafe {
        if is_dense && row.count > 1 && row.count / 16 < rows.count {
            let [to_stride, from_stride] = [rows.steps[0] as usize, rows.steps[1] as usize];
            let (count, length, planes) = (rows.count, row.count, 1);
            let rows =
                Rows { from_stride, to_stride, count, length, planes, from_pitch: 0, to_pitch: 0 };
            copy_rows(from, to, &rows);
            return true;
        }
        let (along, across) = if row.count < rows.count { (rows, row) } else { (row, rows) };
        let is_dense = along.steps[0] == 1 && along.steps[1] == 1;
        // Eight steps fit 16 bits.
        if (along.steps[0] | along.steps[1]) as usize >= 8192 {
            return false;
        }
        for index in 0..across.count as isize {
            let (to, from) =
                (to.offset(index * across.steps[0]), from.offset(index * across.steps[1]));
            match is_dense {
                true => copy(from, to, along.count),
                false => copy_strided(from, to, along.count, &along.steps),
            }
        }
    }
    true
}

/// 10 cycles for eight elements. Registers: q0, q1 and q2 the offsets, r3 and r4 the steps.
#[unsafe(naked)]
unsafe extern "C" fn copy_strided(from: *const i8, to: *mut i8, count: usize, steps: &[isize; 2]) {
    assembly!(
        "push {{r4, lr}}",
        "ldrd r3, r4, [r3]",
        "mov r12, #0",
        "vidup.u16 q0, r12, #1",
        "vmul.i16 q1, q0, r4",
        "vmul.i16 q2, q0, r3",
        "dlstp.16 lr, r2",
        "1:",
        "vldrb.u16 q0, [r0, q1]",
        "add r0, r0, r4, lsl #3",
        "vstrb.16 q0, [r1, q2]",
        "add r1, r1, r3, lsl #3",
        "letp lr, 1b",
        "pop {{r4, pc}}",
    )
}
