//! Reductions over any set of dimensions, as a tree with a dispatch for each level.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::{DType, MAX_RANK};

use super::COMPUTED;
use super::walk::{Axis, Walk};
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::function::Numbers;
use crate::delegate::gpu::shader::{Fold, Shader};
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// Elements that one thread folds.
const FAN_IN: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    axes: [Axis; MAX_RANK],
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    parts: u32,
    rows_adjacent: u32,
    offset: u32,
    dtype: u32,
    has_positions: u32,
}

/// A reduction's results, row-major, with size 1 in each reduced dimension.
pub struct Reduced {
    pub values: Tensor,
    /// For a fold that selects, the row-major position of each value among those reduced.
    pub positions: Option<Tensor>,
}

/// The dtype in which elements of `dtype` are summed.
pub fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { DType::F32 } else { dtype }
}

/// The variant that reads and writes `dtype`, which is its own [`accumulator`].
pub(super) fn numbers(dtype: DType) -> Result<Numbers> {
    DECLINED.unless(COMPUTED.contains(dtype) && accumulator(dtype) == dtype)?;
    Ok(match dtype {
        DType::F32 => Numbers::F32,
        DType::U32 => Numbers::U32,
        _ => Numbers::Integers,
    })
}

impl Stream {
    /// Folds `dims` of `input`, which is not empty. The values have its [`accumulator`] dtype.
    pub fn reduce(&self, fold: Fold, input: &Tensor, dims: Dims) -> Result<Reduced> {
        let axes = |reduced| {
            let axes = input.layout.axes().enumerate();
            axes.filter(move |&(dim, _)| dims.contains(dim) == reduced).map(|(_, axis)| axis)
        };
        if accumulator(input.dtype) != input.dtype {
            return self.reduce(fold, &self.cast(input, accumulator(input.dtype))?, dims);
        }
        let (mut kept, mut folded): (Vec<_>, Vec<_>) =
            (axes(false).collect(), axes(true).collect());
        let mut level = Reduced { values: input.clone(), positions: None };
        let step = |axes: &[(usize, isize)]| {
            let strides = axes.iter().filter(|axis| axis.0 > 1).map(|axis| axis.1.unsigned_abs());
            strides.min().unwrap_or(usize::MAX)
        };
        let rows_adjacent = step(&kept) < step(&folded);
        let rows = kept.iter().map(|axis| axis.0).product();
        loop {
            level = self.fold_level(fold, &level, [&kept, &folded], rows_adjacent)?;
            let parts = level.values.numel() / rows;
            if parts == 1 {
                break;
            }
            let strides = if rows_adjacent { [1, rows] } else { [parts, 1] };
            (kept, folded) =
                (vec![(rows, strides[0] as isize)], vec![(parts, strides[1] as isize)]);
        }
        let sizes = input.shape().iter().enumerate();
        let shape: Vec<_> =
            sizes.map(|(dim, &size)| if dims.contains(dim) { 1 } else { size }).collect();
        let positions = level.positions.map(|positions| positions.reshaped(&shape)).transpose()?;
        Ok(Reduced { values: level.values.reshaped(&shape)?, positions })
    }

    /// One level of the tree, over the kept and the folded axes of `input`.
    fn fold_level(
        &self,
        fold: Fold,
        input: &Reduced,
        axes: [&[(usize, isize)]; 2],
        rows_adjacent: bool,
    ) -> Result<Reduced> {
        let [rows, len] = axes.map(|axes| axes.iter().map(|axis| axis.0).product::<usize>());
        let (parts, dtype) = (len.div_ceil(FAN_IN), input.values.dtype);
        let [kept, folded] = axes.map(|axes| axes.iter().map(|&(size, by)| (size, [by, 0, 0, 0])));
        let mut walk = Walk::default();
        walk.extend(kept)?;
        let kept_rank = walk.rank;
        walk.extend(folded)?;
        let parameters = Parameters {
            axes: walk.axes,
            kept_rank,
            rank: walk.rank,
            rows: rows as u32,
            len: len as u32,
            parts: parts as u32,
            rows_adjacent: rows_adjacent.into(),
            offset: input.values.offset(),
            dtype: dtype.code().into(),
            has_positions: input.positions.is_some().into(),
        };
        let values = self.tensor(dtype, &[rows * parts])?;
        let positions = fold.selects().then(|| self.words(rows * parts)).transpose()?;
        let out = Reduced { values, positions };
        let [reads, writes] = [input, &out].map(|level| {
            let tensors = [&level.values].into_iter().chain(&level.positions);
            tensors.map(|tensor| &tensor.buffer).collect::<Vec<_>>()
        });
        let shader = Shader::Reduce(fold, numbers(dtype)?);
        self.dispatch(shader, &parameters, &reads, &writes, rows * parts)?;
        Ok(out)
    }
}
