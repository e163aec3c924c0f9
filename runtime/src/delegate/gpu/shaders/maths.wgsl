// Functions of floats. WGSL's own are trusted only on ordinary numbers.

// 2^23: every float from here up is whole.
const WHOLE: u32 = 0x4b000000u;
const LEAST_NORMAL: u32 = 0x00800000u;

fn with_sign_of(size: Number, a: Number) -> Number {
    return magnitude(size) | (a & SIGN);
}

// `a`, or the least normal float in place of a subnormal, which a device may take for zero.
fn unflushed(a: Number) -> f32 {
    return real(select(with_sign_of(max(magnitude(a), LEAST_NORMAL), a), a, magnitude(a) == 0u));
}

// `whole`, which is `a` rounded in some way, unless `a` has no fraction to round.
fn rounded(a: Number, whole: f32) -> Number {
    return select(with_sign_of(number(whole), a), a, magnitude(a) >= WHOLE);
}

fn exponential(a: Number) -> Number {
    if is_nan(a) {
        return a;
    } else if less(number(88.72283), a) {
        return INFINITE;
    } else if less(a, number(-104.0)) {
        return 0u;
    }
    return number(exp(real(a)));
}

fn logarithm(a: Number) -> Number {
    if magnitude(a) == 0u {
        return negate(INFINITE);
    } else if a >= INFINITE {
        return select(NOT_A_NUMBER, a, a == INFINITE);
    } else if a < LEAST_NORMAL {
        // A subnormal is its bits times 2^-149.
        return number(log(f32(a)) - 103.27893);
    } else if a >= number(0.5) && a <= number(2.0) {
        // Here a device's own is only within 2^-21, however small the result. This is 2 atanh(t).
        let t = (real(a) - 1.0) / (real(a) + 1.0);
        let s = t * t;
        let tail = 1.0 / 7.0 + s * (1.0 / 9.0 + s * (1.0 / 11.0 + s / 13.0));
        return number(2.0 * t * (1.0 + s * (1.0 / 3.0 + s * (1.0 / 5.0 + s * tail))));
    }
    return number(log(real(a)));
}

fn sigmoid(a: Number) -> Number {
    return divide(ONE, add(ONE, exponential(negate(a))));
}

// `|a|`, held to where the two functions below have reached 1.
fn saturated(a: Number) -> f32 {
    return real(min(magnitude(a), number(10.0)));
}

// Near zero, this and the error function take a Taylor series, since `1 - x` loses their digits.
fn hyperbolic_tangent(a: Number) -> Number {
    let x = saturated(a);
    let s = x * x;
    let series = x * (1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * 62.0 / 2835.0))));
    let size = select(1.0 - 2.0 / (exp(2.0 * x) + 1.0), series, x < 0.25);
    return select(with_sign_of(number(size), a), a, is_nan(a));
}

// Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
fn error_function(a: Number) -> Number {
    let x = saturated(a);
    let s = x * x;
    let t = 1.0 / (1.0 + 0.3275911 * x);
    let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let series = x * (1.0 + s * (-1.0 / 3.0 + s * (1.0 / 10.0 + s * (-1.0 / 42.0 + s / 216.0))));
    let size = select(1.0 - tail * exp(-s), 1.1283792 * series, x < 0.4);
    return select(with_sign_of(number(size), a), a, is_nan(a));
}

fn gelu(a: Number) -> Number {
    let x = real(a);
    return number(0.5 * x * (1.0 + real(error_function(number(x * 0.70710678)))));
}

// By way of `(1 + tanh u) / 2 = sigmoid 2u`.
fn gelu_by_tanh(a: Number) -> Number {
    let x = real(a);
    return multiply(a, sigmoid(number(1.5957691 * (x + 0.044715 * x * x * x))));
}
