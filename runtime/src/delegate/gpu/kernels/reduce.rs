//! Reductions over any set of dimensions, as a tree with a dispatch for each level. One level is
//! enough for rows of 16,384 neighbouring elements, and two for the sum of any dense tensor.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::{DType, Layout, MAX_RANK};

use super::COMPUTED;
use super::team::Teams;
use super::walk::{Axis, Walk};
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::function::Numbers;
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::{GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The most elements that one lane folds.
const FAN_IN: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    axes: [Axis; MAX_RANK],
    teams: Teams,
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    part: u32,
    parts: u32,
    offset: u32,
    dtype: u32,
    result_dtype: u32,
    reads_companions: u32,
    divisor: f32,
}

/// What is computed of each row.
#[derive(Clone, Copy)]
pub struct Folding {
    fold: Fold,
    /// The dtype of the results, in which the elements are also taken.
    dtype: DType,
    /// What a float sum, or the sum of squared deviations, is divided by.
    divisor: f32,
}

impl Folding {
    /// Elements must have `dtype`, or else be cast to it [as they are read](widens).
    pub fn new(fold: Fold, dtype: DType) -> Self {
        Self { fold, dtype: accumulator(dtype), divisor: 1.0 }
    }

    pub fn divided_by(self, divisor: f32) -> Self {
        Self { divisor, ..self }
    }
}

/// A reduction's results, row-major, with size 1 in each reduced dimension.
pub struct Reduced {
    pub values: Tensor,
    /// What the [`Fold`] gives with each value: a `U32` row-major position among the elements
    /// reduced, or else a `float32`.
    pub companions: Option<Tensor>,
}

/// The dtype in which elements of `dtype` are summed.
pub fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { DType::F32 } else { dtype }
}

/// Whether a shader that computes in `to` casts elements of `from` by reading them.
pub fn widens(from: DType, to: DType) -> bool {
    from == to || to == DType::F32 || to == DType::I64 && !from.is_float()
}

/// The variant that reads `from` and computes in `to`, which is an [`accumulator`].
pub(super) fn numbers(from: DType, to: DType) -> Result<Numbers> {
    let is_accumulator = COMPUTED.contains(to) && accumulator(to) == to;
    DECLINED.unless(is_accumulator && COMPUTED.contains(from) && widens(from, to))?;
    Ok(match (from, to) {
        (DType::F32, _) => Numbers::F32,
        (_, DType::F32) => Numbers::Floats,
        (_, DType::U32) => Numbers::U32,
        _ => Numbers::Integers,
    })
}

/// Axes, each with a size and a stride.
type Axes = Vec<(usize, isize)>;

fn count(axes: &Axes) -> usize {
    axes.iter().map(|&(size, _)| size).product()
}

/// The least distance in memory between two elements that `axes` reach.
fn step(axes: &Axes) -> usize {
    let strides = axes.iter().filter(|axis| axis.0 > 1).map(|axis| axis.1.unsigned_abs());
    strides.min().unwrap_or(usize::MAX)
}

impl Stream {
    /// Folds `dims` of `input`, which is not empty.
    pub fn reduce(&self, folding: Folding, input: &Tensor, dims: Dims) -> Result<Reduced> {
        let [mut kept, mut folded] = [false, true].map(|is_folded| {
            let axes = input.layout.axes().enumerate();
            Axes::from_iter(axes.filter(|it| dims.contains(it.0) == is_folded).map(|it| it.1))
        });
        if !folding.fold.selects() {
            // The order of the terms is free, so it is that of memory.
            folded.sort_by_key(|&(_, stride)| -stride.abs());
        }
        let (rows, rows_adjacent) = (count(&kept), step(&kept) < step(&folded));
        let mut level = Reduced { values: input.clone(), companions: None };
        loop {
            level = self.fold_level(folding, &level, [&kept, &folded], rows_adjacent)?;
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
        let layout = Layout::contiguous(&shape)?;
        let companions = level.companions.map(|companions| companions.view(layout.clone()));
        Ok(Reduced { values: level.values.view(layout), companions })
    }

    /// One level of the tree, over the kept and the folded axes of `input`.
    fn fold_level(
        &self,
        Folding { fold, dtype, divisor }: Folding,
        input: &Reduced,
        axes: [&Axes; 2],
        rows_adjacent: bool,
    ) -> Result<Reduced> {
        let [rows, len] = axes.map(count);
        let teams = Teams::new(rows, len, rows_adjacent);
        let part = teams.members() * FAN_IN;
        let parts = len.div_ceil(part);
        let [kept, folded] = axes.map(|axes| axes.iter().map(|&(size, by)| (size, [by, 0, 0, 0])));
        let mut walk = Walk::default();
        walk.extend(kept)?;
        let kept_rank = walk.rank;
        walk.extend(folded)?;
        let parameters = Parameters {
            axes: walk.axes,
            teams,
            kept_rank,
            rank: walk.rank,
            rows: rows as u32,
            len: len as u32,
            part: part as u32,
            parts: parts as u32,
            offset: input.values.offset(),
            dtype: input.values.dtype.code().into(),
            result_dtype: dtype.code().into(),
            reads_companions: input.companions.is_some().into(),
            divisor,
        };
        let shader = Shader::Reduce(fold, numbers(input.values.dtype, dtype)?);
        let values = self.tensor(dtype, &[rows * parts])?;
        let planes = if parts == 1 { fold.companions().min(1) } else { fold.companions() };
        let companion = if fold.selects() { DType::U32 } else { DType::F32 };
        let companions =
            (planes > 0).then(|| self.tensor(companion, &[planes, rows * parts])).transpose()?;
        let reads = [Some(&input.values), input.companions.as_ref()];
        let writes = Vec::from_iter([&values].into_iter().chain(&companions).map(|it| &it.buffer));
        let threads = parts * teams.groups(rows) * GROUP;
        self.dispatch(shader, &parameters, &reads.map(|it| self.buffer_of(it)), &writes, threads)?;
        Ok(Reduced { values, companions })
    }
}
