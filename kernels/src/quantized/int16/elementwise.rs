//! Functions of one element, and of two.

use bytemuck::{Pod, Zeroable};

use super::limited;
use crate::arguments::int16::Combination;
use crate::layer::Requantization;
use crate::quantized::fixed_point::{inverse_root, times};
use crate::quantized::logistic::{logistic_at, tanh_at};

/// A scale made ready for many values. A negative multiplier negates what its magnitude gives.
#[derive(Clone, Copy)]
struct Scaler {
    scale: Requantization,
    /// What the right shift adds to round, or 0 if there is none.
    half: i32,
    sign: i32,
}

impl Scaler {
    #[inline(always)]
    fn new([multiplier, shift]: [i32; 2]) -> Self {
        let scale = Requantization { multiplier: multiplier.saturating_abs(), shift };
        let half = if shift < 0 { 1i32.wrapping_shl(!shift as u32) } else { 0 };
        Self { scale, half, sign: if multiplier < 0 { -1 } else { 1 } }
    }

    /// As [`Requantization::apply`], for a value of at most 2^30 in magnitude.
    #[inline(always)]
    fn apply(self, value: i32) -> i32 {
        let Requantization { multiplier, shift } = self.scale;
        let scaled = match shift {
            1.. => enlarged(self.scale, value),
            0 => times(value, multiplier),
            _ => {
                let high = times(value, multiplier);
                (high + (high >> 31)).wrapping_add(self.half).wrapping_shr(shift.unsigned_abs())
            }
        };
        scaled.wrapping_mul(self.sign)
    }
}

#[inline(never)]
fn enlarged(scale: Requantization, value: i32) -> i32 {
    scale.apply(value)
}

/// What a [`Unary`] layer computes, of an input less its zero point. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryFunction {
    /// The first scale applies to what is not negative, and the second to the rest.
    Linear = 0,
    /// The first scale applies to the magnitude.
    Magnitude = 1,
    /// The first scale is a whole factor and a right shift, to 12,288ths. The result is in Q0.15.
    Logistic = 2,
    /// Likewise.
    Tanh = 3,
    /// The first scale applies to `2^20 / sqrt(x)`.
    InverseRoot = 4,
    /// By a [`Table`].
    Table = 5,
}

/// The constants of a function of one element, as they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Unary {
    /// A [`UnaryFunction`].
    pub function: i32,
    /// The input's and the output's.
    pub zero_points: [i16; 2],
    /// The least output, and the greatest.
    pub limits: [i32; 2],
    /// Each is a multiplier and a shift.
    pub scales: [[i32; 2]; 2],
}

/// The points of a function, for each pair of widths.
#[derive(Clone, Copy)]
pub enum Table<'a> {
    /// The outputs for the int8 inputs from -128 on.
    Widening(&'a [i16; 256]),
    /// From int16 to int16.
    Same(Interpolation<'a>),
    /// Its points are in 256ths of a step of the int8 output.
    Narrowing(Interpolation<'a>),
}

/// A function of int16 as straight lines between points. Each segment of 256 inputs has its own spacing.
#[derive(Clone, Copy)]
pub struct Interpolation<'a> {
    /// For each, 16 times the index of its first point, plus the logarithm of its spacing.
    pub segments: &'a [u16; 256],
    /// A segment's last line ends at the first point of the next.
    pub points: &'a [i16],
}

impl Interpolation<'_> {
    /// It gives 0 where a point is missing.
    #[inline(always)]
    pub fn apply(&self, input: i16) -> i32 {
        let position = usize::from(input as u16 ^ 0x8000);
        let (segment, within) = (position / 256, position % 256);
        let entry = usize::from(self.segments[segment]);
        let (bits, at) = (entry % 16, entry / 16 + (within >> (entry % 16)));
        let Some(&[low, high]) = self.points.get(at..at + 2) else { return 0 };
        let rise = (i32::from(high) - i32::from(low)) * (within & ((1 << bits) - 1)) as i32;
        i32::from(low) + ((rise + (1 << bits >> 1)) >> bits)
    }
}

impl Unary {
    /// Replaces each value by its output.
    #[inline(never)]
    pub fn apply(&self, table: Option<Table>, values: &mut [i16]) {
        #[inline(always)]
        fn each(layer: &Unary, values: &mut [i16], function: impl Fn(i32) -> i32) {
            let ([from, to], limits) = (layer.zero_points.map(i32::from), layer.limits);
            let limits = limits.map(|limit| limit.wrapping_sub(to));
            for value in values {
                *value =
                    limited(function(i32::from(*value) - from), &limits).wrapping_add(to) as i16;
            }
        }
        let [first, second] = self.scales.map(Scaler::new);
        let position = |x: i32| {
            let (factor, bits) = (i64::from(self.scales[0][0]), self.scales[0][1] & 31);
            ((i64::from(x) * factor + (1 << bits >> 1)) >> bits).clamp(-1 << 20, 1 << 20) as i32
        };
        let is = |function: UnaryFunction| self.function == function as i32;
        match table {
            Some(Table::Widening(table)) => {
                each(self, values, |x| table[usize::from(x as u8 ^ 0x80)].into())
            }
            Some(Table::Same(lines) | Table::Narrowing(lines)) => {
                let bits = if matches!(table, Some(Table::Same(_))) { 0 } else { 8 };
                each(self, values, |x| (lines.apply(x as i16) + (1 << bits >> 1)) >> bits)
            }
            _ if is(UnaryFunction::Linear) => {
                each(self, values, |x| if x < 0 { second.apply(x) } else { first.apply(x) })
            }
            _ => each(self, values, |x| match x {
                _ if is(UnaryFunction::Magnitude) => first.apply(x.abs()),
                _ if is(UnaryFunction::Logistic) => logistic_at(position(x)),
                _ if is(UnaryFunction::Tanh) => tanh_at(position(x)),
                ..=0 => i32::MAX,
                _ => {
                    let root = inverse_root(x as u32);
                    first.apply(enlarged(Requantization { shift: root.shift + 20, ..root }, 1))
                }
            }),
        }
    }
}

/// What a [`Binary`] layer computes. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryFunction {
    /// Each operand is shifted left by [`Binary::HEADROOM`], and has its scale. The last scales the sum.
    Sum = 0,
    /// The last scale applies to the product.
    Product = 1,
    /// Each operand has its scale. The last applies to the square of their difference.
    SquaredDifference = 2,
    /// The first scale applies to a first operand that is not negative, and the last to another's
    /// product with the second.
    Prelu = 3,
}

/// The constants of a function of two elements, as they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Binary {
    /// A [`BinaryFunction`].
    pub function: i32,
    /// The least output, and the greatest.
    pub limits: [i32; 2],
    /// Each is a multiplier and a shift.
    pub scales: [[i32; 2]; 3],
}

impl Binary {
    /// The fraction bits that the operands of a sum gain.
    pub const HEADROOM: u32 = 15;

    /// Replaces each value of `left` by its output with that of `right`.
    #[inline(never)]
    pub fn apply(&self, left: &mut [i16], right: &[i16]) {
        let ([first, second, last], limits) = (self.scales, self.limits);
        let is_swapped = second[1] > first[1];
        let quick = if self.is(BinaryFunction::Sum) {
            Combination::sum(if is_swapped { [second, first, last] } else { self.scales }, limits)
        } else {
            Combination::product(last, limits).filter(|_| self.is(BinaryFunction::Product))
        };
        match quick {
            Some(quick) => quick.apply(left, right, is_swapped),
            None => self.apply_with_any_scales(left, right),
        }
    }

    #[inline(always)]
    fn is(&self, function: BinaryFunction) -> bool {
        self.function == function as i32
    }

    #[inline(never)]
    fn apply_with_any_scales(&self, left: &mut [i16], right: &[i16]) {
        let [first, second, last] = self.scales.map(Scaler::new);
        for (slot, &right) in left.iter_mut().zip(right) {
            let (a, b) = (i32::from(*slot), i32::from(right));
            let (scaler, total) = if self.is(BinaryFunction::Sum) {
                let (a, b) = (first.apply(a << Self::HEADROOM), second.apply(b << Self::HEADROOM));
                (&last, a.wrapping_add(b))
            } else if self.is(BinaryFunction::SquaredDifference) {
                let difference = first.apply(a).wrapping_sub(second.apply(b));
                (&last, difference.wrapping_mul(difference))
            } else if self.is(BinaryFunction::Prelu) && a >= 0 {
                (&first, a)
            } else {
                (&last, a * b)
            };
            *slot = limited(scaler.apply(total), &self.limits) as i16;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaler_gives_the_general_result_with_its_sign() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = random.i32(-1 << 30..=1 << 30) >> random.u32(..31);
            let multiplier = random.i32(1 << 30..) & -1 << random.u32(..31);
            let (scale, sign) =
                (Requantization { multiplier, shift: random.i32(-31..=31) }, random.i32(-1..=1));
            let scaler = Scaler::new([sign * multiplier, scale.shift]);
            assert_eq!(scaler.apply(value), sign * scale.apply(value), "{value} by {scale:?}");
        }
    }
}
