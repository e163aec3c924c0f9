//! `quantized_transpose_conv2d`, also with the suffix `_nhwc`.

use rushlight_kernels::quantized::{self, Filter, TransposedAxis, TransposedConvolution};
use rushlight_kernels::{Error, Isa};

use super::image::{self, NHWC, Order};
use crate::ops::Kind::{self, Int, Ints, OptTensor, Out, Tensor, Unused};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Result};

/// `input, weight, bias, stride, padding, output_padding, dilation, input_offset, output_offset,
/// multipliers, shifts, activation_min, activation_max, scratch, output_scratch, out`
pub(super) const KINDS: &[Kind] = &[
    Tensor, Tensor, OptTensor, Ints, Ints, Ints, Ints, Int, Int, Tensor, Tensor, Int, Int, Unused,
    Unused, Out,
];

/// The batch and the shape of one image's convolution.
pub(super) fn shape(args: &Args<'_>, order: Order) -> Result<(usize, TransposedConvolution)> {
    let [batch, height, width, input_channels] = image::sizes(&args.info(0)?, order)?;
    let [output_channels, rows, columns, inputs] = image::sizes(&args.info(1)?, NHWC)?;
    Error::ShapeMismatch.unless(inputs == input_channels && inputs != 0)?;
    let mut lists = [[0; 2]; 4];
    for (position, list) in (3..).zip(&mut lists) {
        *list = args.int_array(position)?;
    }
    let [stride, padding, extra, dilation] = lists;
    let axis = |at: usize, size, kernel| {
        TransposedAxis::new(size, kernel, stride[at], dilation[at], [padding[at], extra[at]])
    };
    let (rows, columns) = (axis(0, height, rows)?, axis(1, width, columns)?);
    Ok((batch, TransposedConvolution { rows, columns, input_channels, output_channels }))
}

pub(super) fn filter<'a>(args: &Args<'a>) -> Result<Filter<'a>> {
    image::filter(args, args.data(1)?, 7)
}

pub(super) fn scratch(args: &Args<'_>, order: Order, isa: Isa) -> Result<usize> {
    Ok(shape(args, order)?.1.scratch_bytes(planned_isa(isa)?)?)
}

pub(super) fn run(call: &mut Call<'_>, order: Order) -> Result<()> {
    let (batch, shape) = shape(call, order)?;
    let (input, filter) = (call.data(0)?, filter(call)?);
    let sizes = [batch, shape.rows.output(), shape.columns.output(), shape.output_channels];
    let output = image::output(call, order, sizes)?;
    Ok(quantized::transposed_convolve(&shape, &filter, input, output, call.scratch())?)
}
