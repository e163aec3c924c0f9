//! Pooling over the last two dimensions, in `float32`.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::nn::{Divisor, Pool, Slide};
use rushlight_kernels::tensor::{DType, MAX_RANK, Shape};

use super::walk::{Axis, Walk, merged_in_memory_order};
use crate::delegate::gpu::shader::{Plain, Shader};
use crate::delegate::gpu::stream::{DECLINED, MAX_STEPS, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    axes: [Axis; MAX_RANK],
    sizes: [u32; 2],
    strides: [u32; 2],
    kernel: [u32; 2],
    stride: [u32; 2],
    padding: [u32; 2],
    dilation: [u32; 2],
    output_sizes: [u32; 2],
    rank: u32,
    count: u32,
    offset: u32,
    counts_padding: u32,
    divisor: f32,
}

#[derive(Clone, Copy)]
pub enum Pooling {
    Average(Pool, Divisor),
    /// Averages of windows that cover the image, this many down and across.
    Adaptive([usize; 2]),
    Max(Pool),
}

impl Pooling {
    /// The shader and the result's shape. The windows' geometry goes into `parameters`.
    fn plan(self, input: &Shape, parameters: &mut Parameters) -> Result<(Plain, Shape)> {
        let rows = input.rank() - 2;
        let (shader, pool) = match self {
            Self::Adaptive(counts) => {
                for axis in 0..2 {
                    let (size, count) = (input[rows + axis], counts[axis]);
                    DECLINED.unless((1..i32::MAX as usize / (size + 1)).contains(&count))?;
                    parameters.kernel[axis] = size.min(size / count + 2) as u32;
                }
                let shape = input.with_size(rows, counts[0])?.with_size(rows + 1, counts[1])?;
                return Ok((Plain::AdaptivePool, shape));
            }
            Self::Average(pool, divisor) => {
                match divisor {
                    Divisor::Fixed(0) => return Err(DECLINED),
                    Divisor::Fixed(divisor) => parameters.divisor = divisor as f32,
                    Divisor::Padded => parameters.counts_padding = 1,
                    Divisor::Image => {}
                }
                (Plain::AveragePool, pool)
            }
            Self::Max(pool) => (Plain::MaxPool, pool),
        };
        // With a kernel of at most `MAX_STEPS`, every position then fits an `i32`.
        let small = |slide: &Slide| slide.stride.max(slide.dilation) as usize <= MAX_STEPS;
        DECLINED.unless(pool.slides.iter().all(small))?;
        parameters.kernel = pool.kernel;
        parameters.stride = pool.slides.map(|slide| slide.stride);
        parameters.padding = pool.slides.map(|slide| slide.padding[0]);
        parameters.dilation = pool.slides.map(|slide| slide.dilation);
        Ok((shader, pool.output_shape(input)?))
    }
}

impl Stream {
    /// The pooled values in the dim order `order`, and for maxima their `U32` positions.
    pub fn pool(&self, pooling: Pooling, input: &Tensor, order: &[u8]) -> Result<Vec<Tensor>> {
        DECLINED.unless(input.dtype == DType::F32 && matches!(input.rank(), 3 | 4))?;
        let (mut parameters, rows) = (Parameters::default(), input.rank() - 2);
        let (shader, shape) = pooling.plan(input.layout.shape(), &mut parameters)?;
        let [height, width] = parameters.kernel.map(u64::from);
        DECLINED.unless(height * (width + 2) <= MAX_STEPS as u64)?;

        let mut results = vec![self.tensor_in(DType::F32, &shape, order)?];
        if shader == Plain::MaxPool {
            results.push(self.tensor_in(DType::U32, &shape, order)?);
        }
        let strides = input.layout.strides();
        let axes = results[0].layout.axes().enumerate().map(|(dim, (size, stride))| {
            let plane = if dim < rows { strides[dim] } else { 0 };
            (size, [(dim == rows).into(), (dim > rows).into(), plane, stride])
        });
        let mut walk = Walk::default();
        walk.extend(merged_in_memory_order(axes))?;
        let parameters = Parameters {
            axes: walk.axes,
            sizes: [rows, rows + 1].map(|dim| input.shape()[dim] as u32),
            strides: [rows, rows + 1].map(|dim| strides[dim] as u32),
            output_sizes: [rows, rows + 1].map(|dim| shape[dim] as u32),
            rank: walk.rank,
            count: shape.numel() as u32,
            offset: input.offset(),
            ..parameters
        };
        let writes: Vec<_> = results.iter().map(|result| &result.buffer).collect();
        self.dispatch(
            Shader::Plain(shader),
            &parameters,
            &[&input.buffer],
            &writes,
            shape.numel(),
        )?;
        Ok(results)
    }
}
