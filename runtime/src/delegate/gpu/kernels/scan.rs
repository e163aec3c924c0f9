//! Running sums: reduce, then scan, so that no workgroup waits for another.

use bytemuck::{Pod, Zeroable};

use super::reduce::numbers;
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// Elements that one thread sums: for words, a cache line of 128 bytes.
const CHUNK: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    threads: u32,
    len: u32,
    inner: u32,
    chunk: u32,
    chunks: u32,
    offset: u32,
    dtype: u32,
}

impl Stream {
    /// The inclusive running sums along `dim` of `input`, which is not empty, in row-major order.
    pub fn scan(&self, input: &Tensor, dim: usize) -> Result<Tensor> {
        let (input, numbers) = (self.contiguous(input)?, numbers(input.dtype, input.dtype)?);
        let len = input.layout.shape().size(dim)?;
        let totals = input.layout.shape().with_size(dim, len.div_ceil(CHUNK))?;
        let threads = totals.numel();
        let parameters = Parameters {
            threads: threads as u32,
            len: len as u32,
            inner: input.shape()[dim + 1..].iter().product::<usize>() as u32,
            chunk: CHUNK as u32,
            chunks: len.div_ceil(CHUNK) as u32,
            offset: input.offset(),
            dtype: input.dtype.code().into(),
        };
        let mut before = self.placeholder().clone();
        if len > CHUNK {
            let totals = self.tensor(input.dtype, &totals)?;
            let shader = Shader::ScanTotals(numbers);
            self.dispatch(shader, &parameters, &[&input.buffer], &[&totals.buffer], threads)?;
            before = self.scan(&totals, dim)?.buffer;
        }
        let (sums, reads) = (self.tensor(input.dtype, input.shape())?, [&input.buffer, &before]);
        self.dispatch(Shader::ScanSums(numbers), &parameters, &reads, &[&sums.buffer], threads)?;
        Ok(sums)
    }
}
