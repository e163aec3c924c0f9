//! Running sums. Rows that one team can take are read once. The parts of longer rows are summed first,
//! and those sums scanned, so that no workgroup waits for another.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::DType;

use super::reduce::{Folding, accumulator, numbers};
use super::split::Split;
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    split: Split,
    result_dtype: u32,
    total_dtype: u32,
}

impl Stream {
    /// The inclusive running sums along `dim` of `input`, in its dim order. It is not empty, and its
    /// elements have `dtype` or are cast to that [as they are read](super::widens).
    pub fn scan(&self, input: &Tensor, dim: usize, dtype: DType) -> Result<Tensor> {
        let (order, total_dtype) = (input.dim_order(), accumulator(dtype));
        let shader = Shader::Scan(numbers(input.dtype, total_dtype)?);
        let sums = self.tensor_in(dtype, input.shape(), &order)?;
        let (from, to) = (input.layout.strides(), sums.layout.strides());
        let axis = |dim: usize| (input.shape()[dim], [from[dim], to[dim], 0, 0]);
        let kept = order.into_iter().map(usize::from).filter(|&other| other != dim).map(axis);
        let split = Split::new(input, &Vec::from_iter(kept), &[axis(dim)])?;

        let mut totals = None;
        if split.shape()[1] > 1 {
            let of_parts = self.fold_parts(Folding::new(Fold::Sum, dtype), input, None, split)?;
            totals = Some(self.scan(&of_parts.values, 1, total_dtype)?);
        }
        let parameters = Parameters {
            split,
            result_dtype: dtype.code().into(),
            total_dtype: total_dtype.code().into(),
        };
        let reads = [&input.buffer, self.buffer_of(totals.as_ref())];
        self.dispatch(shader, &parameters, &reads, &[&sums.buffer], split.threads())?;
        Ok(sums)
    }
}
