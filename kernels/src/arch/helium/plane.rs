//! The loop of a [`Plane`].

use crate::layer::Plane;

/// Computes the heights of one vector, and narrows those of the vector before.
macro_rules! heights {
    ($multiply:ident, $narrow:ident) => {
        lines!(
            $multiply!("vldrb.s32 q0, [r0], #4"),
            $narrow!("vqshrnb.s32 q2, q1, #16"),
            $multiply!("vmul.i32 q0, q0, r7"),
            $multiply!("vldrb.s32 q1, [r1], #4"),
            $multiply!("vshl.i32 q1, q1, #23"),
            $multiply!("vqdmlash.s32 q1, q3, r6"),
            $narrow!("vqshrnb.s16 q2, q2, #{bits} - 16"),
            $multiply!("vqdmlah.s32 q1, q0, r4"),
            $narrow!("vstrb.32 q2, [r2], #4"),
        )
    };
}

/// About 10 cycles for four elements. Each is shifted so far that a doubled high product is its rise.
///
/// Registers: q0 the left elements, q1 the right ones and then the heights, q2 those being narrowed, r4, q3 and r6
/// the plane, r7 what shifts by multiplying.
///
/// # Safety
///
/// Each pointer leads to `count` elements. An operand is the output or lies apart from it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn add(
    left: *const i8,
    right: *const i8,
    output: *mut i8,
    count: usize,
    plane: &Plane,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4-r7, lr}}",
        "ldm r12, {{r4-r6}}",
        "vdup.32 q3, r5",
        "mov r7, #1 << 23",
        "lsrs lr, r3, #2",
        pipelined!(heights, 32, "and r12, r3, #3"),
        "pop {{r4-r7, pc}}",
        bits = const Plane::BITS,
    )
}
