//! A tensor while a model is imported, and the arguments of the calls that are written for it.

use rushlight_kernels::quantized::Requantization;

use super::reason::{Result, well_formed};
use crate::ir::{Tensor, Value, ValueId};
use crate::{Argument, DType, MethodBuilder};

pub const SHAPES: &str = "the shapes of its tensors do not fit together";

/// Some bytes, seen with a dtype, a shape and a dim order. Seeing them otherwise costs no call.
#[derive(Clone, Debug)]
pub struct Operand {
    /// It has data if this is a constant.
    pub tensor: Tensor,
    /// The planned tensor whose bytes these are, unless this is a constant.
    pub home: Option<ValueId>,
}

/// A row-major tensor. A size that is too large saturates, and is refused where the tensor is made.
pub fn describe(dtype: DType, shape: &[usize]) -> Tensor {
    let sizes = shape.iter().map(|&size| size.try_into().unwrap_or(i32::MAX));
    Tensor::new(dtype, &sizes.collect::<Vec<_>>())
}

/// An NHWC image as PyTorch's operators take it: NCHW, with the channels last in memory.
pub fn describe_image(dtype: DType, [batch, rows, columns, channels]: [usize; 4]) -> Tensor {
    describe(dtype, &[batch, channels, rows, columns]).dim_order(&[0, 2, 3, 1])
}

/// The product of some sizes, saturated.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

impl Operand {
    pub fn constant<T: rushlight_kernels::tensor::Element>(
        shape: &[usize],
        elements: &[T],
    ) -> Self {
        Self { tensor: describe(T::DTYPE, shape).data(elements), home: None }
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype
    }

    pub fn shape(&self) -> Vec<usize> {
        self.tensor.sizes.iter().map(|&size| size as usize).collect()
    }

    /// The shape, which must have `N` dimensions.
    pub fn sizes<const N: usize>(&self) -> Result<[usize; N]> {
        well_formed(self.rank() == N, SHAPES)?;
        Ok(std::array::from_fn(|dim| self.tensor.sizes[dim] as usize))
    }

    pub fn rank(&self) -> usize {
        self.tensor.sizes.len()
    }

    pub fn count(&self) -> usize {
        count(&self.shape())
    }

    /// The same bytes as `description` has them.
    pub fn seen_as(&self, description: Tensor) -> Result<Self> {
        well_formed(description.checked_bytes() == self.tensor.checked_bytes(), SHAPES)?;
        Ok(Self {
            tensor: Tensor { data: self.tensor.data.clone(), ..description },
            home: self.home,
        })
    }

    /// The same bytes in row-major order.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        self.seen_as(describe(self.dtype(), shape))
    }

    /// See [`describe_image`].
    pub fn as_image(&self) -> Result<Self> {
        self.seen_as(describe_image(self.dtype(), self.sizes()?))
    }

    /// The same bytes with their dimensions listed as they lie in memory, as TensorFlow Lite has them.
    pub fn row_major(&self) -> Result<Self> {
        let (shape, order) = (self.shape(), self.tensor.dim_order.iter());
        self.reshaped(&order.map(|&dim| shape[usize::from(dim)]).collect::<Vec<_>>())
    }

    /// The same bytes, with leading dimensions of size 1 up to `rank`.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        self.reshaped(&[vec![1; rank.saturating_sub(self.rank())], self.shape()].concat())
    }
}

/// An argument of a call, or two that go together.
#[derive(Clone)]
pub enum Arg {
    Tensor(Operand),
    Tensors(Vec<Operand>),
    Ints(Vec<i64>),
    Plain(Value),
    /// A multiplier, then a shift.
    Scale(Requantization),
}

impl Arg {
    pub fn operands(&self) -> &[Operand] {
        match self {
            Self::Tensor(operand) => std::slice::from_ref(operand),
            Self::Tensors(operands) => operands,
            _ => &[],
        }
    }
}

impl Argument for Value {
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        method.add(self.clone())
    }
}

/// A list of [`Arg`]s from Rust values.
macro_rules! args {
    ($($arg:expr),* $(,)?) => { vec![$($crate::tflite::operand::Arg::from($arg)),*] };
}
pub(crate) use args;

macro_rules! conversions {
    ($($rust:ty: $value:pat => $arg:expr;)*) => {$(
        impl From<$rust> for Arg {
            fn from($value: $rust) -> Self {
                $arg
            }
        }
    )*};
}

conversions! {
    Operand: operand => Self::Tensor(operand);
    &Operand: operand => Self::Tensor(operand.clone());
    Option<Operand>: operand => operand.map_or(Self::Plain(Value::None), Self::Tensor);
    Vec<Operand>: operands => Self::Tensors(operands);
    (): () => Self::Plain(Value::None);
    i32: number => Self::Plain(Value::Int(number.into()));
    usize: number => Self::Plain(Value::Int(number as i64));
    f64: number => Self::Plain(Value::Double(number.to_bits()));
    bool: flag => Self::Plain(Value::Bool(flag));
    &str: text => Self::Plain(Value::String(text.to_owned()));
    Vec<i64>: numbers => Self::Ints(numbers);
    &[usize]: numbers => Self::Ints(numbers.iter().map(|&number| number as i64).collect());
    Requantization: scale => Self::Scale(scale);
}

impl<const N: usize> From<[usize; N]> for Arg {
    fn from(numbers: [usize; N]) -> Self {
        numbers[..].into()
    }
}
