//! The layouts of PyTorch's view operators. A copy of such a layout is the `_copy` operator.

use crate::index::{Dims, advance};
use crate::tensor::{Layout, Shape, resolve_dim};
use crate::{Error, Result};

fn size_of_int(size: i64) -> Result<usize> {
    Error::InvalidArgument.unless(size >= 0)?;
    usize::try_from(size).map_err(|_| Error::SizeOverflow)
}

/// The shape with these sizes, none of which is negative.
pub fn shape_of(sizes: &[i64]) -> Result<Shape> {
    sizes.iter().try_for_each(|&size| size_of_int(size).map(drop))?;
    Shape::from_sizes(sizes.iter().map(|&size| size as usize))
}

/// The shape that gives `numel` elements these sizes, one of which may be -1.
pub fn reshaped(numel: usize, sizes: &[i64]) -> Result<Shape> {
    let inferred = sizes.iter().position(|&size| size == -1);
    let known = |(dim, &size)| if Some(dim) == inferred { 1 } else { size };
    sizes.iter().enumerate().try_for_each(|size| size_of_int(known(size)).map(drop))?;
    let mut shape = Shape::from_sizes(sizes.iter().enumerate().map(|size| known(size) as usize))?;
    if let Some(dim) = inferred {
        shape =
            shape.with_size(dim, numel.checked_div(shape.numel()).ok_or(Error::ShapeMismatch)?)?;
    }
    Error::ShapeMismatch.unless(shape.numel() == numel)?;
    Ok(shape)
}

/// `index` within `size`, counting from the end if it is negative.
#[inline]
pub(super) fn resolve_index(index: i64, size: usize) -> Result<usize> {
    let index = if index < 0 { index.wrapping_add(size as i64) } else { index };
    usize::try_from(index).ok().filter(|&index| index < size).ok_or(Error::IndexOutOfRange)
}

/// Position `index` along `dim`, without that dimension. Both may count from the end.
pub fn selected(layout: &Layout, dim: i64, index: i64) -> Result<Layout> {
    let dim = resolve_dim(dim, layout.rank())?;
    layout.select(dim, resolve_index(index, layout.shape().size(dim)?)?)
}

/// Without those of `dims` that have size 1.
pub fn squeezed(layout: &Layout, dims: &[i64]) -> Result<Layout> {
    let named = Dims::new(dims.iter().copied(), layout.rank())?;
    let kept =
        layout.axes().enumerate().filter(|&(dim, (size, _))| size != 1 || !named.contains(dim));
    Layout::from_axes(kept.map(|(_, axis)| axis), layout.offset())
}

/// With two dimensions swapped. A scalar stays as it is.
pub fn transposed(layout: &Layout, a: i64, b: i64) -> Result<Layout> {
    let (a, b) = (resolve_dim(a, layout.rank())?, resolve_dim(b, layout.rank())?);
    if a == b { Ok(layout.clone()) } else { layout.transpose(a, b) }
}

/// The diagonal `offset` places above the main one of two dimensions, as the last dimension.
pub fn diagonal(layout: &Layout, offset: i64, rows: i64, columns: i64) -> Result<Layout> {
    let (rows, columns) = (resolve_dim(rows, layout.rank())?, resolve_dim(columns, layout.rank())?);
    Error::RepeatedDim.unless(rows != columns)?;
    let (shifted, other) = if offset < 0 { (rows, columns) } else { (columns, rows) };
    let ((size, stride), (other_size, other_stride)) = (layout.axis(shifted)?, layout.axis(other)?);
    let shift = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
    let along = (size.saturating_sub(shift).min(other_size), stride.wrapping_add(other_stride));
    let rest = layout.axes().enumerate().filter(|&(dim, _)| dim != rows && dim != columns);
    Layout::from_axes(
        rest.map(|(_, axis)| axis).chain([along]),
        advance(layout.offset(), stride, shift),
    )
}

/// The windows of `size` elements that start every `step` along `dim`, each as the last dimension.
pub fn unfolded(layout: &Layout, dim: i64, size: i64, step: i64) -> Result<Layout> {
    let (dim, size) = (resolve_dim(dim, layout.rank())?, size_of_int(size)?);
    Error::InvalidArgument.unless(step >= 0)?;
    let step = usize::try_from(step).unwrap_or(usize::MAX);
    let (whole, stride) = layout.axis(dim).unwrap_or((1, 1));
    let slack = whole.checked_sub(size).ok_or(Error::InvalidArgument)?;
    let windows =
        (slack.checked_div(step).ok_or(Error::ZeroStep)? + 1, stride.wrapping_mul(step as isize));
    let axes = layout.axes().enumerate().map(|(d, axis)| if d == dim { windows } else { axis });
    Layout::from_axes(axes.chain([(size, stride)]), layout.offset())
}

/// Any sizes and strides over a tensor's memory.
pub fn restrided(sizes: &[i64], strides: &[i64], offset: i64) -> Result<Layout> {
    Error::ShapeMismatch.unless(sizes.len() == strides.len())?;
    let valid = |&stride: &i64| isize::try_from(stride).is_ok_and(|stride| stride >= 0);
    Error::InvalidArgument.unless(strides.iter().all(valid))?;
    let strides = strides.iter().map(|&stride| stride as isize);
    Layout::from_axes(shape_of(sizes)?.iter().copied().zip(strides), size_of_int(offset)?)
}

/// A complex tensor's layout in units of its parts, with the parts as the last dimension.
pub fn as_parts(layout: &Layout) -> Result<Layout> {
    let axes = layout.axes().map(|(size, stride)| (size, stride.wrapping_mul(2)));
    Layout::from_axes(axes.chain([(2, 1)]), layout.offset().wrapping_mul(2))
}
