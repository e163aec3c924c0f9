//! The sum of two tensors, four elements at a time.

use crate::quantized::{Add, Addend, Source, lengthen};

/// An [`Add`] in the order of the registers that hold it.
#[repr(C)]
struct Constants {
    zero_point: i32,
    min: i32,
    max: i32,
    multiplier: i32,
    shift: i32,
    operands: [Operand; 2],
}

#[repr(C)]
struct Operand {
    /// The negative of the zero point, with the headroom.
    offset: i32,
    multiplier: i32,
    /// 1 if there is a right shift, whose ties round away from zero.
    rounds: i32,
    shift: i32,
}

impl Constants {
    /// Unless a shift is to the left, or the output's is zero, which exporters do not write.
    fn new(add: &Add) -> Option<Self> {
        let operand = |Addend { zero_point, requantization }| {
            (requantization.shift <= 0).then_some(Operand {
                offset: -i32::from(zero_point) << Addend::HEADROOM,
                multiplier: requantization.multiplier,
                rounds: (requantization.shift < 0).into(),
                shift: requantization.shift,
            })
        };
        (add.requantization.shift < 0).then_some(Self {
            zero_point: add.output.zero_point.into(),
            min: add.output.min.into(),
            max: add.output.max.into(),
            multiplier: add.requantization.multiplier,
            shift: add.requantization.shift,
            operands: [operand(add.left)?, operand(add.right)?],
        })
    }
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    let (length, output) = (output.len(), output.as_mut_ptr());
    let mut buffer = None;
    let left = match left {
        Source::InPlace => output,
        Source::Slice(values) => values.as_ptr(),
    };
    let (right, period) = match right {
        Source::InPlace => (output.cast_const(), length),
        Source::Slice(values) => {
            let values = lengthen(values, length, &mut buffer);
            (values.as_ptr(), values.len().max(1))
        }
    };
    let constants = Constants::new(add);
    let mut start = 0;
    while start < length {
        let (count, mut done) = (period.min(length - start), 0);
        // SAFETY: `left` and `output` hold `length` elements and `right` holds `period`. Each
        // element is read before it is written.
        unsafe {
            let (left, output) = (left.add(start), output.add(start));
            if let Some(constants) = constants.as_ref().filter(|_| count >= 4) {
                add_vectors(left, right, output, count / 4, constants);
                done = count & !3;
            }
            for at in done..count {
                let sum =
                    add.left.scale(*left.add(at)).wrapping_add(add.right.scale(*right.add(at)));
                *output.add(at) = add.output.narrow(add.requantization.apply(sum));
            }
        }
        start += count;
    }
}

/// A pass scales the operands of one vector while it narrows the sum of the vector before; the
/// first and the last do one half each.
macro_rules! pass {
    ($scale:ident, $narrow:ident) => {
        lines!(
            $narrow!("vadd.i32 q2, q0, q1"),
            $narrow!("vqrdmulh.s32 q2, q2, q7"),
            $scale!("vldrb.s32 q0, [r0], #4"),
            $narrow!("vqdmlah.s32 q2, q2, r3"),
            $narrow!("vrshl.s32 q2, r4"),
            $scale!("vmlas.i32 q0, q3, r5"),
            $narrow!("vadd.i32 q2, q2, q4"),
            $scale!("vqrdmulh.s32 q0, q0, r6"),
            $scale!("vldrb.s32 q1, [r1], #4"),
            $scale!("vmlas.i32 q1, q3, r9"),
            $narrow!("vmax.s32 q2, q2, q5"),
            $scale!("vqdmlah.s32 q0, q0, r7"),
            $scale!("vrshl.s32 q0, r8"),
            $scale!("vqrdmulh.s32 q1, q1, r10"),
            $narrow!("vmin.s32 q2, q2, q6"),
            $scale!("vqdmlah.s32 q1, q1, r11"),
            $scale!("vrshl.s32 q1, r12"),
            $narrow!("vstrb.32 q2, [r2], #4"),
        )
    };
}

macro_rules! skip {
    ($line:literal) => {
        ""
    };
}

/// 18 cycles for four elements; `vectors` is not zero.
///
/// Registers: q0 and q1 the operands, q2 their sum, q3 the headroom as a factor, q4-q7 and r4 the
/// output's constants, r3 the factor 1, r5-r12 the operands' constants.
#[unsafe(naked)]
unsafe extern "C" fn add_vectors(
    left: *const i8,
    right: *const i8,
    output: *mut i8,
    vectors: usize,
    constants: &Constants,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4-r11, lr}}",
        "vpush {{d8-d15}}",
        "ldm r12!, {{r4-r7}}",
        "vdup.32 q4, r4",
        "sub lr, r3, #1",
        "vdup.32 q5, r5",
        "movs r3, #1",
        "vdup.32 q6, r6",
        "vdup.32 q7, r7",
        "ldm r12, {{r4-r12}}",
        "vmov.i32 q3, #{factor}",
        pass!(concat, skip),
        "wls lr, lr, 2f",
        "1:",
        pass!(concat, concat),
        "le lr, 1b",
        "2:",
        pass!(skip, concat),
        "vpop {{d8-d15}}",
        "pop {{r4-r11, pc}}",
        factor = const 1 << Addend::HEADROOM,
    )
}
