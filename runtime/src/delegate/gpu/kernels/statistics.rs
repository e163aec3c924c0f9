//! What is made of several reductions of the same floats: means, variances and softmax.

use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::DType::F32;

use super::{Folding, Operand};
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::function::Function;
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The number of elements in each result over `dims`.
fn terms(input: &Tensor, dims: Dims) -> f64 {
    let sizes = input.shape().iter().enumerate().filter(|&(dim, _)| dims.contains(dim));
    sizes.map(|(_, &size)| size as f64).product()
}

impl Stream {
    /// The mean in `float32`, with the dimensions kept.
    pub fn mean(&self, input: &Tensor, dims: Dims) -> Result<Tensor> {
        let average = Folding::new(Fold::Sum, F32).divided_by(terms(input, dims) as f32);
        Ok(self.reduce(average, input, dims)?.values)
    }

    /// The [`mean`](Self::mean) and the variance of a float tensor.
    pub fn moments(&self, input: &Tensor, dims: Dims, correction: f64) -> Result<[Tensor; 2]> {
        DECLINED.unless(input.dtype.is_float())?;
        let (mean, divisor) = (self.mean(input, dims)?, (terms(input, dims) - correction).max(0.0));
        let squares = Folding::new(Fold::Squares, F32).about(&mean).divided_by(divisor as f32);
        let variance = self.reduce(squares, input, dims)?.values;
        Ok([mean, variance])
    }

    /// It reads `input` three times, and writes nothing of that size but the result.
    pub fn softmax(&self, input: &Tensor, dims: Dims, logarithmic: bool) -> Result<Tensor> {
        DECLINED.unless(input.dtype.is_float())?;
        let greatest = &self.reduce(Folding::new(Fold::Max, F32), input, dims)?.values;
        let exponentials = Folding::new(Fold::Exponentials, F32).about(greatest);
        let sums = &self.reduce(exponentials, input, dims)?.values;
        let function = if logarithmic { Function::LogSoftmax } else { Function::Softmax };
        self.map(function, &[input, greatest, sums].map(Operand::from), F32, input.dtype)
    }
}
