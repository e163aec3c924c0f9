//! Turns an array as a user has it into the tensor that an input takes, where its meaning is certain.

use std::fmt;

use rushlight::kernels::movement::convert;
use rushlight::tensor::{DType, DTypes, TensorMut};
use rushlight::{AlignedVec, ErrorKind, MethodInfo, Program, TensorInfo, TensorRef, ValueInfo};

use super::quantization::{Direction, Quantization, integer_limits};

/// An `f64` holds every whole number below this.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A tensor input of a method.
pub struct Input<'a> {
    declared: TensorInfo<'a>,
    is_dynamic: bool,
    meaning: Meaning,
}

/// What an input's elements stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Themselves,
    Quantized(Quantization),
    /// Narrow integers in a quantized model, whose scale the file does not tell.
    Unknown,
}

/// Why an array is not converted.
#[derive(Debug)]
pub enum Refusal {
    /// Its dtype leaves open what it means, whatever its elements are.
    Dtype(String),
    /// One of its elements cannot be converted, or together they could mean two things.
    Elements(String),
    /// It is over a limit, or there is no memory for it.
    Runtime(ErrorKind),
}

impl<T: Into<ErrorKind>> From<T> for Refusal {
    fn from(kind: T) -> Self {
        Self::Runtime(kind.into())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dtype(cause) | Self::Elements(cause) => f.write_str(cause),
            Self::Runtime(kind) => f.write_str(kind.message()),
        }
    }
}

impl std::error::Error for Refusal {}

/// A row-major tensor of an input's dtype.
pub struct Converted {
    dtype: DType,
    sizes: Vec<u32>,
    bytes: AlignedVec,
    /// Each thing that was done to it, in words.
    pub changes: Vec<String>,
}

impl Converted {
    /// The tensor.
    pub fn tensor(&self) -> TensorRef<'_> {
        TensorInfo::new(self.dtype, &self.sizes)
            .and_then(|info| TensorRef::from_bytes(info, &self.bytes))
            .expect("the conversion checked its size")
    }
}

impl<'a> Input<'a> {
    /// Input `index` of `method`, if it is a tensor.
    pub fn of(program: &Program<'a>, method: &MethodInfo<'a>, index: usize) -> Option<Self> {
        let ValueInfo::Tensor { info, dynamic, .. } = method.inputs().nth(index)? else {
            return None;
        };
        let is_quantized = |name: String| {
            name.contains("quantize")
                || ["cortex_m::", "rushlight::"].iter().any(|it| name.starts_with(it))
        };
        let meaning = match Quantization::of(program, method, Direction::Input, index) {
            Some(quantization) => Meaning::Quantized(quantization),
            None if integer_limits(info.dtype()).is_some()
                && method.operators().any(|name| is_quantized(name.to_string())) =>
            {
                Meaning::Unknown
            }
            None => Meaning::Themselves,
        };
        Some(Self { declared: info, is_dynamic: dynamic, meaning })
    }

    /// `given`, whose bytes are aligned, with the input's dtype and sizes. Sizes that fit in no way
    /// are kept, for the runtime to refuse.
    pub fn convert(&self, given: &TensorRef<'_>) -> Result<Converted, Refusal> {
        let (from, dtype) = (given.info().dtype(), self.declared.dtype());
        let (mut bytes, mut changes) = (cast(given, from)?, Vec::new());
        if from != dtype {
            let change;
            (bytes, change) = self.convert_elements(from, &bytes)?;
            changes.push(change);
        }
        let given = given.info().sizes();
        let sizes = self.fit(given).unwrap_or_else(|| given.to_vec());
        if sizes != given {
            changes.push(format!("reshaped {given:?} to {sizes:?}"));
        }
        TensorInfo::new(dtype, &sizes)?;
        Ok(Converted { dtype, sizes, bytes, changes })
    }

    /// The input's sizes that differ from `given` only by dimensions of size 1, if there are any.
    fn fit(&self, given: &[u32]) -> Option<Vec<u32>> {
        let declared = self.declared.sizes();
        if !self.is_dynamic {
            let [ours, theirs] = [declared, given].map(|it| it.iter().filter(|&&size| size != 1));
            return ours.eq(theirs).then(|| declared.to_vec());
        }
        // Any dimension may be 1 here, so only missing batch dimensions can be placed.
        let sizes = [&vec![1; declared.len().checked_sub(given.len())?], given].concat();
        sizes.iter().zip(declared).all(|(size, bound)| size <= bound).then_some(sizes)
    }

    fn convert_elements(&self, from: DType, bytes: &[u8]) -> Result<(AlignedVec, String), Refusal> {
        let to = self.declared.dtype();
        let refuse =
            |why: &str| Err(Refusal::Dtype(format!("the input takes {to}, not {from}{why}")));
        let converted = match self.meaning {
            Meaning::Quantized(quantization) if from.is_float() => {
                return quantize(&cast_flat(bytes, from, DType::F64)?, from, to, quantization);
            }
            Meaning::Quantized(_) => {
                return refuse(
                    "; give real values as floats, and quantized ones in the input's dtype",
                );
            }
            Meaning::Unknown => {
                return refuse(
                    ", and the file does not tell its scale; quantize the array yourself",
                );
            }
            Meaning::Themselves => match (from, to) {
                (DType::Complex128, DType::Complex64) => round(bytes, DType::F64, DType::F32)?,
                (DType::Complex64, DType::Complex128) => round(bytes, DType::F32, DType::F64)?,
                _ if from.is_float() && to.is_float() => round(bytes, from, to)?,
                _ if to.is_float() && integer_limits(from).is_some() => {
                    return refuse(
                        "; scale pixels or samples as the model was trained, and give floats",
                    );
                }
                _ if is_real(from) && (is_real(to) || to == DType::Bool) => exact(bytes, from, to)?,
                _ => return refuse(""),
            },
        };
        Ok((converted, format!("converted {from} to {to}")))
    }
}

fn is_real(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_integer()
}

/// The elements of `tensor` in row-major order, as `dtype`.
fn cast(tensor: &TensorRef<'_>, dtype: DType) -> Result<AlignedVec, ErrorKind> {
    let info = TensorInfo::new(dtype, tensor.info().sizes())?;
    let mut bytes = AlignedVec::zeroed(info.byte_len()).map_err(|error| error.kind())?;
    let mut out = TensorMut::from_bytes(dtype, &mut bytes, info.layout()?)?;
    convert::<{ DTypes::ALL.bits() }>(&tensor.tensor()?, &mut out)?;
    Ok(bytes)
}

fn cast_flat(bytes: &[u8], from: DType, to: DType) -> Result<AlignedVec, ErrorKind> {
    let sizes = [(bytes.len() / from.width()) as u32];
    cast(&TensorRef::from_bytes(TensorInfo::new(from, &sizes)?, bytes)?, to)
}

/// Casts the elements, if each is `acceptable` beside what it becomes.
fn cast_checked(
    bytes: &[u8],
    from: DType,
    to: DType,
    acceptable: fn(f64, f64) -> bool,
) -> Result<AlignedVec, Refusal> {
    let cast = cast_flat(bytes, from, to)?;
    let (before, after) = (cast_flat(bytes, from, DType::F64)?, cast_flat(&cast, to, DType::F64)?);
    let [before, after] = [&before, &after].map(|bytes| bytemuck::cast_slice::<u8, f64>(bytes));
    match before.iter().zip(after).position(|(&before, &after)| !acceptable(before, after)) {
        None => Ok(cast),
        Some(index) => Err(Refusal::Elements(format!(
            "element {index} is {:?}, which the input's {to} cannot hold",
            before[index]
        ))),
    }
}

/// Rounds floats to the nearest of another dtype, unless one overflows.
fn round(bytes: &[u8], from: DType, to: DType) -> Result<AlignedVec, Refusal> {
    cast_checked(bytes, from, to, |before, after| before.is_finite() == after.is_finite())
}

/// Casts numbers that all keep their value.
fn exact(bytes: &[u8], from: DType, to: DType) -> Result<AlignedVec, Refusal> {
    cast_checked(bytes, from, to, |before, after| before == after && before.abs() < EXACT_BELOW)
}

/// Quantizes `reals`, the bytes of `f64`s that were `from`, and says so in words.
fn quantize(
    reals: &[u8],
    from: DType,
    to: DType,
    quantization: Quantization,
) -> Result<(AlignedVec, String), Refusal> {
    let Quantization { scale, zero_point, min, max } = quantization;
    let (min, max) = (f64::from(min), f64::from(max));
    let mut integers = AlignedVec::copy_of(reals).map_err(|error| error.kind())?;
    let (reals, mut clamped) = (bytemuck::cast_slice::<u8, f64>(reals), 0);
    for (index, element) in
        bytemuck::cast_slice_mut::<u8, f64>(&mut integers).iter_mut().enumerate()
    {
        if element.is_nan() {
            return Err(Refusal::Elements(format!(
                "element {index} is NaN, which has no quantized value"
            )));
        }
        let unclamped = quantization.unclamped(*element);
        *element = unclamped.clamp(min, max);
        clamped += usize::from(*element != unclamped);
    }
    // NumPy's `round` gives floats, so integers that a user has quantized may come as floats. Zeros
    // and ones are common real values, which may lie just outside the calibrated range.
    if clamped > 0
        && reals.iter().all(|real| real.fract() == 0.0 && (min..=max).contains(real))
        && reals.iter().any(|real| real.abs() > 1.0)
    {
        return Err(Refusal::Elements(format!(
            "the elements are whole numbers, and {clamped} lie outside the input's real range; \
             if they are quantized already, give them as {to}, and otherwise scale them as the \
             model was trained"
        )));
    }
    let mut change =
        format!("quantized {from} to {to} with scale {} and zero point {zero_point}", scale as f32);
    if clamped > 0 {
        change += &format!(", which clamped {clamped} of {} elements", reals.len());
    }
    Ok((cast_flat(&integers, DType::F64, to)?, change))
}
