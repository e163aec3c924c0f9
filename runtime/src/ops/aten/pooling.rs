//! Pooling over two dimensions, and adaptive max pooling over three.

use rushlight_kernels::Error;
use rushlight_kernels::nn::{
    Divisor, Pool, Slide, adaptive_average_pool, adaptive_max_pool, adaptive_max_pool_shape,
    max_pool_gradient,
};
use rushlight_kernels::tensor::DTypes;

use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

family! {
    "aten::avg_pool2d.out"(Tensor, Ints, Ints, Ints, Bool, Bool, OptScalar, Out)
        for DTypes::NUMBER => average::<D>;
    "aten::_adaptive_avg_pool2d.out"(Tensor, Ints, Out) for DTypes::FLOAT => adaptive::<D>;
    "aten::adaptive_max_pool2d.out"(Tensor, Ints, Out, Out) for DTypes::FLOAT =>
        adaptive_maximum::<D, 2>;
    "aten::adaptive_max_pool3d.out"(Tensor, Ints, Out, Out) for DTypes::FLOAT =>
        adaptive_maximum::<D, 3>;
    "aten::max_pool2d_with_indices.out"(Tensor, Ints, Ints, Ints, Ints, Bool, Out, Out)
        for DTypes::NUMBER => maximum::<D>;
    "aten::max_pool2d_with_indices_backward.grad_input"(
        Tensor, Tensor, Ints, Ints, Ints, Ints, Bool, Tensor, Out,
    ) for DTypes::FLOAT => backward::<D>;
}

/// Kernel, stride and padding follow the input. With no stride, the windows lie side by side.
pub(crate) fn pool(args: &Args<'_>, dilation: [u32; 2], ceil: bool) -> Result<Pool> {
    let (kernel, padding): ([u32; 2], [u32; 2]) = (args.int_array(1)?, args.int_array(3)?);
    let stride = if args.ints(2)?.is_empty() { kernel } else { args.int_array(2)? };
    let slide = |axis: usize| Slide {
        stride: stride[axis],
        padding: [padding[axis]; 2],
        dilation: dilation[axis],
    };
    Ok(Pool { kernel, slides: [slide(0), slide(1)], ceil })
}

fn average<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, pool) = (call.tensor(0)?, pool(call, [1; 2], call.bool(4)?)?);
    let counted = if call.bool(5)? { Divisor::Padded } else { Divisor::Image };
    let divisor = call.optional(6, Args::int)?.map_or(counted, Divisor::Fixed);
    Ok(pool.average::<D>(&input, divisor, &mut call.out(&pool.output_shape(input.shape())?)?)?)
}

fn adaptive<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, [height, width]) = (call.tensor(0)?, call.int_array(1)?);
    let rows = input.shape().rank().checked_sub(2).ok_or(Error::ShapeMismatch)?;
    let shape = input.shape().with_size(rows, height)?.with_size(rows + 1, width)?;
    Ok(adaptive_average_pool::<D>(&input, &mut call.out(&shape)?)?)
}

fn adaptive_maximum<const D: u32, const DIMS: usize>(call: &mut Call<'_>) -> Result<()> {
    let (input, sizes) = (call.tensor(0)?, call.int_array::<usize, DIMS>(1)?);
    let shape = adaptive_max_pool_shape(input.shape(), &sizes)?;
    let (mut out, mut indices) = (call.out(&shape)?, call.output(1)?.into_tensor(&shape)?);
    Ok(adaptive_max_pool::<D>(&input, DIMS, &mut out, &mut indices)?)
}

fn maximum<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, pool) = (call.tensor(0)?, pool(call, call.int_array(4)?, call.bool(5)?)?);
    let shape = pool.output_shape(input.shape())?;
    Ok(pool.maximum::<D>(
        &input,
        &mut call.out(&shape)?,
        &mut call.output(1)?.into_tensor(&shape)?,
    )?)
}

fn backward<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (gradient, input, indices) = (call.tensor(0)?, call.info(1)?.layout()?, call.tensor(7)?);
    Ok(max_pool_gradient::<D>(&gradient, &indices, &mut call.out(input.shape())?)?)
}
