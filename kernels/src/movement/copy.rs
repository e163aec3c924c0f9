//! Copies between any two layouts.

use crate::driver::strided::{Axis, Grid};
use crate::elementwise::cast_exotic;
use crate::index::broadcast::is_broadcastable;
use crate::index::{Runs, advance, gather_run};
use crate::tensor::convert::{CHUNK, loader, storer};
use crate::tensor::{DType, DTypes, Element, Layout, Tensor, TensorMut};
use crate::{Error, Result};

/// Copies `input`, broadcast to the shape of `out`. The dtypes must be equal.
///
/// ```
/// use rushlight_kernels::{movement::copy, tensor::{Tensor, TensorMut}};
///
/// let mut rows = [0i16; 6];
/// copy(&Tensor::new(&[1i16, 2, 3], &[3])?, &mut TensorMut::new(&mut rows, &[2, 3])?)?;
/// assert_eq!(rows, [1, 2, 3, 1, 2, 3]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn copy(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    let from = input.layout();
    Error::ShapeMismatch.unless(is_broadcastable(from.shape(), out.shape()))?;
    let added = out.layout().rank() - from.rank();
    copy_strided(input, from.offset(), out, |dim| match from.axis(dim.wrapping_sub(added)) {
        Ok((2.., stride)) => stride,
        _ => 0,
    })
}

/// Copies the elements of `input` that lie from offset `start` on, with `stride` between neighbours
/// along each dimension of `out`. It saves the making of a [`Layout`], which can outlast a small copy.
#[inline]
pub(super) fn copy_strided(
    input: &Tensor<'_>,
    start: usize,
    out: &mut TensorMut<'_>,
    stride: impl Fn(usize) -> isize,
) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    let (bytes, layout) = out.parts();
    let mut axes = layout.axes().enumerate().map(|(dim, (size, to))| (size, [to, stride(dim)]));
    let mut runs = Runs::from_axes(&mut axes, [layout.offset(), start], true);
    copy_runs(input.dtype(), &mut runs, input.bytes(), bytes)
}

/// Copies the elements of `input` in row-major order to `out`, which has as many in another shape.
pub fn copy_reshaped(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    Error::ShapeMismatch.unless(input.layout().numel() == out.layout().numel())?;
    let reshaped = |layout: &Layout, shape: &[usize]| {
        Layout::from_axes(Layout::contiguous(shape)?.axes(), layout.offset())
    };
    if out.layout().is_contiguous() {
        let layout = reshaped(out.layout(), input.shape())?;
        return copy(input, &mut out.with_layout(layout)?);
    } else if input.layout().is_contiguous() {
        return copy(&input.with_layout(reshaped(input.layout(), out.shape())?)?, out);
    }
    let width = input.dtype().width();
    let (bytes, layout) = out.parts();
    for (to, from) in Runs::offsets(layout).zip(Runs::offsets(input.layout())) {
        let element = bytes.get_mut(to * width..(to + 1) * width).unwrap_or_default();
        gather_run(input.bytes(), from * width, 1, element, |byte| byte);
    }
    Ok(())
}

/// Copies every run of `runs`, whose first layout indexes `to` and whose second indexes `from`.
pub fn copy_runs(dtype: DType, runs: &mut Runs<2>, from: &[u8], to: &mut [u8]) -> Result<()> {
    if runs.len() == 0 {
        return Ok(());
    }
    runs.lengthen_rows();
    let (count, steps) = runs.take_rows();
    let axes = [Axis { count: runs.len(), steps: runs.strides() }, Axis { count, steps }];
    let mut grid = Grid::new(to, from, dtype.width(), axes);
    let grid = grid.as_mut().map_err(|error| *error)?;
    runs.try_for_each(|starts| grid.copy(starts))
}

/// As [`copy`], casting as `Tensor.to` casts, between any dtypes of `D`.
pub fn cast<const D: u32>(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    cast_exotic::<D>(input, out).unwrap_or_else(|| convert::<D>(input, out))
}

/// As [`copy`], casting to the dtype of `out`. Differing dtypes must both be in the mask `D`.
pub fn convert<const D: u32>(input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
    const NARROW_FLOATS: DTypes = DTypes::of(&[DType::F16, DType::BF16, DType::F32]);
    // The buffer's type holds every value of the input exactly.
    match input.dtype() {
        dtype if dtype == out.dtype() => copy(input, out),
        dtype
            if const { DTypes::from_bits(D).intersects(NARROW_FLOATS) }
                && NARROW_FLOATS.contains(dtype) =>
        {
            convert_through::<D, f32>(input, out)
        }
        DType::F64 if const { DTypes::from_bits(D).contains(DType::F64) } => {
            convert_through::<D, f64>(input, out)
        }
        DType::U64 if const { DTypes::from_bits(D).contains(DType::U64) } => {
            convert_through::<D, u64>(input, out)
        }
        _ => convert_through::<D, i64>(input, out),
    }
}

fn convert_through<const D: u32, C: Element>(
    input: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let (load, store) = (loader::<D, C>(input.dtype())?, storer::<D, C>(out.dtype())?);
    let (bytes, layout) = out.parts();
    let runs = Runs::new([layout, &input.layout().broadcast_to(layout.shape())?])?;
    let (len, [to_stride, from_stride]) = (runs.len(), runs.strides());
    let mut buffer = [C::ZERO; CHUNK];
    for [to, from] in runs {
        for done in (0..len).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(len - done)];
            load(input.bytes(), advance(from, from_stride, done), from_stride, chunk);
            store(chunk, bytes, advance(to, to_stride, done), to_stride);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{DimOrder, View, ViewMut};

    fn by_columns(shape: &[usize]) -> Layout {
        Layout::with_dim_order(shape, DimOrder::new(&[1, 0]).unwrap()).unwrap()
    }

    #[test]
    fn a_reshape_keeps_row_major_order_in_any_dim_orders() {
        let input =
            Tensor::from(View::with_layout(&[1, 4, 2, 5, 3, 6], by_columns(&[2, 3])).unwrap());
        for layout in [by_columns(&[3, 2]), Layout::contiguous(&[3, 2]).unwrap()] {
            let mut data = [0; 6];
            let mut out = ViewMut::with_layout(&mut data, layout).unwrap();
            copy_reshaped(&input, &mut (&mut out).into()).unwrap();
            assert!(out.as_view().iter().eq(1..=6));
        }
    }

    #[test]
    fn conversion_spans_several_buffers_and_keeps_large_integers() {
        let values: Vec<i64> = (0..600).map(|i| (1 << 60) + i).collect();
        let input = Tensor::from(View::with_layout(&values, by_columns(&[2, 300])).unwrap());
        let mut data = [0u64; 600];
        convert::<{ u32::MAX }>(&input, &mut TensorMut::new(&mut data, &[2, 300]).unwrap())
            .unwrap();
        assert!(input.view::<i64>().unwrap().iter().map(|value| value as u64).eq(data));
    }
}
