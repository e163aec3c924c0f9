//! Reductions, running sums and softmax. An output's own dtype says all that a `dtype` could.

use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::{DType, resolve_dim};

use super::{Outputs, Table, only};
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::call::Call;
use crate::delegate::gpu::function::Function;
use crate::delegate::gpu::kernels::accumulator;
use crate::delegate::gpu::shader::Fold::{self, Max, Min, Product, Sum};
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::aten::reduction::{Over, every, exactly_listed, list, listed, one};
use crate::ops::{Args, Result};

pub const OPERATORS: Table = &[
    (&["aten::sum.IntList_out"], |call| total(call, Sum, listed)),
    (&["aten::prod.out"], |call| total(call, Product, every)),
    (&["aten::prod.int_out"], |call| total(call, Product, one)),
    (&["aten::mean.out"], |call| mean(call, listed)),
    (&["aten::mean.dtype_out"], |call| mean(call, every)),
    (&["aten::any.all_out"], |call| any(call, every)),
    (&["aten::any.out"], |call| any(call, one)),
    (&["aten::any.dims_out"], |call| any(call, exactly_listed)),
    (&["aten::amax.out"], |call| extreme(call, Max, listed, Wanted::Values)),
    (&["aten::amin.out"], |call| extreme(call, Min, listed, Wanted::Values)),
    (&["aten::max.unary_out"], |call| extreme(call, Max, every, Wanted::Values)),
    (&["aten::min.unary_out"], |call| extreme(call, Min, every, Wanted::Values)),
    (&["aten::argmax.out"], |call| extreme(call, Max, one, Wanted::Indices)),
    (&["aten::argmin.out"], |call| extreme(call, Min, one, Wanted::Indices)),
    (&["aten::max.dim_max"], |call| extreme(call, Max, one, Wanted::Both)),
    (&["aten::min.dim_min"], |call| extreme(call, Min, one, Wanted::Both)),
    (&["aten::var.out", "aten::var.correction_out"], |call| variance(call, 1)),
    (&["aten::var_mean.correction_out"], |call| variance(call, 2)),
    (&["aten::cumsum.out"], cumsum),
    (&["aten::_softmax.out"], |call| softmax(call, false)),
    (&["aten::_log_softmax.out"], |call| softmax(call, true)),
];

/// The first argument, and which of its dimensions are reduced.
struct Reduction {
    input: Tensor,
    dims: Dims,
    /// The shape of the outputs.
    shape: Vec<usize>,
}

impl Reduction {
    fn new(call: &Call<'_>, over: Over) -> Result<Self> {
        let input = call.tensor(0)?;
        let (dims, keepdim) = over(call, input.rank())?;
        let size =
            |(dim, &size)| if dims.contains(dim) { keepdim.then_some(1) } else { Some(size) };
        let shape = input.shape().iter().enumerate().filter_map(size).collect();
        Ok(Self { input, dims, shape })
    }

    /// A result that has kept its dimensions, as an output of `dtype`.
    fn output(&self, call: &Call<'_>, result: &Tensor, dtype: DType) -> Result<Tensor> {
        call.gpu.cast(&call.gpu.contiguous(result)?.reshaped(&self.shape)?, dtype)
    }
}

/// The input is cast to the output's dtype first.
fn total(call: &Call<'_>, fold: Fold, over: Over) -> Outputs {
    let (reduction, dtype) = (Reduction::new(call, over)?, call.output(0)?.dtype());
    let result = call.gpu.reduce(fold, &call.gpu.cast(&reduction.input, dtype)?, reduction.dims)?;
    only(reduction.output(call, &result.values, dtype)?)
}

/// The `float32` sum over `dims`, divided by `correction` less than the number of its terms.
fn average(gpu: &Stream, input: &Tensor, dims: Dims, correction: f64) -> Result<Tensor> {
    let sum = gpu.reduce(Sum, input, dims)?.values;
    let divisor = ((input.numel() / sum.numel()) as f64 - correction).max(0.0);
    gpu.map_f32(Function::Div, &[(&sum).into(), divisor.into()])
}

/// The mean and the variance of a float tensor, in `float32` and with the dimensions kept.
pub fn moments(gpu: &Stream, input: &Tensor, dims: Dims, correction: f64) -> Result<[Tensor; 2]> {
    DECLINED.unless(input.dtype.is_float())?;
    let mean = average(gpu, input, dims, 0.0)?;
    let squares = gpu.map_f32(Function::SquaredDifference, &[input.into(), (&mean).into()])?;
    Ok([mean, average(gpu, &squares, dims, correction)?])
}

fn mean(call: &Call<'_>, over: Over) -> Outputs {
    let (reduction, dtype) = (Reduction::new(call, over)?, call.output(0)?.dtype());
    DECLINED.unless(dtype.is_float())?;
    let mean = average(call.gpu, &call.gpu.cast(&reduction.input, dtype)?, reduction.dims, 0.0)?;
    only(reduction.output(call, &mean, dtype)?)
}

fn variance(call: &Call<'_>, outputs: usize) -> Outputs {
    let reduction =
        Reduction::new(call, |args, rank| Ok((list(args, rank)?.or_all(), args.bool(3)?)))?;
    let correction = call.optional(2, Args::float)?.unwrap_or(1.0);
    let [mean, variance] = moments(call.gpu, &reduction.input, reduction.dims, correction)?;
    let results = [variance, mean].into_iter().take(outputs);
    results
        .map(|result| Ok(reduction.output(call, &result, reduction.input.dtype)?.into()))
        .collect()
}

fn any(call: &Call<'_>, over: Over) -> Outputs {
    let reduction = Reduction::new(call, over)?;
    let found =
        call.gpu.reduce(Max, &call.gpu.cast(&reduction.input, DType::Bool)?, reduction.dims)?;
    let dtype = if reduction.input.dtype == DType::U8 { DType::U8 } else { DType::Bool };
    only(reduction.output(call, &found.values, dtype)?)
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Values,
    Indices,
    Both,
}

fn extreme(call: &Call<'_>, fold: Fold, over: Over, wanted: Wanted) -> Outputs {
    let (reduction, mut outputs) = (Reduction::new(call, over)?, Vec::new());
    let found = call.gpu.reduce(fold, &reduction.input, reduction.dims)?;
    if wanted != Wanted::Indices {
        outputs.push(reduction.output(call, &found.values, reduction.input.dtype)?.into());
    }
    if let Some(positions) = found.positions.filter(|_| wanted != Wanted::Values) {
        outputs.push(call.indices(outputs.len(), positions.reshaped(&reduction.shape)?)?);
    }
    Ok(outputs)
}

fn cumsum(call: &Call<'_>) -> Outputs {
    let dtype = call.output(0)?.dtype();
    let input = call.gpu.cast(&call.gpu.cast(&call.tensor(0)?, dtype)?, accumulator(dtype))?;
    let dim = resolve_dim(call.int(1)?, input.rank())?;
    let sums = if input.rank() == 0 { input } else { call.gpu.scan(&input, dim)? };
    only(call.gpu.cast(&sums, dtype)?)
}

fn softmax(call: &Call<'_>, logarithmic: bool) -> Outputs {
    let (gpu, input) = (call.gpu, call.tensor(0)?);
    DECLINED.unless(input.dtype.is_float())?;
    let (x, dims) = (&gpu.cast(&input, DType::F32)?, Dims::new([call.int(1)?], input.rank())?);
    let greatest = &gpu.reduce(Max, x, dims)?.values;
    let powers = &gpu.map_f32(Function::ExpOfDifference, &[x.into(), greatest.into()])?;
    let sums = &gpu.reduce(Sum, powers, dims)?.values;
    let (function, operands) = match logarithmic {
        true => (Function::LogSoftmax, vec![x.into(), greatest.into(), sums.into()]),
        false => (Function::Div, vec![powers.into(), sums.into()]),
    };
    only(gpu.map(function, &operands, DType::F32, input.dtype)?)
}
