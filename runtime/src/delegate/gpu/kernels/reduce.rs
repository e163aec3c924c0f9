//! Reductions over any set of dimensions, as a tree with a dispatch for each level. One level is
//! enough for rows of 16,384 neighbouring elements, and two for the sum of any dense tensor.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::{DType, Layout};

use super::map::COMPUTED;
use super::split::Split;
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::function::Numbers;
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::{DECLINED, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    split: Split,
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

    /// The parts of rows that lie along `dims` of `input`.
    fn split(self, input: &Tensor, dims: Dims) -> Result<Split> {
        let [kept, mut folded] = [false, true].map(|is_folded| {
            let axes =
                input.layout.axes().enumerate().filter(|it| dims.contains(it.0) == is_folded);
            Vec::from_iter(axes.map(|(_, (size, stride))| (size, [stride, 0, 0, 0])))
        });
        if !self.fold.selects() {
            // The order of the terms is free, so it is that of memory.
            folded.sort_by_key(|&(_, [stride, ..])| -stride.abs());
        }
        Split::new(input, &kept, &folded)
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
pub(super) fn accumulator(dtype: DType) -> DType {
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

impl Stream {
    /// Folds `dims` of `input`, which is not empty.
    pub fn reduce(&self, folding: Folding, input: &Tensor, dims: Dims) -> Result<Reduced> {
        let mut level = self.fold_parts(folding, input, None, folding.split(input, dims)?)?;
        while level.values.shape()[1] > 1 {
            let split = folding.split(&level.values, Dims::new([1], 2)?)?;
            level = self.fold_parts(folding, &level.values, level.companions.as_ref(), split)?;
        }
        let sizes = input.shape().iter().enumerate();
        let shape: Vec<_> =
            sizes.map(|(dim, &size)| if dims.contains(dim) { 1 } else { size }).collect();
        let layout = Layout::contiguous(&shape)?;
        let companions = level.companions.map(|companions| companions.view(layout.clone()));
        Ok(Reduced { values: level.values.view(layout), companions })
    }

    /// One level of the tree. Its values are a matrix, with a column for each part of a row.
    pub(super) fn fold_parts(
        &self,
        Folding { fold, dtype, divisor }: Folding,
        input: &Tensor,
        input_companions: Option<&Tensor>,
        split: Split,
    ) -> Result<Reduced> {
        let [rows, parts] = split.shape();
        let parameters = Parameters {
            split,
            result_dtype: dtype.code().into(),
            reads_companions: input_companions.is_some().into(),
            divisor,
        };
        let shader = Shader::Reduce(fold, numbers(input.dtype, dtype)?);
        let values = self.tensor_in(dtype, &[rows, parts], &split.dim_order())?;
        let planes = if parts == 1 { fold.companions().min(1) } else { fold.companions() };
        let companion = if fold.selects() { DType::U32 } else { DType::F32 };
        let companions =
            (planes > 0).then(|| self.tensor(companion, &[planes, rows * parts])).transpose()?;
        let reads = [&input.buffer, self.buffer_of(input_companions)];
        let writes = Vec::from_iter([&values].into_iter().chain(&companions).map(|it| &it.buffer));
        self.dispatch(shader, &parameters, &reads, &writes, split.threads())?;
        Ok(Reduced { values, companions })
    }
}
