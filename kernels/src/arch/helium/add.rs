//! The sum of two tensors, four elements at a time.

use crate::arguments::broadcast;
use crate::layer::{Add, Addend, Requantization, Source};

/// An [`Add`] in the order of the registers that hold it.
///
/// Exporters scale the coarser operand by exactly a half, so it needs no rounding.
#[repr(C)]
struct Constants {
    min: i32,
    max: i32,
    /// The coarse operand times this, plus its offset, is its term.
    coarse_factor: i32,
    zero_point: i32,
    multiplier: i32,
    shift: i32,
    coarse_offset: i32,
    /// The negative of the zero point, with the headroom.
    fine_offset: i32,
    fine_multiplier: i32,
    /// 1 if there is a right shift, whose ties round away from zero.
    fine_rounds: i32,
    fine_shift: i32,
}

/// The longest shift of a sum whose rounding and zero point fit 32 bits before it.
const RECTIFIED_SHIFT: i32 = -23;

impl Constants {
    #[inline(always)]
    fn new(add: &Add, coarse: &Addend, fine: &Addend) -> Self {
        let coarse_factor = coarse.requantization.multiplier >> (31 - Addend::HEADROOM);
        Self {
            min: add.output.min.into(),
            max: add.output.max.into(),
            coarse_factor,
            zero_point: add.output.zero_point.into(),
            multiplier: add.requantization.multiplier,
            shift: add.requantization.shift,
            coarse_offset: -i32::from(coarse.zero_point) * coarse_factor,
            fine_offset: -i32::from(fine.zero_point) << Addend::HEADROOM,
            fine_multiplier: fine.requantization.multiplier,
            fine_rounds: (fine.requantization.shift < 0).into(),
            fine_shift: fine.requantization.shift,
        }
    }
}

#[inline(always)]
fn is_halved(addend: &Addend) -> bool {
    let Requantization { multiplier, shift } = addend.requantization;
    multiplier.unsigned_abs() == 1 << 30 && shift == 0
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    let is_swapped = !is_halved(&add.left);
    let (coarse, fine) = if is_swapped { (&add.right, &add.left) } else { (&add.left, &add.right) };
    if !is_halved(coarse) || fine.requantization.shift > 0 || add.requantization.shift >= 0 {
        return broadcast::for_each(left, right, output, &|left, right, output, count| {
            // SAFETY: each pointer leads to `count` elements, and each is read before it is written.
            (0..count).for_each(|at| unsafe {
                *output.add(at) = add.apply(*left.add(at), *right.add(at))
            });
        });
    }
    let constants = &Constants::new(add, coarse, fine);
    let is_rectified = (constants.zero_point, constants.max - constants.min) == (-128, 255)
        && constants.shift >= RECTIFIED_SHIFT;
    let kernel = if is_rectified { add_rectified } else { add_vectors };
    let run = {
        #[inline(always)]
        move |left, right, output, count| {
            let (coarse, fine) = if is_swapped { (right, left) } else { (left, right) };
            // SAFETY: each pointer leads to `count` elements, and each is read before it is written.
            unsafe { kernel(coarse, fine, output, count, constants) }
        }
    };
    let (count, start) = (output.len(), output.as_mut_ptr());
    match left.len(count).min(right.len(count)) >= count {
        true => run(left.start(start), right.start(start), start, count),
        false => broadcast::for_each(left, right, output, &run),
    }
}

/// Scales the operands of one vector, and narrows the sum of the vector before.
macro_rules! pass {
    ($scale:ident, $narrow:ident) => {
        lines!(
            $narrow!("vadd.i32 q2, q0, q1"),
            $narrow!("vqrdmulh.s32 q2, q2, r5"),
            $scale!("vldrb.s32 q1, [r1], #4"),
            $narrow!("vqdmlah.s32 q2, q2, r3"),
            $narrow!("vrshl.s32 q2, r6"),
            $scale!("vmlas.i32 q1, q3, r8"),
            $narrow!("vadd.i32 q2, q2, r4"),
            $scale!("vqrdmulh.s32 q1, q1, r9"),
            $narrow!("vmax.s32 q2, q2, q4"),
            $scale!("vqdmlah.s32 q1, q1, r10"),
            $narrow!("vmin.s32 q2, q2, q5"),
            $scale!("vldrb.s32 q0, [r0], #4"),
            $scale!("vmlas.i32 q0, q6, r7"),
            $scale!("vrshl.s32 q1, r11"),
            $narrow!("vstrb.32 q2, [r2], #4"),
        )
    };
}

/// 15 cycles for four elements.
///
/// Registers: q0 and q1 the operands, q2 their sum, q3 the headroom as a factor, r3 the factor 1,
/// q4-q6 and r4-r11 the constants.
#[unsafe(naked)]
unsafe extern "C" fn add_vectors(
    coarse: *const i8,
    fine: *const i8,
    output: *mut i8,
    count: usize,
    constants: &Constants,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r3-r11, lr}}",
        "vpush {{d8-d13}}",
        "ldm r12!, {{r4-r6}}",
        "vdup.32 q4, r4",
        "lsrs lr, r3, #2",
        "vdup.32 q5, r5",
        "mov r3, #1",
        "vdup.32 q6, r6",
        "ldm r12, {{r4-r11}}",
        "vmov.i32 q3, #{factor}",
        pipelined!(pass, 32, "ldr r12, [sp, #48]", "and r12, #3"),
        "vpop {{d8-d13}}",
        "pop {{r3-r11, pc}}",
        factor = const 1 << Addend::HEADROOM,
    )
}

/// As `pass`, for [`add_rectified`].
macro_rules! rectified_pass {
    ($scale:ident, $narrow:ident) => {
        lines!(
            $narrow!("vmla.s32 q1, q0, r3"),
            $narrow!("vadd.i32 q2, q1, r7"),
            $scale!("vldrb.s32 q1, [r1], #4"),
            $narrow!("vqrdmlash.s32 q2, q4, r4"),
            $scale!("vldrb.s32 q0, [r0], #4"),
            $narrow!("vqshl.s32 q2, r6"),
            $scale!("vmlas.i32 q1, q3, r8"),
            $narrow!("vshr.s32 q2, q2, #24"),
            $scale!("vqrdmulh.s32 q1, q1, r9"),
            $narrow!("vstrb.32 q2, [r2], #4"),
            $scale!("vqdmlah.s32 q1, q1, r10"),
            $scale!("vrshl.s32 q1, r11"),
        )
    };
}

/// For a ReLU over all of int8, where negative sums need no exact rounding: 12 cycles for four
/// elements. The product's instruction also adds the zero point and a half, in r4. A shift by r6 then
/// saturates the result in the top byte.
///
/// Registers: q0 and q1 the operands, q2 their sum, q3 the headroom as a factor, q4 the multiplier,
/// r3 the coarse factor, r7-r11 the constants.
#[unsafe(naked)]
unsafe extern "C" fn add_rectified(
    coarse: *const i8,
    fine: *const i8,
    output: *mut i8,
    count: usize,
    constants: &Constants,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r3-r11, lr}}",
        "vpush {{d8-d9}}",
        "add r12, #{coarse_factor}",
        "lsrs lr, r3, #2",
        "ldm r12, {{r3-r11}}",
        "vdup.32 q4, r5",
        "mvn r5, r6",
        "vmov.i32 q3, #{factor}",
        "mvn r4, #254",
        "lsl r4, r4, r5",
        "add r6, #24",
        pipelined!(rectified_pass, 32, "ldr r12, [sp, #16]", "and r12, #3"),
        "vpop {{d8-d9}}",
        "pop {{r3-r11, pc}}",
        coarse_factor = const core::mem::offset_of!(Constants, coarse_factor),
        factor = const 1 << Addend::HEADROOM,
    )
}
