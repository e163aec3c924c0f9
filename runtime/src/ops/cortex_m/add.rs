//! `quantized_add`, and the operands that it shares with multiplication.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{self, Add, Addend, OutputRange, Requantization, Source};
use rushlight_kernels::tensor::DType;

use crate::TensorInfo;
use crate::ops::Kind::{self, Int, Later, Out, Tensor};
use crate::ops::{Args, Call, Result};

/// `self` and `other`, each with its zero point, multiplier and shift; then the same three for the
/// output, `activation_min, activation_max, out`. ExecuTorch 1.2 has no activation.
pub(super) const KINDS: &[Kind] =
    &[Tensor, Int, Int, Int, Tensor, Int, Int, Int, Int, Int, Int, Later, Later, Out];

pub(super) fn is_laid_out_as(info: &TensorInfo<'_>, other: &TensorInfo<'_>) -> bool {
    info.sizes() == other.sizes() && info.has_dim_order(other.dim_order())
}

/// The larger of the operands at two positions. The other may repeat, as a value for each channel
/// does.
pub(super) fn broadcast<'a>(args: &Args<'a>, positions: [usize; 2]) -> Result<TensorInfo<'a>> {
    let infos = [args.info(positions[0])?, args.info(positions[1])?];
    let whole = infos[usize::from(!infos[1].repeats_into(&infos[0]))];
    for info in &infos {
        Error::DtypeMismatch.unless(info.dtype() == DType::I8)?;
        Error::ShapeMismatch.unless(info.repeats_into(&whole))?;
        Error::UnsupportedLayout.unless(info.has_dim_order(whole.dim_order()))?;
    }
    Ok(whole)
}

/// Takes the operands at two positions, and the output, which either may be.
pub(super) fn operands<'a>(
    call: &mut Call<'a>,
    positions: [usize; 2],
) -> Result<([Source<'a>; 2], &'a mut [i8])> {
    let (whole, mut sources) = (broadcast(call, positions)?, [Source::InPlace; 2]);
    for (source, position) in sources.iter_mut().zip(positions) {
        if !(call.is_output(position)? && call.info(position)?.numel() == whole.numel()) {
            *source = Source::Slice(call.data(position)?);
        }
    }
    let mut output = call.output(0)?;
    output.set_sizes(whole.sizes())?;
    Error::UnsupportedLayout.unless(output.info().has_dim_order(whole.dim_order()))?;
    Ok((sources, output.into_data()?))
}

pub(super) fn zero_point(number: i32) -> Result<i8> {
    Ok(number.try_into().map_err(|_| Error::InvalidQuantization)?)
}

/// The call's `int` arguments. Limits that it lacks are those of int8.
pub(in crate::ops) fn numbers(args: &Args<'_>) -> Result<[i32; 11]> {
    let mut numbers = [0, 0, 0, 0, 0, 0, 0, 0, 0, -128, 127];
    let end = if args.len() == KINDS.len() - 2 { 9 } else { 11 };
    args.words(1, &mut numbers[..3])?;
    args.words(5, &mut numbers[3..end]).map(|()| numbers)
}

/// The quantization that those [`numbers`] give.
pub(in crate::ops) fn sum(numbers: &[i32; 11]) -> Result<Add> {
    let scale = |multiplier, shift| Requantization { multiplier, shift };
    Ok(Add {
        left: Addend {
            zero_point: zero_point(numbers[0])?,
            requantization: scale(numbers[1], numbers[2]),
        },
        right: Addend {
            zero_point: zero_point(numbers[3])?,
            requantization: scale(numbers[4], numbers[5]),
        },
        requantization: scale(numbers[7], numbers[8]),
        output: OutputRange::new(numbers[6], numbers[9], numbers[10])?,
    })
}

pub(super) fn add(call: &mut Call<'_>) -> Result<()> {
    let add = sum(&numbers(call)?)?;
    let ([left, right], output) = operands(call, [0, 4])?;
    Ok(quantized::add(&add, left, right, output)?)
}
