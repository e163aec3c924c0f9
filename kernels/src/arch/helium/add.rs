//! The sum of two tensors, four elements at a time.

use crate::arch::broadcast;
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

impl Constants {
    /// If the sum has the exporters' form, with the operands in this order.
    fn new(add: &Add, coarse: &Addend, fine: &Addend) -> Option<Self> {
        let Requantization { multiplier: half, shift } = coarse.requantization;
        let coarse_factor = half >> (31 - Addend::HEADROOM);
        let is_half = half.unsigned_abs() == 1 << 30 && shift == 0;
        (is_half && fine.requantization.shift <= 0 && add.requantization.shift < 0).then(|| Self {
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
        })
    }
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    let forward = Constants::new(add, &add.left, &add.right);
    let swapped = forward.is_none();
    let constants = forward.or_else(|| Constants::new(add, &add.right, &add.left));
    broadcast::for_each(left, right, output, &|left, right, output, count| {
        // SAFETY: each pointer leads to `count` elements, and each is read before it is written.
        unsafe {
            if let Some(constants) = &constants {
                let (coarse, fine) = if swapped { (right, left) } else { (left, right) };
                return add_vectors(coarse, fine, output, count, constants);
            }
            for at in 0..count {
                *output.add(at) = add.apply(*left.add(at), *right.add(at));
            }
        }
    });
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
