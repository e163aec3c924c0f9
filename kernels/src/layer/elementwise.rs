//! The parameters of the element-wise layers, and what each makes of single elements.

use super::{OutputRange, Requantization};

/// How an operand is brought to the scale of the sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Addend {
    /// The value that stands for zero.
    pub zero_point: i8,
    /// It applies to the operand shifted left by [`Addend::HEADROOM`].
    pub requantization: Requantization,
}

impl Addend {
    /// The fraction bits that an operand gains before it is scaled.
    pub const HEADROOM: u32 = 20;

    #[inline(never)]
    fn scale(&self, value: i8) -> i32 {
        self.requantization.apply((i32::from(value) - i32::from(self.zero_point)) << Self::HEADROOM)
    }
}

/// The quantization of a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Add {
    /// The first operand's.
    pub left: Addend,
    /// The second operand's.
    pub right: Addend,
    /// From the scale of the sum to that of the output.
    pub requantization: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

impl Add {
    /// The sum of two elements.
    #[inline(never)]
    pub fn apply(&self, left: i8, right: i8) -> i8 {
        let sum = self.left.scale(left).saturating_add(self.right.scale(right));
        self.output.narrow(self.requantization.apply(sum))
    }

    /// The difference of two elements.
    #[inline(never)]
    pub fn subtract(&self, left: i8, right: i8) -> i8 {
        let difference = self.left.scale(left).saturating_sub(self.right.scale(right));
        self.output.narrow(self.requantization.apply(difference))
    }
}

/// Where an operand lies.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// In the output, which replaces it.
    InPlace,
    /// Apart from the output. One that is shorter repeats, as a value for each channel does.
    Slice(&'a [i8]),
}

/// The quantization of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Multiply {
    /// The first operand's zero.
    pub left_zero_point: i8,
    /// The second operand's zero.
    pub right_zero_point: i8,
    /// From the product of the operands' scales to the output's.
    pub requantization: Requantization,
    /// The output's zero.
    pub output_zero_point: i8,
}

impl Multiply {
    /// The product of two elements.
    #[inline(never)]
    pub fn apply(&self, left: i8, right: i8) -> i8 {
        let product = (i32::from(left) - i32::from(self.left_zero_point))
            * (i32::from(right) - i32::from(self.right_zero_point));
        let scaled = self.requantization.apply(product);
        scaled.saturating_add(self.output_zero_point.into()).clamp(-128, 127) as i8
    }
}

impl Source<'_> {
    /// Its length beside an output of `output` elements.
    pub(crate) fn len(self, output: usize) -> usize {
        match self {
            Self::InPlace => output,
            Self::Slice(values) => values.len(),
        }
    }
}

/// Which of two values to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extremum {
    /// The smaller.
    Minimum,
    /// The larger.
    Maximum,
}

/// The grid of an int8 or int16 tensor, and the part of it that is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    pub(crate) zero_point: i32,
    pub(crate) min: i32,
    pub(crate) max: i32,
}

impl Quantization {
    /// The point that lies `steps` from zero, with ties to even. NaN counts as zero.
    #[inline(always)]
    pub(crate) fn round(&self, steps: f32) -> i32 {
        // Floats of this size are whole, so the sum rounds. Larger values are clamped anyway.
        const WHOLE: f32 = (3 << 22) as f32;
        let steps = (steps + WHOLE - WHOLE) as i32;
        steps.max(self.min - self.zero_point).min(self.max - self.zero_point) + self.zero_point
    }
}
