//! The notation in which the built-in operators are declared, one family to a module.

use rushlight_kernels::tensor::{DType, DTypes};

pub(super) const INT8: DTypes = DTypes::of(&[DType::I8]);
pub(super) const INT16: DTypes = DTypes::of(&[DType::I16]);

/// Defines `operators::<D>()`: a module's operators, with code for the dtypes in the mask `D`.
///
/// A row holds the arguments of [`Operator::new`](super::Operator::new), the dtypes of the main
/// input if not all are taken, and any further methods of `Operator` to apply:
///
/// ```text
/// "aten::gelu.out"(Tensor, Str, Out) for DTypes::FLOAT => gelu::<D>, in_place();
/// ```
///
/// `: KINDS`, the name of a `&[Kind]`, may stand for the parentheses. A row that begins with `+` is
/// an expression for the whole `Operator`.
macro_rules! family {
    (
        $(+ $first:expr;)*
        $(
            $name:literal $(($($kind:ident),* $(,)?))? $(: $($kinds:ident)::+)?
            $(for $dtypes:expr)? => $run:expr $(, $method:ident($($argument:expr)?))*;
            $(+ $next:expr;)*
        )*
    ) => {
        pub(in crate::ops) const fn operators<const D: u32>() -> &'static [$crate::ops::Operator] {
            const {
                &[$($first,)* $(
                    $crate::ops::Operator::new(
                        $name,
                        $(&[$($crate::ops::Kind::$kind),*])? $($($kinds)::+)?,
                        $run,
                    )
                    $(.for_dtypes($dtypes))?
                    $(.$method($($argument)?))*,
                    $($next,)*
                )*]
            }
        }
    };
}
pub(super) use family;
