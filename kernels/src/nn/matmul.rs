//! Matrix products.

use super::access::{Accumulator, Reader, Writer, compute};
use super::gemm::{Columns, Rows, gemm};
use super::image::{Axes, positions};
use crate::driver::float::{LANES, Lanes, ZERO, add_scaled};
use crate::index::{Runs, advance};
use crate::tensor::{DTypes, Layout, Scalar, Shape, Tensor, TensorMut, cast_elements_mut};
use crate::{Error, Result};

type Matrix = Axes<2>;

/// The shape of `[.., m, k]` times `[.., k, n]`, where the leading sizes are equal.
pub fn matmul_shape(left: &[usize], right: &[usize]) -> Result<Shape> {
    match (left, right) {
        ([batch @ .., m, k], [other @ .., depth, n]) if batch == other && k == depth => {
            Shape::from_sizes(batch.iter().chain([m, n]).copied())
        }
        _ => Err(Error::ShapeMismatch),
    }
}

/// Multiplies each matrix of `left` by the one of `right`.
///
/// With `addend`, the result is `beta * addend + alpha * product`, and `addend` is broadcast.
pub fn matmul<const D: u32>(
    left: &Tensor<'_>,
    right: &Tensor<'_>,
    addend: Option<(&Tensor<'_>, [Scalar; 2])>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(*out.shape() == matmul_shape(left.shape(), right.shape())?)?;
    Error::DtypeMismatch.unless([right.dtype(), out.dtype()] == [left.dtype(); 2])?;
    if const { DTypes::from_bits(D).intersects(DTypes::COMPLEX) }
        && DTypes::COMPLEX.contains(left.dtype())
    {
        return super::complex::products::<D>(left, right, addend, out);
    }
    compute!(D, left.dtype(), C or i64 => products::<D, C>(left, right, addend, out))
}

/// The shape of `[.., k]` times the transpose of `[n, k]`.
pub fn linear_shape(input: &Shape, weight: &Shape) -> Result<Shape> {
    let [outputs, depth] = weight.sizes()?;
    Error::ShapeMismatch.unless(input.last() == Some(&depth))?;
    input.with_size(input.rank() - 1, outputs)
}

/// `torch.nn.functional.linear`
pub fn linear<const D: u32>(
    input: &Tensor<'_>,
    weight: &Tensor<'_>,
    bias: Option<&Tensor<'_>>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::OutputShape.unless(*out.shape() == linear_shape(input.shape(), weight.shape())?)?;
    let as_rows =
        |layout: &Layout| if layout.rank() == 1 { layout.unsqueeze(0) } else { Ok(layout.clone()) };
    let (input, layout) = (input.with_layout(as_rows(input.layout())?)?, as_rows(out.layout())?);
    let transposed = weight.layout().transpose(0, 1)?;
    let batch = layout.shape().iter().take(layout.rank() - 2).map(|&size| (size, 0));
    let weight = weight
        .with_layout(Layout::from_axes(batch.chain(transposed.axes()), transposed.offset())?)?;
    matmul::<D>(
        &input,
        &weight,
        bias.map(|bias| (bias, [Scalar::Int(1); 2])),
        &mut out.with_layout(layout)?,
    )
}

fn products<const D: u32, C: Accumulator>(
    left: &Tensor<'_>,
    right: &Tensor<'_>,
    addend: Option<(&Tensor<'_>, [Scalar; 2])>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let [beta, alpha] = addend.map_or([C::ZERO, C::ONE], |(_, factors)| factors.map(Scalar::to));
    let absent = Layout::contiguous(&[])?;
    let added = addend.map_or(&absent, |(addend, _)| addend.layout()).broadcast_to(out.shape())?;
    // A factor of zero hides NaN, as in BLAS.
    let (zero, addend) = (C::ZERO, addend.map(|(addend, _)| addend).filter(|_| beta != C::ZERO));
    let (a, b, addends) =
        (Reader::<C>::new::<D>(left)?, Reader::new::<D>(right)?, Reader::or::<D>(addend, &zero)?);
    let (mut results, layout) = Writer::<C>::new::<D>(out)?;
    if layout.numel() == 0 {
        return Ok(());
    }

    let layouts = [layout, left.layout(), right.layout(), &added];
    let batch = layout.rank().saturating_sub(2);
    let stride = |which: usize, dim| layouts[which % 4].axis(dim).unwrap_or_default().1;
    let mut batches = layout
        .shape()
        .iter()
        .take(batch)
        .enumerate()
        .map(|(dim, &size)| (size, core::array::from_fn(|which| stride(which, dim))));
    for offsets in Runs::<4>::from_axes(&mut batches, layouts.map(Layout::offset), false).elements()
    {
        let [y, x, w, z] = core::array::from_fn(|which| {
            let (rows, columns) = (
                layouts[which].axis(batch).unwrap_or_default(),
                layouts[which].axis(batch + 1).unwrap_or_default(),
            );
            Matrix {
                sizes: [rows.0, columns.0],
                strides: [rows.1, columns.1],
                offset: offsets[which],
            }
        });
        let done = match (left.data(), right.data(), &mut results) {
            (Ok(a), Ok(b), Writer::Direct(out)) if x.sizes[1] > 0 => {
                let out = cast_elements_mut(bytemuck::must_cast_slice_mut(out))?;
                tuned((a, x), (b, w), (out, y))
                    || tuned((b, w.transposed()), (a, x.transposed()), (out, y.transposed()))
            }
            _ => false,
        };
        if done && addend.is_none() && alpha == C::ONE {
            continue;
        }
        // A linear layer's bias is added a row at a time.
        if done
            && (alpha == C::ONE && beta == C::ONE)
            && (y.has_contiguous_rows() && z.has_contiguous_rows())
            && let (Some(Ok(bias)), Writer::Direct(out)) = (addend.map(Tensor::data), &mut results)
        {
            let out = cast_elements_mut(bytemuck::must_cast_slice_mut(out))?;
            for row in 0..y.sizes[0] {
                let sums =
                    out.get_mut(y.at([row, 0])..).and_then(|rest| rest.get_mut(..y.sizes[1]));
                add_row(sums.unwrap_or_default(), 1.0, z.row(bias, row));
            }
            continue;
        }
        for [row, column] in positions(y.sizes) {
            let target = y.at([row, column]);
            let product = match done {
                _ if alpha == C::ZERO => C::ZERO,
                true => results.at(target),
                false => a.dot(
                    (x.at([row, 0]), x.strides[1]),
                    &b,
                    (w.at([0, column]), w.strides[0]),
                    x.sizes[1],
                    C::ZERO,
                ),
            };
            results.set(
                target,
                C::ZERO
                    .add_product(alpha, product)
                    .add_product(beta, addends.at(z.at([row, column]))),
            );
        }
    }
    Ok(())
}

impl Matrix {
    fn transposed(self) -> Self {
        Self {
            sizes: [self.sizes[1], self.sizes[0]],
            strides: [self.strides[1], self.strides[0]],
            ..self
        }
    }

    fn has_contiguous_rows(&self) -> bool {
        self.sizes[1] == 1 || self.strides[1] == 1
    }

    /// Row `index`, if rows are contiguous.
    fn row<'a>(&self, data: &'a [f32], index: usize) -> &'a [f32] {
        data.get(self.at([index, 0])..)
            .and_then(|rest| rest.get(..self.sizes[1]))
            .unwrap_or_default()
    }
}

/// The `f32` product, if the rows of `left` are contiguous.
fn tuned(
    (a, x): (&[f32], Matrix),
    (b, w): (&[f32], Matrix),
    (out, y): (&mut [f32], Matrix),
) -> bool {
    if !x.has_contiguous_rows() || x.strides[0] < 0 || y.strides.iter().any(|&stride| stride < 0) {
        return false;
    }
    // Packing does not pay for a row or two: each element of the right matrix is used just once.
    let (few, columns) = (x.sizes[0] < 3, w.transposed());
    if (few || w.sizes[1] < 3) && columns.has_contiguous_rows() {
        for [row, column] in positions(y.sizes) {
            out.get_mut(y.at([row, column]))
                .into_iter()
                .for_each(|slot| *slot = dot(x.row(a, row), columns.row(b, column)));
        }
    } else if few && w.has_contiguous_rows() && y.has_contiguous_rows() {
        for row in 0..x.sizes[0] {
            let sums = out
                .get_mut(y.at([row, 0])..)
                .and_then(|rest| rest.get_mut(..y.sizes[1]))
                .unwrap_or_default();
            sums.fill(0.0);
            for (index, &weight) in x.row(a, row).iter().enumerate() {
                add_row(sums, weight, w.row(b, index));
            }
        }
    } else {
        let rows = Rows {
            data: a,
            offset: x.offset,
            stride: x.strides[0] as usize,
            count: x.sizes[0],
            len: x.sizes[1],
            bias: &[],
            out_stride: y.strides[0] as usize,
        };
        gemm(&rows, &mut Strided { data: b, matrix: w, output: y, next: [0; 2] }, out);
    }
    true
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        let term = |lane: usize| sums[lane] + a[lane] * b[lane];
        sums = [term(0), term(1), term(2), term(3), term(4), term(5), term(6), term(7)];
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

fn add_row(sums: &mut [f32], weight: f32, values: &[f32]) {
    let ((sums, sums_rest), (values, values_rest)) =
        (sums.as_chunks_mut::<LANES>(), values.as_chunks::<LANES>());
    for (sums, values) in sums.iter_mut().zip(values) {
        add_scaled(bytemuck::must_cast_mut(sums), weight, &bytemuck::must_cast(*values));
    }
    sums_rest.iter_mut().zip(values_rest).for_each(|(sum, value)| *sum += weight * value);
}

/// The columns of a matrix in any layout.
struct Strided<'a> {
    data: &'a [f32],
    matrix: Matrix,
    output: Matrix,
    /// The panel's first row and the next column.
    next: [usize; 2],
}

impl Columns for Strided<'_> {
    fn start(&mut self, first: usize, _: usize) {
        self.next = [first, 0];
    }

    fn pack(&mut self, panel: &mut [Lanes], offsets: &mut [usize; LANES]) -> usize {
        let (column, [down, across]) = (self.next[1], self.matrix.strides);
        let (count, mut start) =
            (LANES.min(self.matrix.sizes[1] - column), self.matrix.at(self.next));
        self.next[1] += count;
        *offsets = core::array::from_fn(|lane| self.output.at([0, column + lane]));
        for values in panel.iter_mut().take_while(|_| count > 0) {
            if across == 1 && count == LANES {
                let run = self.data.get(start..).and_then(<[f32]>::first_chunk::<LANES>);
                *values = run.map_or(ZERO, |run| bytemuck::must_cast(*run));
            } else {
                for (lane, slot) in values.as_flattened_mut().iter_mut().enumerate().take(count) {
                    *slot = self.data.get(advance(start, across, lane)).copied().unwrap_or(0.0);
                }
            }
            start = start.wrapping_add_signed(down);
        }
        count
    }
}
