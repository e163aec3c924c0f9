//! What int8 and int16 values stand for.

use std::ops::RangeInclusive;

use rushlight_kernels::quantized::Requantization;

use crate::DType;
use crate::ir::Output;

/// `real = scale * (code - zero_point)`, with a positive scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f64,
    /// It is 0 in int16.
    pub zero_point: i8,
    /// That of the codes: int8 or int16.
    pub dtype: DType,
}

/// The grid that a result is wanted on, and the least and the greatest code that it may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub grid: Grid,
    pub min: i16,
    pub max: i16,
}

/// Every code of a dtype, in the order in which a table lists them.
pub fn all_codes(dtype: DType) -> RangeInclusive<i16> {
    if dtype == DType::I16 { i16::MIN..=i16::MAX } else { i8::MIN.into()..=i8::MAX.into() }
}

/// The part of a step by which a float32 may miss a point of its grid.
pub fn rounding(dtype: DType) -> f64 {
    if dtype == DType::I16 { 0.02 } else { 1e-3 }
}

impl Grid {
    pub fn new(scale: f64, zero_point: i64, dtype: DType) -> Option<Self> {
        let zero_point = zero_point.try_into().ok().filter(|&it| it == 0 || dtype == DType::I8)?;
        (scale > 0.0 && (scale as f32).is_normal()).then_some(Self { scale, zero_point, dtype })
    }

    pub fn is_int16(self) -> bool {
        self.dtype == DType::I16
    }

    /// An int16 grid that has all of its points. It is 128 times as fine as an int8 one, so that a bias or
    /// an average on it has the precision of int16.
    pub fn in_int16(self) -> Self {
        let scale = if self.is_int16() { self.scale } else { self.scale / 128.0 };
        Self { scale, zero_point: 0, dtype: DType::I16 }
    }

    /// The grid whose points are `values`, one for each code of `dtype`, if there is one.
    pub fn through(values: &[f64], dtype: DType) -> Option<Self> {
        let (scale, first) =
            ((values.last()? - values[0]) / (values.len() - 1) as f64, *all_codes(dtype).start());
        let grid = Self::new(scale, (f64::from(first) - values[0] / scale).round() as i64, dtype)?;
        let is_near =
            |(code, value): (i16, &f64)| (grid.real(code) - value).abs() <= rounding(dtype) * scale;
        all_codes(dtype).zip(values).all(is_near).then_some(grid)
    }

    /// The int8 grid of this scale that starts at the least of `values`, or at zero.
    pub fn reaching(values: &[f64], scale: f64) -> Option<Self> {
        let low = values.iter().copied().fold(0.0, f64::min);
        Self::new(scale, (-128.0 - low / scale).round() as i64, DType::I8)
    }

    /// The finest grid that covers all `values`.
    pub fn covering(values: &[f64], dtype: DType) -> Option<Self> {
        let (low, high) = values.iter().fold((0f64, 0f64), |(a, b), &it| (a.min(it), b.max(it)));
        match dtype {
            _ if low == high => Self::reaching(values, 1.0),
            DType::I16 => Self::new(high.max(-low) / 32767.0, 0, dtype),
            _ => Self::reaching(values, (high - low) / 255.0),
        }
    }

    pub fn real(self, code: i16) -> f64 {
        self.scale * (f64::from(code) - f64::from(self.zero_point))
    }

    /// The nearest point. NaN counts as zero.
    pub fn code(self, real: f64) -> i16 {
        let (Target { min, max, .. }, steps) =
            (self.into(), (real / self.scale).round_ties_even() as i32);
        steps.saturating_add(self.zero_point.into()).clamp(min.into(), max.into()) as i16
    }

    /// The codes of `values`, if each is within `tolerance` of its point.
    pub fn codes(self, values: &[f64], tolerance: f64) -> Option<Vec<i16>> {
        let tolerance = tolerance.max(rounding(self.dtype) * self.scale);
        let is_near = |real: f64, value: f64| (real - value).abs() <= tolerance;
        // No int16 grid has room for the negative of its least point, which so has to saturate.
        let is_beyond = |value| self.is_int16() && is_near(-self.real(i16::MIN), value);
        let code = |&value: &f64| {
            Some(self.code(value))
                .filter(|&code| is_near(self.real(code), value) || is_beyond(value))
        };
        values.iter().map(code).collect()
    }

    /// Whether each code stands for the same value in both, but for the rounding of a float32.
    pub fn matches(self, other: Self) -> bool {
        (self.dtype, self.zero_point) == (other.dtype, other.zero_point)
            && (self.scale / other.scale - 1.0).abs() < 1e-6
    }
}

impl From<Grid> for Target {
    /// All of the grid.
    fn from(grid: Grid) -> Self {
        let (min, max) = all_codes(grid.dtype).into_inner();
        Self { grid, min, max }
    }
}

impl Target {
    pub fn code(self, real: f64) -> i16 {
        self.grid.code(real).clamp(self.min, self.max)
    }

    /// Likewise before it is rounded.
    pub fn position(self, real: f64) -> f64 {
        let steps = if real.is_nan() { 0.0 } else { real / self.grid.scale };
        (steps + f64::from(self.grid.zero_point)).clamp(self.min.into(), self.max.into())
    }

    /// As a layer holds it.
    pub fn output(self) -> Output {
        Output { zero_point: self.grid.zero_point, limits: [self.min.into(), self.max.into()] }
    }

    /// The same real limits on its grid [in int16](Grid::in_int16).
    pub fn in_int16(self) -> Self {
        if self.grid.is_int16() {
            return self;
        }
        let [min, max] =
            [self.min, self.max].map(|it| (it - i16::from(self.grid.zero_point)) * 128);
        Self { grid: self.grid.in_int16(), min, max }
    }

    /// The target for a value that is yet to be held between `low` and `high`.
    pub fn before_clamp(self, low: f64, high: f64) -> Self {
        Self { min: self.code(low.min(high)), max: self.code(high), ..self }
    }

    /// The target for a value that is yet to be multiplied by `factor`, which must be positive.
    pub fn before_factor(self, factor: f64) -> Option<Self> {
        let Grid { scale, zero_point, dtype } = self.grid;
        Some(Self { grid: Grid::new(scale / factor, zero_point.into(), dtype)?, ..self })
    }
}

/// The nearest multiplier and shift. A factor too small for them takes any 32-bit sum to zero, as
/// the smallest of them does.
pub fn requantization(factor: f64) -> Option<Requantization> {
    let magnitude = factor.abs().max(2f64.powi(-32));
    if factor.is_nan() || magnitude >= 2f64.powi(31) {
        return None;
    }
    let shift = (magnitude.to_bits() >> 52) as i32 - 1022;
    // The cast saturates where the mantissa rounds up to 2^31.
    let multiplier = (magnitude * 2f64.powi(31 - shift)).round() as i32;
    Some(Requantization { multiplier: if factor < 0.0 { -multiplier } else { multiplier }, shift })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factors_become_multipliers_of_full_precision() {
        for (factor, expected) in [
            (0.5, Some((1 << 30, 0))),
            (-0.75, Some((-3 << 29, 0))),
            (3.0, Some((3 << 29, 2))),
            (1.0 - 1e-12, Some((i32::MAX, 0))),
            (0.0, Some((1 << 30, -31))),
            (3e9, None),
            (f64::NAN, None),
        ] {
            let found = requantization(factor).map(|it| (it.multiplier, it.shift));
            assert_eq!(found, expected, "{factor}");
        }
    }
}
