//! Distances between rows.

use super::access::{Line, Reader, Writer, compute};
use crate::elementwise::Float;
use crate::index::broadcast::common_shape;
use crate::index::{Runs, advance};
use crate::tensor::{Layout, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// The `p`-norm of the difference of two lines of `len` elements.
fn distance<C: Float>(
    (a, a_line): (&Reader<'_, C>, Line),
    (b, b_line): (&Reader<'_, C>, Line),
    len: usize,
    p: C,
) -> C {
    let gaps = (0..len).map(|step| {
        (a.at(advance(a_line.0, a_line.1, step)) - b.at(advance(b_line.0, b_line.1, step))).abs()
    });
    match p {
        _ if p == C::ZERO => gaps.fold(C::ZERO, |sum, gap| sum + gap.ceil().minimum(C::ONE)),
        _ if p == C::ONE => gaps.fold(C::ZERO, |sum, gap| sum + gap),
        _ if p == C::of(2.0) => gaps.fold(C::ZERO, |sum, gap| sum + gap * gap).sqrt(),
        _ if p == C::HIGHEST => gaps.fold(C::ZERO, C::maximum),
        _ => gaps.fold(C::ZERO, |sum, gap| sum + gap.pow(p)).pow(C::ONE / p),
    }
}

/// The shape of the distances between the rows of `[.., m, k]` and of `[.., n, k]`.
pub fn cdist_shape(left: &[usize], right: &[usize]) -> Result<Shape> {
    match (left, right) {
        ([batch @ .., m, k], [other @ .., n, len]) if k == len => {
            Shape::from_sizes(common_shape(batch, other)?.iter().chain([m, n]).copied())
        }
        _ => Err(Error::ShapeMismatch),
    }
}

/// The distance, in the `p`-norm, from each row of `left` to each row of `right`.
pub fn cdist<const D: u32>(
    left: &Tensor<'_>,
    right: &Tensor<'_>,
    p: f64,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(*out.shape() == cdist_shape(left.shape(), right.shape())?)?;
    Error::InvalidArgument.unless(p >= 0.0)?;
    // Where the row for each output starts, and the size and stride along it.
    let rows = |layout: &Layout, from_end: usize| -> Result<_> {
        let last = layout.rank() - 1;
        let starts = Layout::from_axes(layout.axes().take(last), layout.offset())?;
        Ok((starts.unsqueeze(last - from_end)?.broadcast_to(out.shape())?, layout.axis(last)?))
    };
    let ((a_starts, (len, a_stride)), (b_starts, (_, b_stride))) =
        (rows(left.layout(), 0)?, rows(right.layout(), 1)?);
    compute!(D, left.dtype(), C => {
        let (a, b, (mut out, layout)) = (Reader::<C>::new::<D>(left)?, Reader::new::<D>(right)?, Writer::new::<D>(out)?);
        for [target, i, j] in Runs::new([layout, &a_starts, &b_starts])?.elements() {
            out.set(target, distance((&a, (i, a_stride)), (&b, (j, b_stride)), len, p as C));
        }
        Ok(())
    })
}

/// The shape of the distances between all pairs of a matrix's rows.
pub fn pdist_shape(input: &Shape) -> Result<Shape> {
    let [rows, _] = input.sizes()?;
    Shape::new(&[rows.checked_mul(rows.saturating_sub(1)).ok_or(Error::SizeOverflow)? / 2])
}

/// The distance, in the `p`-norm, from each row of `input` to each later one.
pub fn pdist<const D: u32>(input: &Tensor<'_>, p: f64, out: &mut TensorMut<'_>) -> Result<()> {
    Error::OutputShape.unless(*out.shape() == pdist_shape(input.shape())?)?;
    Error::InvalidArgument.unless(p >= 0.0)?;
    let ((rows, down), (len, across)) = (input.layout().axis(0)?, input.layout().axis(1)?);
    let line = |row| (advance(input.layout().offset(), down, row), across);
    compute!(D, input.dtype(), C => {
        let (values, (mut out, layout)) = (Reader::<C>::new::<D>(input)?, Writer::new::<D>(out)?);
        let pairs = (0..rows).flat_map(|first| (first + 1..rows).map(move |second| (first, second)));
        for (target, (first, second)) in Runs::offsets(layout).zip(pairs) {
            out.set(target, distance((&values, line(first)), (&values, line(second)), len, p as C));
        }
        Ok(())
    })
}
