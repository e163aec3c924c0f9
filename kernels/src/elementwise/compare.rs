//! Comparisons that look at more than one element: `bucketize` and `allclose`.

use super::buffered::Codecs;
use super::operand::walk;
use super::{Operand, common_dtype};
use crate::index::{Runs, advance};
use crate::tensor::convert::storer;
use crate::tensor::{DType, DTypes, Element, Tensor, TensorMut};
use crate::{Error, Result};

/// For each element of `input`, how many of the sorted `boundaries` lie below it, or with `right`
/// not above it. NaN lies beyond all. The output is `I32` or `I64`.
pub fn bucketize<const D: u32>(
    input: Operand<'_>,
    boundaries: &Tensor<'_>,
    right: bool,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::ShapeMismatch.unless(boundaries.shape().rank() == 1)?;
    Error::DtypeMismatch.unless(matches!(out.dtype(), DType::I32 | DType::I64))?;
    match common_dtype(&[input, boundaries.into()], out)? {
        DType::U64 => Err(Error::UnsupportedDtype),
        DType::F64 if const { DTypes::from_bits(D).contains(DType::F64) } => {
            search::<D, f64>(DType::F64, input, boundaries, right, out)
        }
        common if common.is_float() => search::<D, f32>(common, input, boundaries, right, out),
        common => search::<D, i64>(common, input, boundaries, right, out),
    }
}

/// A function that reads an element of `operand` by its offset, cast to `common`.
pub(crate) fn reader<const D: u32, C: Element>(
    operand: Operand<'_>,
    common: DType,
) -> Result<impl Fn(usize) -> C> {
    let codecs = Codecs::<C>::of::<D>();
    let round = (codecs.rounder)(common);
    let (scalar, tensor) = match operand {
        Operand::Scalar(scalar) => (scalar.to(), None),
        Operand::Tensor(tensor) => {
            (C::ZERO, Some(((codecs.loader)(tensor.dtype())?, tensor.bytes())))
        }
        Operand::Output => return Err(Error::InvalidArgument),
    };
    Ok(move |at| {
        let mut value = [scalar];
        tensor.inspect(|(load, bytes)| load(bytes, at, 1, &mut value));
        round.inspect(|round| round(&mut value));
        value[0]
    })
}

fn search<const D: u32, C: Element>(
    common: DType,
    input: Operand<'_>,
    boundaries: &Tensor<'_>,
    right: bool,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let (value_at, boundary_at) =
        (reader::<D, C>(input, common)?, reader::<D, C>(boundaries.into(), common)?);
    let ((count, stride), first) = (boundaries.layout().axis(0)?, boundaries.layout().offset());
    let store = storer::<D, i64>(out.dtype())?;
    let (bytes, layout) = out.parts();
    for [to, from, ..] in walk(&[input], layout)?.elements() {
        let (value, mut low, mut high) = (value_at(from), 0, count);
        while low < high {
            let middle = low + (high - low) / 2;
            let boundary = boundary_at(advance(first, stride, middle));
            if boundary > value || !right && boundary == value {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        store(&[low as i64], bytes, to, 1);
    }
    Ok(())
}

/// Whether everywhere `|a - b| <= atol + rtol * |b|`, for tensors of one shape and dtype.
pub fn allclose<const D: u32>(
    a: &Tensor<'_>,
    b: &Tensor<'_>,
    [rtol, atol]: [f64; 2],
    equal_nan: bool,
) -> Result<bool> {
    Error::DtypeMismatch.unless(a.dtype() == b.dtype())?;
    let a_at = reader::<D, f64>(a.into(), DType::F64)?;
    let b_at = reader::<D, f64>(b.into(), DType::F64)?;
    Ok(Runs::new([a.layout(), b.layout()])?.elements().all(|[i, j]| {
        let (a, b) = (a_at(i), b_at(j));
        let gap = (a - b).abs();
        a == b
            || equal_nan && a.is_nan() && b.is_nan()
            || gap.is_finite() && gap <= atol + (rtol * b).abs()
    }))
}
