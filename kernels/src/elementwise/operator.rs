//! What an elementwise operator is.

use super::Operand;
use super::number::{Complex, Float, Integer};
use super::operand::MAX_OPERANDS;
use super::promotion::{can_cast, part_of};
use crate::arch::fpu::eights::Arithmetic;
use crate::tensor::{DType, DTypes, Element, Scalar};
use crate::{Error, Result};

/// One element of each operand. Those that an operator does not take have no meaning.
pub type Values<C> = [C; MAX_OPERANDS];
/// An operator's scalar parameters, such as a slope. They take no part in type promotion.
pub type Parameters<C> = [C; 8];

/// How the dtype of a result follows from the dtype in which the operands meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yields {
    /// The same dtype.
    Same,
    /// The same, but integers and bools are first cast to `F32`.
    Float,
    /// The same, but for complex operands the dtype of their parts.
    Real,
    /// `Bool`.
    Bool,
    /// Whatever the output has.
    Any,
}

/// A function of up to three numbers.
///
/// The operands are cast to the dtype in which they meet, and then widened to the type that the
/// function computes in; its result is cast back.
pub trait Operator {
    /// The dtypes in which the operands may meet.
    const DTYPES: DTypes;
    /// The dtype of the result.
    const YIELDS: Yields;
    /// The number of operands for which `f32` has unrolled loops; 0 for none. They cost flash.
    const UNROLLED: usize = 0;
    /// The instruction that the unrolled loops may use in place of the function.
    const ARITHMETIC: Option<Arithmetic> = None;
    /// Whether a second operand of one element is used as it is, not rounded to a 16-bit float.
    const KEEPS_SCALAR: bool = false;
    /// Whether it is the magnitude, for which `Complex64` has a loop of its own.
    const IS_MAGNITUDE: bool = false;

    /// The function on floats.
    fn float<F: Float>(values: Values<F>, _: &Parameters<F>) -> F {
        values[0]
    }

    /// The function on integers and bools; `None` for a division by zero.
    fn integer<I: Integer>(values: Values<I>, _: &Parameters<I>) -> Option<I> {
        Some(values[0])
    }

    /// The function on complex numbers.
    fn complex(values: Values<Complex>, _: &Parameters<Complex>) -> Complex {
        values[0]
    }
}

/// Declares operators: their dtypes, their result, constants of [`Operator`] in brackets, the
/// names of their operands and parameters, and an expression for each kind of number.
macro_rules! operators {
    ($(
        $(#[$doc:meta])*
        $name:ident: $dtypes:expr => $yields:ident $([$($constant:item)*])?,
        |$values:pat_param, $parameters:pat_param|
        $(float: $float:expr,)? $(integer: $integer:expr,)? $(complex: $complex:expr,)?;
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        #[allow(unused_variables, reason = "a function need not use every name in every kind")]
        impl $crate::elementwise::Operator for $name {
            const DTYPES: $crate::tensor::DTypes = $dtypes;
            const YIELDS: $crate::elementwise::Yields = $crate::elementwise::Yields::$yields;
            $($($constant)*)?

            $(#[inline(always)]
            fn float<F: $crate::elementwise::Float>($values: [F; 3], &$parameters: &$crate::elementwise::Parameters<F>) -> F {
                $float
            })?

            $(#[inline(always)]
            fn integer<I: $crate::elementwise::Integer>(
                $values: [I; 3],
                &$parameters: &$crate::elementwise::Parameters<I>,
            ) -> Option<I> {
                Some($integer)
            })?

            $(#[inline(always)]
            fn complex(
                $values: [$crate::elementwise::Complex; 3],
                &$parameters: &$crate::elementwise::Parameters<$crate::elementwise::Complex>,
            ) -> $crate::elementwise::Complex {
                $complex
            })?
        }
    )*};
}
pub(crate) use operators;

/// The dtypes that compute in `f32`.
pub(super) const IN_F32: DTypes = DTypes::of(&[DType::F16, DType::BF16, DType::F32]);
pub(super) const INTEGRAL: DTypes = DTypes::INTEGER.with(DType::Bool);

/// A call of an operator, whichever it is.
pub(super) struct Job<'a> {
    pub operands: &'a [Operand<'a>],
    pub parameters: &'a [Scalar],
    /// The dtype in which the operands meet.
    pub common: DType,
    /// The dtype that the result passes through on its way to the output.
    pub result: DType,
    pub keeps_scalar: bool,
}

impl Job<'_> {
    /// Settles the dtypes for an operator that takes `dtypes`.
    pub fn check(&mut self, dtypes: DTypes, yields: Yields, out: DType) -> Result<()> {
        Error::InvalidArgument.unless((1..=MAX_OPERANDS).contains(&self.operands.len()))?;
        Error::UnsupportedDtype.unless(dtypes.contains(self.common))?;
        if yields == Yields::Float && INTEGRAL.contains(self.common) {
            self.common = DType::F32;
        }
        self.result = match yields {
            Yields::Same | Yields::Float => self.common,
            Yields::Real => part_of(self.common),
            Yields::Bool | Yields::Any => out,
        };
        Error::DtypeMismatch.unless(can_cast(self.result, out))
    }

    pub fn parameters<C: Element>(&self) -> Parameters<C> {
        let mut values = [C::ZERO; 8];
        for (value, parameter) in values.iter_mut().zip(self.parameters) {
            *value = parameter.to();
        }
        values
    }
}
