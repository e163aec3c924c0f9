//! The few types that reductions compute in. Other dtypes are converted as they are read.

use crate::tensor::{Bool, DType, DTypes, Element};

/// A type that a reduction computes in. Integers wrap.
pub(super) trait Wide: Element {
    /// The dtypes that compute in this type, which holds each of their values.
    const HOLDS: DTypes;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// `f32` or `f64`.
pub(super) trait Real: Wide + crate::elementwise::Float {
    /// The nearest value to a number of elements.
    fn count(count: usize) -> Self;
}

macro_rules! wide {
    ($($type:ty, [$($dtype:ident),*], |$a:ident, $b:ident| $plus:expr, $times:expr;)*) => {$(
        impl Wide for $type {
            const HOLDS: DTypes = DTypes::of(&[$(DType::$dtype),*]);

            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }
        }
    )*};
}

wide! {
    f32, [F32, F16, BF16], |a, b| a + b, a * b;
    f64, [F64], |a, b| a + b, a * b;
    i32, [I32, I16, I8, U16, U8], |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    i64, [I64, U32], |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    u64, [U64], |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    Bool, [Bool], |a, b| (bool::from(a) | bool::from(b)).into(), (bool::from(a) & bool::from(b)).into();
}

impl Real for f32 {
    #[inline(always)]
    fn count(count: usize) -> Self {
        count as Self
    }
}

impl Real for f64 {
    #[inline(always)]
    fn count(count: usize) -> Self {
        count as Self
    }
}

/// Evaluates `$body`, a `Result`, with `$C` naming the type that `$dtype` computes in. Only the
/// types that some dtype of the mask needs are compiled.
macro_rules! widened {
    ($mask:expr, $dtype:expr, $C:ident in real => $body:expr) => {
        widened!($mask, $dtype, $C in [f32, f64, i32, i64, u64, $crate::tensor::Bool] => $body)
    };
    ($mask:expr, $dtype:expr, $C:ident in float => $body:expr) => {
        widened!($mask, $dtype, $C in [f32, f64] => $body)
    };
    ($mask:expr, $dtype:expr, $C:ident in [$($type:ty),*] => $body:expr) => {
        match $dtype {
            $(dtype if const { $mask & <$type as $crate::reduction::wide::Wide>::HOLDS.bits() != 0 }
                && <$type as $crate::reduction::wide::Wide>::HOLDS.contains(dtype) =>
            {
                type $C = $type;
                $body
            })*
            _ => Err($crate::Error::UnsupportedDtype),
        }
    };
}
pub(super) use widened;

/// Whether loops over `C` are unrolled: only `f32` is worth the flash.
pub(super) const fn is_unrolled<C: Wide>() -> bool {
    matches!(C::DTYPE, DType::F32)
}

/// The same values, if `C` is `f32`.
#[inline(always)]
pub(super) fn as_f32<C: Wide>(values: &[C]) -> Option<&[f32]> {
    bytemuck::try_cast_slice(values).ok().filter(|_| const { is_unrolled::<C>() })
}

/// Elements in an unrolled step.
pub(super) const STEP: usize = 8;

/// Calls `step` with each of `0..STEP`, spelled out since a build for size unrolls nothing.
#[inline(always)]
pub(super) fn unrolled(mut step: impl FnMut(usize)) {
    step(0);
    step(1);
    step(2);
    step(3);
    step(4);
    step(5);
    step(6);
    step(7);
}
