//! Element types as Rust types, with PyTorch's casts between them.

use core::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use super::{DType, Scalar};

/// A `torch.bool` element: one byte, true unless zero. Unlike `bool`, every byte is a valid one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value as u8)
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl PartialEq for Bool {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        bool::from(*self) == bool::from(*other)
    }
}

impl PartialOrd for Bool {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
        bool::from(*self).partial_cmp(&bool::from(*other))
    }
}

mod sealed {
    /// Casts from the five types that hold every element exactly.
    pub trait CastFrom {
        fn of_f32(value: f32) -> Self;
        fn of_f64(value: f64) -> Self;
        fn of_i32(value: i32) -> Self;
        fn of_i64(value: i64) -> Self;
        fn of_u64(value: u64) -> Self;
    }
}
use sealed::CastFrom;

/// A type that tensors compute on: the floats, the integers and [`Bool`].
pub trait Element: Pod + PartialOrd + Debug + CastFrom {
    /// The run-time name of this type.
    const DTYPE: DType;
    /// Zero, or false.
    const ZERO: Self;
    /// One, or true.
    const ONE: Self;
    /// The least value: minus infinity for a float.
    const LOWEST: Self;
    /// The greatest value: infinity for a float.
    const HIGHEST: Self;

    /// Converts as `Tensor.to` does: floats truncate, integers wrap, and anything but zero is true.
    fn cast<U: Element>(self) -> U;

    /// Whether this is a NaN.
    #[inline]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The greater of the two; NaN wins.
    #[inline]
    fn maximum(self, other: Self) -> Self {
        if self >= other || Element::is_nan(self) { self } else { other }
    }

    /// The lesser of the two; NaN wins.
    #[inline]
    fn minimum(self, other: Self) -> Self {
        if self <= other || Element::is_nan(self) { self } else { other }
    }

    /// The value as a scalar of its own kind. A `u64` above `i64::MAX` wraps.
    #[inline]
    fn to_scalar(self) -> Scalar {
        match Self::DTYPE {
            DType::Bool => Scalar::Bool(self != Self::ZERO),
            dtype if dtype.is_float() => Scalar::Float(self.cast()),
            _ => Scalar::Int(self.cast()),
        }
    }
}

macro_rules! cast_from {
    ($type:ty, |$value:ident| float: $float:expr, integer: $integer:expr) => {
        impl CastFrom for $type {
            #[inline]
            fn of_f32($value: f32) -> Self {
                $float
            }
            #[inline]
            fn of_f64($value: f64) -> Self {
                $float
            }
            #[inline]
            fn of_i32($value: i32) -> Self {
                $integer
            }
            #[inline]
            fn of_i64($value: i64) -> Self {
                $integer
            }
            #[inline]
            fn of_u64($value: u64) -> Self {
                $integer
            }
        }
    };
}

macro_rules! element {
    ($type:ty, $dtype:ident, [$zero:expr, $one:expr, $lowest:expr, $highest:expr], $cast:ident, $widen:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;

            #[inline]
            fn cast<U: Element>(self) -> U {
                U::$cast($widen(self))
            }
        }
    };
}

/// A float reaches a narrow integer through `$through`, so that it wraps as in PyTorch.
macro_rules! integers {
    ($($type:ty, $dtype:ident, $cast:ident, $through:ty;)*) => {$(
        element!($type, $dtype, [0, 1, <$type>::MIN, <$type>::MAX], $cast, Into::into);
        cast_from!($type, |value| float: value as $through as Self, integer: value as Self);
    )*};
}

integers! {
    i8, I8, of_i32, i32;
    i16, I16, of_i32, i32;
    i32, I32, of_i32, i32;
    i64, I64, of_i64, i64;
    u8, U8, of_i32, i32;
    u16, U16, of_i32, i32;
    u32, U32, of_i64, i64;
    u64, U64, of_u64, u64;
}

element!(f32, F32, [0.0, 1.0, f32::NEG_INFINITY, f32::INFINITY], of_f32, Into::into);
element!(f64, F64, [0.0, 1.0, f64::NEG_INFINITY, f64::INFINITY], of_f64, Into::into);
element!(f16, F16, [f16::ZERO, f16::ONE, f16::NEG_INFINITY, f16::INFINITY], of_f32, f16::to_f32);
element!(
    bf16,
    BF16,
    [bf16::ZERO, bf16::ONE, bf16::NEG_INFINITY, bf16::INFINITY],
    of_f32,
    bf16::to_f32
);
element!(Bool, Bool, [Bool(0), Bool(1), Bool(0), Bool(1)], of_i32, |value| bool::from(value)
    as i32);
cast_from!(f32, |value| float: value as Self, integer: value as Self);
cast_from!(f64, |value| float: value as Self, integer: value as Self);
// PyTorch rounds to a 16-bit float by way of f32.
cast_from!(f16, |value| float: f16::from_f32(value as f32), integer: f16::from_f32(value as f32));
cast_from!(bf16, |value| float: bf16::from_f32(value as f32), integer: bf16::from_f32(value as f32));
cast_from!(Bool, |value| float: (value != 0.0).into(), integer: (value != 0).into());

/// Evaluates `$body`, a `Result`, with `$T` naming the element type of `$dtype`.
///
/// The types are `real`, `number`, `float` or a list. Those outside the mask `$D` are not compiled,
/// and give [`Error::UnsupportedDtype`](crate::Error::UnsupportedDtype).
#[doc(hidden)]
#[macro_export]
macro_rules! dispatch {
    ($D:expr, $dtype:expr, $T:ident in real => $body:expr) => {
        $crate::dispatch!($D, $dtype, $T in [
            f32, f64, $crate::tensor::f16, $crate::tensor::bf16,
            i8, i16, i32, i64, u8, u16, u32, u64, $crate::tensor::Bool
        ] => $body)
    };
    ($D:expr, $dtype:expr, $T:ident in number => $body:expr) => {
        $crate::dispatch!($D, $dtype, $T in [
            f32, f64, $crate::tensor::f16, $crate::tensor::bf16, i8, i16, i32, i64, u8, u16, u32, u64
        ] => $body)
    };
    ($D:expr, $dtype:expr, $T:ident in float => $body:expr) => {
        $crate::dispatch!($D, $dtype, $T in [f32, f64, $crate::tensor::f16, $crate::tensor::bf16] => $body)
    };
    ($D:expr, $dtype:expr, $T:ident in [$($type:ty),+ $(,)?] => $body:expr) => {
        match $dtype {
            $(dtype if const {
                $crate::tensor::DTypes::from_bits($D).contains(<$type as $crate::tensor::Element>::DTYPE)
            } && dtype == <$type as $crate::tensor::Element>::DTYPE => {
                type $T = $type;
                $body
            })+
            _ => Err($crate::Error::UnsupportedDtype.into()),
        }
    };
}

impl Scalar {
    /// Converts as [`Element::cast`] does.
    #[inline]
    pub fn to<T: Element>(self) -> T {
        match self {
            Self::Bool(value) => Bool::from(value).cast(),
            Self::Int(value) => value.cast(),
            Self::Float(value) => value.cast(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_follow_pytorch() {
        assert_eq!((-1.9f32).cast::<i32>(), -1);
        assert_eq!((-1.0f32).cast::<u8>(), 255);
        assert_eq!(300i32.cast::<i8>(), 44);
        assert_eq!(((1i64 << 53) + 1).cast::<u64>(), (1 << 53) + 1);
        assert_eq!(0.25f64.cast::<Bool>(), Bool::ONE);
        assert_eq!(f32::NAN.cast::<Bool>(), Bool::ONE);
        assert_eq!(Bool(7).cast::<f32>(), 1.0);
    }

    #[test]
    fn nan_wins_from_either_side() {
        for (a, b) in [(f32::NAN, 1.0), (1.0, f32::NAN)] {
            assert!(Element::maximum(a, b).is_nan() && Element::minimum(a, b).is_nan());
        }
    }
}
