//! Between floats and integers, with one scale and zero point or with one for each channel or token.

use crate::elementwise::functions::{Mul, Sub};
use crate::elementwise::{Float, Operand, between, map_as, operators};
use crate::tensor::{DType, DTypes, Layout, Scalar, Tensor, TensorMut, resolve_dim};
use crate::{Error, Result};

operators! {
    /// With the inverse scale, the zero point and the limits as parameters.
    Quantize: DTypes::FLOAT => Any, |[x, ..], [inverse, zero, low, high, ..]|
        float: nearest(x * inverse, zero, low, high),;
    /// With the limits as parameters.
    QuantizeChannels: DTypes::FLOAT => Any, |[x, scale, zero], [low, high, ..]|
        float: nearest(x * (F::ONE / scale), zero, low, high),;
    /// As [`QuantizeChannels`], but a tie goes to the even integer, not to the even step.
    QuantizeTokens: DTypes::FLOAT => Any, |[x, scale, zero], [low, high, ..]|
        float: nearest(x * (F::ONE / scale) + zero, F::ZERO, low, high),;
    /// The value that an integer stands for.
    Dequantize: DTypes::FLOAT => Any, |[q, scale, zero], _| float: (q - zero) * scale,;
    /// The sum of two quantized values, quantized.
    AddQuantized: DTypes::FLOAT => Any,
        |[a, b, _], [a_scale, a_zero, b_scale, b_zero, inverse, zero, low, high]|
        float: nearest(((a - a_zero) * a_scale + (b - b_zero) * b_scale) * inverse, zero, low, high),;
}

#[inline(always)]
fn nearest<F: Float>(steps: F, zero: F, low: F, high: F) -> F {
    between(steps.round_even() + zero, low, high)
}

/// One scale and zero point for a whole tensor.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The distance between neighbouring values.
    pub scale: f64,
    /// The integer that stands for zero.
    pub zero_point: i64,
}

impl Grid {
    fn inverse(self) -> Result<Scalar> {
        Error::InvalidQuantization.unless(self.scale != 0.0)?;
        Ok((1.0 / self.scale).into())
    }
}

/// The least and greatest integer as parameters, if `dtype` holds them.
fn limits([low, high]: [i64; 2], dtype: DType) -> Result<[Scalar; 2]> {
    let [least, greatest] = dtype.limits().ok_or(Error::UnsupportedDtype)?;
    Error::InvalidQuantization.unless(least <= low && low <= high && high <= greatest)?;
    Ok([low.into(), high.into()])
}

/// `F64` if one of `dtypes` is, and otherwise `F32`.
fn widest(dtypes: &[DType]) -> DType {
    if dtypes.contains(&DType::F64) { DType::F64 } else { DType::F32 }
}

/// `round(input / scale) + zero_point`, held to `range`.
pub fn quantize<const D: u32>(
    input: &Tensor<'_>,
    grid: Grid,
    range: [i64; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::UnsupportedDtype.unless(input.dtype().is_float())?;
    let [low, high] = limits(range, out.dtype())?;
    let parameters = [grid.inverse()?, grid.zero_point.into(), low, high];
    map_as::<D, Quantize>(widest(&[input.dtype()]), &[input.into()], &parameters, out)
}

/// `(input - zero_point) * scale`.
pub fn dequantize<const D: u32>(
    input: &Tensor<'_>,
    grid: Grid,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let (dtype, scale, zero) = (out.dtype(), grid.scale.into(), grid.zero_point.into());
    if const { DTypes::from_bits(D).intersects(DTypes::of(&[DType::F16, DType::BF16])) }
        && matches!(dtype, DType::F16 | DType::BF16)
    {
        // Each step rounds to 16 bits, as in PyTorch.
        map_as::<D, Sub>(dtype, &[input.into(), zero], &[], out)?;
        return map_as::<D, Mul>(dtype, &[Operand::Output, scale], &[], out);
    }
    map_as::<D, Dequantize>(dtype, &[input.into(), scale, zero], &[], out)
}

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    /// Those at one position along this dimension.
    Channels(i64),
    /// Those of one row along the last dimension.
    Tokens,
}

impl Spread {
    /// Scales or zero points, shaped to broadcast against `input`.
    fn align<'a>(self, values: &Tensor<'a>, input: &Tensor<'_>) -> Result<Tensor<'a>> {
        let (shape, own) = (input.shape(), values.layout());
        let target = match self {
            Self::Channels(axis) => {
                let axis = resolve_dim(axis, shape.rank())?;
                crate::tensor::Shape::from_sizes(
                    shape.iter().enumerate().map(|(dim, &size)| if dim == axis { size } else { 1 }),
                )?
            }
            Self::Tokens => shape.with_size(shape.rank().wrapping_sub(1), 1)?,
        };
        if *own.shape() == target {
            return Ok(values.clone());
        }
        Error::ShapeMismatch.unless(own.numel() == target.numel())?;
        Error::UnsupportedLayout.unless(own.is_contiguous())?;
        values.with_layout(Layout::from_axes(Layout::contiguous(&target)?.axes(), own.offset())?)
    }
}

/// As [`quantize`], with tensors of scales and zero points.
pub fn quantize_each<const D: u32>(
    input: &Tensor<'_>,
    spread: Spread,
    [scales, zero_points]: [&Tensor<'_>; 2],
    range: [i64; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::UnsupportedDtype.unless(input.dtype().is_float())?;
    let (scales, zero_points) = (spread.align(scales, input)?, spread.align(zero_points, input)?);
    let (common, range) = (widest(&[input.dtype(), scales.dtype()]), limits(range, out.dtype())?);
    let operands = [input.into(), (&scales).into(), (&zero_points).into()];
    match spread {
        Spread::Channels(_) => map_as::<D, QuantizeChannels>(common, &operands, &range, out),
        Spread::Tokens => map_as::<D, QuantizeTokens>(common, &operands, &range, out),
    }
}

/// As [`dequantize`], with tensors of scales and zero points.
///
/// Only an `F64` output is computed in `f64`, which most boards lack; an `F32` one is within one
/// unit in the last place of that.
pub fn dequantize_each<const D: u32>(
    input: &Tensor<'_>,
    spread: Spread,
    scales: &Tensor<'_>,
    zero_points: Option<&Tensor<'_>>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::UnsupportedDtype.unless(out.dtype().is_float())?;
    let scales = spread.align(scales, input)?;
    let zero_points = zero_points.map(|values| spread.align(values, input)).transpose()?;
    let zero = zero_points.as_ref().map_or(0.into(), Operand::from);
    map_as::<D, Dequantize>(
        widest(&[out.dtype()]),
        &[input.into(), (&scales).into(), zero],
        &[],
        out,
    )
}

/// The sum of two quantized tensors on the grid `sum`, held to `range`.
pub fn add<const D: u32>(
    [(a, a_grid), (b, b_grid)]: [(Operand<'_>, Grid); 2],
    sum: Grid,
    range: [i64; 2],
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let [low, high] = limits(range, out.dtype())?;
    let [[a_scale, a_zero], [b_scale, b_zero]] =
        [a_grid, b_grid].map(|grid| [grid.scale.into(), grid.zero_point.into()]);
    let parameters =
        [a_scale, a_zero, b_scale, b_zero, sum.inverse()?, sum.zero_point.into(), low, high];
    map_as::<D, AddQuantized>(DType::F32, &[a, b], &parameters, out)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: u32 = u32::MAX;

    #[test]
    fn quantization_rounds_ties_to_even_and_saturates() {
        let input = Tensor::new(&[0.25f32, 0.75, -0.75, 1e30, f32::NEG_INFINITY], &[5]).unwrap();
        let (grid, mut data) = (Grid { scale: 0.5, zero_point: 3 }, [0u16; 5]);
        let mut out = TensorMut::new(&mut data, &[5]).unwrap();
        assert_eq!(
            quantize::<ALL>(&input, grid, [-1, 9], &mut out),
            Err(Error::InvalidQuantization)
        );
        quantize::<ALL>(&input, grid, [0, 65535], &mut out).unwrap();
        assert_eq!(data, [3, 5, 1, 65535, 0]);
    }

    #[test]
    fn channels_and_tokens_break_ties_as_their_references_do() {
        let input = Tensor::new(&[0.5f32, 1.5, 1.0, 3.0], &[2, 2]).unwrap();
        let (scales, zeros) =
            (Tensor::new(&[1f64, 2.0], &[2]).unwrap(), Tensor::new(&[1i64, 0], &[2]).unwrap());
        let cases = [
            (Spread::Channels(0), [1, 3, 0, 2]),
            (Spread::Channels(-1), [1, 1, 2, 2]),
            (Spread::Tokens, [2, 2, 0, 2]),
        ];
        for (spread, expected) in cases {
            let mut data = [0i8; 4];
            let mut out = TensorMut::new(&mut data, &[2, 2]).unwrap();
            quantize_each::<ALL>(&input, spread, [&scales, &zeros], [-128, 127], &mut out).unwrap();
            assert_eq!(data, expected, "{spread:?}");
        }
    }

    #[test]
    fn dequantization_does_not_wrap_in_the_narrow_type() {
        let mut data = [0f32; 2];
        let (input, grid) =
            (Tensor::new(&[127i8, -128], &[2]).unwrap(), Grid { scale: 0.5, zero_point: -128 });
        dequantize::<ALL>(&input, grid, &mut TensorMut::new(&mut data, &[2]).unwrap()).unwrap();
        assert_eq!(data, [127.5, 0.0]);
    }
}
