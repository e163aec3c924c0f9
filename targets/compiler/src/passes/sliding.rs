//! The geometry of convolutions and poolings, whichever operator spells it.

use std::ops::Range;

use rushlight_kernels::quantized::Axis;

use crate::graph::Graph;
use crate::ir::{Call, Value};

/// The convolution that pads each side on its own.
const CONVOLUTION: &str = "rushlight::convolution.v1";
/// The position of the padding among every convolution's arguments.
const PADDING: usize = 4;

/// A window's travel along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// From the first tap to the last, both included.
    pub span: usize,
    pub stride: usize,
    /// Before and after the input.
    pub padding: [usize; 2],
}

impl Window {
    /// Which of `size` inputs the `outputs` read, and the padding that they read around those.
    pub fn band(&self, outputs: &Range<usize>, size: usize) -> (Range<usize>, [usize; 2]) {
        let (first, end) =
            (outputs.start * self.stride, (outputs.end - 1) * self.stride + self.span);
        let before = self.padding[0];
        let inputs = first.saturating_sub(before)..end.saturating_sub(before).min(size);
        (inputs, [before.saturating_sub(first), end.saturating_sub(before + size)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Its padding stands for zero.
    FloatConvolution,
    /// Its padding stands for the input's zero point.
    Int8Convolution { zero_point: i64 },
    /// It cannot be given another padding.
    Pooling,
}

/// A call that slides a window over its first argument, whose shapes are static and consistent.
#[derive(Clone, Debug)]
pub struct Sliding {
    pub family: Family,
    /// The dimension of the first window; the others follow.
    pub first_dim: usize,
    pub windows: Vec<Window>,
}

impl Sliding {
    pub fn of(graph: &Graph, call: &Call) -> Option<Self> {
        let argument = |index: usize| call.arguments.get(index).copied();
        let ints = |index| graph.ints(argument(index)?);
        let weight_dims = |first: usize, end: usize| {
            let sizes = graph.tensor(argument(1)?)?.sizes.get(first..end)?;
            Some(sizes.iter().map(|&size| i64::from(size)).collect::<Vec<_>>())
        };
        let int8 = |offset| {
            let zero_point = graph.int(argument(offset)?)?.checked_neg()?;
            Some(Family::Int8Convolution { zero_point })
        };
        let input = graph.tensor(argument(0)?)?.layout()?;
        let rank = input.rank();

        // The positions of the stride, the padding and the dilation follow the kernel.
        let (convolution, pooling) = ((3, PADDING, Some(5)), (2, 3, None));
        let (family, kernel, (stride, padding, dilation)) =
            match &*call.operator.replace("_nhwc", "") {
                "aten::convolution.out" if graph.literal(argument(6)?)? == &Value::Bool(false) => {
                    (Family::FloatConvolution, weight_dims(2, rank)?, convolution)
                }
                CONVOLUTION => (Family::FloatConvolution, weight_dims(2, rank)?, convolution),
                "cortex_m::quantized_conv2d.out" => (int8(6)?, weight_dims(1, 3)?, convolution),
                "cortex_m::quantized_depthwise_conv2d.out" => {
                    (int8(7)?, weight_dims(1, 3)?, convolution)
                }
                "aten::avg_pool2d.out" | "cortex_m::quantized_avg_pool2d.out" => {
                    (Family::Pooling, ints(1)?, pooling)
                }
                "aten::max_pool2d_with_indices.out" | "cortex_m::quantized_max_pool2d.out" => {
                    (Family::Pooling, ints(1)?, (2, 3, Some(4)))
                }
                _ => return None,
            };
        let output = graph.tensor(*graph.results(call).first()?)?.layout()?;
        let count = if family == Family::FloatConvolution { kernel.len() } else { 2 };
        (rank == count + 2 && output.rank() == rank).then_some(())?;
        let first_dim = if call.operator.contains("_nhwc") { 1 } else { 2 };

        let stride = Some(ints(stride)?).filter(|it| !it.is_empty() || family != Family::Pooling);
        let stride = stride.unwrap_or_else(|| kernel.clone());
        let (padding, dilation) = (ints(padding)?, dilation.map_or(Some(vec![1]), ints)?);
        let two_sided = padding.len() == 2 * count;
        (!two_sided || !call.operator.starts_with("aten::")).then_some(())?;
        let (before, after) =
            if two_sided { padding.split_at(count) } else { (&*padding, &*padding) };

        let windows = (0..count).map(|axis| {
            // One value stands for all dimensions.
            let pick = |list: &[i64]| match list {
                [value] => usize::try_from(*value).ok(),
                _ => usize::try_from(*list.get(axis).filter(|_| list.len() == count)?).ok(),
            };
            let (stride, padding) = (pick(&stride)?, [pick(before)?, pick(after)?]);
            let size = input.shape()[first_dim + axis];
            let travel = Axis::new(size, pick(&kernel)?, stride, pick(&dilation)?, padding).ok()?;
            let window = Window { span: travel.span(), stride, padding };
            (travel.output == output.shape()[first_dim + axis]).then_some(window)
        });
        Some(Self { family, first_dim, windows: windows.collect::<Option<_>>()? })
    }

    /// Gives a convolution this geometry's padding.
    pub fn write_padding(&self, graph: &mut Graph, call: &mut Call) {
        let side = |side: usize| self.windows.iter().map(move |window| window.padding[side] as i64);
        let mut padding: Vec<i64> = side(0).collect();
        if call.operator == CONVOLUTION || side(0).ne(side(1)) {
            padding.extend(side(1));
            if call.operator.starts_with("aten::") {
                CONVOLUTION.clone_into(&mut call.operator);
                // It has no `transposed` and no `output_padding`.
                call.arguments.drain(6..8);
            }
        }
        call.arguments[PADDING] = graph.add_ints(&padding);
    }
}
