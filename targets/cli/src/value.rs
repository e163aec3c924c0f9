//! Tensors and other values that own their memory, and how they are printed.

use std::fmt::{self, Write};

use anyhow::Result;
use rushlight::kernels::movement::convert;
use rushlight::tensor::{Bool, DType, DTypes, Scalar, TensorMut, bf16, f16};
use rushlight::{TensorInfo, TensorRef, Value, ValueInfo};
use rushlight_compiler::AlignedBytes;

/// A tensor with more elements than this is printed with only the ends of each dimension.
const PRINTED_IN_FULL: usize = 1000;
/// How many positions are then printed at each end.
const EDGE: usize = 3;
/// A tensor of so many dimensions that its ends hold more elements than this is not printed.
const MAX_PRINTED: usize = 10_000;
/// A longer row is not taken for a classifier's scores.
const MAX_CLASSES: usize = 1 << 20;

/// A [`Value`] that owns its memory.
#[derive(Clone, Debug)]
pub enum Owned {
    None,
    Scalar(Scalar),
    Tensor(Array),
    String(Vec<u8>),
}

impl Owned {
    /// A value for `port` where none is given: zeros, or what it was exported with.
    pub fn placeholder(port: ValueInfo<'_>) -> Self {
        match port {
            ValueInfo::Tensor { info, .. } => Self::Tensor(Array::zeros(&info)),
            ValueInfo::Scalar(example) => Self::Scalar(example),
            ValueInfo::String(text) => Self::String(text.to_vec()),
            _ => Self::None,
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::None => Value::None,
            Self::Scalar(scalar) => Value::Scalar(*scalar),
            Self::Tensor(array) => Value::Tensor(array.tensor()),
            Self::String(text) => Value::String(text),
        }
    }

    /// A tensor as it is, and a number as a tensor of no dimensions.
    pub fn to_array(&self) -> Option<Array> {
        let array = |tensor: Result<TensorRef<'_>, _>| tensor.ok().map(Array::from);
        match *self {
            Self::Tensor(ref array) => Some(array.clone()),
            Self::Scalar(Scalar::Bool(value)) => array(TensorRef::new(&[Bool::from(value)], &[])),
            Self::Scalar(Scalar::Int(value)) => array(TensorRef::new(&[value], &[])),
            Self::Scalar(scalar) => array(TensorRef::new(&[scalar.to::<f64>()], &[])),
            Self::None | Self::String(_) => None,
        }
    }

    /// Such as `float32[1, 10]`, `int` or `None`.
    pub fn type_name(&self) -> String {
        match self {
            Self::Tensor(array) => array.tensor().info().to_string(),
            Self::Scalar(scalar) => ValueInfo::Scalar(*scalar).to_string(),
            Self::String(text) => ValueInfo::String(text).to_string(),
            Self::None => ValueInfo::None.to_string(),
        }
    }
}

impl From<Value<'_>> for Owned {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Scalar(scalar) => Self::Scalar(scalar),
            Value::Tensor(tensor) => Self::Tensor(tensor.into()),
            Value::String(text) => Self::String(text.to_vec()),
            _ => Self::None,
        }
    }
}

/// The type on one line, then the value; a tensor's elements are in nested lists.
impl fmt::Display for Owned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.type_name())?;
        match (self, self.to_array()) {
            (Self::String(text), _) => write!(f, "\n{:?}", String::from_utf8_lossy(text)),
            (_, Some(array)) if array.bytes.is_empty() => f.write_str("\n[]"),
            (_, Some(array)) if array.printed() > MAX_PRINTED => f.write_str("\n[...]"),
            (_, Some(array)) => f.write_char('\n').and_then(|()| array.write_nested(f, 0, 0)),
            (_, None) => Ok(()),
        }
    }
}

/// A dense tensor, in any dim order, that owns its memory.
#[derive(Clone, Debug)]
pub struct Array {
    dtype: DType,
    sizes: Vec<u32>,
    dim_order: Vec<u8>,
    bytes: AlignedBytes,
}

impl From<TensorRef<'_>> for Array {
    fn from(tensor: TensorRef<'_>) -> Self {
        let info = tensor.info();
        let (sizes, dim_order) = (info.sizes().to_vec(), info.dim_order().to_vec());
        Self { dtype: info.dtype(), sizes, dim_order, bytes: tensor.bytes().into() }
    }
}

impl Array {
    fn zeros(info: &TensorInfo<'_>) -> Self {
        let (sizes, dim_order) = (info.sizes().to_vec(), info.dim_order().to_vec());
        Self { dtype: info.dtype(), sizes, dim_order, bytes: AlignedBytes::zeroed(info.byte_len()) }
    }

    pub fn tensor(&self) -> TensorRef<'_> {
        TensorInfo::with_dim_order(self.dtype, &self.sizes, &self.dim_order)
            .and_then(|info| TensorRef::from_bytes(info, &self.bytes))
            .expect("the parts come from a tensor")
    }

    /// The same elements in row-major order, cast to `dtype`.
    pub fn row_major(&self, dtype: DType) -> Result<Self> {
        let info = TensorInfo::new(dtype, &self.sizes)?;
        let mut result = Self::zeros(&info);
        let mut out = TensorMut::from_bytes(dtype, &mut result.bytes, info.layout()?)?;
        convert::<{ DTypes::ALL.bits() }>(&self.tensor().tensor()?, &mut out)?;
        Ok(result)
    }

    /// Where the first largest element is, if this could be a classifier's scores: one row of
    /// numbers, with no NaN.
    pub fn largest(&self) -> Option<usize> {
        let is_row = self.sizes.iter().filter(|&&size| size != 1).count() == 1;
        let is_number = self.dtype.is_float() || self.dtype.is_integer();
        if !is_row || !is_number || self.tensor().info().numel() > MAX_CLASSES {
            return None;
        }
        let row = self.row_major(DType::F64).ok()?;
        let scores: &[f64] = row.tensor().data().ok()?;
        let largest = scores.iter().copied().reduce(f64::max)?;
        let index = scores.iter().position(|&score| score == largest);
        index.filter(|_| !scores.iter().any(|score| score.is_nan()))
    }

    /// How many elements [`write_nested`](Self::write_nested) prints.
    fn printed(&self) -> usize {
        let numel = self.tensor().info().numel();
        let ends = || self.sizes.iter().map(|&size| (size as usize).min(2 * EDGE)).product();
        if numel > PRINTED_IN_FULL { ends() } else { numel }
    }

    /// The element with row-major number `index`, in the fewest digits that identify it.
    pub fn element(&self, index: usize) -> String {
        element(self.dtype, self.tensor().element(index).unwrap_or_default())
    }

    /// Writes part number `part` of those that span the dimensions from `dim` on.
    fn write_nested(&self, f: &mut fmt::Formatter<'_>, dim: usize, part: usize) -> fmt::Result {
        let Some(&size) = self.sizes.get(dim) else { return f.write_str(&self.element(part)) };
        let size = size as usize;
        let innermost = dim + 1 == self.sizes.len();
        let separator = if innermost { ", ".into() } else { format!(",\n{}", " ".repeat(dim + 1)) };
        let shortened = self.tensor().info().numel() > PRINTED_IN_FULL && size > 2 * EDGE;
        let (head, tail) = if shortened { (EDGE, size - EDGE) } else { (size, size) };
        f.write_char('[')?;
        for index in (0..head).chain(tail..size) {
            f.write_str(if index > 0 { &separator } else { "" })?;
            if index == tail {
                write!(f, "...{separator}")?;
            }
            self.write_nested(f, dim + 1, part * size + index)?;
        }
        f.write_char(']')
    }
}

fn element(dtype: DType, bytes: &[u8]) -> String {
    let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
    let complex = |part| {
        let (real, imaginary) = bytes.split_at(bytes.len() / 2);
        format!("({}, {}j)", element(part, real), element(part, imaginary))
    };
    match dtype {
        DType::Bool => (bits != 0).to_string(),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            let unused = 64 - 8 * bytes.len();
            ((bits << unused) as i64 >> unused).to_string()
        }
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => bits.to_string(),
        DType::F16 => format!("{:?}", f16::from_bits(bits as u16).to_f32()),
        DType::BF16 => format!("{:?}", bf16::from_bits(bits as u16).to_f32()),
        DType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        DType::F64 => format!("{:?}", f64::from_bits(bits)),
        DType::Complex32 => complex(DType::F16),
        DType::Complex64 => complex(DType::F32),
        DType::Complex128 => complex(DType::F64),
        _ => format!("{bits:#x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_print_as_nested_lists() {
        let long: Vec<u16> = (0..1001).collect();
        for (tensor, text) in [
            (TensorRef::new(&[-1i8, 2, 3, 4], &[2, 2]), "int8[2, 2]\n[[-1, 2],\n [3, 4]]"),
            (TensorRef::new(&[0.1f32], &[]), "float32[]\n0.1"),
            (TensorRef::new::<f64>(&[], &[1 << 20, 0]), "float64[1048576, 0]\n[]"),
            (TensorRef::new(&[0u8; 15625], &[5; 6]), "uint8[5, 5, 5, 5, 5, 5]\n[...]"),
            (TensorRef::new(&long, &[1001]), "uint16[1001]\n[0, 1, 2, ..., 998, 999, 1000]"),
        ] {
            assert_eq!(Owned::Tensor(tensor.unwrap().into()).to_string(), text);
        }
    }
}
