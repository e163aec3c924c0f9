//! Requantization under a ReLU in three instructions: a multiply-add, a shift and a saturation.
//!
//! Above zero, both roundings of a [`Requantization`] take ties upward. So its outputs are the stairs of
//! one line, `(sum * multiplier + intercept) >> (31 + right)`, where `right` is its right shift. Any
//! intercept in a small *window* around that one gives the same stairs.
//!
//! Arm's `smmlar` adds only whole multiples of 2^32, and the low byte of that addend has to be the shift
//! too, which saves a load. That is far too coarse for the window. But an *offset* that is added to the
//! bias costs nothing, and moves the intercept by a multiple of the multiplier. Some offset nearly always
//! brings it into the window.

use core::ops::Range;

use crate::layer::Requantization;

/// One channel's scale and zero point, for sums that have its `offset` added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RectifiedScale {
    /// What is added to the bias.
    pub offset: i32,
    /// That of the [`Requantization`], or one with the same stairs.
    pub multiplier: i32,
    /// Added to the high word of the product. Its low byte is the right shift that follows.
    pub addend: i32,
}

impl RectifiedScale {
    /// The largest magnitude of a sum with its bias, and of an offset. Nothing then overflows.
    pub const LIMIT: u32 = 1 << 29;

    /// Whether a scale is below a half, and leaves 32 bits room for the zero point.
    pub fn takes(scale: Requantization) -> bool {
        scale.multiplier > 1 && (-24..0).contains(&scale.shift)
    }

    /// The form of `scale` that gives the same outputs above `zero_point`, and no others there.
    pub fn fit(scale: Requantization, zero_point: i8) -> Option<Self> {
        // If 2^40 is very near a simple multiple of the multiplier, small offsets reach only a few
        // intercepts. That is so for one in some thousands, and a neighbour with the same stairs avoids it.
        [0, 64, -64, 8, -8, 1, -1].into_iter().find_map(|change| {
            let near =
                Requantization { multiplier: scale.multiplier.checked_add(change)?, ..scale };
            Self::are_alike(scale, near, zero_point).then(|| Self::exact(near, zero_point))?
        })
    }

    /// Whether it [`takes`](Self::takes) both scales, and they give the same outputs above `zero_point`.
    pub fn are_alike(a: Requantization, b: Requantization, zero_point: i8) -> bool {
        let sums = |scale| stairs(scale, zero_point).map(|(sum, _)| sum);
        Self::takes(a) && Self::takes(b) && (a == b || sums(a).eq(sums(b)))
    }

    fn exact(scale: Requantization, zero_point: i8) -> Option<Self> {
        let (window, multiplier) = (window(scale, zero_point), i64::from(scale.multiplier));
        // The shift fixes the addend's low byte, so the intercept moves in steps of 2^40.
        let (period, shift) = (1 << 40, i64::from(!scale.shift));
        let start = (window.start - (shift << 32)).rem_euclid(period);
        let offset = least_factor(multiplier, period, start..start + (window.end - window.start))?;
        let offset = i32::try_from(offset).ok().filter(|&it| it.unsigned_abs() <= Self::LIMIT)?;
        let addend = -((i64::from(offset) * multiplier - window.start) >> 32) as i32;
        Some(Self { offset, multiplier: scale.multiplier, addend })
    }

    /// The scale that a `multiplier` and an `addend` stand for, and their offset, unless no scale gives
    /// their outputs.
    pub fn unfit(multiplier: i32, addend: i32, zero_point: i8) -> Option<(Requantization, i32)> {
        let scale = Requantization { multiplier, shift: !(addend & 0xff) };
        if !Self::takes(scale) {
            return None;
        }
        let (window, multiplier) = (window(scale, zero_point), i64::from(multiplier));
        let (high, low) = (i64::from(addend) << 32, window.end - 1);
        let offset = low.checked_sub(high)?.div_euclid(multiplier);
        let offset = i32::try_from(offset).ok().filter(|&it| it.unsigned_abs() <= Self::LIMIT)?;
        window.contains(&(i64::from(offset) * multiplier + high)).then_some((scale, offset))
    }

    /// The output, before it is clamped, for a `sum` that has the offset.
    #[inline(always)]
    pub fn apply(sum: i32, multiplier: i32, addend: i32) -> i32 {
        let high = (i64::from(sum) * i64::from(multiplier) + (1 << 31)) >> 32;
        addend.wrapping_add(high as i32) >> (addend & 0xff).min(31)
    }
}

/// For each output above the zero point: the first sum that gives it, and by how much the line is above the
/// output there.
fn stairs(scale: Requantization, zero_point: i8) -> impl Iterator<Item = (u64, u64)> {
    let (multiplier, half) = (scale.multiplier as u64, 1u64 << (30 - scale.shift));
    (0..u64::from(i8::MAX.abs_diff(zero_point)).max(1)).map(move |step| {
        let product = (2 * step + 1) * half - (1 << 30);
        let sum = product.div_ceil(multiplier);
        (sum, sum * multiplier - product)
    })
}

/// The values of `offset * multiplier + addend * 2^32` that give the stairs of `scale`. It is no wider
/// than the multiplier, so one addend has one offset at most.
fn window(scale: Requantization, zero_point: i8) -> Range<i64> {
    let exact = ((2 * i64::from(zero_point) + 1) << (30 - scale.shift)) + (1 << 30) - (1 << 31);
    let excesses = stairs(scale, zero_point).map(|(_, excess)| excess as i64);
    let (least, most) = excesses.fold((i64::MAX, 0), |(a, b), it| (a.min(it), b.max(it)));
    exact - least..exact + i64::from(scale.multiplier) - most
}

/// The least factor whose product with `step` lies in `range`, modulo `period`. The range starts within
/// the first period. It takes as many calls as Euclid's algorithm.
fn least_factor(step: i64, period: i64, range: Range<i64>) -> Option<i64> {
    if range.start == 0 || range.end > period {
        return Some(0);
    } else if step == 0 {
        return None;
    }
    // Some periods further on, the range holds a multiple of the step: its last value is then less than
    // its width above one. Finding how many is the same problem, with smaller numbers.
    let start = (1 - range.end).rem_euclid(step);
    let periods = least_factor(period % step, step, start..start + (range.end - range.start))?;
    let first = i128::from(periods) * i128::from(period) + i128::from(range.start);
    Some(((first + i128::from(step) - 1) / i128::from(step)) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_least_factor() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let period = random.i64(1..300);
            let (step, start, width) =
                (random.i64(0..period), random.i64(0..period), random.i64(1..9));
            let expected = (0..period).find(|it| (it * step - start).rem_euclid(period) < width);
            assert_eq!(least_factor(step, period, start..start + width), expected);
        }
    }

    #[test]
    fn a_multiplier_that_nearly_divides_the_period_takes_a_neighbour() {
        // Six periods are very nearly 4,765 times this.
        let scale = Requantization { multiplier: 1_384_484_736, shift: -7 };
        assert_eq!(RectifiedScale::exact(scale, -128), None);
        let RectifiedScale { offset, multiplier, addend } =
            RectifiedScale::fit(scale, -128).unwrap();
        for sum in 0..60_000 {
            let output = RectifiedScale::apply(sum + offset, multiplier, addend);
            assert_eq!(output.min(127), (scale.apply(sum) - 128).min(127), "{sum}");
        }
    }

    #[test]
    fn gives_every_output_above_the_zero_point() {
        let (mut random, limit) = (fastrand::Rng::with_seed(2), RectifiedScale::LIMIT as i32);
        for _ in 0..1500 {
            let usual = random.i32(1 << 30..);
            let multiplier =
                [1 << 30, 3 << 29, i32::MAX, usual >> 3, usual][random.usize(..9).min(4)];
            let scale = Requantization { multiplier, shift: random.i32(-24..0) };
            let zero_point = if random.bool() { -128 } else { random.i8(..) };
            let Some(form) = RectifiedScale::fit(scale, zero_point) else {
                // Its neighbours have other stairs, at sums beyond the limit.
                assert!(multiplier == i32::MAX && scale.shift < -22, "{scale:?}");
                continue;
            };
            let RectifiedScale { offset, multiplier, addend } = form;
            let near = Requantization { multiplier, ..scale };
            assert_eq!(RectifiedScale::unfit(multiplier, addend, zero_point), Some((near, offset)));

            let clamp = |value: i32| value.clamp(zero_point.into(), 127);
            let expected = |sum: i32| clamp(scale.apply(sum) + i32::from(zero_point));
            // Both rise, so they are equal between two sums at which all four outputs are.
            let mut spans = std::vec![(-limit, limit)];
            while let Some((low, high)) = spans.pop() {
                for sum in [low, high] {
                    let output = clamp(RectifiedScale::apply(sum + offset, multiplier, addend));
                    assert_eq!(output, expected(sum), "{sum} {scale:?} {zero_point}");
                }
                if high - low > 1 && expected(low) != expected(high) {
                    spans.extend([(low, low.midpoint(high)), (low.midpoint(high), high)]);
                }
            }
        }
    }
}
