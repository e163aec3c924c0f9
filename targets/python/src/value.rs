//! Inputs and outputs as plain Python objects.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rushlight::tensor::{DType, Scalar};
use rushlight::{AlignedVec, ErrorKind, TensorInfo, TensorRef, Value, ValueInfo};

/// A value on its way to or from Python, where `None` is the `Option` around it.
#[derive(FromPyObject)]
pub enum Carried<T> {
    /// The dtype's name, the sizes, the dim order, and `T`: the bytes, or whether it is dynamic.
    /// It comes first, since each variant that is tried in vain costs a Python exception.
    Tensor(String, Vec<u32>, Vec<u8>, T),
    /// Before `Int`, since a Python bool is an int too.
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl<'py, T: IntoPyObject<'py>> IntoPyObject<'py> for Carried<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Bool(value) => value.into_bound_py_any(py),
            Self::Int(value) => value.into_bound_py_any(py),
            Self::Float(value) => value.into_bound_py_any(py),
            Self::Text(text) => text.into_bound_py_any(py),
            Self::Tensor(dtype, sizes, order, rest) => {
                (dtype, sizes, order, rest).into_bound_py_any(py)
            }
        }
    }
}

/// Bytes for Python. Where there is no memory for a `Vec<u8>` or its copy, Rust aborts or panics;
/// these raise an exception.
pub struct Bytes(AlignedVec);

impl<'py> IntoPyObject<'py> for Bytes {
    type Target = PyBytes;
    type Output = Bound<'py, PyBytes>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyBytes::new_with(py, self.0.len(), |bytes| {
            bytes.copy_from_slice(&self.0);
            Ok(())
        })
    }
}

impl<T> Carried<T> {
    fn scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value),
            real => Self::Float(real.to()),
        }
    }

    fn text(bytes: &[u8]) -> Self {
        Self::Text(String::from_utf8_lossy(bytes).into())
    }

    fn tensor(info: &TensorInfo<'_>, rest: T) -> Self {
        Self::Tensor(info.dtype().name().into(), info.sizes().into(), info.dim_order().into(), rest)
    }
}

/// What the program says of an input or output.
pub fn declared(info: ValueInfo<'_>) -> Option<Carried<bool>> {
    match info {
        ValueInfo::Scalar(scalar) => Some(Carried::scalar(scalar)),
        ValueInfo::String(bytes) => Some(Carried::text(bytes)),
        ValueInfo::Tensor { info, dynamic, .. } => Some(Carried::tensor(&info, dynamic)),
        _ => None,
    }
}

/// A copy of an output.
pub fn output(value: Value<'_>) -> rushlight::Result<Option<Carried<Bytes>>> {
    Ok(match value {
        Value::Scalar(scalar) => Some(Carried::scalar(scalar)),
        Value::String(bytes) => Some(Carried::text(bytes)),
        Value::Tensor(tensor) => {
            Some(Carried::tensor(tensor.info(), Bytes(AlignedVec::copy_of(tensor.bytes())?)))
        }
        _ => None,
    })
}

/// An input, borrowed.
pub fn input<T: AsRef<[u8]>>(value: &Option<Carried<T>>) -> Result<Value<'_>, ErrorKind> {
    Ok(match value {
        None => Value::None,
        Some(Carried::Bool(value)) => Scalar::Bool(*value).into(),
        Some(Carried::Int(value)) => Scalar::Int(*value).into(),
        Some(Carried::Float(value)) => Scalar::Float(*value).into(),
        Some(Carried::Text(text)) => Value::String(text.as_bytes()),
        Some(Carried::Tensor(name, sizes, dim_order, bytes)) => {
            let mut dtypes = (0..=u8::MAX).filter_map(DType::from_code);
            let dtype = dtypes.find(|dtype| dtype.name() == name).ok_or(ErrorKind::WrongType)?;
            let info = TensorInfo::with_dim_order(dtype, sizes, dim_order)?;
            TensorRef::from_bytes(info, bytes.as_ref())?.into()
        }
    })
}
