//! The constants of layers in float32. A float is held as its bits, so that layers can be compared and hashed.

use rushlight_kernels::quantized::OutputRange;

/// The least output, and the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limits(pub [i32; 2]);

impl Limits {
    pub const NONE: Self = Self::of([f32::NEG_INFINITY, f32::INFINITY]);
    pub const RELU: Self = Self::of([0.0, f32::INFINITY]);

    pub const fn of([min, max]: [f32; 2]) -> Self {
        Self([min.to_bits() as i32, max.to_bits() as i32])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FloatFilter {
    /// `[O, H, W, I / groups]`.
    pub weights: Vec<i32>,
    pub bias: Vec<i32>,
}

/// A function of one float, or of each pixel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    Clamp(Limits),
    Sigmoid,
    Tanh,
    Softmax,
    LogSoftmax,
}

/// Between float32 and int8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    pub way: Way,
    /// The scale, or its inverse.
    pub factor: i32,
    /// That of the integers.
    pub range: OutputRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    /// By the inverse of the scale, with ties to even.
    Quantize,
    /// By the scale, with ties away from zero.
    QuantizeByDivision,
    Dequantize,
}
