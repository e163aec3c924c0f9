//! The last step of batch norm and layer norm.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::DType::F32;

use super::reduce::numbers;
use super::stripes::Stripes;
use crate::delegate::gpu::function::Function;
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::{DECLINED, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    stripes: Stripes,
    offsets: [u32; 4],
    has_affine: [u32; 2],
    dtype: u32,
}

/// What normalizes a tensor. Each is broadcast to it.
pub struct Norm {
    /// The mean and the variance, of one shape and in `float32`.
    pub moments: [Tensor; 2],
    pub epsilon: f64,
    /// Any weight and bias, of one shape and in the tensor's dtype.
    pub affine: [Option<Tensor>; 2],
}

impl Stream {
    /// `(input - mean) * scale * weight + bias`, and that scale: `1 / sqrt(variance + epsilon)`.
    pub fn normalize(&self, input: &Tensor, norm: &Norm) -> Result<[Tensor; 2]> {
        DECLINED.unless(input.dtype.is_float())?;
        // Row-major tensors of one shape have the same strides, so the shader finds both at once.
        let [mean, variance] = norm.moments.each_ref().map(|it| self.contiguous(it));
        let [weight, bias] =
            norm.affine.each_ref().map(|it| it.as_ref().map(|it| self.contiguous(it)).transpose());
        let (mean, weight, bias) = (mean?, weight?, bias?);
        let operands = [(&variance?).into(), norm.epsilon.into()];
        let scale = self.map_f32(Function::InverseDeviation, &operands)?;

        let out = self.tensor_in(input.dtype, input.shape(), &input.dim_order())?;
        let reads @ [_, _, weight, bias] =
            [Some(input), Some(&mean), weight.as_ref(), bias.as_ref()];
        let stripes = Stripes::new([Some(input), Some(&mean), weight.or(bias)], &out)?;
        let parameters = Parameters {
            stripes,
            offsets: reads.map(|it| it.map_or(0, Tensor::offset)),
            has_affine: [weight, bias].map(|it| it.is_some().into()),
            dtype: input.dtype.code().into(),
        };
        let (shader, reads) =
            (Shader::Normalize(numbers(input.dtype, F32)?), reads.map(|it| self.buffer_of(it)));
        let writes = [&out.buffer, &scale.buffer];
        self.dispatch(shader, &parameters, &reads, &writes, stripes.threads())?;
        Ok([out, scale])
    }
}
