//! The sum and the product of two int16, for the scales that converters write.

use crate::layer::Requantization;

/// `(coarse * coarse_factor + scaled(fine << 15) * fine_sign)`, or `coarse * fine`, scaled and held to
/// limits. Every multiplier is at least 2^30, and every shift negative. Other numbers give wrong results,
/// and nothing worse.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Combination {
    pub multiplier: i32,
    pub shift: i32,
    pub limits: [i32; 2],
    /// Zero in a product.
    pub coarse_factor: i32,
    pub fine_multiplier: i32,
    pub fine_shift: i32,
    pub fine_sign: i32,
}

impl Combination {
    /// The product, if its scale is regular.
    #[inline(always)]
    pub fn product([multiplier, shift]: [i32; 2], limits: [i32; 2]) -> Option<Self> {
        let [coarse_factor, fine_multiplier, fine_shift, fine_sign] = [0; 4];
        Requantization { multiplier, shift }.is_regular().then_some(Self {
            multiplier,
            shift,
            limits,
            coarse_factor,
            fine_multiplier,
            fine_shift,
            fine_sign,
        })
    }

    /// The sum, if one operand is scaled by exactly a half and the other by no more. A negative
    /// multiplier negates.
    #[inline(always)]
    pub fn sum([coarse, fine, last]: [[i32; 2]; 3], limits: [i32; 2]) -> Option<Self> {
        let is_half =
            |[multiplier, shift]: [i32; 2]| multiplier.unsigned_abs() == 1 << 30 && shift == 0;
        // With 15 bits of headroom, the largest multiplier rounds as the half does that it is just below.
        let [fine_multiplier, fine_shift] =
            if is_half(fine) { [i32::MAX, -1] } else { [fine[0].saturating_abs(), fine[1]] };
        let (coarse_factor, fine_sign) = (coarse[0] >> 16, fine[0].signum());
        let sum = Self {
            coarse_factor,
            fine_multiplier,
            fine_shift,
            fine_sign,
            ..Self::product(last, limits)?
        };
        (is_half(coarse) && fine_multiplier >= 1 << 30 && fine_shift < 0).then_some(sum)
    }
}
