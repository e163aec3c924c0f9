//! The sum of two tensors, an element at a time.
//!
//! Exporters scale the coarser operand by exactly a half, so it needs no rounding. With that form
//! an element takes about 25 instructions.

use crate::arguments::broadcast;
use crate::layer::{Add, Addend, Requantization, Source};
use crate::requantizer::{Requantizer, multiply_high};

/// `factor * (value - zero_point)`, with the operand's sign.
#[derive(Clone, Copy)]
struct Affine {
    factor: i32,
    offset: i32,
}

impl Affine {
    fn new(addend: &Addend, bits: u32) -> Self {
        let factor = addend.requantization.multiplier.signum() << bits;
        Self { factor, offset: -factor * i32::from(addend.zero_point) }
    }

    #[inline(always)]
    fn apply(self, value: i8) -> i32 {
        self.factor * i32::from(value) + self.offset
    }
}

/// A sum in the exporters' form.
#[derive(Clone, Copy)]
struct Usual {
    coarse: Affine,
    /// Doubled, for a multiplication that keeps the high word.
    fine: Affine,
    multiplier: i32,
    half: i32,
    shift: u32,
    output: Requantizer,
}

impl Usual {
    fn new(add: &Add, coarse: &Addend, fine: &Addend) -> Option<Self> {
        let is_half =
            |scale: Requantization| scale.multiplier.unsigned_abs() == 1 << 30 && scale.shift == 0;
        // A half is twice the operand times a quarter.
        let extra = u32::from(is_half(fine.requantization));
        let shift = extra as i32 - fine.requantization.shift;
        (is_half(coarse.requantization) && shift > 0).then_some(())?;
        Some(Self {
            coarse: Affine::new(coarse, Addend::HEADROOM - 1),
            fine: Affine::new(fine, Addend::HEADROOM + 1 + extra),
            multiplier: fine.requantization.multiplier.checked_abs()?,
            half: 1 << (shift - 1),
            shift: shift as u32,
            output: Requantizer::new(add.requantization, add.output.zero_point)?,
        })
    }

    /// # Safety
    ///
    /// Each pointer leads to `count` elements. The operands are the output or lie apart from it.
    #[inline(never)]
    unsafe fn run(self, coarse: *const i8, fine: *const i8, output: *mut i8, count: usize) {
        for index in 0..count {
            // SAFETY: the index is below `count`.
            let (coarse, fine) = unsafe { (*coarse.add(index), *fine.add(index)) };
            let fine = self.fine.apply(fine);
            let fine = multiply_high(fine, self.multiplier, self.half + (fine >> 31))
                .wrapping_shr(self.shift);
            // SAFETY: as above.
            unsafe { *output.add(index) = self.output.apply(self.coarse.apply(coarse) + fine) };
        }
    }
}

#[cfg(not(arm_dsp))]
pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    saturated(add, left, right, output, |_, _, _, _| 0);
    super::clamp::clamp(output, add.output);
}

/// The sum without the activation's limits. `tuned` takes the arguments of a [loop](broadcast::Loop),
/// computes the first elements, and returns their number.
#[inline(always)]
pub(crate) fn saturated(
    add: &Add,
    left: Source,
    right: Source,
    output: &mut [i8],
    tuned: impl Fn(&Add, [*const i8; 2], *mut i8, usize) -> usize,
) {
    let forward = Usual::new(add, &add.left, &add.right);
    let usual = forward.or_else(|| Usual::new(add, &add.right, &add.left));
    broadcast::for_each(left, right, output, &|left, right, output, count| {
        let Some(usual) = usual else {
            // SAFETY: a loop's pointers lead to `count` elements.
            return (0..count).for_each(|at| unsafe {
                *output.add(at) = add.apply(*left.add(at), *right.add(at));
            });
        };
        let [coarse, fine] = if forward.is_some() { [left, right] } else { [right, left] };
        // SAFETY: as above.
        unsafe {
            let done = tuned(add, [left, right], output, count);
            usual.run(coarse.add(done), fine.add(done), output.add(done), count - done);
        }
    });
}
