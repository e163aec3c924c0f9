//! The layers of float networks. Half-precision tensors are cast to `float32` and back.

use rushlight_kernels::index::Dims;
use rushlight_kernels::nn::{Convolution, Divisor, linear_shape};
use rushlight_kernels::tensor::{DType, Layout};

use super::{Outputs, Table, only};
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::call::Call;
use crate::delegate::gpu::function::Function;
use crate::delegate::gpu::kernels::{Bias, Operand, Pooling};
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

/// A tensor that has the first output's dtype, which is a float, in `float32`.
fn float(call: &Call<'_>, position: usize) -> Result<Tensor> {
    let dtype = call.info(position)?.dtype();
    DECLINED.unless(dtype.is_float() && dtype == call.output(0)?.dtype())?;
    call.gpu.cast(&call.tensor(position)?, DType::F32)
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

/// `(input - mean) * scale`, times any `weight`, plus any `bias`, in the first output's dtype.
fn normalize(
    call: &Call<'_>,
    operands: [&Tensor; 3],
    affine: [Option<Tensor>; 2],
) -> Result<Tensor> {
    let standard = call.gpu.map_f32(Function::Standardize, &operands.map(Operand::from))?;
    let operands = match &affine {
        [None, None] => return output(call, &standard),
        [weight, bias] => [or(bias, 0.0), (&standard).into(), or(weight, 1.0)],
    };
    call.gpu.map(Function::AddScaled, &operands, DType::F32, call.output(0)?.dtype())
}

fn or(tensor: &Option<Tensor>, absent: f64) -> Operand {
    tensor.as_ref().map_or(absent.into(), Operand::from)
}

/// `1 / sqrt(variance + eps)`, where `eps` is the argument at `position`.
fn inverse_deviation(call: &Call<'_>, variance: &Tensor, position: usize) -> Result<Tensor> {
    call.gpu.map_f32(Function::InverseDeviation, &[variance.into(), call.float(position)?.into()])
}

fn batch_norm(call: &Call<'_>) -> Outputs {
    let input = float(call, 0)?;
    let channels = input.layout.shape().size(1)?;
    let per_channel = |tensor: Tensor| -> Result<Tensor> {
        DECLINED.unless(tensor.shape() == [channels])?;
        let axes = tensor.layout.axes().chain(std::iter::repeat_n((1, 0), input.rank() - 2));
        Ok(tensor.view(Layout::from_axes(axes, tensor.layout.offset())?))
    };
    let [weight, bias] = [1, 2].map(|at| optional_float(call, at)?.map(per_channel).transpose());
    let (mean, variance) = (per_channel(float(call, 3)?)?, per_channel(float(call, 4)?)?);
    let scale = inverse_deviation(call, &variance, 6)?;
    let normalized = normalize(call, [&input, &mean, &scale], [weight?, bias?])?;
    Ok(vec![normalized.into(), call.unwanted(1)?, call.unwanted(2)?])
}

fn layer_norm(call: &Call<'_>) -> Outputs {
    let (input, sizes) = (float(call, 0)?, call.dims(1)?);
    let first = input.rank().checked_sub(sizes.len()).ok_or(DECLINED)?;
    let (last, affine) =
        (&input.shape()[first..], [optional_float(call, 2)?, optional_float(call, 3)?]);
    DECLINED.unless(!last.is_empty() && last.iter().map(|&size| size as i64).eq(sizes))?;
    DECLINED.unless(affine.iter().flatten().all(|tensor| tensor.shape() == last))?;
    let dims = Dims::new(first as i64..input.rank() as i64, input.rank())?;
    let [mean, variance] = call.gpu.moments(&input, dims, 0.0)?;
    let scale = inverse_deviation(call, &variance, 4)?;
    let normalized = normalize(call, [&input, &mean, &scale], affine)?;
    Ok([normalized, output(call, &mean)?, output(call, &scale)?].map(Output::from).into())
}
