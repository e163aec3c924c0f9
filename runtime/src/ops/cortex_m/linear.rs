//! `quantized_linear`, as it is exported for any core.

use rushlight_kernels::quantized::{self, Linear, OutputRange, Requantization};
use rushlight_kernels::tensor::{DimOrder, MAX_RANK};
use rushlight_kernels::{Error, Isa};

use crate::TensorInfo;
use crate::error::in_place;
use crate::ops::Kind::{self, Int, Ints, OptTensor, Out, Tensor};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Result};
use crate::value::copy_prefix;

/// `input, weights, bias, kernel_sum, input_offset, filter_offset, output_offset, multipliers,
/// shifts, activation_max, activation_min, out`
pub(super) const KINDS: &[Kind] =
    &[Tensor, Tensor, OptTensor, OptTensor, Int, Int, Int, Ints, Ints, Int, Int, Out];

/// The lengths of an output row and of an input row.
fn lengths(weights: &TensorInfo<'_>) -> Result<[usize; 2]> {
    let &[outputs, inputs] = weights.sizes() else { return Err(Error::ShapeMismatch.into()) };
    Ok([outputs as usize, inputs as usize])
}

pub(super) fn scratch(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let [outputs, inputs] = lengths(&args.info(1)?)?;
    let rows = args.info(0)?.numel().checked_div(inputs).ok_or(Error::ShapeMismatch)?;
    Ok(Linear::scratch_bytes(rows, outputs, planned_isa(isa)?))
}

/// Takes the output, which has the sizes of `input` with `outputs` in place of the last, `inputs`.
pub(in crate::ops) fn output<'a>(
    call: &mut Call<'a>,
    input: &TensorInfo<'_>,
    [outputs, inputs]: [usize; 2],
) -> Result<&'a mut [i8]> {
    let mut sizes = [0; MAX_RANK];
    copy_prefix(&mut sizes, input.sizes());
    let sizes = sizes.get_mut(..input.rank()).unwrap_or_default();
    let last = sizes.last_mut().filter(|last| **last as usize == inputs);
    *last.ok_or(Error::ShapeMismatch)? = outputs as u32;
    let order = DimOrder::contiguous(sizes.len())?;
    Error::UnsupportedLayout.unless(input.has_dim_order(&order))?;
    call.int8_output(sizes, &order)
}

#[inline(always)]
pub(super) fn layer<'a>(args: &Args<'a>) -> Result<Linear<'a>> {
    let weights = args.raw(1);
    let weights = in_place(&weights)?;
    let [outputs, inputs] = lengths(weights.info())?;
    Error::UnsupportedLayout.unless(weights.info().has_dim_order(&[0, 1]))?;
    // A kernel sum is the bias with the input's offset folded into it.
    let folded = !args.is_none(3);
    let (mut offsets, mut multiplier, mut shift, mut limits) = ([0; 3], [0], [0], [0; 2]);
    args.words(4, &mut offsets)?;
    args.repeated(7, &mut multiplier)?;
    args.repeated(8, &mut shift)?;
    args.words(9, &mut limits)?;
    let ([input_offset, weight_offset, zero_point], [max, min]) = (offsets, limits);
    Ok(Linear {
        inputs,
        outputs,
        weights: weights.data()?,
        bias: if folded { Some(args.data(3)?) } else { args.optional(2, Args::data)? },
        input_offset: if folded { 0 } else { input_offset },
        weight_offset,
        requantization: Requantization { multiplier: multiplier[0], shift: shift[0] },
        output: OutputRange::new(zero_point, min, max)?,
    })
}

pub(super) fn linear(call: &mut Call<'_>) -> Result<()> {
    let input = call.raw(0);
    let (input, layer) = (in_place(&input)?, layer(call)?);
    let output = output(call, input.info(), [layer.outputs, layer.inputs])?;
    Ok(quantized::linear(&layer, input.data()?, output, call.scratch())?)
}
