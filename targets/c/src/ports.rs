//! The selected method's inputs and outputs.

use core::ffi::c_void;

use rushlight::tensor::{DType, Scalar};
use rushlight::{ErrorKind, MethodInfo, TensorInfo, Value, ValueInfo};

use crate::session::{Session, array, array_mut, store};
use crate::status::{Failure, Result};
use crate::{Instance, Status};

/// The type of a tensor's elements, by PyTorch's ScalarType number. Those without a name here,
/// such as the complex ones, work as well.
pub type Dtype = u8;

/// uint8_t
pub const RUSHLIGHT_UINT8: Dtype = 0;
/// int8_t
pub const RUSHLIGHT_INT8: Dtype = 1;
/// int16_t
pub const RUSHLIGHT_INT16: Dtype = 2;
/// int32_t
pub const RUSHLIGHT_INT32: Dtype = 3;
/// int64_t, and a Python int
pub const RUSHLIGHT_INT64: Dtype = 4;
/// IEEE 754 half precision
pub const RUSHLIGHT_FLOAT16: Dtype = 5;
/// float
pub const RUSHLIGHT_FLOAT32: Dtype = 6;
/// double, and a Python float
pub const RUSHLIGHT_FLOAT64: Dtype = 7;
/// bool, and a Python bool
pub const RUSHLIGHT_BOOL: Dtype = 11;
/// The upper half of a float
pub const RUSHLIGHT_BFLOAT16: Dtype = 15;
/// uint16_t
pub const RUSHLIGHT_UINT16: Dtype = 27;
/// uint32_t
pub const RUSHLIGHT_UINT32: Dtype = 28;
/// uint64_t
pub const RUSHLIGHT_UINT64: Dtype = 29;

/// An input or an output where it lies. Its pointers are valid until the method is next run or
/// selected, or the instance is reset. An output's also end when an input is set.
#[repr(C)]
pub struct Tensor {
    /// The elements, in the order of `dim_order`. An output's are read-only.
    pub data: *mut c_void,
    /// The number of elements.
    pub count: usize,
    /// The number of dimensions.
    pub rank: usize,
    /// The size of each dimension, as PyTorch has them.
    pub sizes: *const u32,
    /// The dimensions from the outermost in memory to the innermost: {0, 2, 3, 1} is NHWC.
    pub dim_order: *const u8,
    /// The type of the elements.
    pub dtype: Dtype,
}

impl Tensor {
    fn new(info: &TensorInfo<'_>, data: *const u8) -> Self {
        Self {
            data: data.cast_mut().cast(),
            count: info.numel(),
            rank: info.rank(),
            sizes: info.sizes().as_ptr(),
            dim_order: info.dim_order().as_ptr(),
            dtype: info.dtype().code(),
        }
    }
}

/// Stores how many inputs and how many outputs the method has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_signature(
    instance: *mut Instance,
    inputs: *mut usize,
    outputs: *mut usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        Session::with(instance, |session| {
            let info = session.method()?.info();
            store(inputs, info.inputs().len())?;
            store(outputs, info.outputs().len())
        })
    }
}

/// Gives a dynamic input other sizes, before it is set. It starts with its largest, and keeps new
/// ones until the method is selected again or the instance is reset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_resize_input(
    instance: *mut Instance,
    index: usize,
    sizes: *const u32,
    rank: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        Session::with(instance, |session| {
            Ok(session.method()?.resize_input(index, array(sizes, rank)?)?)
        })
    }
}

/// Copies `count` elements to an input, in its dim order. The dtype and the count must be the
/// input's. A Python scalar is one RUSHLIGHT_BOOL, RUSHLIGHT_INT64 or RUSHLIGHT_FLOAT64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_set_input(
    instance: *mut Instance,
    index: usize,
    dtype: Dtype,
    data: *const c_void,
    count: usize,
) -> Status {
    let set = |session: &mut Session| {
        let method = session.method()?;
        let scalar = scalar_input(method.info(), index);
        let needed = match scalar {
            Some(dtype) => (dtype, 1),
            None => method.input_info(index).map(|info| (info.dtype(), info.numel()))?,
        };
        // SAFETY: the caller vouches for `count` elements of this dtype.
        let bytes = unsafe { array(data.cast(), byte_len(needed, (dtype, count))?)? };
        match scalar {
            Some(dtype) => method.set_value(index, decode(dtype, bytes).into())?,
            None => copy(method.input_bytes_mut(index)?, bytes),
        }
        Ok(())
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { Session::with(instance, set) }
}

/// Describes a tensor input, and does not set it. To set it without a copy, fill `data` and then
/// call rushlight_commit_input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_input(
    instance: *mut Instance,
    index: usize,
    tensor: *mut Tensor,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        Session::with(instance, |session| {
            let method = session.method()?;
            store(tensor, Tensor::new(&method.input_info(index)?, core::ptr::null()))?;
            (*tensor).data = method.input_address(index)?.cast();
            Ok(())
        })
    }
}

/// Sets a tensor input to what the caller has written at the `data` that rushlight_input gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_commit_input(instance: *mut Instance, index: usize) -> Status {
    // SAFETY: the caller vouches for the pointer.
    unsafe {
        Session::with(instance, |session| Ok(session.method()?.input_bytes_mut(index).map(drop)?))
    }
}

/// Copies an output of the execution that has just ended, on the terms of rushlight_set_input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_get_output(
    instance: *mut Instance,
    index: usize,
    dtype: Dtype,
    data: *mut c_void,
    count: usize,
) -> Status {
    let get = |session: &mut Session| {
        let encoded;
        let (needed, bytes) = match session.method()?.outputs()?.value(index)? {
            Value::Tensor(tensor) => {
                ((tensor.info().dtype(), tensor.info().numel()), tensor.bytes())
            }
            Value::Scalar(scalar) => {
                encoded = encode(scalar);
                ((encoded.0, 1), &encoded.1[..])
            }
            _ => return Err(ErrorKind::WrongType.into()),
        };
        // SAFETY: the caller vouches for `count` elements of this dtype.
        copy(unsafe { array_mut(data.cast(), byte_len(needed, (dtype, count))?)? }, bytes);
        Ok(())
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { Session::with(instance, get) }
}

/// Describes a tensor output of the execution that has just ended, with its present sizes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_output(
    instance: *mut Instance,
    index: usize,
    tensor: *mut Tensor,
) -> Status {
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        Session::with(instance, |session| match session.method()?.outputs()?.value(index)? {
            Value::Tensor(out) => store(tensor, Tensor::new(out.info(), out.bytes().as_ptr())),
            _ => Err(ErrorKind::WrongType.into()),
        })
    }
}

/// The size of the caller's array, if it has the dtype and the count that are needed.
fn byte_len(needed: (DType, usize), given: (Dtype, usize)) -> Result<usize> {
    if needed.0.code() != given.0 {
        Err(Failure::Dtype { needed: needed.0, given: given.0 })
    } else if needed.1 != given.1 {
        Err(Failure::Count { needed: needed.1, given: given.1 })
    } else {
        Ok(needed.0.width() * needed.1)
    }
}

/// Copies as many bytes as both have, with no path that panics.
fn copy(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

/// The dtype that stands for input `index`, if that is a scalar.
fn scalar_input(method: &MethodInfo<'_>, index: usize) -> Option<DType> {
    match method.inputs().nth(index)? {
        ValueInfo::Scalar(scalar) => Some(encode(scalar).0),
        // The exporter declares an `int` that it keeps symbolic as `None`.
        ValueInfo::None => Some(DType::I64),
        _ => None,
    }
}

fn encode(scalar: Scalar) -> (DType, [u8; 8]) {
    match scalar {
        Scalar::Bool(value) => (DType::Bool, [value.into(); 8]),
        Scalar::Int(value) => (DType::I64, value.to_ne_bytes()),
        real => (DType::F64, real.to::<f64>().to_ne_bytes()),
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> Scalar {
    let mut padded = [0; 8];
    copy(&mut padded, bytes);
    match dtype {
        DType::Bool => Scalar::Bool(padded != [0; 8]),
        DType::I64 => Scalar::Int(i64::from_ne_bytes(padded)),
        _ => Scalar::Float(f64::from_ne_bytes(padded)),
    }
}
