//! Kernels that act on the elements that are set, in row-major order.

use super::transfer::{mover, walkable};
use crate::elementwise::part_of;
use crate::index::{Runs, broadcast};
use crate::tensor::{DType, Layout, Tensor, TensorMut, cast_elements_mut};
use crate::{Error, Result};

/// Whether the element at offset `at` is not zero. It reads bits, so one function serves every dtype.
fn is_set(tensor: &Tensor<'_>, at: usize) -> bool {
    let (dtype, part) = (tensor.dtype(), part_of(tensor.dtype()));
    // The sign of a float's zero does not count; it is the top bit of the last byte of each part.
    let signed_zero = part.is_float() || matches!(part, DType::F8E5M2 | DType::F8E4M3Fn);
    let element = tensor.bytes().iter().skip(at.wrapping_mul(dtype.width())).take(dtype.width());
    element.enumerate().any(|(i, &byte)| {
        let last = (i + 1) & (part.width() - 1) == 0;
        byte & if signed_zero && last { 0x7f } else { 0xff } != 0
    })
}

/// How many elements are not zero.
pub fn count_set(tensor: &Tensor<'_>) -> Result<usize> {
    Ok(Runs::new([tensor.layout()])?.elements().filter(|&[at]| is_set(tensor, at)).count())
}

/// Writes the coordinates of the elements that are not zero to the rows of an `I64` matrix.
pub fn nonzero(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    Error::DtypeMismatch.unless(out.dtype() == DType::I64)?;
    let (bytes, layout) = out.parts();
    let ([rows, rank], data) = (layout.shape().sizes()?, cast_elements_mut::<i64>(bytes)?);
    Error::OutputShape.unless(rank == input.shape().rank())?;
    let mut row = 0;
    for (mut position, at) in Runs::offsets(input.layout()).enumerate() {
        if is_set(input, at) {
            for (dim, &size) in input.shape().iter().enumerate().rev() {
                let slot = layout.offset_of(&[row, dim]).ok().and_then(|at| data.get_mut(at));
                *slot.ok_or(Error::OutputShape)? = position.checked_rem(size).unwrap_or(0) as i64;
                position = position.checked_div(size).unwrap_or(0);
            }
            row += 1;
        }
    }
    Error::OutputShape.unless(row == rows)
}

/// The offsets in `layout` where `mask` is set, both broadcast to their common shape.
fn where_set<'a>(
    layout: &Layout,
    mask: &Tensor<'a>,
) -> Result<impl Iterator<Item = usize> + use<'a>> {
    Error::DtypeMismatch.unless(matches!(mask.dtype(), DType::Bool | DType::U8))?;
    let shape = walkable(broadcast::common_shape(layout.shape(), mask.shape())?)?;
    let flags = mask.bytes();
    let runs =
        Runs::in_order([&layout.broadcast_to(&shape)?, &mask.layout().broadcast_to(&shape)?])?;
    Ok(runs
        .elements()
        .filter(|&[_, at]| flags.get(at).is_some_and(|&flag| flag != 0))
        .map(|[at, _]| at))
}

/// How many elements [`masked_select`] gives.
///
/// Two small tensors can broadcast to a vast shape, so this counts the mask and multiplies.
pub fn masked_len(input: &Tensor<'_>, mask: &Tensor<'_>) -> Result<usize> {
    let numel = broadcast::common_shape(input.shape(), mask.shape())?.numel();
    Ok(count_set(mask)? * numel.checked_div(mask.layout().numel()).unwrap_or(0))
}

/// Copies the elements of `input` where `mask` is set to the vector `out`.
pub fn masked_select(input: &Tensor<'_>, mask: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    let transfer = mover(input, out)?;
    let (bytes, layout) = out.parts();
    let mut sources = where_set(input.layout(), mask)?;
    Runs::offsets(layout).try_for_each(|to| {
        transfer(bytes, to, input.bytes(), sources.next().ok_or(Error::OutputShape)?)
    })
}

/// Copies the first elements of `source` to those of `out` where `mask` is set.
pub fn masked_scatter(
    source: &Tensor<'_>,
    mask: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let transfer = mover(source, out)?;
    let (bytes, layout) = out.parts();
    mask.layout().broadcast_to(layout.shape())?;
    let mut sources = Runs::offsets(source.layout());
    where_set(layout, mask)?.try_for_each(|to| {
        transfer(bytes, to, source.bytes(), sources.next().ok_or(Error::ShapeMismatch)?)
    })
}
