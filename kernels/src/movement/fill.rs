//! Tensors made from nothing but their arguments.

use super::copy_runs;
use crate::elementwise::encode;
use crate::index::Runs;
use crate::tensor::convert::{Store, storer};
use crate::tensor::{DType, DTypes, Element, Layout, Scalar, TensorMut};
use crate::{Error, Result};

/// Sets every element to `value`, cast to the dtype of `out`.
pub fn fill<const D: u32>(value: Scalar, out: &mut TensorMut<'_>) -> Result<()> {
    let dtype = out.dtype();
    let (bytes, layout) = out.parts();
    fill_region(dtype, bytemuck::bytes_of(&encode::<D>(value, dtype)?), bytes, layout)
}

/// Copies the first element of `element` to every place of `region` in `bytes`.
pub(super) fn fill_region(
    dtype: DType,
    element: &[u8],
    bytes: &mut [u8],
    region: &Layout,
) -> Result<()> {
    let mut axes = region.axes().map(|(size, stride)| (size, [stride, 0]));
    copy_runs(dtype, &mut Runs::from_axes(&mut axes, [region.offset(), 0], true), element, bytes)
}

/// The number of elements of `arange(start, end, step)`.
pub fn arange_len([start, end, step]: [Scalar; 3]) -> Result<usize> {
    if let [Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)] = [start, end, step] {
        Error::ZeroStep.unless(step != 0)?;
        Error::InvalidArgument.unless(start == end || (start < end) == (step > 0))?;
        let len = start.abs_diff(end).div_ceil(step.unsigned_abs());
        return usize::try_from(len).map_err(|_| Error::SizeOverflow);
    }
    Error::ZeroStep.unless(step.to::<f64>() != 0.0)?;
    let steps = (end.to::<f64>() - start.to::<f64>()) / step.to::<f64>();
    Error::InvalidArgument.unless(steps >= 0.0)?;
    Error::SizeOverflow.unless(steps < isize::MAX as f64)?;
    Ok(libm::ceil(steps) as usize)
}

/// Fills `out` with `start`, `start + step` and so on: in `f64` for floats, and otherwise in `i64`.
pub fn arange<const D: u32>(start: Scalar, step: Scalar, out: &mut TensorMut<'_>) -> Result<()> {
    if const { DTypes::from_bits(D).intersects(DTypes::FLOAT) } && out.dtype().is_float() {
        let (start, step) = (start.to::<f64>(), step.to::<f64>());
        generate(storer::<D, f64>(out.dtype())?, out, &mut |i| start + step * i as f64);
    } else {
        let (start, step) = (start.to::<i64>(), step.to::<i64>());
        let mut value = |i| start.wrapping_add(step.wrapping_mul(i as i64));
        generate(storer::<D, i64>(out.dtype())?, out, &mut value);
    }
    Ok(())
}

/// Sets each element, in row-major order, to `value` of its position.
pub(super) fn generate<C: Element>(
    store: Store<C>,
    out: &mut TensorMut<'_>,
    value: &mut dyn FnMut(usize) -> C,
) {
    let (bytes, layout) = out.parts();
    for (position, at) in Runs::offsets(layout).enumerate() {
        store(&[value(position)], bytes, at, 1);
    }
}
