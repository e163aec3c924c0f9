//! The types that elementwise operators compute in, and their functions.
//!
//! The functions come from `libm` everywhere, so that a board and the host give the same bits. A square
//! root has only one right result, so it may come from the core.

use core::ops::{Add, Div, Mul, Neg, Sub};

use num_traits::{
    CheckedDiv, CheckedRem, PrimInt, WrappingAdd, WrappingMul, WrappingNeg, WrappingSub,
};

use crate::driver::float::square_root;
use crate::tensor::Element;

/// A number wide enough for an element of any float or complex dtype.
pub type Complex = num_complex::Complex64;

macro_rules! floats {
    ($($name:ident($($other:ident)?);)*) => {
        /// `f32` or `f64`.
        pub trait Float:
            Element
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + Neg<Output = Self>
        {
            /// From this magnitude on, every value is a whole number.
            const WHOLE: Self;

            /// The nearest value to a constant.
            fn of(value: f64) -> Self;

            /// The magnitude.
            fn abs(self) -> Self;

            /// This magnitude with the sign of `sign`.
            fn copysign(self, sign: Self) -> Self;

            /// The square root.
            fn sqrt(self) -> Self;

            $(
                #[doc = concat!("C's `", stringify!($name), "`.")]
                fn $name(self $(, $other: Self)?) -> Self;
            )*

            /// The nearest whole number; ties go to the even one.
            #[inline(always)]
            fn round_even(self) -> Self {
                let rounded = ((self.abs() + Self::WHOLE) - Self::WHOLE).copysign(self);
                if self.abs() < Self::WHOLE { rounded } else { self }
            }
        }

        floats!(@impl f32, square_root, $($name($($other)?);)*);
        floats!(@impl f64, libm::sqrt, $($name($($other)?);)*);
    };
    (@impl $type:ty, $sqrt:path, $($name:ident($($other:ident)?);)*) => {
        impl Float for $type {
            const WHOLE: Self = 1.0 / Self::EPSILON;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn abs(self) -> Self {
                <$type>::abs(self)
            }

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                <$type>::copysign(self, sign)
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                $sqrt(self)
            }

            $(
                #[inline(always)]
                fn $name(self $(, $other: Self)?) -> Self {
                    libm::Libm::<$type>::$name(self $(, $other)?)
                }
            )*
        }
    };
}

floats! {
    acos(); acosh(); asin(); asinh(); atan(); atan2(x); atanh(); ceil(); cos(); cosh(); erf(); exp();
    expm1(); floor(); fmod(divisor); log(); log10(); log1p(); log2(); pow(exponent); sin(); sinh();
    tan(); tanh(); trunc();
}

/// `i32`, `i64` or `u64`.
pub trait Integer:
    Element + PrimInt + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg + CheckedDiv + CheckedRem
{
    /// The quotient rounded towards zero and its remainder, unless `divisor` is zero. `MIN / -1`
    /// wraps.
    #[inline]
    fn divide(self, divisor: Self) -> Option<(Self, Self)> {
        match self.checked_div(&divisor) {
            Some(quotient) => Some((quotient, self.wrapping_sub(&quotient.wrapping_mul(&divisor)))),
            None => (divisor != Self::ZERO).then_some((self, Self::ZERO)),
        }
    }

    /// As [`divide`](Self::divide), rounding down: the remainder has the sign of `divisor`.
    #[inline]
    fn divide_down(self, divisor: Self) -> Option<(Self, Self)> {
        let (quotient, rest) = self.divide(divisor)?;
        Some(if rest != Self::ZERO && (rest < Self::ZERO) != (divisor < Self::ZERO) {
            (quotient.wrapping_sub(&Self::ONE), rest.wrapping_add(&divisor))
        } else {
            (quotient, rest)
        })
    }

    /// This as a shift, if it is less than the type's width and not negative.
    #[inline]
    fn as_shift(self) -> Option<usize> {
        self.to_usize().filter(|&bits| bits < 8 * size_of::<Self>())
    }
}

impl Integer for i32 {}
impl Integer for i64 {}
impl Integer for u64 {}

/// One for true and zero for false.
#[inline(always)]
pub(super) fn truth<C: Element>(value: bool) -> C {
    if value { C::ONE } else { C::ZERO }
}

/// `value` held to `low..=high`. A NaN value stays, and `high` wins over a greater `low`.
#[inline(always)]
pub fn between<C: Element>(value: C, low: C, high: C) -> C {
    let raised = if value < low { low } else { value };
    if raised > high { high } else { raised }
}
