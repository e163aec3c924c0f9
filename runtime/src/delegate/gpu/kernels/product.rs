//! Matrix products and convolutions in `float32`, which share one tiled loop.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::nn::{Convolution, matmul_shape};
use rushlight_kernels::tensor::{DType, Layout};

use super::MAX_STEPS;
use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::shader::{Plain, Shader};
use crate::delegate::gpu::stream::{GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The side of a tile, as in `product.wgsl`.
const TILE: usize = 32;
/// With fewer rows or columns than this, over three quarters of a tile's threads would idle.
const THINNEST_TILED: usize = TILE / 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatmulParameters {
    extent: [u32; 4],
    left: [u32; 4],
    right: [u32; 4],
    bias: [u32; 4],
    has_bias: u32,
    alpha: f32,
    beta: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Image {
    sizes: [u32; 4],
    strides: [u32; 4],
    outer: u32,
    offset: u32,
    padding: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ConvolutionParameters {
    extent: [u32; 4],
    input: Image,
    weight: Image,
    output: Image,
    stride: [u32; 4],
    padding: [u32; 4],
    dilation: [u32; 4],
    group_stride: u32,
    transposed: u32,
    has_bias: u32,
    bias_offset: u32,
    bias_stride: u32,
}

impl Image {
    /// From a layout of three to five dimensions, whose second has the channels.
    fn new(layout: &Layout) -> Result<Self> {
        let spatial = std::iter::repeat_n((1, 0), 5 - layout.rank()).chain(layout.axes().skip(2));
        let axes: Vec<_> = spatial.chain([layout.axis(1)?]).collect();
        Ok(Self {
            sizes: std::array::from_fn(|axis| axes[axis].0 as u32),
            strides: std::array::from_fn(|axis| axes[axis].1 as u32),
            outer: layout.axis(0)?.1 as u32,
            offset: layout.offset() as u32,
            padding: [0; 2],
        })
    }
}

/// What a product is added to: the result is `beta * tensor + alpha * product`.
pub struct Bias {
    pub tensor: Option<Tensor>,
    pub alpha: f32,
    pub beta: f32,
}

impl Stream {
    /// The product of two matrices, or of two batches of them.
    pub fn matmul(&self, left: &Tensor, right: &Tensor, bias: &Bias) -> Result<Tensor> {
        let out = self.tensor(DType::F32, &matmul_shape(left.shape(), right.shape())?)?;
        let batched = |layout: &Layout| match layout.rank() {
            2 => layout.unsqueeze(0),
            _ => Ok(layout.clone()),
        };
        let strides = |layout: &Layout| -> Result<[u32; 4]> {
            let &[batch, row, column] = batched(layout)?.strides() else { return Err(DECLINED) };
            Ok([batch as u32, row as u32, column as u32, layout.offset() as u32])
        };
        let [batches, rows, columns] = batched(&out.layout)?.shape().sizes()?;
        let extent = [batches, rows, columns, left.shape()[left.rank() - 1]];
        let parameters = MatmulParameters {
            extent: extent.map(|size| size as u32),
            left: strides(&left.layout)?,
            right: strides(&right.layout)?,
            bias: match &bias.tensor {
                Some(bias) => strides(&bias.layout.broadcast_to(out.shape())?)?,
                None => [0; 4],
            },
            has_bias: bias.tensor.is_some().into(),
            alpha: bias.alpha,
            beta: bias.beta,
        };
        let (shaders, operands) = ([Plain::DirectMatmul, Plain::TiledMatmul], [left, right]);
        self.product(shaders, &parameters, extent, operands, bias.tensor.as_ref(), out)
    }

    /// A convolution over one to three dimensions, whose result is in the dim order `order`.
    pub fn convolve(
        &self,
        convolution: &Convolution,
        [input, weight]: [&Tensor; 2],
        bias: Option<&Tensor>,
        order: &[u8],
    ) -> Result<Tensor> {
        let shape = convolution.output_shape(input.shape(), weight.shape())?;
        DECLINED.unless(bias.is_none_or(|bias| *bias.shape() == shape[1..2]))?;
        let out = self.tensor_in(DType::F32, &shape, order)?;
        let (groups, (first, stride)) = (convolution.groups, weight.layout.axis(0)?);
        let mut filters = weight.layout.narrow(0, 0, first / groups, 1)?;
        if convolution.transposed {
            filters = filters.transpose(0, 1)?;
        }
        let rows = shape[1] / groups;
        let extent = [groups, rows, shape.numel() / shape[1], filters.numel() / rows];

        let [input_image, weight_image, output] =
            [Image::new(&input.layout)?, Image::new(&filters)?, Image::new(&out.layout)?];
        // The shader tells a position before the image by its wrapping, so no sum may get that far.
        for (axis, slide) in convolution.slides.iter().enumerate() {
            let reach = u64::from(output.sizes[axis]) * u64::from(slide.stride)
                + u64::from(weight_image.sizes[axis]) * u64::from(slide.dilation)
                + u64::from(slide.padding[0]);
            DECLINED.unless(reach <= i32::MAX as u64)?;
        }
        let [a, b, c] = convolution.slides;
        let parameters = ConvolutionParameters {
            extent: extent.map(|size| size as u32),
            input: input_image,
            weight: weight_image,
            output,
            stride: [a.stride, b.stride, c.stride, 0],
            padding: [a.padding[0], b.padding[0], c.padding[0], 0],
            dilation: [a.dilation, b.dilation, c.dilation, 0],
            group_stride: (stride * (first / groups) as isize) as u32,
            transposed: convolution.transposed.into(),
            has_bias: bias.is_some().into(),
            bias_offset: bias.map_or(0, Tensor::offset),
            bias_stride: bias.map_or(0, |bias| bias.layout.strides()[0] as u32),
        };
        let shaders = [Plain::DirectConvolution, Plain::TiledConvolution];
        self.product(shaders, &parameters, extent, [weight, input], bias, out)
    }

    fn product<P: Pod>(
        &self,
        [direct, tiled]: [Plain; 2],
        parameters: &P,
        [batches, rows, columns, depth]: [usize; 4],
        operands: [&Tensor; 2],
        bias: Option<&Tensor>,
        out: Tensor,
    ) -> Result<Tensor> {
        let operands = || operands.into_iter().chain(bias);
        DECLINED.unless(depth <= MAX_STEPS && operands().all(|it| it.dtype == DType::F32))?;
        let (shader, threads) = match rows.min(columns) < THINNEST_TILED {
            true => (direct, out.numel()),
            false => (tiled, batches * rows.div_ceil(TILE) * columns.div_ceil(TILE) * GROUP),
        };
        let reads: Vec<_> = operands().map(|operand| &operand.buffer).collect();
        self.dispatch(Shader::Plain(shader), parameters, &reads, &[&out.buffer], threads)?;
        Ok(out)
    }
}
