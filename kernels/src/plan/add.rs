//! The sums that the DSP extension has a loop for: those in the form that exporters write.

use crate::layer::{Add, Addend, Requantization};

/// The elements in one turn of the loop.
pub(crate) const TURN: usize = 8;

/// The loop's constants. One operand is *coarse*: its scale is a half, so it needs no rounding.
#[cfg_attr(not(arm_dsp), expect(dead_code, reason = "other cores only ask whether there are any"))]
pub(crate) struct Turns {
    /// The fine operand's offset and scale, and then the coarse one's offset and the sum's scale.
    pub constants: [i32; 8],
    pub is_left_coarse: bool,
}

/// `multiplier, rounding, shift` for a doubled sum, where `rounding` holds the zero point and a half.
#[inline(always)]
pub(crate) fn doubled(
    Requantization { multiplier, shift }: Requantization,
    zero_point: i8,
) -> Option<[i32; 3]> {
    (multiplier > 0 && (-23..0).contains(&shift))
        .then(|| [multiplier, (2 * i32::from(zero_point) + 1) << !shift, -shift])
}

impl Turns {
    /// `None` if the sum has another form.
    #[inline(always)]
    pub(crate) fn of(add: &Add) -> Option<Self> {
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

/// Whether that loop alone can add rows of so many `elements`.
#[inline(always)]
pub fn adds_in_turns(add: &Add, elements: usize) -> bool {
    elements.is_multiple_of(TURN) && Turns::of(add).is_some()
}
