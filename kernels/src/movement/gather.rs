//! Reads and writes along one dimension at the positions that a tensor of indices names.
//!
//! Indices are `I32` or `I64`, and are not negative. As in PyTorch, a scalar counts as one element
//! along one dimension.

use super::copy_runs;
use super::transfer::{Indices, mover, writer};
use crate::elementwise::encode;
use crate::index::{Runs, advance};
use crate::tensor::{Layout, Scalar, Shape, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

fn axis_or_unit(layout: &Layout, dim: usize) -> (usize, isize) {
    layout.axis(dim).unwrap_or((1, 0))
}

/// Calls `visit` with an offset into `indexed` and one into `plain` for each element of `index`.
///
/// Both take the element's coordinates, but `indexed` takes its value along `dim`.
fn each_index(
    index: &Tensor<'_>,
    dim: i64,
    [indexed, plain]: [&Layout; 2],
    visit: &mut dyn FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let (dim, layout) = (resolve_dim(dim, indexed.rank())?, index.layout());
    if layout.numel() == 0 {
        return Ok(());
    }
    let rank = layout.rank().max(1);
    let fits = |other: &Layout, free| {
        let inside = |d| Some(d) == free || axis_or_unit(layout, d).0 <= axis_or_unit(other, d).0;
        other.rank().max(1) == rank && (0..rank).all(inside)
    };
    Error::ShapeMismatch.unless(fits(indexed, Some(dim)) && fits(plain, None))?;
    let (indices, (size, stride)) = (Indices::of(index)?, axis_or_unit(indexed, dim));
    let mut axes = layout.axes().enumerate().map(|(d, (len, own))| {
        let across = if d == dim { 0 } else { axis_or_unit(indexed, d).1 };
        (len, [own, across, axis_or_unit(plain, d).1])
    });
    let starts = [layout.offset(), indexed.offset(), plain.offset()];
    // Whatever the order of the dimensions, each one rises: so the last of equal indices wins.
    for [at, base, other] in Runs::from_axes(&mut axes, starts, true).elements() {
        visit(advance(base, stride, indices.below(at, size)?), other)?;
    }
    Ok(())
}

/// `torch.gather`. The output has the shape of `index`.
pub fn gather(
    input: &Tensor<'_>,
    dim: i64,
    index: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(out.shape() == index.shape())?;
    let transfer = mover(input, out)?;
    let (bytes, layout) = out.parts();
    each_index(index, dim, [input.layout(), layout], &mut |from, to| {
        transfer(bytes, to, input.bytes(), from)
    })
}

/// `Tensor.scatter_`, or with `accumulate` `Tensor.scatter_add_`.
pub fn scatter<const D: u32>(
    source: &Tensor<'_>,
    dim: i64,
    index: &Tensor<'_>,
    accumulate: bool,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let transfer = writer::<D>(source, out, accumulate)?;
    let (bytes, layout) = out.parts();
    each_index(index, dim, [layout, source.layout()], &mut |to, from| {
        transfer(bytes, to, source.bytes(), from)
    })
}

/// `Tensor.scatter_` of one value.
pub fn scatter_value<const D: u32>(
    value: Scalar,
    dim: i64,
    index: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let cell = encode::<D>(value, out.dtype())?;
    let everywhere = Layout::contiguous(&[])?.broadcast_to(index.shape())?;
    let source = Tensor::from_bytes(out.dtype(), bytemuck::bytes_of(&cell), everywhere)?;
    scatter::<0>(&source, dim, index, false, out)
}

/// The shape of [`take`]'s result: that of `index` stands in place of `dim`.
pub fn taken_shape(input: &Shape, dim: usize, index: &Shape) -> Result<Shape> {
    input.size(dim)?;
    Shape::from_sizes(
        input.iter().take(dim).chain(index.iter()).chain(input.iter().skip(dim + 1)).copied(),
    )
}

/// Copies the slices of `input` along `dim` that `index` names: `index_select` and `embedding`.
pub fn take(
    input: &Tensor<'_>,
    dim: usize,
    index: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    Error::OutputShape.unless(*out.shape() == taken_shape(input.shape(), dim, index.shape())?)?;
    let ((size, stride), indices) = (input.layout().axis(dim)?, Indices::of(index)?);
    let (bytes, layout) = out.parts();
    let added = index.shape().rank();
    let kept = input.layout().axes().enumerate().filter(|&(d, _)| d != dim);
    let mut axes = kept.map(|(d, (len, from))| {
        (len, [axis_or_unit(layout, if d < dim { d } else { d + added - 1 }).1, from])
    });
    let mut slice = Runs::from_axes(&mut axes, [0, 0], true);
    let mut axes = index
        .layout()
        .axes()
        .enumerate()
        .map(|(d, (len, own))| (len, [axis_or_unit(layout, dim + d).1, own]));
    for [to, at] in
        Runs::from_axes(&mut axes, [layout.offset(), index.layout().offset()], true).elements()
    {
        slice.restart([to, advance(input.layout().offset(), stride, indices.below(at, size)?)]);
        copy_runs(input.dtype(), &mut slice, input.bytes(), bytes)?;
    }
    Ok(())
}

/// Calls `visit` with each index in row-major order. All must lie in `0..size`.
pub(crate) fn each_row(
    index: &Tensor<'_>,
    size: usize,
    visit: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<()> {
    let indices = Indices::of(index)?;
    Runs::offsets(index.layout()).try_for_each(|at| visit(indices.below(at, size)?))
}
