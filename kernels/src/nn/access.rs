//! Single elements of any dtype, as the type that a kernel computes in.
//!
//! Where the two types are the same, an access costs one comparison more than a plain load.

use crate::Result;
use crate::index::advance;
use crate::tensor::convert::{Load, Store, loader, storer};
use crate::tensor::{Element, Layout, Tensor, TensorMut, cast_elements_mut};

/// Evaluates `$body` with `$C` naming the type that `$dtype` computes in: `f64` for itself, `f32`
/// for the other floats and, after `or`, one more for the integers.
macro_rules! compute {
    ($D:expr, $dtype:expr, $C:ident $(or $integer:ty)? => $body:expr) => {{
        use $crate::tensor::{DType, DTypes};
        match $dtype {
            DType::F64 if const { DTypes::from_bits($D).contains(DType::F64) } => {
                type $C = f64;
                $body
            }
            DType::F32 | DType::F16 | DType::BF16 => {
                type $C = f32;
                $body
            }
            $(dtype if const { DTypes::from_bits($D).intersects(DTypes::INTEGER) } && dtype.is_integer() => {
                type $C = $integer;
                $body
            })?
            _ => Err($crate::Error::UnsupportedDtype),
        }
    }};
}
pub(super) use compute;

/// A type that products are summed in. Integers wrap, as in PyTorch.
pub trait Accumulator: Element {
    /// `self + a * b`
    fn add_product(self, a: Self, b: Self) -> Self;
    /// `self / count`, where `count` is not 0.
    fn over(self, count: i64) -> Self;
}

macro_rules! float_accumulators {
    ($($type:ty),*) => {$(
        impl Accumulator for $type {
            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                self + a * b
            }

            fn over(self, count: i64) -> Self {
                self / i32::try_from(count).map_or_else(|_| count as Self, |count| count as Self)
            }
        }
    )*};
}
float_accumulators!(f32, f64);

impl Accumulator for i64 {
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }

    fn over(self, count: i64) -> Self {
        self.checked_div(count).unwrap_or(self)
    }
}

/// Reads elements by offset. One outside the tensor reads as zero.
#[derive(Clone, Copy)]
pub struct Reader<'a, C> {
    direct: &'a [C],
    bytes: &'a [u8],
    load: Load<C>,
}

impl<'a, C: Element> Reader<'a, C> {
    pub fn new<const D: u32>(tensor: &Tensor<'a>) -> Result<Self> {
        let load = loader::<D, C>(tensor.dtype())?;
        Ok(Self { direct: tensor.data().unwrap_or_default(), bytes: tensor.bytes(), load })
    }

    /// Reads `tensor`, or else the one value `absent` at offset 0.
    pub fn or<const D: u32>(tensor: Option<&Tensor<'a>>, absent: &'a C) -> Result<Self> {
        let constant =
            Self { direct: core::slice::from_ref(absent), bytes: &[], load: |_, _, _, _| {} };
        tensor.map_or(Ok(constant), Self::new::<D>)
    }

    #[inline(always)]
    pub fn at(&self, offset: usize) -> C {
        self.direct.get(offset).copied().unwrap_or_else(|| self.convert(offset))
    }

    #[cold]
    fn convert(&self, offset: usize) -> C {
        let mut value = [C::ZERO];
        (self.load)(self.bytes, offset, 1, &mut value);
        value[0]
    }
}

/// A start and a stride.
pub type Line = (usize, isize);

impl<C: Accumulator> Reader<'_, C> {
    /// `sum` and the `len` products of a line of this tensor with one of `other`.
    pub fn dot(&self, line: Line, other: &Self, other_line: Line, len: usize, sum: C) -> C {
        (0..len).fold(sum, |sum, step| {
            let (a, b) = (advance(line.0, line.1, step), advance(other_line.0, other_line.1, step));
            sum.add_product(self.at(a), other.at(b))
        })
    }
}

/// Writes elements by offset. One outside the tensor is dropped.
pub enum Writer<'a, C> {
    Direct(&'a mut [C]),
    Converted(&'a mut [u8], Load<C>, Store<C>),
}

impl<'a, C: Element> Writer<'a, C> {
    pub fn new<const D: u32>(tensor: &'a mut TensorMut<'_>) -> Result<(Self, &'a Layout)> {
        let dtype = tensor.dtype();
        let (bytes, layout) = tensor.parts();
        let writer = if dtype == C::DTYPE {
            Self::Direct(cast_elements_mut(bytes)?)
        } else {
            Self::Converted(bytes, loader::<D, C>(dtype)?, storer::<D, C>(dtype)?)
        };
        Ok((writer, layout))
    }

    #[inline(always)]
    pub fn set(&mut self, offset: usize, value: C) {
        match self {
            Self::Direct(data) => {
                if let Some(slot) = data.get_mut(offset) {
                    *slot = value;
                }
            }
            Self::Converted(bytes, _, store) => store(&[value], bytes, offset, 1),
        }
    }

    /// Sets `len` elements along `line` to `f` of those of `source`, or else of themselves.
    #[inline(always)]
    pub fn map(
        &mut self,
        source: Option<(&Reader<'_, C>, Line)>,
        line: Line,
        len: usize,
        f: impl Fn(C) -> C,
    ) {
        if let (Self::Direct(data), (start, 1)) = (&mut *self, line)
            && let Some(run) = data.get_mut(start..start.wrapping_add(len))
        {
            match source
                .map(|(reader, (start, stride))| reader.direct.get(start..).filter(|_| stride == 1))
            {
                None => return run.iter_mut().for_each(|slot| *slot = f(*slot)),
                Some(Some(values)) if values.len() >= len => {
                    return run.iter_mut().zip(values).for_each(|(slot, &value)| *slot = f(value));
                }
                Some(_) => {}
            }
        }
        for step in 0..len {
            let at = advance(line.0, line.1, step);
            let value = match source {
                Some((reader, (start, stride))) => reader.at(advance(start, stride, step)),
                None => self.at(at),
            };
            self.set(at, f(value));
        }
    }

    /// What is there now.
    #[inline]
    pub fn at(&self, offset: usize) -> C {
        match self {
            Self::Direct(data) => data.get(offset).copied().unwrap_or(C::ZERO),
            Self::Converted(bytes, load, _) => {
                Reader { direct: &[], bytes, load: *load }.convert(offset)
            }
        }
    }
}
