//! Products, quotients, extrema and table look-ups of quantized tensors.

use super::Quantized;
use crate::driver::{Loops, Native};
use crate::index::{Runs, advance};
use crate::layer::{Extremum, Multiply, Quantization, Source};
use crate::tensor::{View, ViewMut};
use crate::{Error, Result};

/// Multiplies `left` and `right`. At most one is shorter than `output`, whose length it divides:
/// it repeats, as a value for each channel does.
pub fn multiply(product: &Multiply, left: Source, right: Source, output: &mut [i8]) -> Result<()> {
    product.requantization.check()?;
    let length = output.len();
    if length == 0 {
        return Ok(());
    }
    let (mut product, mut long, mut short) = (*product, left, right);
    if left.len(length) < right.len(length) {
        (long, short) = (right, left);
        core::mem::swap(&mut product.left_zero_point, &mut product.right_zero_point);
    }
    Error::OutputShape.unless(long.len(length) == length)?;
    Error::ShapeMismatch.unless(length.checked_rem(short.len(length)) == Some(0))?;
    Native::multiply(&product, long, short, output);
    Ok(())
}

/// `(left - zero) / (right - zero) * scale + zero`, with the zero points in that order. A quotient
/// by zero counts as zero.
pub fn divide<T: Quantized>(
    zero_points: [i32; 3],
    scale: f32,
    left: &[T],
    right: &[T],
    output: &mut [T],
) -> Result<()> {
    Error::ShapeMismatch.unless(left.len() == right.len())?;
    Error::OutputShape.unless(left.len() == output.len())?;
    let [left_zero, right_zero, output_zero] = zero_points;
    let grid = Quantization::around::<T>(output_zero, T::LIMITS)?;
    for ((slot, &left), &right) in output.iter_mut().zip(left).zip(right) {
        let (left, right) =
            (left.into().saturating_sub(left_zero), right.into().saturating_sub(right_zero));
        let quotient = if right == 0 { 0.0 } else { left as f32 / right as f32 };
        *slot = T::narrow(grid.round(quotient * scale));
    }
    Ok(())
}

/// Replaces each value `v` by `table[v + 128]`.
pub fn look_up(table: &[i8; 256], input: Source, output: &mut [i8]) -> Result<()> {
    Error::OutputShape.unless(input.len(output.len()) == output.len())?;
    Native::look_up(table, input, output);
    Ok(())
}

/// The smaller or larger of `left` and `right`, both broadcast to the shape of `out`.
pub fn extremum(
    kind: Extremum,
    left: &View<i8>,
    right: &View<i8>,
    out: &mut ViewMut<i8>,
) -> Result<()> {
    let (output, layout) = out.parts();
    let broadcast = |view: &View<i8>| view.layout().broadcast_to(layout.shape());
    let runs = Runs::new([layout, &broadcast(left)?, &broadcast(right)?])?;
    let (len, strides) = (runs.len(), runs.strides());
    let (piece, pieces) =
        if matches!(strides, [1, 1, 0 | 1] | [1, 0, 1]) { (len, 1) } else { (1, len) };
    for starts in runs {
        for step in 0..pieces {
            let range = |k: usize| {
                let start = advance(starts[k], strides[k], step);
                start..start + if strides[k] == 0 { 1 } else { piece }
            };
            let (Some(output), Some(a), Some(b)) =
                (output.get_mut(range(0)), left.data().get(range(1)), right.data().get(range(2)))
            else {
                return Err(Error::IndexOutOfRange);
            };
            let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
            Native::extremum(kind, Source::Slice(long), Source::Slice(short), output);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_by_zero_is_zero() {
        let mut output = [0i8; 4];
        divide([1, -1, 10], 5.0, &[2, 4, 9, 127], &[1, 1, -1, 0], &mut output).unwrap();
        assert_eq!(output, [12, 18, 10, 127]);
    }

    #[test]
    fn extrema_broadcast_both_operands() {
        let (column, row) = (View::new(&[0, 5], &[2, 1]), View::new(&[-3, 2, 9], &[3]));
        let (column, row, mut output) = (column.unwrap(), row.unwrap(), [0; 6]);
        for (kind, expected) in
            [(Extremum::Minimum, [-3, 0, 0, -3, 2, 5]), (Extremum::Maximum, [0, 2, 9, 5, 5, 9])]
        {
            let mut out = ViewMut::new(&mut output, &[2, 3]).unwrap();
            extremum(kind, &column, &row, &mut out).unwrap();
            assert_eq!(output, expected);
        }
    }
}
