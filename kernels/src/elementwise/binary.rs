//! The public binary operators and `where`, over every dtype.

use super::functions::*;
use super::{Operand, choose, map, power, truncated_quotient};
use crate::Result;
use crate::tensor::{DTypes, Tensor, TensorMut};

const ALL: u32 = DTypes::ALL.bits();

fn plain<O: super::Operator>(operands: [Operand<'_>; 2], out: &mut TensorMut<'_>) -> Result<()> {
    map::<ALL, O>(&operands, &[], out)
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident = $kernel:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<'a>(
            a: impl Into<Operand<'a>>,
            b: impl Into<Operand<'a>>,
            out: &mut TensorMut<'_>,
        ) -> Result<()> {
            $kernel([a.into(), b.into()], out)
        }
    )*};
}

binary! {
    /// `a + b`. Integers wrap, and bools give their "or".
    ///
    /// ```
    /// use rushlight_kernels::{elementwise::add, tensor::{Tensor, TensorMut}};
    ///
    /// let column = Tensor::new(&[10u8, 20], &[2, 1])?;
    /// let row = Tensor::new(&[0.5f32, 1.5, 2.5], &[3])?;
    /// let mut sums = [0f32; 6];
    /// add(&column, &row, &mut TensorMut::new(&mut sums, &[2, 3])?)?;
    /// assert_eq!(sums, [10.5, 11.5, 12.5, 20.5, 21.5, 22.5]);
    /// # Ok::<(), rushlight_kernels::Error>(())
    /// ```
    add = plain::<Add>;
    /// `a - b`. Integers wrap; two bools are an error.
    sub = plain::<Sub>;
    /// `a * b`. Integers wrap, and bools give their "and".
    mul = plain::<Mul>;
    /// `a / b`. Integers and bools are divided as `f32`.
    div = plain::<Div>;
    /// `a / b`, rounded towards zero. An integer divisor of zero is an error.
    div_trunc = truncated_quotient::<ALL>;
    /// `a / b`, rounded down. An integer divisor of zero is an error.
    div_floor = plain::<DivFloor>;
    /// The remainder of [`div_trunc`], which has the sign of `a`.
    fmod = plain::<Fmod>;
    /// The remainder of [`div_floor`], which has the sign of `b`.
    ///
    /// ```
    /// use rushlight_kernels::{Error, elementwise::remainder, tensor::{Tensor, TensorMut}};
    ///
    /// let (hours, mut clock) = (Tensor::new(&[-1i16, 13], &[2])?, [0i16; 2]);
    /// let mut out = TensorMut::new(&mut clock, &[2])?;
    /// assert_eq!(remainder(&hours, 0, &mut out), Err(Error::DivisionByZero));
    /// remainder(&hours, 12, &mut out)?;
    /// assert_eq!(clock, [11, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    remainder = plain::<Remainder>;
    /// `a` to the power `b`. For integers, a negative scalar exponent is an error.
    pow = power::<ALL>;
    /// The angle of the point `(b, a)`, in radians.
    atan2 = plain::<Atan2>;
    /// The greater of `a` and `b`; NaN wins.
    maximum = plain::<Maximum>;
    /// The lesser of `a` and `b`; NaN wins.
    minimum = plain::<Minimum>;
    /// `a == b`, as bools.
    eq = plain::<Eq>;
    /// `a != b`, as bools.
    ne = plain::<Ne>;
    /// `a < b`, as bools.
    lt = plain::<Lt>;
    /// `a <= b`, as bools.
    le = plain::<Le>;
    /// `a > b`, as bools.
    gt = plain::<Gt>;
    /// `a >= b`, as bools.
    ge = plain::<Ge>;
    /// Whether neither is zero.
    logical_and = plain::<LogicalAnd>;
    /// Whether either is not zero.
    logical_or = plain::<LogicalOr>;
    /// Whether exactly one is zero.
    logical_xor = plain::<LogicalXor>;
    /// `a & b`, of integers or bools.
    bitwise_and = plain::<BitwiseAnd>;
    /// `a | b`, of integers or bools.
    bitwise_or = plain::<BitwiseOr>;
    /// `a ^ b`, of integers or bools.
    bitwise_xor = plain::<BitwiseXor>;
    /// `a << b`. A shift that is negative or beyond the dtype's width leaves zero.
    shift_left = plain::<ShiftLeft>;
    /// `a >> b`, extending the sign. A shift that is negative or beyond the width leaves the sign.
    shift_right = plain::<ShiftRight>;
}

/// `torch.where`: `a` where `condition`, of bools or bytes, is set, and elsewhere `b`.
///
/// ```
/// use rushlight_kernels::elementwise::{gt, select};
/// use rushlight_kernels::tensor::{Bool, Tensor, TensorMut};
///
/// let x = Tensor::new(&[-2.0f32, 3.0, f32::NAN], &[3])?;
/// let (mut positive, mut kept) = ([Bool::default(); 3], [0f32; 3]);
/// gt(&x, 0, &mut TensorMut::new(&mut positive, &[3])?)?;
/// select(&Tensor::new(&positive, &[3])?, &x, -1, &mut TensorMut::new(&mut kept, &[3])?)?;
/// assert_eq!(kept, [-1.0, 3.0, -1.0]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn select<'a>(
    condition: &Tensor<'_>,
    a: impl Into<Operand<'a>>,
    b: impl Into<Operand<'a>>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    choose::<ALL>([condition.into(), a.into(), b.into()], None, out)
}
