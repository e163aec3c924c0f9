//! PReLU and the fixed-point quotient: functions of two int8 tensors, with any broadcast.

use super::fixed_point::{halve, reciprocal, times};
use super::{OutputRange, Requantization};
use crate::index::{Runs, advance};
use crate::tensor::{View, ViewMut};
use crate::{Error, Result};

/// The quantization of `x` where it is not negative, and of `x * slope` where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prelu {
    /// Those of `x` and of the slopes.
    pub zero_points: [i8; 2],
    /// From the scale of `x` to the output's.
    pub positive: Requantization,
    /// From the product of both scales to the output's.
    pub negative: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

impl Prelu {
    /// The output for an input and its slope.
    #[inline(always)]
    pub fn apply(&self, value: i8, slope: i8) -> i8 {
        let steps = |it: i8, at: usize| i32::from(it) - i32::from(self.zero_points[at]);
        self.of_steps(steps(value, 0), steps(slope, 1))
    }

    /// The same without their zero points.
    #[inline(never)]
    fn of_steps(&self, x: i32, slope: i32) -> i8 {
        let (value, scale) = if x < 0 { (x * slope, self.negative) } else { (x, self.positive) };
        self.output.narrow(scale.apply(value))
    }
}

/// The quantization of a quotient.
#[derive(Clone, Copy, Debug)]
pub struct Quotient {
    /// Those of the dividend and of the divisor.
    pub zero_points: [i8; 2],
    /// From the ratio of their scales to the output's.
    pub requantization: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// PReLU of an input and its slopes, both broadcast to the shape of `out`.
pub fn prelu(layer: &Prelu, operands: [&View<i8>; 2], out: &mut ViewMut<i8>) -> Result<()> {
    layer.positive.check().and(layer.negative.check())?;
    map_pairs(operands, layer.zero_points, out, |x, slope| layer.of_steps(x, slope))
}

/// Divides by multiplying with a reciprocal. A quotient by zero saturates, and `0 / 0` is zero.
pub fn quotient(layer: &Quotient, operands: [&View<i8>; 2], out: &mut ViewMut<i8>) -> Result<()> {
    layer.requantization.check()?;
    let Requantization { multiplier, shift } = layer.requantization;
    map_pairs(operands, layer.zero_points, out, |dividend, divisor| {
        if dividend == 0 || divisor == 0 {
            return layer.output.narrow(dividend.signum() * i32::MAX);
        }
        let (dividend, divisor) = (dividend * divisor.signum(), divisor.unsigned_abs());
        // Both are shifted as far left as they go, and the last shift makes up for it.
        let headroom = (dividend ^ dividend >> 31).leading_zeros() - 1;
        let ratio = times(dividend << headroom, reciprocal(divisor << divisor.leading_zeros()));
        let scaled = times(ratio, multiplier);
        layer.output.narrow(match (divisor.ilog2() + headroom) as i32 - shift {
            ..=0 => scaled,
            bits @ 1..=31 => halve(scaled, bits as u32),
            _ => 0,
        })
    })
}

/// Fills `out` with `function` of the two operands, each less its zero point.
#[inline(always)]
fn map_pairs(
    operands: [&View<i8>; 2],
    zero_points: [i8; 2],
    out: &mut ViewMut<i8>,
    function: impl Fn(i32, i32) -> i8,
) -> Result<()> {
    let (output, layout) = out.parts();
    let [left, right] = operands.map(|view| view.layout().broadcast_to(layout.shape()));
    let runs = Runs::new([layout, &left?, &right?])?;
    let (len, strides, data) = (runs.len(), runs.strides(), operands.map(View::data));
    for starts in runs {
        for step in 0..len {
            let at = |k: usize| advance(starts[k], strides[k], step);
            let (Some(slot), Some(&left), Some(&right)) =
                (output.get_mut(at(0)), data[0].get(at(1)), data[1].get(at(2)))
            else {
                return Err(Error::IndexOutOfRange);
            };
            let steps = |value: i8, zero: i8| i32::from(value) - i32::from(zero);
            *slot = function(steps(left, zero_points[0]), steps(right, zero_points[1]));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    type Kernel<'a> = &'a dyn Fn([&View<i8>; 2], &mut ViewMut<i8>) -> Result<()>;

    /// Checks every pair of operands, whose zero points are 3 and -5. The output's is 7.
    fn is_within_a_step(kernel: Kernel, real: impl Fn(f64, f64) -> f64) {
        let (all, mut output) = (Vec::from_iter(-128..=127i8), vec![0; 1 << 16]);
        let (column, row) = (View::new(&all, &[256, 1]).unwrap(), View::new(&all, &[256]).unwrap());
        kernel([&column, &row], &mut ViewMut::new(&mut output, &[256, 256]).unwrap()).unwrap();
        for (at, actual) in output.into_iter().enumerate() {
            let (left, right) = (f64::from(all[at / 256]) - 3.0, f64::from(all[at % 256]) + 5.0);
            let expected = (real(left, right) + 7.0).clamp(-128.0, 127.0);
            assert!((expected - f64::from(actual)).abs() < 0.51, "{left} {right} {actual}");
        }
    }

    #[test]
    fn both_follow_the_real_function() {
        let (zero_points, output) = ([3, -5], OutputRange::new(7, -128, 127).unwrap());
        let [positive, negative, requantization] =
            [0, -7, 4].map(|shift| Requantization { multiplier: 3 << 29, shift });
        let layer = Prelu { zero_points, positive, negative, output };
        let real = |x: f64, slope| 0.75 * if x < 0.0 { x * slope / 128.0 } else { x };
        is_within_a_step(&|operands, out| prelu(&layer, operands, out), real);
        let layer = Quotient { zero_points, requantization, output };
        let real = |a: f64, b| if a == 0.0 { 0.0 } else { 12.0 * a / b };
        is_within_a_step(&|operands, out| quotient(&layer, operands, out), real);
    }
}
