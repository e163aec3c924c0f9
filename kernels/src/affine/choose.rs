//! The scale and zero point that cover a tensor's values and zero.

use crate::elementwise::{Float, between, reader, rounder};
use crate::index::{Runs, advance};
use crate::tensor::convert::storer;
use crate::tensor::{DType, Element, Tensor, TensorMut};
use crate::{Error, Result};

/// Writes a scale and a zero point for each item of `groups`, an iterator of offsets into `input`.
///
/// `rule` gets the least and greatest value, and the rounding to the input's dtype that PyTorch
/// applies after each step.
fn choose<const D: u32>(
    input: &Tensor<'_>,
    groups: impl Iterator<Item = impl Iterator<Item = usize>>,
    rule: impl Fn(f32, f32, &dyn Fn(f32) -> f32) -> (f32, f32),
    [scales, zero_points]: [&mut TensorMut<'_>; 2],
) -> Result<()> {
    Error::UnsupportedDtype.unless(input.dtype().is_float() && scales.dtype().is_float())?;
    let (value_at, round) =
        (reader::<D, f32>(input.into(), DType::F32)?, rounder::<D, f32>(input.dtype()));
    let round = |value| {
        let mut value = [value];
        round.inspect(|round| round(&mut value));
        value[0]
    };
    let (store_scale, store_zero) =
        (storer::<D, f32>(scales.dtype())?, storer::<D, f32>(zero_points.dtype())?);
    let places = Runs::in_order([scales.layout(), zero_points.layout()])?.elements();
    for (group, [scale_at, zero_at]) in groups.zip(places) {
        let widen =
            |(low, high), value| (Element::minimum(low, value), Element::maximum(high, value));
        let (low, high) = group.map(&value_at).fold((0.0, 0.0), widen);
        let (scale, zero_point) = rule(low, high, &round);
        store_scale(&[scale], scales.parts().0, scale_at, 1);
        store_zero(&[zero_point], zero_points.parts().0, zero_at, 1);
    }
    Ok(())
}

/// One scale, at least `eps`, and one zero point that spread `input` over the integers `min..=max`.
pub fn choose_per_tensor<const D: u32>(
    input: &Tensor<'_>,
    [min, max]: [i64; 2],
    eps: f64,
    outs: [&mut TensorMut<'_>; 2],
) -> Result<()> {
    Error::InvalidQuantization.unless(min < max)?;
    Error::EmptyReduction.unless(input.layout().numel() > 0)?;
    Error::OutputShape.unless(outs[0].layout().numel() == 1)?;
    let rule = |low: f32, high: f32, round: &dyn Fn(f32) -> f32| {
        let scale =
            Element::maximum(round(round(high - low) / max.abs_diff(min) as f32), eps as f32);
        (scale, between(min as f32 - (low / scale).round_even(), min as f32, max as f32))
    };
    choose::<D>(input, core::iter::once(Runs::offsets(input.layout())), rule, outs)
}

/// A scale and a zero point that spread each row along the last dimension over `i8`.
pub fn choose_per_token<const D: u32>(
    input: &Tensor<'_>,
    outs: [&mut TensorMut<'_>; 2],
) -> Result<()> {
    const MIN: f32 = i8::MIN as f32;
    const MAX: f32 = i8::MAX as f32;
    let last = input.shape().rank().wrapping_sub(1);
    let (len, stride) = input.layout().axis(last)?;
    Error::EmptyReduction.unless(len > 0)?;
    let firsts = input.layout().narrow(last, 0, 1, 1)?;
    Error::OutputShape.unless(outs[0].shape() == firsts.shape())?;
    let rule = |low: f32, high: f32, round: &dyn Fn(f32) -> f32| {
        let scale = Element::maximum(round(round(high - low) / (MAX - MIN)), f32::EPSILON);
        let (low, high) = (round(low / scale), round(high / scale));
        // The end that lies nearer to zero gives the more exact zero point.
        let zero_point =
            if round(MIN + low) + round(MAX + high) > 0.0 { MIN - low } else { MAX - high };
        (scale, between(round(zero_point), MIN, MAX).round_even())
    };
    let rows =
        Runs::offsets(&firsts).map(|first| (0..len).map(move |step| advance(first, stride, step)));
    choose::<D>(input, rows, rule, outs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_covers_the_values_and_zero() {
        let input = Tensor::new(&[-51f32, 204.0, 255.0, 510.0], &[2, 2]).unwrap();
        let (mut scales, mut zeros) = ([0f64; 2], [0i64; 2]);
        let outs = (TensorMut::new(&mut scales, &[2, 1]), TensorMut::new(&mut zeros, &[2, 1]));
        choose_per_token::<{ u32::MAX }>(&input, [&mut outs.0.unwrap(), &mut outs.1.unwrap()])
            .unwrap();
        assert_eq!((scales, zeros), ([1.0, 2.0], [-77, -128]));

        let outs = (TensorMut::new(&mut scales, &[1]), TensorMut::new(&mut zeros, &[1]));
        choose_per_tensor::<{ u32::MAX }>(
            &input,
            [0, 187],
            1e-7,
            [&mut outs.0.unwrap(), &mut outs.1.unwrap()],
        )
        .unwrap();
        assert_eq!((scales[0], zeros[0]), (3.0, 17));
    }
}
