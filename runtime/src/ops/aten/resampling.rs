//! Resizing images, and sampling them on a grid.

use rushlight_kernels::Error;
use rushlight_kernels::nn::{Border, Filter, GridSampler, Interpolation, Upsample};
use rushlight_kernels::tensor::{DType, DTypes};

use crate::ops::Kind::{self, Bool, Ints, OptScalar, Out, Tensor};
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

const PIXELS: DTypes = DTypes::FLOAT.with(DType::U8);
const ANTIALIASED: &[Kind] = &[Tensor, Ints, Bool, OptScalar, OptScalar, Out];

family! {
    "aten::upsample_nearest2d.vec_out"(Tensor, OptInts, Floats, Out) for PIXELS =>
        |call| by_size_or_factor::<D>(call, Filter::Nearest, false, 2);
    "aten::upsample_bilinear2d.vec_out"(Tensor, OptInts, Bool, Floats, Out) for PIXELS =>
        |call| by_size_or_factor::<D>(call, Filter::Linear, call.bool(2)?, 3);
    "aten::_upsample_bilinear2d_aa.out": ANTIALIASED for PIXELS =>
        |call| antialiased::<D>(call, Filter::AntialiasedLinear);
    "aten::_upsample_bicubic2d_aa.out": ANTIALIASED for PIXELS =>
        |call| antialiased::<D>(call, Filter::AntialiasedCubic);
    "aten::grid_sampler_2d.out"(Tensor, Tensor, Int, Int, Bool, Out) for DTypes::FLOAT => grid::<D>;
}

fn resize<const D: u32>(
    call: &mut Call<'_>,
    upsample: Upsample,
    [height, width]: [usize; 2],
) -> Result<()> {
    let input = call.tensor(0)?;
    let [batches, channels, _, _] = input.shape().sizes()?;
    Ok(upsample.run::<D>(&input, &mut call.out(&[batches, channels, height, width])?)?)
}

/// The output's size follows the input, unless there are factors at `factors`.
fn by_size_or_factor<const D: u32>(
    call: &mut Call<'_>,
    filter: Filter,
    align_corners: bool,
    factors: usize,
) -> Result<()> {
    if call.is_none(factors) {
        return resize::<D>(
            call,
            Upsample { filter, align_corners, scales: [None; 2] },
            call.int_array(1)?,
        );
    }
    let (mut factors, [_, _, height, width]) =
        (call.floats(factors)?, call.info(0)?.layout()?.shape().sizes()?);
    Error::InvalidArgument.unless(factors.len() == 2)?;
    let scales = [factors.next(), factors.next()];
    let scaled = |size: usize, scale: Option<f64>| (size as f64 * scale.unwrap_or(1.0)) as usize;
    resize::<D>(
        call,
        Upsample { filter, align_corners, scales },
        [scaled(height, scales[0]), scaled(width, scales[1])],
    )
}

fn antialiased<const D: u32>(call: &mut Call<'_>, filter: Filter) -> Result<()> {
    let scales = [call.optional(3, Args::float)?, call.optional(4, Args::float)?];
    resize::<D>(call, Upsample { filter, align_corners: call.bool(2)?, scales }, call.int_array(1)?)
}

fn grid<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    const INTERPOLATIONS: [Interpolation; 3] =
        [Interpolation::Bilinear, Interpolation::Nearest, Interpolation::Bicubic];
    const BORDERS: [Border; 3] = [Border::Zeros, Border::Repeat, Border::Reflect];
    let sampler = GridSampler {
        interpolation: *INTERPOLATIONS
            .get(call.int_as::<usize>(2)?)
            .ok_or(Error::InvalidArgument)?,
        border: *BORDERS.get(call.int_as::<usize>(3)?).ok_or(Error::InvalidArgument)?,
        align_corners: call.bool(4)?,
    };
    let (input, grid) = (call.tensor(0)?, call.tensor(1)?);
    let mut out = call.out(&GridSampler::output_shape(input.shape(), grid.shape())?)?;
    Ok(sampler.run::<D>(&input, &grid, &mut out)?)
}
