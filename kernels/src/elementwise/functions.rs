//! The table of elementwise operators, each with the dtypes and the edge cases of eager PyTorch.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};

use super::number::{between, truth};
use super::operator::operators;
use super::{Complex, Float, Integer, analytic};
use crate::arch::fpu::eights::Arithmetic;
use crate::tensor::{DType, DTypes};

const FLOAT: DTypes = DTypes::FLOAT;
const REAL: DTypes = DTypes::REAL;
const ANY: DTypes = REAL.union(DTypes::COMPLEX);
const SIGNED: DTypes = DTypes::NUMBER.union(DTypes::COMPLEX);
const NUMBER: DTypes = DTypes::NUMBER;
const BITS: DTypes = DTypes::INTEGER.with(DType::Bool);

operators! {
    /// The magnitude.
    Abs: SIGNED => Real [const IS_MAGNITUDE: bool = true;], |[x, ..], _|
        float: x.abs(),
        integer: if x < I::ZERO { x.wrapping_neg() } else { x },
        complex: x.norm().into(),;
    /// The negative.
    Neg: SIGNED => Same, |[x, ..], _| float: -x, integer: x.wrapping_neg(), complex: -x,;
    /// -1, 0 or 1; 0 for NaN.
    Sign: REAL => Same, |[x, ..], _|
        float: truth::<F>(x > F::ZERO) - truth(x < F::ZERO),
        integer: truth::<I>(x > I::ZERO) - truth(x < I::ZERO),;
    /// The complex conjugate.
    Conj: ANY => Same, |[x, ..], _| float: x, integer: x, complex: x.conj(),;
    /// The angle from the positive real axis. Integers meet in a float.
    Angle: ANY => Real, |[x, ..], _|
        float: if x < F::ZERO { F::of(PI) } else if x.is_nan() { x } else { F::ZERO },
        complex: libm::atan2(x.im, x.re).into(),;
    /// The number with these real and imaginary parts, which meet in the result's dtype.
    FromParts: DTypes::COMPLEX => Same, |[a, b, _], _| complex: Complex::new(a.re, b.re),;
    /// The number with this magnitude and angle, which meet in the result's dtype.
    Polar: DTypes::COMPLEX => Same, |[a, b, _], _|
        complex: Complex::new(a.re * libm::cos(b.re), a.re * libm::sin(b.re)),;
    /// Rounds up.
    Ceil: NUMBER => Same, |[x, ..], _| float: x.ceil(), integer: x,;
    /// Rounds down.
    Floor: NUMBER => Same, |[x, ..], _| float: x.floor(), integer: x,;
    /// Rounds towards zero.
    Trunc: NUMBER => Same, |[x, ..], _| float: x.trunc(), integer: x,;
    /// Rounds to the nearest, ties to even.
    Round: NUMBER => Same, |[x, ..], _| float: x.round_even(), integer: x,;

    /// The inverse cosine.
    Acos: ANY => Float, |[x, ..], _| float: x.acos(), complex: analytic::acos(x),;
    /// The inverse hyperbolic cosine.
    Acosh: ANY => Float, |[x, ..], _|
        float: if x < F::ONE { F::of(f64::NAN) } else { x.acosh() }, complex: analytic::acosh(x),;
    /// The inverse sine.
    Asin: ANY => Float, |[x, ..], _| float: x.asin(), complex: analytic::asin(x),;
    /// The inverse hyperbolic sine.
    Asinh: ANY => Float, |[x, ..], _| float: x.asinh(), complex: analytic::asinh(x),;
    /// The inverse tangent.
    Atan: ANY => Float, |[x, ..], _| float: x.atan(), complex: analytic::atan(x),;
    /// The inverse hyperbolic tangent.
    Atanh: ANY => Float, |[x, ..], _| float: x.atanh(), complex: analytic::atanh(x),;
    /// The cosine.
    Cos: ANY => Float, |[x, ..], _| float: x.cos(), complex: x.cos(),;
    /// The hyperbolic cosine.
    Cosh: ANY => Float, |[x, ..], _| float: x.cosh(), complex: x.cosh(),;
    /// The sine.
    Sin: ANY => Float, |[x, ..], _| float: x.sin(), complex: x.sin(),;
    /// The hyperbolic sine.
    Sinh: ANY => Float, |[x, ..], _| float: x.sinh(), complex: x.sinh(),;
    /// The tangent.
    Tan: ANY => Float, |[x, ..], _|
        float: x.tan(), complex: analytic::tan(x),;
    /// The hyperbolic tangent.
    Tanh: ANY => Float, |[x, ..], _| float: x.tanh(), complex: analytic::tanh(x),;
    /// The error function.
    Erf: REAL => Float, |[x, ..], _| float: x.erf(),;
    /// `e^x`.
    Exp: ANY => Float, |[x, ..], _| float: x.exp(), complex: x.exp(),;
    /// `e^x - 1`.
    Expm1: ANY => Float, |[x, ..], _| float: x.expm1(), complex: analytic::expm1(x),;
    /// The natural logarithm.
    Log: ANY => Float, |[x, ..], _| float: x.log(), complex: x.ln(),;
    /// The logarithm to base 10.
    Log10: ANY => Float, |[x, ..], _| float: x.log10(), complex: x.log10(),;
    /// The logarithm to base 2.
    Log2: ANY => Float, |[x, ..], _| float: x.log2(), complex: x.log2(),;
    /// `ln(1 + x)`.
    Log1p: ANY => Float, |[x, ..], _| float: x.log1p(), complex: analytic::log1p(x),;
    /// The square root.
    Sqrt: ANY => Float, |[x, ..], _| float: x.sqrt(), complex: x.sqrt(),;
    /// `1 / sqrt(x)`.
    Rsqrt: ANY => Float, |[x, ..], _| float: F::ONE / x.sqrt(), complex: x.sqrt().finv(),;
    /// `1 / x`.
    Reciprocal: ANY => Float, |[x, ..], _| float: F::ONE / x, complex: x.finv(),;
    /// `x * x`.
    Square: ANY => Same, |[x, ..], _| float: x * x, integer: x.wrapping_mul(&x), complex: x * x,;
    /// `x * x * x`.
    Cube: FLOAT => Same, |[x, ..], _| float: x * x * x,;

    /// Whether `x` is NaN.
    IsNan: ANY => Bool, |[x, ..], _|
        float: truth(x.is_nan()), integer: I::ZERO, complex: flag(x.is_nan()),;
    /// Whether `x` is infinite.
    IsInf: ANY => Bool, |[x, ..], _|
        float: truth(x.abs() == F::HIGHEST),
        integer: I::ZERO,
        complex: flag(x.re.is_infinite() || x.im.is_infinite()),;
    /// Whether `x` is zero.
    LogicalNot: ANY => Bool, |[x, ..], _|
        float: truth(x == F::ZERO), integer: truth(x == I::ZERO), complex: flag(!set(x)),;
    /// Flips every bit of an integer.
    BitwiseNot: DTypes::INTEGER => Same, |[x, ..], _| integer: !x,;

    /// Zero for what is negative.
    Relu: NUMBER => Same [const UNROLLED: usize = 1;], |[x, ..], _|
        float: if x < F::ZERO { F::ZERO } else { x }, integer: x.maximum(I::ZERO),;
    /// Holds `x` between two parameters.
    Hardtanh: FLOAT => Same [const UNROLLED: usize = 1;], |[x, ..], [low, high, ..]|
        float: between(x, low, high),;
    /// Scales what is negative by a parameter.
    LeakyRelu: FLOAT => Same, |[x, ..], [slope, ..]| float: if x > F::ZERO { x } else { x * slope },;
    /// The exponential linear unit, with the parameters alpha, scale and input scale.
    Elu: FLOAT => Same, |[x, ..], [alpha, scale, input_scale, ..]|
        float: if x > F::ZERO { x * scale } else { (x * input_scale).expm1() * (alpha * scale) },;
    /// `1 / (1 + e^-x)`.
    Sigmoid: ANY => Float, |[x, ..], _| float: sigmoid(x), complex: ((-x).exp() + 1.0).finv(),;
    /// The inverse of the sigmoid, of `x` held between two parameters.
    Logit: REAL => Float, |[x, ..], [low, high, ..]| float: {
        let x = if x < low { low } else if x > high { high } else { x };
        (x / (F::ONE - x)).log()
    },;
    /// `x` times the normal distribution function of `x`.
    Gelu: FLOAT => Same, |[x, ..], _|
        float: F::of(0.5) * x * (F::ONE + (x * F::of(FRAC_1_SQRT_2)).erf()),;
    /// The `tanh` approximation of [`Gelu`], by way of `(1 + tanh u) / 2 = sigmoid 2u`.
    GeluTanh: FLOAT => Same, |[x, ..], _| float: {
        let cubic = x + F::of(0.044715) * x * x * x;
        x * sigmoid(F::of(2.0 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI) * cubic)
    },;
    /// `a * sigmoid(b)`.
    Gate: FLOAT => Same, |[a, b, _], _| float: a * sigmoid(b),;

    /// `a + b`.
    Add: ANY => Same [
        const UNROLLED: usize = 2;
        const ARITHMETIC: Option<Arithmetic> = Some(Arithmetic::Add);
    ], |[a, b, _], _|
        float: a + b, integer: a.wrapping_add(&b), complex: a + b,;
    /// `a - b`.
    Sub: SIGNED => Same [
        const UNROLLED: usize = 2;
        const ARITHMETIC: Option<Arithmetic> = Some(Arithmetic::Sub);
    ], |[a, b, _], _|
        float: a - b, integer: a.wrapping_sub(&b), complex: a - b,;
    /// `a + alpha * b`.
    AddScaled: ANY => Same, |[a, b, alpha], _|
        float: a + alpha * b,
        integer: a.wrapping_add(&alpha.wrapping_mul(&b)),
        complex: a + b * alpha.re,;
    /// `a * b`.
    Mul: ANY => Same [
        const UNROLLED: usize = 2;
        const ARITHMETIC: Option<Arithmetic> = Some(Arithmetic::Mul);
        const KEEPS_SCALAR: bool = true;
    ], |[a, b, _], _|
        float: a * b, integer: a.wrapping_mul(&b), complex: a * b,;
    /// `a / b`, as floats.
    Div: ANY => Float [const UNROLLED: usize = 2; const KEEPS_SCALAR: bool = true;], |[a, b, _], _|
        float: a / b, complex: if b.im == 0.0 { a / b.re } else { a.fdiv(b) },;
    /// `a / b`, rounded towards zero.
    DivTrunc: NUMBER => Same [const KEEPS_SCALAR: bool = true;], |[a, b, _], _|
        float: (a / b).trunc(), integer: a.divide(b)?.0,;
    /// `a / b`, rounded down.
    DivFloor: NUMBER => Same [const KEEPS_SCALAR: bool = true;], |[a, b, _], _|
        float: floor_quotient(a, b), integer: a.divide_down(b)?.0,;
    /// The remainder with the sign of `a`.
    Fmod: NUMBER => Same, |[a, b, _], _| float: a.fmod(b), integer: a.divide(b)?.1,;
    /// The remainder with the sign of `b`.
    Remainder: NUMBER => Same, |[a, b, _], _|
        float: {
            let rest = a.fmod(b);
            if opposes(rest, b) { rest + b } else { rest }
        },
        integer: a.divide_down(b)?.1,;
    /// `a` to the power `b`.
    Pow: ANY => Same, |[a, b, _], _|
        float: a.pow(b), integer: power(a, b), complex: a.powc(b),;
    /// The angle of the point `(b, a)`.
    Atan2: REAL => Float, |[a, b, _], _| float: a.atan2(b),;
    /// The greater; NaN wins.
    Maximum: REAL => Same, |[a, b, _], _| float: a.maximum(b), integer: a.maximum(b),;
    /// The lesser; NaN wins.
    Minimum: REAL => Same, |[a, b, _], _| float: a.minimum(b), integer: a.minimum(b),;
    /// Holds the first operand between the other two; NaN wins.
    Clamp: REAL => Same, |[x, low, high], _|
        float: x.maximum(low).minimum(high), integer: between(x, low, high),;
    /// The second operand where the first is not zero, and elsewhere the third.
    Select: ANY => Same, |[condition, a, b], _|
        float: if condition != F::ZERO { a } else { b },
        integer: if condition != I::ZERO { a } else { b },
        complex: if set(condition) { a } else { b },;

    /// `a == b`.
    Eq: ANY => Bool, |[a, b, _], _| float: truth(a == b), integer: truth(a == b), complex: flag(a == b),;
    /// `a != b`.
    Ne: ANY => Bool, |[a, b, _], _| float: truth(a != b), integer: truth(a != b), complex: flag(a != b),;
    /// `a < b`.
    Lt: REAL => Bool, |[a, b, _], _| float: truth(a < b), integer: truth(a < b),;
    /// `a <= b`.
    Le: REAL => Bool, |[a, b, _], _| float: truth(a <= b), integer: truth(a <= b),;
    /// `a > b`.
    Gt: REAL => Bool, |[a, b, _], _| float: truth(a > b), integer: truth(a > b),;
    /// `a >= b`.
    Ge: REAL => Bool, |[a, b, _], _| float: truth(a >= b), integer: truth(a >= b),;
    /// Whether neither is zero.
    LogicalAnd: ANY => Bool, |[a, b, _], _|
        float: truth(a != F::ZERO && b != F::ZERO),
        integer: truth(a != I::ZERO && b != I::ZERO),
        complex: flag(set(a) && set(b)),;
    /// Whether either is not zero.
    LogicalOr: ANY => Bool, |[a, b, _], _|
        float: truth(a != F::ZERO || b != F::ZERO),
        integer: truth(a != I::ZERO || b != I::ZERO),
        complex: flag(set(a) || set(b)),;
    /// Whether exactly one is zero.
    LogicalXor: ANY => Bool, |[a, b, _], _|
        float: truth((a != F::ZERO) != (b != F::ZERO)),
        integer: truth((a != I::ZERO) != (b != I::ZERO)),
        complex: flag(set(a) != set(b)),;

    /// `a & b`.
    BitwiseAnd: BITS => Same, |[a, b, _], _| integer: a & b,;
    /// `a | b`.
    BitwiseOr: BITS => Same, |[a, b, _], _| integer: a | b,;
    /// `a ^ b`.
    BitwiseXor: BITS => Same, |[a, b, _], _| integer: a ^ b,;
    /// `a << b`; a shift that is negative or too long leaves zero.
    ShiftLeft: DTypes::INTEGER => Same, |[a, b, _], _| integer: b.as_shift().map_or(I::ZERO, |bits| a << bits),;
    /// `a >> b`; a shift that is negative or too long leaves the sign.
    ShiftRight: DTypes::INTEGER => Same, |[a, b, _], _|
        integer: a >> b.as_shift().unwrap_or(8 * size_of::<I>() - 1),;
}

fn set(value: Complex) -> bool {
    value != Complex::ZERO
}

fn flag(value: bool) -> Complex {
    truth::<f64>(value).into()
}

#[inline(always)]
fn sigmoid<F: Float>(x: F) -> F {
    F::ONE / (F::ONE + (-x).exp())
}

/// Whether a remainder lies on the other side of zero from its divisor.
#[inline(always)]
fn opposes<F: Float>(rest: F, divisor: F) -> bool {
    rest != F::ZERO && (rest < F::ZERO) != (divisor < F::ZERO)
}

/// Python's `a // b`. Rounding `a / b` down would be one too high where the division rounds up to a
/// whole number, as in `1 // 0.1`; taking off the exact remainder first avoids that.
fn floor_quotient<F: Float>(a: F, b: F) -> F {
    if b == F::ZERO {
        return a / b;
    }
    let rest = a.fmod(b);
    let nearly_whole = (a - rest) / b - truth(opposes(rest, b));
    if nearly_whole == F::ZERO {
        return F::ZERO.copysign(a / b);
    }
    let below = nearly_whole.floor();
    below + truth(nearly_whole - below > F::of(0.5))
}

/// Wrapping exponentiation by squaring. A negative exponent gives the truncated fraction.
fn power<I: Integer>(mut base: I, exponent: I) -> I {
    if exponent < I::ZERO && base != I::ONE && base != I::ONE.wrapping_neg() {
        return I::ZERO;
    }
    let (mut product, mut bits) = (I::ONE, exponent);
    while bits != I::ZERO {
        if bits & I::ONE == I::ONE {
            product = product.wrapping_mul(&base);
        }
        (base, bits) = (base.wrapping_mul(&base), bits.unsigned_shr(1));
    }
    product
}
