//! The Rust values that can stand for a program's values.

use super::MethodBuilder;
use crate::ir::{Tensor, Value, ValueId};

/// Something that can be passed to an operator.
///
/// | Rust | Value |
/// |---|---|
/// | [`ValueId`] | that value |
/// | `()`, `None` | None |
/// | `i64`, `f64`, `bool`, `&str` | Int, Double, Bool, String |
/// | [`Tensor`] | a constant if it has data; otherwise unplanned, unless it has a place |
/// | an array, slice or `Vec` of `i64`, `f64`, `bool` | IntList, DoubleList, BoolList |
/// | the same of `ValueId`, `Option<ValueId>` | TensorList, OptionalTensorList |
pub trait Argument {
    /// Adds the value to `method`, unless it is there already.
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId;
}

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
        let items: Vec<_> = self.iter().map(|item| item.add_to(method)).collect();
        method.int_list(&items)
    }
}

macro_rules! literals {
    ($($rust:ty: $literal:pat => $value:expr;)*) => {$(
        impl Argument for $rust {
            fn add_to(&self, method: &mut MethodBuilder) -> ValueId {
                let $literal = self;
                method.add($value)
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
