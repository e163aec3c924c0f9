//! Functions of whole rows: products of matrices, and softmax.

use super::limited;
use crate::layer::Requantization;
use crate::{Error, Result};

/// The points of each of a softmax's two tables, which lie 128 inputs apart.
pub const SOFTMAX_POINTS: usize = 513;

/// The dot product of two rows.
#[inline(never)]
fn dot(left: &[i16], right: &[i16]) -> i64 {
    let products = left.iter().zip(right).map(|(&a, &b)| i64::from(a) * i64::from(b));
    products.fold(0, i64::wrapping_add)
}

/// Multiplies each `[rows, depth]` of `left` by the transpose of a `[columns, depth]` of `right`. The
/// scale rounds once.
pub fn matmul(
    [rows, columns, depth]: [usize; 3],
    (scale, limits): (Requantization, [i16; 2]),
    [mut left, mut right]: [&[i16]; 2],
    mut output: &mut [i16],
) -> Result<()> {
    scale.check()?;
    Error::ShapeMismatch.unless(rows != 0 && columns != 0 && depth != 0)?;
    let limits = limits.map(i32::from);
    while let Some(matrix) = right.split_off(..columns.saturating_mul(depth)) {
        for _ in 0..rows {
            let row = left.split_off(..depth).ok_or(Error::ShapeMismatch)?;
            let results = output.split_off_mut(..columns).ok_or(Error::OutputShape)?;
            let mut rest = matrix;
            for slot in results {
                let column = rest.split_off(..depth).ok_or(Error::ShapeMismatch)?;
                *slot = limited(scale.apply_once(dot(row, column)), &limits) as i16;
            }
        }
    }
    Error::ShapeMismatch.unless(left.is_empty() && right.is_empty() && output.is_empty())
}

/// The line between the two points around `input`, which saturates to int16.
fn interpolate(points: &[i16; SOFTMAX_POINTS], input: i32) -> i32 {
    let position = (input.clamp(-32768, 32767) + 32768) as usize;
    let line = position / 128 % 512;
    let (low, high) = (i32::from(points[line]), i32::from(points[line + 1]));
    low + (((high - low) * (position % 128) as i32 + 64) >> 7)
}

/// Softmax of each row of `length` elements, into Q0.15.
///
/// `scale` takes an input less its row's largest to 65,535ths of 10. Over all of int16, the first
/// table has `e^x` for `x` from -10 to 0, and the second `1 / x` for `x` from 1 to 2.
pub fn softmax(
    scale: Requantization,
    [exponentials, reciprocals]: &[[i16; SOFTMAX_POINTS]; 2],
    length: usize,
    mut input: &[i16],
    mut output: &mut [i16],
) -> Result<()> {
    scale.check()?;
    Error::OutputShape.unless(input.len() == output.len())?;
    Error::SizeOverflow.unless((1..=1 << 16).contains(&length))?;
    while let (Some(row), Some(results)) =
        (input.split_off(..length), output.split_off_mut(..length))
    {
        let (largest, mut sum) = (row.iter().fold(i16::MIN, |most, &it| most.max(it)), 0u32);
        for (slot, &value) in results.iter_mut().zip(row) {
            let exponent = scale.apply(i32::from(value) - i32::from(largest));
            *slot = interpolate(exponentials, exponent.saturating_add(32767)).max(0) as i16;
            sum += *slot as u32;
        }
        // The sum is a mantissa from 1 to 2, in Q1.16, times a power of two.
        let power = sum.max(2).ilog2();
        let mantissa = (((sum << (30 - power)) + (1 << 13)) >> 14) as i32;
        let reciprocal = interpolate(reciprocals, mantissa - (3 << 15));
        for slot in results {
            let share = (i32::from(*slot) * reciprocal + (1 << (power - 1))) >> power;
            *slot = share.clamp(0, 32767) as i16;
        }
    }
    Ok(())
}
