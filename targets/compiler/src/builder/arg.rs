//! The arguments of a call that a front end writes.

use rushlight_kernels::quantized::Requantization;

use crate::ir::{Method, Tensor, Value, ValueId};

/// An argument of a call, or two that go together. `T` is how the front end refers to its tensors.
#[derive(Clone)]
pub enum Arg<T = ValueId> {
    Tensor(T),
    Tensors(Vec<T>),
    Ints(Vec<i64>),
    /// A scalar, or a new constant.
    Plain(Value),
    /// A multiplier, then a shift.
    Scale(Requantization),
}

/// A list of [`Arg`]s from Rust values.
macro_rules! args {
    ($($arg:expr),* $(,)?) => { vec![$($crate::builder::Arg::from($arg)),*] };
}
pub(crate) use args;

impl<T> Arg<T> {
    pub fn tensors(&self) -> &[T] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Tensors(tensors) => tensors,
            _ => &[],
        }
    }

    /// The same argument, with the `id` of each of its tensors.
    pub fn resolved(self, mut id: impl FnMut(T) -> ValueId) -> Arg {
        match self {
            Self::Tensor(tensor) => Arg::Tensor(id(tensor)),
            Self::Tensors(tensors) => Arg::Tensors(tensors.into_iter().map(id).collect()),
            Self::Ints(numbers) => Arg::Ints(numbers),
            Self::Plain(value) => Arg::Plain(value),
            Self::Scale(scale) => Arg::Scale(scale),
        }
    }
}

/// Adds the values of some arguments to `method`, and lists them.
pub fn add_args(method: &mut Method, args: Vec<Arg>) -> Vec<ValueId> {
    let add = |arg| match arg {
        Arg::Tensor(id) => vec![id],
        Arg::Tensors(ids) => vec![method.add(Value::TensorList(ids))],
        Arg::Ints(numbers) => vec![method.add_ints(&numbers)],
        Arg::Plain(value) => vec![method.add(value)],
        Arg::Scale(it) => {
            [it.multiplier, it.shift].map(|word| method.add(Value::Int(word.into()))).into()
        }
    };
    args.into_iter().flat_map(add).collect()
}

macro_rules! conversions {
    ($($rust:ty: $value:pat => $arg:expr;)*) => {$(
        impl<T> From<$rust> for Arg<T> {
            fn from($value: $rust) -> Self {
                $arg
            }
        }
    )*};
}

conversions! {
    (): () => Self::Plain(Value::None);
    i8: number => i64::from(number).into();
    i16: number => i64::from(number).into();
    i32: number => i64::from(number).into();
    usize: number => (number as i64).into();
    i64: number => Self::Plain(Value::Int(number));
    f64: number => Self::Plain(Value::Double(number.to_bits()));
    bool: flag => Self::Plain(Value::Bool(flag));
    &str: text => Self::Plain(Value::String(text.to_owned()));
    Tensor: constant => Self::Plain(Value::Tensor(constant));
    Vec<i64>: numbers => Self::Ints(numbers);
    &[usize]: numbers => Self::Ints(numbers.iter().map(|&number| number as i64).collect());
    Requantization: scale => Self::Scale(scale);
}

impl<T, const N: usize> From<[usize; N]> for Arg<T> {
    fn from(numbers: [usize; N]) -> Self {
        numbers[..].into()
    }
}

impl<T> From<Option<T>> for Arg<T> {
    fn from(tensor: Option<T>) -> Self {
        tensor.map_or(().into(), Self::Tensor)
    }
}

impl From<ValueId> for Arg {
    fn from(id: ValueId) -> Self {
        Self::Tensor(id)
    }
}
