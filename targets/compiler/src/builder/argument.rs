//! The Rust values that can stand for a program's values.

use super::method::{Argument, MethodBuilder};
use crate::ir::{Tensor, Value, ValueId};

impl Argument for ValueId {
    fn add_to(&self, _: &mut MethodBuilder) -> ValueId {
        *self
    }
}

impl<T: Argument> Argument for Option<T> {
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        match self {
            Some(argument) => argument.add_to(method),
            None => ().add_to(method),
        }
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        T::add_to(self, method)
    }
}

impl<T, const N: usize> Argument for [T; N]
where
    [T]: Argument,
{
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        self[..].add_to(method)
    }
}

impl<T> Argument for Vec<T>
where
    [T]: Argument,
{
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        self[..].add_to(method)
    }
}

impl Argument for [i64] {
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
        method.method.add_ints(self)
    }
}

macro_rules! literals {
    ($($rust:ty: $literal:pat => $value:expr;)*) => {$(
        impl Argument for $rust {
            fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
                let $literal = self;
                method.method.add($value)
            }
        }
    )*};
}

literals! {
    (): () => Value::None;
    i64: value => Value::Int(*value);
    f64: value => Value::Double(value.to_bits());
    bool: value => Value::Bool(*value);
    str: text => Value::String(text.to_owned());
    Tensor: tensor => Value::Tensor(tensor.clone());
    [f64]: items => Value::DoubleList(items.iter().map(|item| item.to_bits()).collect());
    [bool]: items => Value::BoolList(items.to_vec());
    [ValueId]: items => Value::TensorList(items.to_vec());
    [Option<ValueId>]: items =>
        Value::OptionalTensorList(items.iter().map(|id| id.unwrap_or(ValueId::ABSENT)).collect());
}
