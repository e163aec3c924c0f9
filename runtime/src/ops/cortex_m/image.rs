//! The arguments that the operators on int8 images share.

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{Axis, Filter, OutputRange, Window, zero_point_of};

use crate::TensorInfo;
use crate::error::in_place;
use crate::ops::{Args, Call, Result};

/// Which of a tensor's dimensions are its batch, rows, columns and channels. They lie in memory in
/// that order, so this is also its dim order.
pub(in crate::ops) type Order = &'static [u8; 4];

/// The plain operators take PyTorch's channels-last tensors.
pub(in crate::ops) const CHANNELS_LAST: Order = &[0, 2, 3, 1];

/// The `_nhwc` operators take contiguous tensors, and so do all weights.
pub(in crate::ops) const NHWC: Order = &[0, 1, 2, 3];

/// The batch, height, width and channels of a tensor, which must lie in `order`.
pub(in crate::ops) fn sizes(info: &TensorInfo<'_>, order: Order) -> Result<[usize; 4]> {
    let sizes: &[u32; 4] = info.sizes().try_into().map_err(|_| Error::ShapeMismatch)?;
    Error::UnsupportedLayout.unless(info.has_dim_order(order))?;
    Ok(order.map(|dim| sizes[usize::from(dim & 3)] as usize))
}

/// The same of a tensor argument.
#[inline(never)]
pub(in crate::ops) fn sizes_at(
    args: &Args<'_>,
    position: usize,
    order: Order,
) -> Result<[usize; 4]> {
    sizes(&in_place(&args.locate(position))?.info, order)
}

/// Takes the output, with this batch, height, width and channels.
pub(in crate::ops) fn output<'a>(
    call: &mut Call<'a>,
    order: Order,
    nhwc: [usize; 4],
) -> Result<&'a mut [i8]> {
    let mut logical = [0; 4];
    for (&dim, size) in order.iter().zip(nhwc) {
        logical[usize::from(dim & 3)] = size.try_into().map_err(|_| Error::OutputTooSmall)?;
    }
    call.int8_output(&logical, order)
}

/// Reads `stride, padding, dilation` from argument `first`. Padding has one value, two, or four:
/// top, left, bottom and right.
pub(in crate::ops) fn window(
    args: &Args<'_>,
    first: usize,
    image: [usize; 2],
    kernel: [usize; 2],
) -> Result<Window> {
    let (mut stride, mut padding, mut dilation) = ([0; 2], [0; 4], [0; 2]);
    args.repeated(first, &mut stride)?;
    args.repeated(first + 1, &mut padding)?;
    args.repeated(first + 2, &mut dilation)?;
    let axis = |at: usize| {
        let padding = [size(padding[at]), size(padding[at + 2])];
        Axis::new(image[at], kernel[at], size(stride[at]), size(dilation[at]), padding)
    };
    Ok(Window { rows: axis(0)?, columns: axis(1)? })
}

/// A negative number becomes a size that an [`Axis`] refuses.
pub(in crate::ops) fn size(word: i32) -> usize {
    word as u32 as usize
}

/// Reads the bias from argument 2 and, from argument `first`: `input_offset, output_offset,
/// multipliers, shifts, activation_min, activation_max`.
pub(in crate::ops) fn filter<'a>(
    args: &Args<'a>,
    weights: &'a [i8],
    first: usize,
) -> Result<Filter<'a>> {
    let (mut offsets, mut limits) = ([0; 2], [0; 2]);
    args.words(first, &mut offsets)?;
    args.words(first + 4, &mut limits)?;
    Ok(Filter {
        weights,
        bias: args.optional(2, Args::data)?,
        input_zero_point: zero_point_of(offsets[0])?,
        is_folded: false,
        is_regular: false,
        multipliers: args.data(first + 2)?,
        shifts: args.data(first + 3)?,
        output: OutputRange::new(offsets[1], limits[0], limits[1])?,
    })
}
