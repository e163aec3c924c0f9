//! Max pooling whose windows cover the image evenly, in two or three dimensions.

use core::ops::Range;

use super::access::{Reader, Writer, compute};
use super::image::{Axes, positions};
use crate::tensor::{DType, Element, Layout, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// `input` with `sizes` for its last two or three dimensions, which one or two others precede.
pub fn adaptive_max_pool_shape(input: &[usize], sizes: &[usize]) -> Result<Shape> {
    let (planes, volume) = input.split_at(input.len().saturating_sub(sizes.len()));
    Error::ShapeMismatch.unless(matches!((planes.len(), sizes.len()), (1 | 2, 2 | 3)))?;
    Error::EmptyReduction.unless(!volume.contains(&0))?;
    Shape::from_sizes(planes.iter().chain(sizes).copied())
}

/// The largest element of each window, and its row-major position among the last `dims` dimensions.
/// There are as many windows as `out` has elements. NaN wins.
pub fn adaptive_max_pool<const D: u32>(
    input: &Tensor<'_>,
    dims: usize,
    out: &mut TensorMut<'_>,
    indices: &mut TensorMut<'_>,
) -> Result<()> {
    let sizes = out.shape().get(out.shape().rank().wrapping_sub(dims)..);
    let shape = adaptive_max_pool_shape(input.shape(), sizes.ok_or(Error::OutputShape)?)?;
    Error::OutputShape.unless(*out.shape() == shape && *indices.shape() == shape)?;
    Error::DtypeMismatch.unless(out.dtype() == input.dtype() && indices.dtype() == DType::I64)?;
    compute!(D, input.dtype(), C => largest::<D, C>(input, dims, out, indices))
}

/// Batch, channels, depth, height and width.
fn volume(layout: &Layout, dims: usize) -> Result<Axes<5>> {
    if dims == 3 {
        Axes::new(layout, 0)
    } else {
        Axes::new(&layout.unsqueeze(layout.rank() - 2)?, 0)
    }
}

/// The inputs, out of `size`, that output number `output` of `count` covers.
fn window(output: usize, count: usize, size: usize) -> Range<usize> {
    let (output, count, size) = (output as u64, count.max(1) as u64, size as u64);
    (output * size / count) as usize..((output + 1) * size).div_ceil(count) as usize
}

fn largest<const D: u32, C: Element>(
    input: &Tensor<'_>,
    dims: usize,
    out: &mut TensorMut<'_>,
    indices: &mut TensorMut<'_>,
) -> Result<()> {
    let (values, x) = (Reader::<C>::new::<D>(input)?, volume(input.layout(), dims)?);
    let ((mut out, layout), (mut indices, index_layout)) =
        (Writer::new::<D>(out)?, Writer::<i64>::new::<D>(indices)?);
    let (y, z) = (volume(layout, dims)?, volume(index_layout, dims)?);
    for at @ [batch, channel, ..] in positions(y.sizes) {
        let [planes, rows, columns] =
            [2, 3, 4].map(|dim| window(at[dim], y.sizes[dim], x.sizes[dim]));
        let first = [planes.start, rows.start, columns.start];
        let (mut best, mut found) = (C::LOWEST, first);
        for step in positions([planes.len(), rows.len(), columns.len()]) {
            let here @ [plane, row, column] = [0, 1, 2].map(|dim| first[dim] + step[dim]);
            let value = values.at(x.at([batch, channel, plane, row, column]));
            if value > best || value.is_nan() {
                (best, found) = (value, here);
            }
        }
        out.set(y.at(at), best);
        indices.set(z.at(at), ((found[0] * x.sizes[3] + found[1]) * x.sizes[4] + found[2]) as i64);
    }
    Ok(())
}
