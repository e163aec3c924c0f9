//! Matrix products, distances between rows, and the Fourier transform.

use rushlight_kernels::Error;
use rushlight_kernels::nn::{self, RealFft, cdist_shape, matmul, matmul_shape, pdist_shape};
use rushlight_kernels::tensor::{DType, DTypes};

use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

const FACTORS: DTypes = DTypes::NUMBER.union(DTypes::COMPLEX);

family! {
    "aten::mm.out"(Tensor, Tensor, Out) for FACTORS => |call| product::<D>(call, 2);
    "aten::bmm.out"(Tensor, Tensor, Out) for FACTORS => |call| product::<D>(call, 3);
    "aten::addmm.out"(Tensor, Tensor, Tensor, Scalar, Scalar, Out) for FACTORS => addmm::<D>;
    "aten::linear.out"(Tensor, Tensor, OptTensor, Out) for FACTORS => linear::<D>;
    "aten::_cdist_forward.out"(Tensor, Tensor, Float, Unused, Out) for DTypes::FLOAT => cdist::<D>;
    "aten::_pdist_forward.out"(Tensor, Float, Out) for DTypes::FLOAT => pdist::<D>;
    "aten::_fft_r2c.out"(Tensor, Ints, Int, Bool, Out) for DTypes::of(&[DType::F32, DType::F64]) =>
        fft::<D>,
        with_scratch(|args, _| {
            let (input, dims) = (args.info(0)?, args.dims(1)?);
            let fft = RealFft { dims: &dims, normalization: 0, one_sided: false };
            Ok(fft.scratch_size(input.dtype(), input.layout()?.shape()))
        });
}

fn product<const D: u32>(call: &mut Call<'_>, rank: usize) -> Result<()> {
    let (mut left, mut right, mut out) = Default::default();
    let (left, right) = (call.tensor_in(0, &mut left)?, call.tensor_in(1, &mut right)?);
    Error::ShapeMismatch.unless(left.shape().rank() == rank)?;
    let out = call.out_in(&matmul_shape(left.shape(), right.shape())?, &mut out)?;
    Ok(matmul::<D>(left, right, None, out)?)
}

fn addmm<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (mut addend, mut left, mut right, mut out) = Default::default();
    let addend = Some((call.tensor_in(0, &mut addend)?, [call.scalar(3)?, call.scalar(4)?]));
    let (left, right) = (call.tensor_in(1, &mut left)?, call.tensor_in(2, &mut right)?);
    Error::ShapeMismatch.unless(left.shape().rank() == 2)?;
    let out = call.out_in(&matmul_shape(left.shape(), right.shape())?, &mut out)?;
    Ok(matmul::<D>(left, right, addend, out)?)
}

fn linear<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, weight, bias) = (call.tensor(0)?, call.tensor(1)?, call.optional(2, Args::tensor)?);
    // A weight vector is a matrix of one row, whose dimension the result lacks.
    let vector = weight.shape().rank() == 1;
    let weight = if vector { weight.with_layout(weight.layout().unsqueeze(0)?)? } else { weight };
    let shape = nn::linear_shape(input.shape(), weight.shape())?;
    let rank = shape.rank() - usize::from(vector);
    let mut out = call.out(shape.get(..rank).unwrap_or_default())?;
    let layout = if vector { out.layout().unsqueeze(rank)? } else { out.layout().clone() };
    Ok(nn::linear::<D>(&input, &weight, bias.as_ref(), &mut out.with_layout(layout)?)?)
}

fn cdist<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (left, right, p) = (call.tensor(0)?, call.tensor(1)?, call.float(2)?);
    Ok(nn::cdist::<D>(
        &left,
        &right,
        p,
        &mut call.out(&cdist_shape(left.shape(), right.shape())?)?,
    )?)
}

fn pdist<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, p) = (call.tensor(0)?, call.float(1)?);
    Ok(nn::pdist::<D>(&input, p, &mut call.out(&pdist_shape(input.shape())?)?)?)
}

fn fft<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, dims) = (call.tensor(0)?, call.dims(1)?);
    let fft = RealFft { dims: &dims, normalization: call.int(2)?, one_sided: call.bool(3)? };
    let mut out = call.out(&fft.output_shape(input.shape())?)?;
    Ok(fft.run::<D>(&input, &mut out, call.scratch())?)
}
