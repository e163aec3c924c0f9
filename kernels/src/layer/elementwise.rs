//! The parameters of the element-wise layers, and what each makes of single elements.

use bytemuck::{Pod, Zeroable};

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

/// An output as a linear function of two elements.
///
/// An [`Add`] scales each operand and then their sum, and rounds several times. Together that is so nearly linear that
/// some plane usually gives the same output for all 65,536 pairs of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Plane {
    /// For each operand, with eight more fraction bits than the height.
    pub slopes: [i32; 2],
    /// The height where both elements are 0.
    pub intercept: i32,
}

impl Plane {
    /// The fraction bits of a height.
    pub const BITS: u32 = 20;

    /// What an element adds to the height: its product with a slope, rounded down.
    #[inline(always)]
    pub fn rise(slope: i32, element: i8) -> i32 {
        let element = i32::from(element);
        match cfg!(target_arch = "riscv32") {
            true => ((i64::from(element << 24) * i64::from(slope)) >> 32) as i32,
            false => element * (slope >> 8) + ((element * (slope & 0xff)) >> 8),
        }
    }

    /// The output for two elements, saturated. The height wraps.
    #[inline(always)]
    pub fn apply(&self, left: i8, right: i8) -> i8 {
        let height = self.intercept.wrapping_add(Self::rise(self.slopes[0], left));
        (height.wrapping_add(Self::rise(self.slopes[1], right)) >> Self::BITS).clamp(-128, 127)
            as i8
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
