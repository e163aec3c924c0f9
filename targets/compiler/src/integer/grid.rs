//! What int8 values stand for.

use rushlight_kernels::quantized::Requantization;

/// `real = scale * (code - zero_point)`, with a positive scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f64,
    pub zero_point: i8,
}

/// The grid that a result is wanted on, and the least and the greatest code that it may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub grid: Grid,
    pub min: i8,
    pub max: i8,
}

/// The part of a step by which a float32 may miss a point of its grid.
const ROUNDING: f64 = 1e-3;

impl Grid {
    pub fn new(scale: f64, zero_point: i64) -> Option<Self> {
        let zero_point = zero_point.try_into().ok()?;
        (scale > 0.0 && (scale as f32).is_normal()).then_some(Self { scale, zero_point })
    }

    /// The grid whose 256 points are `values`, if there is one.
    pub fn through(values: &[f64]) -> Option<Self> {
        let scale = (values.last()? - values[0]) / 255.0;
        let grid = Self::new(scale, (-128.0 - values[0] / scale).round() as i64)?;
        let is_near =
            |(code, value): (i8, &f64)| (grid.real(code) - value).abs() <= ROUNDING * scale;
        (i8::MIN..=i8::MAX).zip(values).all(is_near).then_some(grid)
    }

    /// The grid of this scale that starts at the least of `values`, or at zero.
    pub fn reaching(values: &[f64], scale: f64) -> Option<Self> {
        let low = values.iter().copied().fold(0.0, f64::min);
        Self::new(scale, (-128.0 - low / scale).round() as i64)
    }

    /// The finest grid that covers all `values`.
    pub fn covering(values: &[f64]) -> Option<Self> {
        let (low, high) = values.iter().fold((0f64, 0f64), |(a, b), &it| (a.min(it), b.max(it)));
        Self::reaching(values, if low == high { 1.0 } else { (high - low) / 255.0 })
    }

    pub fn real(self, code: i8) -> f64 {
        self.scale * (f64::from(code) - f64::from(self.zero_point))
    }

    /// The nearest point. NaN counts as zero.
    pub fn code(self, real: f64) -> i8 {
        ((real / self.scale).round_ties_even() as i32)
            .saturating_add(self.zero_point.into())
            .clamp(-128, 127) as i8
    }

    /// The codes of `values`, if each is within `tolerance` of its point.
    pub fn codes(self, values: &[f64], tolerance: f64) -> Option<Vec<i8>> {
        let tolerance = tolerance.max(ROUNDING * self.scale);
        let code = |&value: &f64| {
            Some(self.code(value)).filter(|&code| (self.real(code) - value).abs() <= tolerance)
        };
        values.iter().map(code).collect()
    }

    /// Whether each code stands for the same value in both, but for the rounding of a float32.
    pub fn matches(self, other: Self) -> bool {
        self.zero_point == other.zero_point && (self.scale / other.scale - 1.0).abs() < 1e-6
    }
}

impl Target {
    pub fn code(self, real: f64) -> i8 {
        self.grid.code(real).clamp(self.min, self.max)
    }

    /// The target for a value that is yet to be held between `low` and `high`.
    pub fn before_clamp(self, low: f64, high: f64) -> Self {
        Self { min: self.code(low.min(high)), max: self.code(high), ..self }
    }

    /// The target for a value that is yet to be multiplied by `factor`, which must be positive.
    pub fn before_factor(self, factor: f64) -> Option<Self> {
        Some(Self {
            grid: Grid::new(self.grid.scale / factor, self.grid.zero_point.into())?,
            ..self
        })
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
