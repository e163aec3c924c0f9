//! The sum of two tensors that each have their own scale.

use super::{OutputRange, Requantization};
use crate::{Error, Result, arch};

/// How an operand is brought to the scale of the sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addend {
    /// The value that stands for zero.
    pub zero_point: i8,
    /// It applies to the operand shifted left by [`Addend::HEADROOM`].
    pub requantization: Requantization,
}

impl Addend {
    /// The fraction bits that an operand gains before it is scaled.
    pub const HEADROOM: u32 = 20;

    #[inline]
    pub(crate) fn scale(&self, value: i8) -> i32 {
        self.requantization.apply((i32::from(value) - i32::from(self.zero_point)) << Self::HEADROOM)
    }
}

/// The quantization of a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Where an operand lies.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// In the output, which replaces it.
    InPlace,
    /// Apart from the output. One that is shorter repeats, as a value for each channel does.
    Slice(&'a [i8]),
}

/// Adds `left` and `right`. At most one of them is shorter than `output`, whose length it divides.
pub fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) -> Result<()> {
    let scales = [add.left.requantization, add.right.requantization, add.requantization];
    Requantization::check_shifts(&scales.map(|scale| scale.shift))?;
    if output.is_empty() {
        return Ok(());
    }
    let (left_length, right_length) = (left.len(output.len()), right.len(output.len()));
    let period = left_length.min(right_length);
    Error::OutputShape.unless(left_length.max(right_length) == output.len())?;
    Error::ShapeMismatch.unless(output.len().checked_rem(period) == Some(0))?;
    if left_length < right_length {
        arch::native::add(&Add { left: add.right, right: add.left, ..*add }, right, left, output);
    } else {
        arch::native::add(add, left, right, output);
    }
    Ok(())
}
