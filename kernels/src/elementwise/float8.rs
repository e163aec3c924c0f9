//! Casts to and from the 8-bit floats.

use crate::tensor::{DType, DTypes};

/// The bit fields of a float8 dtype, after its sign.
#[derive(Clone, Copy)]
pub(super) struct Float8 {
    mantissa_bits: i32,
    bias: i32,
    /// The code of the greatest finite value.
    greatest: u8,
    /// The code that greater values become.
    overflow: u8,
}

/// The code of NaN in the `fnuz` formats, which have no negative zero; otherwise the sign bit.
const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;
/// Only `float8_e5m2` has an infinity.
const INFINITY: u8 = 0x7c;

impl Float8 {
    pub const DTYPES: DTypes =
        DTypes::of(&[DType::F8E5M2, DType::F8E4M3Fn, DType::F8E5M2Fnuz, DType::F8E4M3Fnuz]);

    pub fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, greatest, overflow) = match dtype {
            DType::F8E5M2 => (2, 15, 0x7b, INFINITY),
            DType::F8E4M3Fn => (3, 7, 0x7e, 0x7e),
            DType::F8E5M2Fnuz => (2, 16, 0x7f, SIGN),
            DType::F8E4M3Fnuz => (3, 8, 0x7f, SIGN),
            _ => return None,
        };
        Some(Self { mantissa_bits, bias, greatest, overflow })
    }

    fn has_negative_zero(self) -> bool {
        self.greatest != 0x7f
    }

    pub fn decode(self, code: u8) -> f32 {
        let bits = code & !SIGN;
        let magnitude = if bits > self.greatest || code == SIGN && !self.has_negative_zero() {
            if bits == INFINITY { f32::INFINITY } else { f32::NAN }
        } else {
            // Subnormals share the spacing of the first normal exponent.
            let steps = (i32::from(bits) >> self.mantissa_bits).max(1) - 1;
            let mantissa = i32::from(bits) - (steps << self.mantissa_bits);
            libm::ldexpf(mantissa as f32, steps + 1 - self.bias - self.mantissa_bits)
        };
        if code & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest value, ties to even.
    pub fn encode(self, value: f32) -> u8 {
        let exponent = ((value.abs().to_bits() >> 23) as i32 - 127).max(1 - self.bias);
        let mantissa = libm::rintf(libm::ldexpf(value.abs(), self.mantissa_bits - exponent));
        let bits =
            ((exponent + self.bias - 1) << self.mantissa_bits).saturating_add(mantissa as i32);
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        match bits {
            _ if value.is_nan() && self.has_negative_zero() => sign | NAN,
            _ if bits > i32::from(self.greatest) => sign | self.overflow,
            0 if !self.has_negative_zero() => 0,
            _ => sign | bits as u8,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_survives_a_round_trip() {
        for format in Float8::DTYPES.iter().filter_map(Float8::of) {
            for code in 0..=255 {
                let value = format.decode(code);
                let back = format.encode(value);
                assert!(back == code || value.is_nan() && format.decode(back).is_nan(), "{code}");
            }
        }
    }

    #[test]
    fn values_round_as_in_pytorch() {
        let cases = [
            (DType::F8E4M3Fn, 1e9, 448.0),
            (DType::F8E4M3Fn, 17.0, 16.0),
            (DType::F8E4M3Fn, 19.0, 20.0),
            (DType::F8E4M3Fn, 0.001, 0.001953125),
            (DType::F8E5M2, -1e6, f32::NEG_INFINITY),
            (DType::F8E5M2Fnuz, 57344.0, 57344.0),
            (DType::F8E4M3Fnuz, 239.0, 240.0),
        ];
        for (dtype, value, expected) in cases {
            let format = Float8::of(dtype).unwrap();
            assert_eq!(format.decode(format.encode(value)), expected, "{value} as {dtype}");
        }
    }
}
