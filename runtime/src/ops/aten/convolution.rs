//! Convolution and its gradients.

use rushlight_kernels::Error;
use rushlight_kernels::nn::{Convolution, Slide, bias_gradient};
use rushlight_kernels::tensor::DTypes;

use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

family! {
    "aten::convolution.out"(Tensor, Tensor, OptTensor, Ints, Ints, Ints, Bool, Ints, Int, Out)
        for DTypes::NUMBER => |call| forward::<D>(call, stock(call, 3, 0)?);
    // `input, weight, bias, stride, padding, dilation, groups, out`, where `padding` has
    // the amounts before each dimension and then those after.
    "rushlight::convolution.v1"(Tensor, Tensor, OptTensor, Ints, Ints, Ints, Int, Out)
        for DTypes::NUMBER => |call| forward::<D>(call, unevenly_padded(call)?);
    "aten::convolution_backward.out"(
        Tensor, Tensor, Tensor, OptInts, Ints, Ints, Ints, Bool, Ints, Int, Bools, Out, Out, Out,
    ) for DTypes::FLOAT => backward::<D>;
}

/// How many spatial dimensions the image at `position` has.
fn spatial_rank(args: &Args<'_>, position: usize) -> Result<usize> {
    let rank = args.info(position)?.sizes().len();
    Error::ShapeMismatch.unless((3..=5).contains(&rank))?;
    Ok(rank - 2)
}

/// The last `rank` of three numbers, from `item`; those before them are `absent`.
fn per_axis(rank: usize, absent: u32, item: &dyn Fn(usize) -> Result<i64>) -> Result<[u32; 3]> {
    let mut values = [absent; 3];
    for (axis, value) in values.iter_mut().skip(3 - rank).enumerate() {
        *value = item(axis)?.try_into().map_err(|_| Error::InvalidArgument)?;
    }
    Ok(values)
}

/// A list with an item for each spatial dimension, one for all of them, or none.
fn list(args: &Args<'_>, position: usize, rank: usize, absent: u32) -> Result<[u32; 3]> {
    let items = args.ints(position)?;
    Error::InvalidArgument.unless(items.len() <= 1 || items.len() == rank)?;
    per_axis(rank, absent, &|axis| match items.len() {
        0 => Ok(absent.into()),
        len => items.get(axis.min(len - 1)),
    })
}

/// Stride and dilation stand at `first` and two after it.
fn slides(
    args: &Args<'_>,
    first: usize,
    rank: usize,
    [before, after]: [[u32; 3]; 2],
) -> Result<[Slide; 3]> {
    let (stride, dilation) = (list(args, first, rank, 1)?, list(args, first + 2, rank, 1)?);
    Ok(core::array::from_fn(|axis| Slide {
        stride: stride[axis],
        padding: [before[axis], after[axis]],
        dilation: dilation[axis],
    }))
}

/// PyTorch's arguments from `stride`, which stands at `first`, to `groups`.
pub(crate) fn stock(args: &Args<'_>, first: usize, input: usize) -> Result<Convolution> {
    let (rank, transposed) = (spatial_rank(args, input)?, args.bool(first + 3)?);
    Ok(Convolution {
        slides: slides(args, first, rank, [list(args, first + 1, rank, 0)?; 2])?,
        output_padding: if transposed { list(args, first + 4, rank, 0)? } else { [0; 3] },
        transposed,
        groups: args.int_as(first + 5)?,
    })
}

pub(crate) fn unevenly_padded(args: &Args<'_>) -> Result<Convolution> {
    let (rank, padding) = (spatial_rank(args, 0)?, args.ints(4)?);
    Error::InvalidArgument.unless(padding.len() == 2 * rank)?;
    let side = |first| per_axis(rank, 0, &|axis| padding.get(first + axis));
    Ok(Convolution {
        slides: slides(args, 3, rank, [side(0)?, side(rank)?])?,
        output_padding: [0; 3],
        transposed: false,
        groups: args.int_as(6)?,
    })
}

fn forward<const D: u32>(call: &mut Call<'_>, convolution: Convolution) -> Result<()> {
    let (input, weight, bias) = (call.tensor(0)?, call.tensor(1)?, call.optional(2, Args::tensor)?);
    let mut out = call.out(&convolution.output_shape(input.shape(), weight.shape())?)?;
    Ok(convolution.run::<D>(&input, &weight, bias.as_ref(), &mut out)?)
}

fn backward<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (gradient, input, weight) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    let convolution = stock(call, 4, 1)?;
    let channels = [gradient.shape().size(1)?];
    for (index, _) in call.bools(10)?.enumerate().filter(|&(_, wanted)| wanted) {
        let output = call.output(index)?;
        match index {
            0 => convolution.input_gradient::<D>(
                &gradient,
                &weight,
                &mut output.into_tensor(input.shape())?,
            ),
            1 => convolution.weight_gradient::<D>(
                &gradient,
                &input,
                &mut output.into_tensor(weight.shape())?,
            ),
            _ => bias_gradient::<D>(&gradient, &mut output.into_tensor(&channels)?),
        }?;
    }
    Ok(())
}
