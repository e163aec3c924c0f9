//! Applies a [`Combination`] to two slices of int16.

#[cfg(arm_helium)]
use crate::arch::helium::int16::combine;
use crate::arguments::int16::Combination;

impl Combination {
    /// Replaces each value of `left` by its result with that of `right`. `is_swapped` says that the
    /// coarse operand is the right one.
    #[inline(always)]
    pub fn apply(&self, left: &mut [i16], right: &[i16], is_swapped: bool) {
        let (count, output) = (left.len().min(right.len()), left.as_mut_ptr());
        let operands = if is_swapped { [right.as_ptr(), output] } else { [output, right.as_ptr()] };
        let run = if self.coarse_factor == 0 { combine::<false> } else { combine::<true> };
        if count != 0 {
            // SAFETY: all three have `count` elements.
            unsafe { run(operands[0], operands[1], output, count, self) };
        }
    }
}

/// # Safety
///
/// Each pointer leads to `count` elements, at least 1. The output is an operand, or lies apart from it.
#[cfg(not(arm_helium))]
#[inline(never)]
unsafe fn combine<const IS_SUM: bool>(
    coarse: *const i16,
    fine: *const i16,
    output: *mut i16,
    count: usize,
    it: &Combination,
) {
    use crate::requantizer::multiply_high;

    let (it, [min, max]) = (*it, it.limits);
    let halved = |high: i32, shift: i32| high.wrapping_shr(!shift as u32).wrapping_add(1) >> 1;
    for at in 0..count {
        // SAFETY: both have this element.
        let (a, b) = unsafe { (i32::from(*coarse.add(at)), i32::from(*fine.add(at))) };
        let total = if IS_SUM {
            let high = multiply_high(b << 16, it.fine_multiplier, b >> 31);
            (a * it.coarse_factor).wrapping_add(halved(high, it.fine_shift) * it.fine_sign)
        } else {
            a * b
        };
        let high = multiply_high(total, it.multiplier << 1, total).wrapping_add(total >> 31);
        // SAFETY: the output has it too.
        unsafe { *output.add(at) = halved(high, it.shift).max(min).min(max) as i16 };
    }
}
