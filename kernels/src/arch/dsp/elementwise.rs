//! Sums and products of two tensors, for the scales that exporters write.
//!
//! Each loop takes eight elements a turn. The pointers lead to `count` elements, and an operand is the
//! output or lies apart from it.

use super::assembly::naked_asm;
use super::bytes::clamp;
use crate::arch::portable::add::saturated;
use crate::layer::{Add, Addend, Multiply, Requantization, Source};

/// The elements in one turn of a loop.
const TURN: usize = 8;

/// The constants of a sum. One operand is *coarse*: its scale is a half, so it needs no rounding.
struct Turns {
    /// The fine operand's offset and scale, and then the coarse one's offset and the sum's scale.
    constants: [i32; 8],
    is_left_coarse: bool,
}

/// `multiplier, rounding, shift` for a doubled sum, where `rounding` holds the zero point and a half.
#[inline(always)]
fn doubled(
    Requantization { multiplier, shift }: Requantization,
    zero_point: i8,
) -> Option<[i32; 3]> {
    (multiplier > 0 && (-23..0).contains(&shift))
        .then(|| [multiplier, (2 * i32::from(zero_point) + 1) << !shift, -shift])
}

impl Turns {
    /// `None` if the sum has another form.
    #[inline(always)]
    fn of(add: &Add) -> Option<Self> {
        const HALF: Requantization = Requantization { multiplier: 1 << 30, shift: 0 };
        // An operand is below 2^28, so the largest multiplier leaves it as it is.
        const SHIFTED_HALF: Requantization = Requantization { multiplier: i32::MAX, shift: -1 };
        let is_left_coarse = add.left.requantization == HALF;
        let (coarse, fine) =
            if is_left_coarse { (&add.left, &add.right) } else { (&add.right, &add.left) };
        if coarse.requantization != HALF {
            return None;
        }
        let scale = if fine.requantization == HALF { SHIFTED_HALF } else { fine.requantization };
        let ([a, b, c], [d, e, f]) =
            (doubled(scale, 0)?, doubled(add.requantization, add.output.zero_point)?);
        let offset = |addend: &Addend, bits: u32| -i32::from(addend.zero_point) << bits;
        let constants = [
            offset(fine, Addend::HEADROOM + 1),
            a,
            b,
            c,
            offset(coarse, Addend::HEADROOM),
            d,
            e,
            f,
        ];
        Some(Self { constants, is_left_coarse })
    }
}

/// A loop over r0 and r1 into r2, whose end is at the top of the stack. `$element` makes r3 from the
/// operands in r3 and r4, and may use lr.
macro_rules! each_element {
    ($($element:literal),* $(,)?) => {
        concat!(
            "2:\n",
            ".irp at, 0,1,2,3,4,5,6,7\n",
            "ldrsb r3, [r0, #\\at]\n",
            "ldrsb r4, [r1, #\\at]\n",
            $($element, "\n",)*
            "strb r3, [r2, #\\at]\n",
            ".endr\n",
            "ldr r3, [sp]\n",
            "adds r0, #8\n",
            "adds r1, #8\n",
            "adds r2, #8\n",
            "cmp r2, r3\n",
            "bne 2b",
        )
    };
}

/// Adds whole turns, and returns how many elements it has done, at 14 cycles each.
///
/// # Safety
///
/// The pointers are as the module describes.
#[inline(always)]
unsafe fn add_turns(
    turns: &Turns,
    [left, right]: [*const i8; 2],
    output: *mut i8,
    count: usize,
) -> usize {
    let (coarse, fine) = if turns.is_left_coarse { (left, right) } else { (right, left) };
    let done = count - count % TURN;
    if done > 0 {
        // SAFETY: there is at least one turn.
        unsafe { sums(fine, coarse, output, output.add(done), &turns.constants) };
    }
    done
}

#[unsafe(naked)]
unsafe extern "C" fn sums(
    fine: *const i8,
    coarse: *const i8,
    output: *mut i8,
    end: *mut i8,
    constants: &[i32; 8],
) {
    naked_asm!(
        "push {{r3-r11, lr}}",
        "ldr r3, [sp, #40]",
        "ldm r3, {{r5-r12}}",
        each_element!(
            "add r3, r5, r3, lsl #{headroom} + 1",
            "add lr, r7, r3, asr #31",
            "smmlar r3, r3, r6, lr",
            "asr r3, r3, r8",
            "add r4, r9, r4, lsl #{headroom}",
            "add r3, r4, r3, lsl #1",
            "add lr, r11, r3, asr #31",
            "smmlar r3, r3, r10, lr",
            "asr r3, r3, r12",
            "ssat r3, #8, r3",
        ),
        "pop {{r3-r11, pc}}",
        headroom = const Addend::HEADROOM,
    )
}

/// Multiplies whole turns. It returns how many elements it has done, at 11 cycles each: none if the
/// scale has another form.
///
/// # Safety
///
/// The pointers are as the module describes.
#[inline(always)]
pub(crate) unsafe fn multiply_turns(
    product: &Multiply,
    [left, right]: [*const i8; 2],
    output: *mut i8,
    count: usize,
) -> usize {
    let scale = doubled(product.requantization, product.output_zero_point);
    let Some([a, b, c]) = scale.filter(|_| count >= 8) else { return 0 };
    let constants =
        [-2 * i32::from(product.left_zero_point), product.right_zero_point.into(), a, b, c];
    // SAFETY: there is at least one turn.
    unsafe { products(left, right, output, output.add(count & !7), &constants) };
    count & !7
}

#[unsafe(naked)]
unsafe extern "C" fn products(
    left: *const i8,
    right: *const i8,
    output: *mut i8,
    end: *mut i8,
    constants: &[i32; 5],
) {
    naked_asm!(
        "push {{r3-r9, lr}}",
        "ldr r3, [sp, #32]",
        "ldm r3, {{r5-r9}}",
        each_element!(
            "add r3, r5, r3, lsl #1",
            "subs r4, r4, r6",
            "muls r3, r4, r3",
            "add lr, r8, r3, asr #31",
            "smmlar r3, r3, r7, lr",
            "asr r3, r3, r9",
            "ssat r3, #8, r3",
        ),
        "pop {{r3-r9, pc}}",
    )
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    saturated(add, left, right, output, |add, operands, to, count| {
        // SAFETY: a loop's pointers lead to `count` elements.
        Turns::of(add).map_or(0, |turns| unsafe { add_turns(&turns, operands, to, count) })
    });
    clamp(output, add.output);
}
