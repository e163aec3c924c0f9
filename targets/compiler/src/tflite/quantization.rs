//! Scales and zero points, and the integers that TensorFlow Lite Micro derives from them.

use rushlight_kernels::quantized::Requantization;

use super::file::Declared;
use super::reason::{Result, ensure, well_formed};
use crate::DType;
use crate::ir::Output;

/// Whether two scales differ by no more than a few roundings to float32.
pub fn are_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * a.min(b) + f64::from(f32::from_bits(1))
}

impl Declared {
    /// Whether it holds integers with a scale. TensorFlow Lite takes a scale of 0 for none.
    pub fn has_scale(&self) -> bool {
        let is_integer = self.dtype().is_ok_and(|it| !matches!(it, DType::F32 | DType::Bool));
        is_integer && !matches!(self.scales[..], [] | [0.0])
    }

    /// Whether its integers stand for other numbers than themselves.
    pub fn is_quantized(&self) -> bool {
        self.has_scale() && Grid::of(self) != Ok(Grid { scale: 1.0, zero_point: 0 })
    }
}

/// `real = scale * (integer - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// A positive `f32`. Ratios are worked out in double.
    pub scale: f64,
    /// It lies in the range of the tensor's dtype.
    pub zero_point: i32,
}

impl Grid {
    /// That of a tensor with one scale.
    pub fn of(tensor: &Declared) -> Result<Self> {
        ensure!(
            !tensor.scales.is_empty(),
            "an integer tensor has no scale: quantize the whole model, with a representative dataset"
        );
        well_formed(tensor.scales.len() == 1, "a tensor has several scales where one belongs")?;
        let (scale, zero_point) = (tensor.scales[0], *tensor.zero_points.first().unwrap_or(&0));
        well_formed(scale.is_finite() && scale > 0.0, "a scale is not a positive number")?;
        let [min, max] = Self::limits(tensor.dtype()?);
        let is_held = (min..=max).contains(&zero_point);
        well_formed(is_held, "a zero point lies outside its tensor's type")?;
        Ok(Self { scale: scale.into(), zero_point: zero_point as i32 })
    }

    /// The least and the greatest integer of a dtype, held to 32 bits.
    pub fn limits(dtype: DType) -> [i64; 2] {
        match dtype {
            DType::I8 => [-128, 127],
            DType::U8 => [0, 255],
            DType::I16 => [-32768, 32767],
            _ => [i32::MIN.into(), i32::MAX.into()],
        }
    }

    /// The grid of a kernel that always writes so many steps for a real 1.
    pub const fn fixed(steps_to_one: f64, zero_point: i32) -> Self {
        Self { scale: 1.0 / steps_to_one, zero_point }
    }

    pub fn is_near(self, other: Self) -> bool {
        self.zero_point == other.zero_point && are_near(self.scale, other.scale)
    }

    /// The integer that is nearest to `real`.
    fn nearest(self, real: f32) -> i32 {
        ((real / self.scale as f32).round() as i32).saturating_add(self.zero_point)
    }

    /// The scale of an int16 tensor that a kernel takes without a zero point.
    pub fn symmetric(self) -> Result<f64> {
        ensure!(self.zero_point == 0, "an int16 tensor has a zero point: convert the model again");
        Ok(self.scale)
    }
}

/// The nearest factor with a mantissa of 31 bits. A tiny one is zero, and a huge one saturates.
pub fn factor(real: f64) -> Requantization {
    // The exponent field of a double, for a mantissa in `0.5..1`.
    let mut shift = (real.to_bits() >> 52 & 0x7ff) as i32 - 1022;
    let mut multiplier = (real.abs() * 2f64.powi(31 - shift.max(-64))).round() as i64;
    if multiplier == 1 << 31 {
        (multiplier, shift) = (1 << 30, shift + 1);
    }
    let (multiplier, shift) = match shift {
        ..-31 => (0, 0),
        32.. => (i32::MAX, 31),
        _ => (multiplier as i32, shift),
    };
    Requantization { multiplier: if real < 0.0 { -multiplier } else { multiplier }, shift }
}

/// A scale with its mantissa rounded to 15 bits, as TensorFlow Lite Micro applies it to a 64-bit sum.
pub fn shortened(scale: Requantization) -> Requantization {
    Requantization { multiplier: scale.multiplier.saturating_add(1 << 15) & !0xffff, ..scale }
}

/// The largest difference of inputs that, shifted left, fits a number with so many integer bits.
pub fn radius(integer_bits: i32, shift: i32) -> i32 {
    (f64::from((1 << integer_bits) - 1) * 2f64.powi(31 - integer_bits - shift)) as i32
}

/// A fused activation: the least and the greatest real result.
#[derive(Clone, Copy, PartialEq)]
pub struct Clamp(pub [f32; 2]);

impl Clamp {
    pub const NONE: Self = Self([f32::NEG_INFINITY, f32::INFINITY]);
    pub const RELU: Self = Self([0.0, f32::INFINITY]);
    pub const RELU6: Self = Self([0.0, 6.0]);

    /// From an `ActivationFunctionType`.
    pub fn from_code(code: u8) -> Result<Self> {
        let clamp = [Self::NONE, Self::RELU, Self([-1.0, 1.0]), Self::RELU6].get(usize::from(code));
        clamp.copied().ok_or_else(|| {
            "its fused activation is not a ReLU: make the activation a layer of its own".to_owned()
        })
    }

    /// The same limits as int8.
    pub fn on(self, grid: Grid) -> [i32; 2] {
        self.0.map(|limit| grid.nearest(limit).clamp(-128, 127))
    }

    /// The output of a layer of `dtype` with these limits.
    pub fn output(self, grid: Grid, dtype: DType) -> Output {
        match dtype {
            DType::I16 => Output { zero_point: 0, limits: self.on_int16(grid) },
            _ => Output { zero_point: grid.zero_point as i8, limits: self.on(grid) },
        }
    }

    /// The same limits as int16.
    pub fn on_int16(self, grid: Grid) -> [i32; 2] {
        self.0.map(|limit| grid.nearest(limit).clamp(-32768, 32767))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_has_a_normal_mantissa_or_is_at_a_limit() {
        for (real, multiplier, shift) in [
            (1.0, 1 << 30, 1),
            (-0.375, -3 << 29, -1),
            (1.0 - 1e-12, 1 << 30, 1),
            (0.0, 0, 0),
            (1e-11, 0, 0),
            (1e30, i32::MAX, 31),
        ] {
            assert_eq!(factor(real), Requantization { multiplier, shift }, "{real}");
        }
    }
}
