//! Means, variances and softmax.

use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::DType::F32;

use super::map::Operand;
use super::reduce::{Folding, Reduced};
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::function::Function;
use crate::delegate::gpu::stream::{DECLINED, Stream};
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

    /// The [`mean`](Self::mean) and the variance of a float tensor, which is read once.
    pub fn moments(&self, input: &Tensor, dims: Dims, correction: f64) -> Result<[Tensor; 2]> {
        let freedom = (terms(input, dims) - correction).max(0.0);
        self.fold_pair(Folding::new(Fold::Moments, F32).divided_by(freedom as f32), input, dims)
    }

    /// It reads `input` twice, and writes nothing of that size but the result.
    pub fn softmax(&self, input: &Tensor, dims: Dims, logarithmic: bool) -> Result<Tensor> {
        let [greatest, sums] =
            &self.fold_pair(Folding::new(Fold::Exponentials, F32), input, dims)?;
        let function = if logarithmic { Function::LogSoftmax } else { Function::Softmax };
        self.map(function, &[input, greatest, sums].map(Operand::from), F32, input.dtype)
    }

    /// The values and the companions of a fold of floats.
    fn fold_pair(&self, folding: Folding, input: &Tensor, dims: Dims) -> Result<[Tensor; 2]> {
        DECLINED.unless(input.dtype.is_float())?;
        let Reduced { values, companions } = self.reduce(folding, input, dims)?;
        Ok([values, companions.ok_or(DECLINED)?])
    }
}
