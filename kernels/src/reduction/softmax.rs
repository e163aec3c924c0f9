//! Softmax and its logarithm. The greatest element is subtracted first, so nothing overflows.

use super::extreme::Record;
use super::stream::{Sink, Source};
use super::total::Terms;
use super::wide::{Real, STEP, is_unrolled, unrolled, widened};
use crate::Result;
use crate::index::{Extent, Lines, advance};
use crate::tensor::{AsTensor, AsTensorMut, DType, Element};

/// `exp(x) / sum(exp(x))` along `dim`, into a float output of the input's shape.
///
/// As in PyTorch, a line with a NaN, with infinity, or with nothing but minus infinity is all NaN.
///
/// ```
/// use rushlight_kernels::{reduction::softmax, tensor::{View, ViewMut}};
///
/// let (logits, mut odds) = (View::new(&[900f32, f32::NEG_INFINITY, 900.0], &[3])?, [0f32; 3]);
/// softmax(&logits, -1, &mut ViewMut::new(&mut odds, &[3])?)?;
/// assert_eq!(odds, [0.5, 0.0, 0.5]);
/// # Ok::<(), rushlight_kernels::Error>(())
/// ```
pub fn softmax<I: AsTensor, O: AsTensorMut>(input: &I, dim: i64, out: &mut O) -> Result<()> {
    normalize::<false, I, O>(input, dim, out)
}

/// The logarithm of [`softmax`], which stays finite where that rounds to zero.
pub fn log_softmax<I: AsTensor, O: AsTensorMut>(input: &I, dim: i64, out: &mut O) -> Result<()> {
    normalize::<true, I, O>(input, dim, out)
}

fn normalize<const LOG: bool, I: AsTensor, O: AsTensorMut>(
    input: &I,
    dim: i64,
    out: &mut O,
) -> Result<()> {
    let lines = Lines::new(input.layout(), dim, [out.layout(); 2], Extent::Whole)?;
    widened!(O::DTYPES, out.dtype(), C in float => {
        each_line::<LOG, C>(&mut Source::cast(input)?, lines, Sink::new(out)?);
        Ok(())
    })
}

fn each_line<const LOG: bool, C: Real>(
    source: &mut Source<'_, C>,
    lines: Lines,
    mut sink: Sink<'_, C>,
) {
    let (len, [stride, out_stride, _]) = (lines.len, lines.strides);
    for [start, to, _] in lines.starts() {
        let (run, mut record) = ((start, stride, len), Record::<true, C>::NONE);
        source.visit(run, |values| record.challenge(values));
        let (peak, mut terms) = (record.value, Terms::NONE);

        // An output of the computing type keeps the powers, which are otherwise computed twice.
        if !LOG && let Some(line) = sink.borrow(to, out_stride, len) {
            let values = source.borrow(start, stride, len);
            if values.is_none() {
                source.load(start, stride, line);
            }
            exponentiate(values, peak, line, &mut terms);
            scale(line, C::ONE / terms.sum());
            continue;
        }
        source.transform(run, |_, values| exponentiate(None, peak, values, &mut terms));
        let norm = if LOG { terms.sum().log() } else { C::ONE / terms.sum() };
        source.transform(run, |done, values| {
            if LOG {
                values.iter_mut().for_each(|value| *value = *value - peak - norm);
            } else {
                exponentiate(None, peak, values, &mut terms);
                scale(values, norm);
            }
            sink.write(advance(to, out_stride, done), out_stride, values);
        });
    }
}

/// Sets `out` to `exp(value - peak)` of `values`, or of itself, and adds those to `terms`.
#[inline(never)]
fn exponentiate<C: Real>(values: Option<&[C]>, peak: C, out: &mut [C], terms: &mut Terms<C>) {
    match values {
        Some(values) => out.iter_mut().zip(values).for_each(|(slot, &x)| *slot = power(x - peak)),
        None => out.iter_mut().for_each(|slot| *slot = power(*slot - peak)),
    }
    terms.add(out);
}

#[inline(always)]
fn power<C: Real>(gap: C) -> C {
    if const { matches!(C::DTYPE, DType::F32) } { decay(gap.cast()).cast() } else { gap.exp() }
}

#[inline(never)]
fn scale<C: Real>(mut values: &mut [C], factor: C) {
    if const { is_unrolled::<C>() } {
        let (steps, rest) = values.as_chunks_mut::<STEP>();
        steps.iter_mut().for_each(|step| unrolled(|at| step[at] = step[at] * factor));
        values = rest;
    }
    values.iter_mut().for_each(|value| *value = *value * factor);
}

/// `exp(x)` for `x <= 0`, within two units in the last place, and with no branch.
///
/// It splits `x` into `n ln 2 + r` with `|r| <= ln 2 / 2`, and multiplies `2^n` by a polynomial in `r`.
#[inline(always)]
fn decay(x: f32) -> f32 {
    /// `2^n` is built `2^64` too large, so that it is a normal number where the result is not.
    const SMALL: f32 = 1.0 / (1u128 << 64) as f32;
    /// Adding this rounds to a whole number, and leaves the exponent of `2^(n + 64)` in the low bits.
    const ROUNDER: f32 = ((3 << 22) + 127 + 64) as f32;
    /// The first bits of `ln 2`, few enough that `n` times them is exact, and the rest.
    const LN_2: [f32; 2] = [355.0 / 512.0, (core::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    /// The least greatest relative error that a polynomial of degree 5 with `p(0) = 1` has there.
    const TERMS: [f32; 5] = [0.999_999_7, 0.499_991_5, 0.166_676_36, 0.041_897_93, 0.008_290_315];

    // The result is zero from here down.
    let x = if x < -105.0 { -105.0 } else { x };
    let rounded = x * core::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let term = |k: usize| TERMS[k] * SMALL;
    let power = SMALL + r * (term(0) + r * (term(1) + r * (term(2) + r * (term(3) + r * term(4)))));
    power * f32::from_bits(rounded.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use super::decay;

    #[test]
    fn the_exponential_is_accurate_down_to_the_subnormals() {
        for step in 0..200_000 {
            let x = step as f32 * -0.000_55;
            let exact = f64::from(x).exp();
            let allowed = 2.0 * f64::from(f32::EPSILON) * exact + f64::from(f32::from_bits(1));
            assert!((f64::from(decay(x)) - exact).abs() <= allowed, "{x}");
        }
        assert_eq!((decay(0.0), decay(f32::NEG_INFINITY)), (1.0, 0.0));
        assert!(decay(f32::NAN).is_nan());
    }
}
