//! The complex functions whose textbook formulas cancel or overflow.
//!
//! These stay accurate near zero and far from it. On a branch cut the sign of a zero picks the side,
//! as in PyTorch. The inverse sine and cosines use Kahan's products of square roots.

use libm::{atan2, cos, exp, sin};

use super::{Complex, between};

/// Exchanges the parts, which turns an odd circular function into its hyperbolic one and back.
fn swap(z: Complex) -> Complex {
    Complex::new(z.im, z.re)
}

/// The square roots of `1 - z` and `1 + z`.
fn roots(z: Complex) -> (Complex, Complex) {
    (Complex::new(1.0 - z.re, -z.im).sqrt(), (z + 1.0).sqrt())
}

pub fn asin(z: Complex) -> Complex {
    let (minus, plus) = roots(z);
    Complex::new(atan2(z.re, (minus * plus).re), libm::asinh((minus.conj() * plus).im))
}

pub fn acos(z: Complex) -> Complex {
    let (minus, plus) = roots(z);
    Complex::new(2.0 * atan2(minus.re, plus.re), libm::asinh((plus.conj() * minus).im))
}

pub fn asinh(z: Complex) -> Complex {
    swap(asin(swap(z)))
}

pub fn acosh(z: Complex) -> Complex {
    let angle = acos(z);
    Complex::new(angle.im.abs(), angle.re.copysign(z.im))
}

pub fn atan(z: Complex) -> Complex {
    swap(atanh(swap(z)))
}

pub fn atanh(z: Complex) -> Complex {
    let (x, y) = (z.re.abs(), z.im);
    let re = libm::log1p(4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)) / 4.0;
    Complex::new(re.copysign(z.re), atan2(2.0 * y, (1.0 - x) * (1.0 + x) - y * y) / 2.0)
}

pub fn tan(z: Complex) -> Complex {
    swap(tanh(swap(z)))
}

/// Past a real part of 20 the result no longer changes, and the formula would overflow.
pub fn tanh(z: Complex) -> Complex {
    let x = between(z.re, -20.0, 20.0);
    let (sinh, cos) = (libm::sinh(x), cos(z.im));
    Complex::new(sinh * libm::cosh(x), sin(z.im) * cos) / (sinh * sinh + cos * cos)
}

pub fn expm1(z: Complex) -> Complex {
    if z.norm_sqr() < 1.0 {
        let half = sin(z.im / 2.0);
        Complex::new(libm::expm1(z.re) * cos(z.im) - 2.0 * half * half, exp(z.re) * sin(z.im))
    } else {
        z.exp() - 1.0
    }
}

pub fn log1p(z: Complex) -> Complex {
    if z.norm_sqr() < 0.25 {
        Complex::new(libm::log1p(2.0 * z.re + z.norm_sqr()) / 2.0, atan2(z.im, 1.0 + z.re))
    } else {
        (z + 1.0).ln()
    }
}

#[cfg(test)]
mod tests {
    use core::f64::consts::{FRAC_PI_2, LN_2, PI};

    use super::*;

    #[test]
    fn values_are_pytorchs_near_zero_far_away_and_on_the_cuts() {
        type Case = (fn(Complex) -> Complex, [f64; 2], [f64; 2]);
        let cases: &[Case] = &[
            (asin, [0.5, -2.0], [0.2210186356229, -1.465715351947]),
            (asin, [1e-20, 1e-20], [1e-20, 1e-20]),
            (asin, [2.0, 0.0], [FRAC_PI_2, 1.316957896925]),
            (asin, [2.0, -0.0], [FRAC_PI_2, -1.316957896925]),
            (asin, [3.0, 1e9], [3e-9, 21.41641301751]),
            (acos, [0.5, -2.0], [1.349777691172, 1.465715351947]),
            (acos, [-3.0, 0.0], [PI, -1.762747174039]),
            (acos, [-1e8, 1.0], [3.14159264359, -19.11382792451]),
            (asinh, [0.5, -2.0], [1.361800900858, -1.293042070237]),
            (asinh, [-1e8, 1.0], [-19.11382792451, 1e-8]),
            (asinh, [-0.0, 3.0], [-1.762747174039, FRAC_PI_2]),
            (acosh, [0.5, -2.0], [1.465715351947, -1.349777691172]),
            (acosh, [-3.0, 0.0], [1.762747174039, PI]),
            (acosh, [-3.0, -0.0], [1.762747174039, -PI]),
            (acosh, [1e8, 1.0], [19.11382792451, 1e-8]),
            (atan, [0.5, -2.0], [1.421546861002, -0.5003700000525]),
            (atan, [1e-20, 1e-20], [1e-20, 1e-20]),
            (atan, [0.0, -3.0], [FRAC_PI_2, -0.34657359028]),
            (atanh, [-0.5, 2.0], [-0.096415620203, 1.126556440835]),
            (atanh, [1e-20, 1e-20], [1e-20, 1e-20]),
            (atanh, [3.0, 0.0], [0.34657359028, FRAC_PI_2]),
            (atanh, [3.0, -0.0], [0.34657359028, -FRAC_PI_2]),
            (tan, [0.5, -2.0], [0.03021598732288, -0.9799408499617]),
            (tan, [4.712389, 1e-9], [-50848429.77896, 2592282.740794]),
            (tanh, [0.5, -2.0], [1.321286583771, 0.8508781211449]),
            (tanh, [-900.0, 1.0], [-1.0, 0.0]),
            (expm1, [0.5, -0.5], [0.4468890365842, -0.7904390832136]),
            (expm1, [1e-20, 1e-20], [1e-20, 1e-20]),
            (log1p, [0.25, -0.25], [0.2427539078909, -0.1973955598499]),
            (log1p, [1e-20, 1e-20], [1e-20, 1e-20]),
            (log1p, [-3.0, -0.0], [LN_2, -PI]),
        ];
        for (number, &(function, [x, y], [re, im])) in cases.iter().enumerate() {
            let (found, expected) = (function(Complex::new(x, y)), Complex::new(re, im));
            assert!((found - expected).norm() < 1e-11 * expected.norm(), "{number}: {found}");
        }
    }
}
