//! `quantized_add`, and the operands that it shares with multiplication.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{self, Add, Addend, Requantization, Source};
use rushlight_kernels::tensor::{DType, DTypes};

use super::image;
use crate::TensorInfo;
use crate::ops::Kind::{self, Int, Out, Tensor};
use crate::ops::{Args, Call, Operator, Overlap, Result};

/// `self` and `other`, each with its zero point, multiplier and shift; then the same three for the
/// output, `activation_min, activation_max, out`
const KINDS: &[Kind] =
    &[Tensor, Int, Int, Int, Tensor, Int, Int, Int, Int, Int, Int, Int, Int, Out];

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const {
        &[Operator::new("cortex_m::quantized_add.out", KINDS, add)
            .with_overlap(Overlap::SameElements)
            .for_dtypes(DTypes::of(&[DType::I8]))]
    }
}

/// Whether `part`, repeated in memory, broadcasts to `whole`: it lacks only outermost dimensions.
fn repeats_into(part: &TensorInfo<'_>, whole: &TensorInfo<'_>) -> bool {
    let mut inner = false;
    part.rank() == whole.rank()
        && whole.dim_order().iter().all(|&dim| {
            let (own, full) =
                (part.sizes().get(usize::from(dim)), whole.sizes().get(usize::from(dim)));
            inner |= own != Some(&1);
            own == full || !inner
        })
}

/// Takes the operands at two positions, and the output. One operand may repeat, as a value for each
/// channel does, and either may be the output.
pub(in crate::ops) fn operands<'a>(
    call: &mut Call<'a>,
    positions: [usize; 2],
) -> Result<([Source<'a>; 2], &'a mut [i8])> {
    let infos = [call.info(positions[0])?, call.info(positions[1])?];
    let whole = &infos[usize::from(!repeats_into(&infos[1], &infos[0]))];
    let mut sources = [Source::InPlace; 2];
    for ((source, info), position) in sources.iter_mut().zip(&infos).zip(positions) {
        Error::DtypeMismatch.unless(info.dtype() == DType::I8)?;
        Error::ShapeMismatch.unless(repeats_into(info, whole))?;
        Error::UnsupportedLayout.unless(info.has_dim_order(whole.dim_order()))?;
        if !(info.numel() == whole.numel() && call.is_output(position)?) {
            *source = Source::Slice(call.data(position)?);
        }
    }
    let mut output = call.output(0)?;
    output.set_sizes(whole.sizes())?;
    Error::UnsupportedLayout.unless(output.info().has_dim_order(whole.dim_order()))?;
    Ok((sources, output.into_data()?))
}

fn requantization(args: &Args<'_>, first: usize) -> Result<Requantization> {
    Ok(Requantization { multiplier: args.int_as(first)?, shift: args.int_as(first + 1)? })
}

fn addend(args: &Args<'_>, first: usize) -> Result<Addend> {
    let zero_point =
        args.int_as::<i32>(first)?.try_into().map_err(|_| Error::InvalidQuantization)?;
    Ok(Addend { zero_point, requantization: requantization(args, first + 1)? })
}

fn add(call: &mut Call<'_>) -> Result<()> {
    let add = Add {
        left: addend(call, 1)?,
        right: addend(call, 5)?,
        requantization: requantization(call, 9)?,
        output: image::output_range(call, [8, 11, 12])?,
    };
    let ([left, right], output) = operands(call, [0, 4])?;
    Ok(quantized::add(&add, left, right, output)?)
}
