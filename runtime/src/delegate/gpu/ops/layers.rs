//! The layers of float networks. But for the norms, half-precision tensors are cast to `float32` and back.

use rushlight_kernels::index::Dims;
use rushlight_kernels::nn::{Convolution, Divisor, linear_shape};
use rushlight_kernels::tensor::{DType, Layout};

use crate::delegate::gpu::call::{Call, Outputs, Table, only};
use crate::delegate::gpu::kernels::{Bias, Norm, Pooling};
use crate::delegate::gpu::stream::DECLINED;
use crate::delegate::gpu::tensor::{Output, Tensor};
use crate::ops::aten::convolution::{stock, unevenly_padded};
use crate::ops::aten::pooling::pool as windows;
use crate::ops::{Args, Result};

pub const OPERATORS: Table = &[
    (&["aten::mm.out"], |call| matmul(call, 0, 2, plain(None))),
    (&["aten::bmm.out"], |call| matmul(call, 0, 3, plain(None))),
    (&["aten::addmm.out"], addmm),
    (&["aten::linear.out"], linear),
    (&["aten::convolution.out"], |call| convolve(call, &stock(call, 3, 0)?)),
    (&["rushlight::convolution.v1"], |call| convolve(call, &unevenly_padded(call)?)),
    (&["aten::avg_pool2d.out"], |call| {
        let counted = if call.bool(5)? { Divisor::Padded } else { Divisor::Image };
        let divisor = call.optional(6, Args::int)?.map_or(counted, Divisor::Fixed);
        pool(call, Pooling::Average(windows(call, [1; 2], call.bool(4)?)?, divisor))
    }),
    (&["aten::_adaptive_avg_pool2d.out"], |call| pool(call, Pooling::Adaptive(call.int_array(1)?))),
    (&["aten::max_pool2d_with_indices.out"], |call| {
        pool(call, Pooling::Max(windows(call, call.int_array(4)?, call.bool(5)?)?))
    }),
    (&["aten::_native_batch_norm_legit_no_training.out"], batch_norm),
    (&["aten::native_layer_norm.out"], layer_norm),
];

/// A tensor that has the first output's dtype, which is a float.
fn like_output(call: &Call<'_>, position: usize) -> Result<Tensor> {
    let dtype = call.info(position)?.dtype();
    DECLINED.unless(dtype.is_float() && dtype == call.output(0)?.dtype())?;
    call.tensor(position)
}

/// Such a tensor in `float32`.
fn float(call: &Call<'_>, position: usize) -> Result<Tensor> {
    call.gpu.cast(&like_output(call, position)?, DType::F32)
}

fn optional_float(call: &Call<'_>, position: usize) -> Result<Option<Tensor>> {
    (!call.is_none(position)).then(|| float(call, position)).transpose()
}

/// A `float32` result in the first output's dtype.
fn output(call: &Call<'_>, result: &Tensor) -> Result<Tensor> {
    call.gpu.cast(result, call.output(0)?.dtype())
}

fn plain(tensor: Option<Tensor>) -> Bias {
    Bias { tensor, alpha: 1.0, beta: 1.0 }
}

/// The product of the argument at `first` and the next, which have this `rank`.
fn matmul(call: &Call<'_>, first: usize, rank: usize, bias: Bias) -> Outputs {
    let (left, right) = (float(call, first)?, float(call, first + 1)?);
    DECLINED.unless(left.rank() == rank)?;
    only(output(call, &call.gpu.matmul(&left, &right, &bias)?)?)
}

fn addmm(call: &Call<'_>) -> Outputs {
    let (beta, alpha) = (call.float(3)? as f32, call.float(4)? as f32);
    // PyTorch ignores a term whose factor is zero, even a NaN.
    DECLINED.unless(beta != 0.0 && alpha != 0.0)?;
    matmul(call, 1, 2, Bias { tensor: Some(float(call, 0)?), alpha, beta })
}

fn linear(call: &Call<'_>) -> Outputs {
    let (input, weight, bias) = (float(call, 0)?, float(call, 1)?, optional_float(call, 2)?);
    DECLINED.unless(bias.as_ref().is_none_or(|bias| bias.rank() <= 1))?;
    let shape = linear_shape(input.layout.shape(), weight.layout.shape())?;
    let depth = weight.shape()[1];
    let rows = call.gpu.contiguous(&input)?.reshaped(&[input.numel() / depth, depth])?;
    let columns = weight.view(weight.layout.transpose(0, 1)?);
    only(output(call, &call.gpu.matmul(&rows, &columns, &plain(bias))?.reshaped(&shape)?)?)
}

fn convolve(call: &Call<'_>, convolution: &Convolution) -> Outputs {
    let (input, weight, bias) = (float(call, 0)?, float(call, 1)?, optional_float(call, 2)?);
    let order = call.output(0)?.dim_order();
    only(output(call, &call.gpu.convolve(convolution, [&input, &weight], bias.as_ref(), order)?)?)
}

fn pool(call: &Call<'_>, pooling: Pooling) -> Outputs {
    let mut results = call.gpu.pool(pooling, &float(call, 0)?, call.output(0)?.dim_order())?;
    let values = output(call, &results.remove(0))?.into();
    Ok([values].into_iter().chain(results.into_iter().map(Output::LowWords)).collect())
}

/// Any weight at `position` and any bias after it, each through `view`.
fn affine(
    call: &Call<'_>,
    position: usize,
    view: impl Fn(Tensor) -> Result<Tensor>,
) -> Result<[Option<Tensor>; 2]> {
    let given = |at| (!call.is_none(at)).then(|| view(like_output(call, at)?)).transpose();
    Ok([given(position)?, given(position + 1)?])
}

fn batch_norm(call: &Call<'_>) -> Outputs {
    let input = like_output(call, 0)?;
    let channels = input.layout.shape().size(1)?;
    let per_channel = |tensor: Tensor| -> Result<Tensor> {
        DECLINED.unless(tensor.shape() == [channels])?;
        let axes = tensor.layout.axes().chain(std::iter::repeat_n((1, 0), input.rank() - 2));
        Ok(tensor.view(Layout::from_axes(axes, tensor.layout.offset())?))
    };
    let moments = [per_channel(float(call, 3)?)?, per_channel(float(call, 4)?)?];
    let norm = Norm { moments, epsilon: call.float(6)?, affine: affine(call, 1, per_channel)? };
    let [normalized, _] = call.gpu.normalize(&input, &norm)?;
    Ok(vec![normalized.into(), call.unwanted(1)?, call.unwanted(2)?])
}

fn layer_norm(call: &Call<'_>) -> Outputs {
    let (input, sizes) = (like_output(call, 0)?, call.dims(1)?);
    let first = input.rank().checked_sub(sizes.len()).ok_or(DECLINED)?;
    let last = &input.shape()[first..];
    DECLINED.unless(!last.is_empty() && last.iter().map(|&size| size as i64).eq(sizes))?;
    let affine = affine(call, 2, |it| DECLINED.unless(it.shape() == last).map(|()| it))?;
    let dims = Dims::new(first as i64..input.rank() as i64, input.rank())?;
    let norm =
        Norm { moments: call.gpu.moments(&input, dims, 0.0)?, epsilon: call.float(4)?, affine };
    let [normalized, scale] = call.gpu.normalize(&input, &norm)?;
    let mean = output(call, &norm.moments[0])?;
    Ok([normalized, mean, output(call, &scale)?].map(Output::from).into())
}
