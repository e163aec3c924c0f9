//! `quantized_conv2d` and `quantized_depthwise_conv2d`, each also with the suffix `_nhwc`.

use rushlight_kernels::quantized::{Convolution, Filter, Window};
use rushlight_kernels::{Error, Isa};

use super::image::{self, CHANNELS_LAST, NHWC, Order};
use crate::error::in_place;
use crate::ops::Kind::{self, Int, Ints, OptTensor, Out, Tensor, Unused};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Result};

/// `input, weight, bias, stride, padding, dilation, input_offset, output_offset, multipliers,
/// shifts, activation_min, activation_max, scratch, out`
pub(super) const DENSE: &[Kind] =
    &[Tensor, Tensor, OptTensor, Ints, Ints, Ints, Int, Int, Tensor, Tensor, Int, Int, Unused, Out];

/// The same, with `depth_multiplier` after `dilation`.
pub(super) const DEPTHWISE: &[Kind] = &[
    Tensor, Tensor, OptTensor, Ints, Ints, Ints, Int, Int, Int, Tensor, Tensor, Int, Int, Unused,
    Out,
];

/// The convolution that weights of these sizes make of so many input channels.
#[inline(always)]
fn shape_of(
    window: Window,
    input_channels: usize,
    [first, _, _, last]: [usize; 4],
    depthwise: bool,
) -> Result<Convolution> {
    let (output_channels, group_inputs) = if depthwise { (last, first) } else { (first, last) };
    let groups = input_channels.checked_div(group_inputs).unwrap_or(0);
    Error::ShapeMismatch.unless(groups != 0 && groups * group_inputs == input_channels)?;
    Ok(Convolution { window, input_channels, output_channels, groups })
}

pub(super) type Kernel =
    fn(&Convolution, &Filter, &[i8], &mut [i8], &mut [u8]) -> rushlight_kernels::Result<()>;

/// Which of the four operators a call is.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub order: Order,
    depthwise: bool,
}

impl Form {
    pub const fn of(nhwc: bool, depthwise: bool) -> Self {
        Self { order: if nhwc { NHWC } else { CHANNELS_LAST }, depthwise }
    }

    /// The batch and the shape of one image's convolution.
    #[inline(never)]
    pub fn shape(self, args: &Args<'_>) -> Result<(usize, Convolution)> {
        let [batch, height, width, input_channels] = image::sizes_at(args, 0, self.order)?;
        let sizes @ [_, rows, columns, _] = image::sizes_at(args, 1, NHWC)?;
        let window = image::window(args, 3, [height, width], [rows, columns])?;
        Ok((batch, shape_of(window, input_channels, sizes, self.depthwise)?))
    }

    #[inline(never)]
    pub fn scratch(self, args: &Args<'_>, isa: Isa) -> Result<usize> {
        let shape = self.shape(args);
        let ((_, shape), isa) = (in_place(&shape)?, planned_isa(isa)?);
        Ok(if self.depthwise {
            shape.depthwise_scratch_bytes(isa)
        } else {
            shape.scratch_bytes(isa)
        })
    }

    #[inline(always)]
    pub fn filter<'a>(self, args: &Args<'a>, shape: &Convolution) -> Result<Filter<'a>> {
        if self.depthwise {
            let mut multiplier = [0];
            args.words(6, &mut multiplier)?;
            let outputs = image::size(multiplier[0]).saturating_mul(shape.groups);
            Error::ShapeMismatch.unless(outputs == shape.output_channels)?;
        }
        image::filter(args, args.data(1)?, 6 + usize::from(self.depthwise))
    }

    #[inline(never)]
    pub fn run(self, call: &mut Call<'_>, kernel: Kernel) -> Result<()> {
        let shape = self.shape(call);
        let (batch, shape) = in_place(&shape)?;
        let filter = self.filter(call, shape)?;
        let (height, width) = (shape.window.rows.output, shape.window.columns.output);
        let output =
            image::output(call, self.order, [*batch, height, width, shape.output_channels])?;
        Ok(kernel(shape, &filter, call.data(0)?, output, call.scratch())?)
    }
}
