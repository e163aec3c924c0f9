//! Sorting, the greatest `k`, and distinct elements.

use rushlight_kernels::tensor::{DimOrder, Layout, resolve_dim};

use crate::delegate::gpu::call::{Call, Outputs, Table};
use crate::delegate::gpu::kernels::Grouping;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Args;

pub const OPERATORS: Table = &[
    (&["aten::sort.values"], |call| sort(call, call.int(1)?, call.bool(2)?, None)),
    (&["aten::sort.values_stable"], |call| sort(call, call.int(2)?, call.bool(3)?, None)),
    (&["aten::topk.values"], |call| sort(call, call.int(2)?, call.bool(3)?, Some(call.int_as(1)?))),
    (&["aten::_unique2.out"], |call| flattened(call, true, 2)),
    (&["aten::unique_dim.out"], |call| along(call, true, call.int(1)?)),
    (&["aten::unique_consecutive.out"], |call| match call.optional(3, Args::int)? {
        Some(dim) => along(call, false, dim),
        None => flattened(call, false, 1),
    }),
];

/// Each line along `dim` sorted, whole or up to its `first` elements.
fn sort(call: &Call<'_>, dim: i64, descending: bool, first: Option<usize>) -> Outputs {
    let input = call.tensor(0)?;
    let (dim, last) = (resolve_dim(dim, input.rank())?, input.rank().saturating_sub(1));
    let kept = first.unwrap_or(input.layout.shape().size(dim)?);
    let swapped = |tensor: &Tensor| tensor.layout.transpose(dim, last).map(|it| tensor.view(it));
    let [values, indices] = call.gpu.sort(&swapped(&input)?, descending, kept)?;
    Ok(vec![swapped(&values)?.into(), call.indices(1, swapped(&indices)?)?])
}

/// `return_inverse` is at `flags`, and `return_counts` follows it.
fn flattened(call: &Call<'_>, sorted: bool, flags: usize) -> Outputs {
    let input = call.gpu.contiguous(&call.tensor(0)?)?;
    let grouping = Grouping { sorted, inverse: call.bool(flags)?, counts: call.bool(flags + 1)? };
    let unique = call.gpu.unique(&input.reshaped(&[input.numel(), 1])?, grouping)?;
    let values = unique.rows.reshaped(&[unique.rows.numel()])?;
    let inverse = unique.inverse.map(|inverse| inverse.reshaped(input.shape())).transpose()?;
    outputs(call, values, [inverse, unique.counts])
}

/// Along a dimension, PyTorch fills all three outputs whatever is asked for.
fn along(call: &Call<'_>, sorted: bool, dim: i64) -> Outputs {
    let input = call.tensor(0)?;
    let dim = resolve_dim(dim, input.rank())?;
    let (len, _) = input.layout.axis(dim)?;
    let mut order = DimOrder::contiguous(input.rank())?.to_vec();
    order[..=dim].rotate_right(1);
    let order = DimOrder::new(&order)?;
    let slices = call.gpu.contiguous(&input.view(input.layout.permute(order)?))?;
    let grouping = Grouping { sorted, inverse: true, counts: true };
    let unique = call.gpu.unique(&slices.reshaped(&[len, input.numel() / len])?, grouping)?;
    let shape = input.layout.shape().with_size(dim, unique.rows.shape()[0])?;
    let values = unique.rows.view(Layout::with_dim_order(&shape, order)?);
    outputs(call, values, [unique.inverse, unique.counts])
}

fn outputs(call: &Call<'_>, values: Tensor, others: [Option<Tensor>; 2]) -> Outputs {
    let others = (1..).zip(others).map(|(index, other)| match other {
        Some(other) => call.indices(index, other),
        None => call.unwanted(index),
    });
    [Ok(values.into())].into_iter().chain(others).collect()
}
