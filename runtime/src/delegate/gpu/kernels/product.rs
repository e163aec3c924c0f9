//! Matrix products and convolutions in `float32`, which share their loops.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::nn::{Convolution, matmul_shape};
use rushlight_kernels::tensor::{DType, Layout};

use super::team::{ENOUGH_THREADS, LINE, SECTOR, Teams};
use crate::delegate::gpu::shader::{Operands, Shader};
use crate::delegate::gpu::stream::{DECLINED, GROUP, MAX_STEPS, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The lanes along each side of a tile, as in `tiled.wgsl`.
const SIDE: usize = 16;
/// With fewer rows or columns than this, over three quarters of the smallest tile would be unused.
const THINNEST_TILED: usize = SIDE / 2;
/// Larger tiles load less for each product, and are taken while they still make so many groups.
const ENOUGH_GROUPS: usize = 128;
/// With no more results than this, tiles make so few groups that each waits for its loads at every step
/// of the depth. If that is [`DEEP`], teams share it instead.
const FEW_RESULTS: usize = 8192;
const DEEP: usize = 256;

/// The start of both kinds of parameters.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Extent {
    /// Batches, rows, columns and depth.
    sizes: [u32; 4],
    /// For each operand, whether it lies along the depth in memory.
    is_along: [u32; 2],
    /// The columns that each team of a thin product takes.
    thin_columns: u32,
    padding: u32,
    teams: Teams,
}

impl Extent {
    fn new(sizes: [usize; 4], is_along: [bool; 2]) -> Self {
        let [batches, rows, columns, depth] = sizes;
        // A thin product's time goes into reading its larger operand.
        let results_adjacent = !is_along[usize::from(columns >= rows)];
        let teams_of = |each: usize| {
            let count = batches * rows * columns.div_ceil(each);
            // Reading fewer side by side leaves room in a group for larger teams.
            let abreast = if count * (GROUP / LINE) < ENOUGH_THREADS { SECTOR } else { LINE };
            (count, Teams::new(count, depth, results_adjacent.then_some(abreast)))
        };
        let (count, wide) = teams_of(Shader::THIN_COLUMNS);
        let (thin_columns, teams) =
            match columns >= LINE && count * wide.members() >= ENOUGH_THREADS {
                true => (Shader::THIN_COLUMNS, wide),
                false => (1, teams_of(1).1),
            };
        Self {
            sizes: sizes.map(|it| it as u32),
            is_along: is_along.map(u32::from),
            thin_columns: thin_columns as u32,
            padding: 0,
            teams,
        }
    }

    /// The shader that suits it, and the number of groups.
    fn plan(&self, operands: Operands) -> (Shader, usize) {
        let [batches, rows, columns, depth] = self.sizes.map(|it| it as usize);
        let is_deep = depth >= DEEP && batches * rows * columns <= FEW_RESULTS;
        if rows.min(columns) < THINNEST_TILED || is_deep {
            let each = self.thin_columns as usize;
            let groups = self.teams.groups(batches * rows * columns.div_ceil(each));
            return (Shader::Thin(operands, each), groups);
        }
        let groups = |[down, across]: [usize; 2]| {
            batches * rows.div_ceil(down * SIDE) * columns.div_ceil(across * SIDE)
        };
        let suits = |&[down, across]: &[usize; 2]| {
            let is_used = |each: usize, size: usize| each == 2 || size > each / 2 * SIDE;
            is_used(down, rows)
                && is_used(across, columns)
                && groups([down, across]) >= ENOUGH_GROUPS
        };
        let tile = Shader::TILES.into_iter().find(suits).unwrap_or([2, 2]);
        (Shader::Tiled(operands, tile), groups(tile))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatmulParameters {
    extent: Extent,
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
    extent: Extent,
    input: Image,
    weight: Image,
    output: Image,
    stride: [u32; 4],
    padding: [u32; 4],
    dilation: [u32; 4],
    group_stride: u32,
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
        let (depth, last) = (left.shape()[left.rank() - 1], left.rank() - 1);
        let is_along = [is_innermost(&left.layout, last), is_innermost(&right.layout, last - 1)];
        let extent = Extent::new([batches, rows, columns, depth], is_along);
        let parameters = MatmulParameters {
            extent,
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
        self.product(
            Operands::Matrices,
            &parameters,
            extent,
            [left, right],
            bias.tensor.as_ref(),
            out,
        )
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
        let sizes = [groups, rows, shape.numel() / shape[1], filters.numel() / rows];
        // The taps of a channel are not neighbours in the image, unless each channel has only one.
        let has_one_tap = filters.shape()[1] == sizes[3];
        let is_along = [!is_innermost(&filters, 0), has_one_tap && is_innermost(&input.layout, 1)];
        let extent = Extent::new(sizes, is_along);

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
            extent,
            input: input_image,
            weight: weight_image,
            output,
            stride: [a.stride, b.stride, c.stride, 0],
            padding: [a.padding[0], b.padding[0], c.padding[0], 0],
            dilation: [a.dilation, b.dilation, c.dilation, 0],
            group_stride: (stride * (first / groups) as isize) as u32,
            has_bias: bias.is_some().into(),
            bias_offset: bias.map_or(0, Tensor::offset),
            bias_stride: bias.map_or(0, |bias| bias.layout.strides()[0] as u32),
        };
        let kind = Operands::Convolution { transposed: convolution.transposed };
        self.product(kind, &parameters, extent, [weight, input], bias, out)
    }

    fn product<P: Pod>(
        &self,
        kind: Operands,
        parameters: &P,
        extent: Extent,
        operands: [&Tensor; 2],
        bias: Option<&Tensor>,
        out: Tensor,
    ) -> Result<Tensor> {
        let (operands, depth) = (|| operands.into_iter().chain(bias), extent.sizes[3] as usize);
        DECLINED.unless(depth <= MAX_STEPS && operands().all(|it| it.dtype == DType::F32))?;
        let (shader, groups) = extent.plan(kind);
        let reads: Vec<_> = operands().map(|operand| &operand.buffer).collect();
        self.dispatch(shader, parameters, &reads, &[&out.buffer], groups * GROUP)?;
        Ok(out)
    }
}

/// Whether neighbours along `dim` are neighbours in memory.
fn is_innermost(layout: &Layout, dim: usize) -> bool {
    layout.axis(dim).is_ok_and(|(size, stride)| size > 1 && stride == 1)
}
