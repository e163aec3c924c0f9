//! The sum of two tensors that each have their own scale.

use crate::driver::{Loops, Native};
use crate::layer::{Add, Source};
use crate::{Error, Result};

/// Adds `left` and `right`. At most one of them is shorter than `output`, whose length it divides.
pub fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) -> Result<()> {
    for scale in [add.left.requantization, add.right.requantization, add.requantization] {
        scale.check()?;
    }
    if output.is_empty() {
        return Ok(());
    }
    let (left_length, right_length) = (left.len(output.len()), right.len(output.len()));
    let period = left_length.min(right_length);
    Error::OutputShape.unless(left_length.max(right_length) == output.len())?;
    Error::ShapeMismatch.unless(output.len().checked_rem(period) == Some(0))?;
    if left_length < right_length {
        Native::add(&Add { left: add.right, right: add.left, ..*add }, right, left, output);
    } else {
        Native::add(add, left, right, output);
    }
    Ok(())
}
