//! The built-in operators, whole or selected by name and dtype.

use super::Operator;

/// Every family of built-in operators, with code for the dtypes in the mask `D`.
const fn families<const D: u32>() -> &'static [&'static [Operator]] {
    const {
        &[
            // One line a family.
            super::cortex_m::table::operators::<D>(),
            super::cortex_m::matmul::operators::<D>(),
            super::cortex_m::movement::operators::<D>(),
            super::prim::operators::<D>(),
            super::rushlight::broadcast::operators::<D>(),
            super::rushlight::statistics::operators::<D>(),
            super::rushlight::chain::operators::<D>(),
            super::rushlight::integer::operators::<D>(),
            super::rushlight::int16::operators::<D>(),
            super::rushlight::stateful::operators::<D>(),
            super::legacy::operators::<D>(),
            super::rushlight::rows::operators::<D>(),
            super::aten::binary::operators::<D>(),
            super::aten::complex::operators::<D>(),
            super::aten::copies::operators::<D>(),
            super::aten::creation::operators::<D>(),
            super::aten::indexing::operators::<D>(),
            super::aten::order::operators::<D>(),
            super::aten::padding::operators::<D>(),
            super::aten::reduction::operators::<D>(),
            super::aten::slicing::operators::<D>(),
            super::rushlight::sparse::operators::<D>(),
            super::rushlight::recurrent::operators::<D>(),
            super::aten::unary::operators::<D>(),
            super::aten::resampling::operators::<D>(),
            super::aten::products::operators::<D>(),
            super::aten::pooling::operators::<D>(),
            super::aten::normalization::operators::<D>(),
            super::aten::convolution::operators::<D>(),
            super::quantized::operators::<D>(),
        ]
    }
}

const EVERY_DTYPE: &[&[Operator]] = families::<{ u32::MAX }>();

const COUNT: usize = {
    let (mut count, mut families) = (0, EVERY_DTYPE);
    while let [family, rest @ ..] = families {
        (count, families) = (count + family.len(), rest);
    }
    count
};

#[allow(clippy::large_const_arrays, reason = "a static would compile every operator for firmware")]
const ALL: [Operator; COUNT] = {
    let mut all = [EVERY_DTYPE[0][0]; COUNT];
    let (mut count, mut families) = (0, EVERY_DTYPE);
    while let [family, rest @ ..] = families {
        all.split_at_mut(count).1.split_at_mut(family.len()).0.copy_from_slice(family);
        (count, families) = (count + family.len(), rest);
    }
    all
};

/// Every built-in operator, for every dtype. Firmware takes [`operators!`](crate::operators).
// A host compiles the operators once, here. Firmware compiles them only if it calls this.
#[cfg_attr(target_os = "none", inline(always))]
#[cfg_attr(not(target_os = "none"), inline(never))]
pub fn all() -> &'static [Operator] {
    &ALL
}

/// The built-in operator called `name`, for the dtypes in `D`. It is meant for compile time, where
/// its panic is an error that names the operator.
pub const fn select<const D: u32>(name: &str) -> Operator {
    let mut families = families::<D>();
    while let [family, later @ ..] = families {
        let mut operators = *family;
        while let [operator, rest @ ..] = operators {
            if same(operator.name().as_bytes(), name.as_bytes()) {
                return *operator;
            }
            operators = rest;
        }
        families = later;
    }
    panic!("{}", name)
}

const fn same(mut a: &[u8], mut b: &[u8]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    while let ([first, a_rest @ ..], [other, b_rest @ ..]) = (a, b) {
        if *first != *other {
            return false;
        }
        (a, b) = (a_rest, b_rest);
    }
    true
}

/// A table of the named built-in operators, with code for the given [`DTypes`] only.
///
/// A name that is not built in is a compile error. `rushlight inspect` lists a program's operators.
///
/// ```
/// use rushlight::{operators, ops::Operator, tensor::{DType, DTypes}};
///
/// const OPERATORS: &[Operator] =
///     operators![DTypes::of(&[DType::F32]); "aten::sym_size.int", "aten::_local_scalar_dense"];
/// assert_eq!(OPERATORS[0].name(), "aten::sym_size.int");
/// ```
///
/// [`DTypes`]: crate::tensor::DTypes
#[macro_export]
macro_rules! operators {
    ($dtypes:expr; $($name:expr),* $(,)?) => {
        &[$(const { $crate::ops::select::<{ $crate::tensor::DTypes::bits($dtypes) }>($name) }),*]
    };
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_is_declared_twice() {
        let mut seen = std::collections::HashSet::new();
        let repeated: Vec<_> =
            super::all().iter().map(|op| op.name()).filter(|name| !seen.insert(*name)).collect();
        assert_eq!(repeated, [""; 0]);
    }
}
