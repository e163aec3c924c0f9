//! The element-by-element path for the dtypes that have no loops of their own: complex and float8.

use bytemuck::Pod;

use super::float8::Float8;
use super::number::Complex;
use super::operand::walk;
use super::operator::{Job, Parameters, Values};
use super::{Operand, part_of};
use crate::tensor::{
    Bool, DType, DTypes, Element, Scalar, Tensor, TensorMut, cast_elements, cast_elements_mut,
};
use crate::{Error, Result, dispatch};

/// The complex and float8 dtypes.
const EXOTIC: DTypes = DTypes::COMPLEX.union(Float8::DTYPES);

/// The parts of a complex element are floats, whether or not a mask has that float.
const FLOATS: u32 = DTypes::FLOAT.bits();

fn element<T: Pod>(bytes: &[u8], at: usize) -> Result<T> {
    cast_elements(bytes)?.get(at).copied().ok_or(Error::IndexOutOfRange)
}

fn set_element<T: Pod>(bytes: &mut [u8], at: usize, value: T) -> Result<()> {
    *cast_elements_mut(bytes)?.get_mut(at).ok_or(Error::IndexOutOfRange)? = value;
    Ok(())
}

/// Element `at` of `bytes`.
pub fn read<const D: u32>(dtype: DType, bytes: &[u8], at: usize) -> Result<Complex> {
    if let Some(format) = Float8::of(dtype) {
        Ok(f64::from(format.decode(element(bytes, at)?)).into())
    } else if DTypes::COMPLEX.contains(dtype) {
        dispatch!(FLOATS, part_of(dtype), T in float => {
            element::<[T; 2]>(bytes, at).map(|[re, im]| Complex::new(re.cast(), im.cast()))
        })
    } else {
        dispatch!(D, dtype, T in real => Ok(element::<T>(bytes, at)?.cast::<f64>().into()))
    }
}

/// Sets element `at` of `bytes`. A real dtype takes the real part.
pub fn write<const D: u32>(dtype: DType, bytes: &mut [u8], at: usize, z: Complex) -> Result<()> {
    if let Some(format) = Float8::of(dtype) {
        set_element(bytes, at, format.encode(z.re as f32))
    } else if DTypes::COMPLEX.contains(dtype) {
        dispatch!(FLOATS, part_of(dtype), T in float => {
            set_element::<[T; 2]>(bytes, at, [z.re.cast(), z.im.cast()])
        })
    } else if dtype == DType::Bool {
        set_element(bytes, at, Bool::from(z != Complex::ZERO))
    } else {
        dispatch!(D, dtype, T in number => set_element::<T>(bytes, at, z.re.cast()))
    }
}

pub(super) fn run<const D: u32>(
    job: &Job<'_>,
    out: &mut TensorMut<'_>,
    function: fn(Values<Complex>, &Parameters<Complex>) -> Complex,
) -> Result<()> {
    let parameters = job.parameters::<f64>().map(Complex::from);
    let dtype = out.dtype();
    let (out, layout) = out.parts();
    for [to, offsets @ ..] in walk(job.operands, layout)?.elements() {
        let mut values = [Complex::ZERO; 3];
        for ((value, operand), at) in values.iter_mut().zip(job.operands).zip(offsets) {
            *value = match operand {
                Operand::Tensor(tensor) => read::<D>(tensor.dtype(), tensor.bytes(), at)?,
                Operand::Scalar(scalar) => scalar.to::<f64>().into(),
                Operand::Output => read::<D>(dtype, out, at)?,
            };
        }
        write::<D>(dtype, out, to, function(values, &parameters))?;
    }
    Ok(())
}

/// Copies `input`, broadcast to `out`, if that is a cast from or to one of these dtypes.
pub(crate) fn cast_exotic<const D: u32>(
    input: &Tensor<'_>,
    out: &mut TensorMut<'_>,
) -> Option<Result<()>> {
    let (from, to) = (input.dtype(), out.dtype());
    if const { DTypes::from_bits(D).intersects(EXOTIC) }
        && from != to
        && EXOTIC.intersects(DTypes::of(&[from, to]))
    {
        let operands = &[input.into()];
        let job = Job { operands, parameters: &[], common: to, result: to, keeps_scalar: false };
        return Some(run::<D>(&job, out, |[value, ..], _| value));
    }
    None
}

/// Room for one element of any dtype.
pub type Cell = [u64; 2];

/// `value` as an element of `dtype`.
pub fn encode<const D: u32>(value: Scalar, dtype: DType) -> Result<Cell> {
    let mut cell = Cell::default();
    let bytes = bytemuck::bytes_of_mut(&mut cell);
    if const { DTypes::from_bits(D).intersects(EXOTIC) } && EXOTIC.contains(dtype) {
        write::<D>(dtype, bytes, 0, value.to::<f64>().into())?;
    } else {
        dispatch!(D, dtype, T in real => set_element::<T>(bytes, 0, value.to()))?;
    }
    Ok(cell)
}
