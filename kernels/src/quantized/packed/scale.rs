//! Requantization of a doubled sum in three or four instructions.

use crate::quantized::{OutputRange, Requantization};

/// The largest right shift: the zero point, shifted left by it, leaves room for a sum.
const LARGEST_SHIFT: i32 = 23;

/// The words `multiplier, rounding, shift`, where `rounding` holds the zero point and a half.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scale(pub [i32; 3]);

/// The sums of one output channel, over all inputs.
pub(super) struct Sums {
    /// With the input's zero point folded in.
    bias: i64,
    least: i64,
    most: i64,
}

impl Sums {
    pub(super) fn new(bias: i32, input_offset: i32, weights: impl Iterator<Item = i32>) -> Self {
        let (mut bias, mut least, mut most) = (i64::from(bias), 0, 0);
        for weight in weights.map(i64::from) {
            bias += i64::from(input_offset) * weight;
            least += (-128 * weight).min(127 * weight);
            most += (-128 * weight).max(127 * weight);
        }
        Self { bias, least: bias + least, most: bias + most }
    }

    /// The doubled bias and the scale, where `scale` has the usual form and no sum overflows.
    pub(super) fn scaled(&self, scale: Requantization, zero_point: i8) -> Option<(i32, Scale)> {
        let shift = scale.shift.checked_neg().filter(|it| (1..=LARGEST_SHIFT).contains(it))?;
        (scale.multiplier > 0 && self.least >= -1 << 30 && self.most < 1 << 30).then_some(())?;
        let rounding = (2 * i32::from(zero_point) + 1) << (shift - 1);
        Some((2 * self.bias as i32, Scale([scale.multiplier, rounding, shift])))
    }

    /// The same for a channel with one or two outputs over all its sums. Training leaves channels
    /// with next to no weights, whose scale is tiny and whose bias is therefore huge.
    pub(super) fn stepped(&self, scale: Requantization, zero_point: i8) -> Option<(i32, Scale)> {
        (scale.multiplier >= 0 && (-31..=0).contains(&scale.shift)).then_some(())?;
        let (least, most) = (i32::try_from(self.least).ok()?, i32::try_from(self.most).ok()?);
        let range = OutputRange { zero_point, min: i8::MIN, max: i8::MAX };
        let output = |sum| i32::from(range.narrow(scale.apply(sum)));
        let (low, high) = (output(least), output(most));
        if low == high {
            return Some((0, Scale([0, (2 * low + 1) << (LARGEST_SHIFT - 1), LARGEST_SHIFT])));
        }
        (high == low + 1 && self.most - self.least < (1 << LARGEST_SHIFT) - 1).then_some(())?;
        let (mut below, mut step) = (least, most);
        while step - below > 1 {
            let middle = below.midpoint(step);
            *(if output(middle) == low { &mut below } else { &mut step }) = middle;
        }
        // The factor is 1, so the sign of a sum's distance from the step picks the output.
        let scale = Scale([i32::MAX, high << LARGEST_SHIFT, LARGEST_SHIFT]);
        Some((2 * (self.bias - i64::from(step)) as i32, scale))
    }
}

impl Scale {
    /// A negative tie rounds away from zero, which only matters above the activation's minimum.
    #[cfg(not(arm_dsp))]
    #[inline(always)]
    pub(super) fn apply(self, sum: i32) -> i8 {
        let Self([multiplier, rounding, shift]) = self;
        let high = ((i64::from(sum) * i64::from(multiplier) + (1 << 31)) >> 32) as i32;
        let rounded = high.wrapping_add(rounding).wrapping_add(sum >> 31);
        rounded.wrapping_shr(shift as u32).clamp(-128, 127) as i8
    }
}
