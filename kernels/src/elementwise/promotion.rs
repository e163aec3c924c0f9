//! PyTorch's type promotion.

use super::Operand;
use crate::tensor::{DType, DTypes, TensorMut};
use crate::{Error, Result};

/// Bool, integer, float and complex, in rising order.
fn category(dtype: DType) -> u8 {
    match dtype {
        DType::Bool => 0,
        _ if dtype.is_integer() => 1,
        _ if DTypes::COMPLEX.contains(dtype) => 3,
        _ => 2,
    }
}

/// The dtype of a complex number's parts; any other dtype itself.
pub fn part_of(dtype: DType) -> DType {
    match dtype {
        DType::Complex32 => DType::F16,
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        real => real,
    }
}

fn complex_of(part: DType) -> DType {
    match part {
        DType::F16 => DType::Complex32,
        DType::F64 => DType::Complex128,
        _ => DType::Complex64,
    }
}

/// The dtype in which two tensors with dimensions meet, as `torch.promote_types` gives it.
///
/// As in PyTorch, `U16`, `U32` and `U64` meet only themselves and floats, and the float8 types only
/// themselves.
///
/// ```
/// use rushlight_kernels::{elementwise::promote, tensor::DType};
/// assert_eq!(promote(DType::U8, DType::I8), Ok(DType::I16));
/// assert_eq!(promote(DType::I64, DType::F16), Ok(DType::F16));
/// assert_eq!(promote(DType::F16, DType::BF16), Ok(DType::F32));
/// ```
pub fn promote(a: DType, b: DType) -> Result<DType> {
    use DType::*;
    const WIDE_UNSIGNED: DTypes = DTypes::of(&[U16, U32, U64]);
    if a == b {
        return Ok(a);
    }
    let both = DTypes::of(&[a, b]);
    let numbers = DTypes::REAL.union(DTypes::COMPLEX);
    let unsigned = both.intersects(WIDE_UNSIGNED) && !both.intersects(DTypes::FLOAT);
    Error::UnsupportedDtype.unless(numbers.contains(a) && numbers.contains(b) && !unsigned)?;
    let (a, b) = (part_of(a), part_of(b));
    let rank = |dtype| (category(dtype), dtype.width());
    let real = match (a, b) {
        (U8, I8) | (I8, U8) => I16,
        (F16, BF16) | (BF16, F16) => F32,
        _ if rank(a) > rank(b) => a,
        _ => b,
    };
    Ok(if both.intersects(DTypes::COMPLEX) { complex_of(real) } else { real })
}

/// The dtype in which the operands meet, as `torch.result_type` gives it.
///
/// Tensors with dimensions decide, then 0-D tensors, then scalars; a later group counts only if it
/// is of a higher kind (bool, integer, float, complex). `out` gives [`Operand::Output`] its meaning.
pub fn common_dtype(operands: &[Operand<'_>], out: &TensorMut<'_>) -> Result<DType> {
    let mut groups = [None; 3];
    for operand in operands {
        let [dimensioned, zero_d, scalars] = &mut groups;
        let group = match operand.layout(out.layout()) {
            Some(layout) if layout.rank() > 0 => dimensioned,
            Some(_) => zero_d,
            None => scalars,
        };
        let dtype = operand.dtype(out.dtype());
        *group = Some(promote(group.unwrap_or(dtype), dtype)?);
    }
    let combine = |lower: DType, higher: DType| match (category(lower), category(higher)) {
        (3, 2) => complex_of(higher),
        (low, high) if low > high => lower,
        _ => higher,
    };
    groups.into_iter().rev().flatten().reduce(combine).ok_or(Error::InvalidArgument)
}

/// Whether PyTorch lets an operator write a result of dtype `from` to an output of dtype `to`.
pub(super) fn can_cast(from: DType, to: DType) -> bool {
    category(from) <= category(to)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType::*;
    use crate::tensor::{Layout, Tensor};

    #[test]
    fn pairs_promote_as_in_pytorch() {
        let cases = [
            (Bool, U8, Ok(U8)),
            (U8, I16, Ok(I16)),
            (I32, I64, Ok(I64)),
            (BF16, I64, Ok(BF16)),
            (U16, F32, Ok(F32)),
            (F64, Complex64, Ok(Complex128)),
            (BF16, Complex32, Ok(Complex64)),
            (I64, Complex32, Ok(Complex32)),
            (U16, I32, Err(Error::UnsupportedDtype)),
            (F8E5M2, F32, Err(Error::UnsupportedDtype)),
        ];
        for (a, b, expected) in cases {
            assert_eq!((promote(a, b), promote(b, a)), (expected, expected), "{a} and {b}");
        }
    }

    #[test]
    fn zero_d_tensors_and_scalars_count_only_across_kinds() {
        let words = [0u64; 2];
        let of = |dtype, shape: &[usize]| {
            let layout = Layout::contiguous(shape).unwrap();
            Tensor::from_bytes(dtype, bytemuck::cast_slice(&words), layout).unwrap()
        };
        let (bytes, halves, flags) = (of(U8, &[1]), of(F16, &[1]), of(Bool, &[1]));
        let (long, double, short, complex) =
            (of(I64, &[]), of(F64, &[]), of(I16, &[]), of(Complex128, &[]));
        let cases: [(Operand, Operand, DType); 9] = [
            ((&bytes).into(), (&long).into(), U8),
            ((&bytes).into(), (&double).into(), F64),
            ((&bytes).into(), 0.5.into(), F32),
            ((&halves).into(), (&double).into(), F16),
            ((&halves).into(), (&complex).into(), Complex32),
            ((&flags).into(), 2.into(), I64),
            ((&short).into(), 2.into(), I16),
            ((&short).into(), (&long).into(), I64),
            (Operand::Output, (&bytes).into(), I16),
        ];
        let mut data = [0i8];
        let out = TensorMut::new(&mut data, &[1]).unwrap();
        for (a, b, expected) in cases {
            assert_eq!(common_dtype(&[a, b], &out), Ok(expected));
            assert_eq!(common_dtype(&[b, a], &out), Ok(expected));
        }
    }
}
