//! Reductions, running sums and softmax. An output's own dtype says all that a `dtype` could.

use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::{DType, resolve_dim};

use crate::delegate::gpu::call::{Call, Outputs, Table, only};
use crate::delegate::gpu::fold::Fold::{self, Max, Min, Product, Sum};
use crate::delegate::gpu::kernels::{Folding, widens};
use crate::delegate::gpu::stream::DECLINED;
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

/// A tensor that a fold in `dtype` reads as if it were `input` cast to that.
fn read_as(call: &Call<'_>, input: &Tensor, dtype: DType) -> Result<Tensor> {
    if widens(input.dtype, dtype) { Ok(input.clone()) } else { call.gpu.cast(input, dtype) }
}

/// The input is cast to the output's dtype first.
fn total(call: &Call<'_>, fold: Fold, over: Over) -> Outputs {
    let (reduction, dtype) = (Reduction::new(call, over)?, call.output(0)?.dtype());
    let input = read_as(call, &reduction.input, dtype)?;
    let result = call.gpu.reduce(Folding::new(fold, dtype), &input, reduction.dims)?;
    only(reduction.output(call, &result.values, dtype)?)
}

fn mean(call: &Call<'_>, over: Over) -> Outputs {
    let (reduction, dtype) = (Reduction::new(call, over)?, call.output(0)?.dtype());
    DECLINED.unless(dtype.is_float())?;
    let mean = call.gpu.mean(&read_as(call, &reduction.input, dtype)?, reduction.dims)?;
    only(reduction.output(call, &mean, dtype)?)
}

fn variance(call: &Call<'_>, outputs: usize) -> Outputs {
    let reduction =
        Reduction::new(call, |args, rank| Ok((list(args, rank)?.or_all(), args.bool(3)?)))?;
    let correction = call.optional(2, Args::float)?.unwrap_or(1.0);
    let [mean, variance] = call.gpu.moments(&reduction.input, reduction.dims, correction)?;
    let results = [variance, mean].into_iter().take(outputs);
    results
        .map(|result| Ok(reduction.output(call, &result, reduction.input.dtype)?.into()))
        .collect()
}

fn any(call: &Call<'_>, over: Over) -> Outputs {
    let reduction = Reduction::new(call, over)?;
    let input = read_as(call, &reduction.input, DType::Bool)?;
    let found = call.gpu.reduce(Folding::new(Max, DType::Bool), &input, reduction.dims)?;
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
    let folding = Folding::new(fold, reduction.input.dtype);
    let found = call.gpu.reduce(folding, &reduction.input, reduction.dims)?;
    if wanted != Wanted::Indices {
        outputs.push(reduction.output(call, &found.values, reduction.input.dtype)?.into());
    }
    if let Some(positions) = found.companions.filter(|_| wanted != Wanted::Values) {
        outputs.push(call.indices(outputs.len(), positions.reshaped(&reduction.shape)?)?);
    }
    Ok(outputs)
}

fn cumsum(call: &Call<'_>) -> Outputs {
    let (input, dtype) = (call.tensor(0)?, call.output(0)?.dtype());
    let dim = resolve_dim(call.int(1)?, input.rank())?;
    only(match input.rank() {
        0 => call.gpu.cast(&input, dtype)?,
        _ => call.gpu.scan(&read_as(call, &input, dtype)?, dim, dtype)?,
    })
}

fn softmax(call: &Call<'_>, logarithmic: bool) -> Outputs {
    let input = call.tensor(0)?;
    only(call.gpu.softmax(&input, Dims::new([call.int(1)?], input.rank())?, logarithmic)?)
}
