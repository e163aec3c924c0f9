//! The decoders of pooling.

use bytemuck::{Pod, Zeroable, must_cast, must_cast_ref};
use rushlight_kernels::quantized;

use super::{Axes, check_images, pack_range, pack_window, unpack_range, unpack_window};
use crate::ops::cortex_m::image::{CHANNELS_LAST, NHWC, Order};
use crate::ops::cortex_m::pool::Pooling;
use crate::ops::decoder::{Decoder, Words};
use crate::ops::{Args, Result};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PoolingWords {
    axes: Axes,
    channels: u32,
    /// For the maximum.
    output: [i8; 4],
    unused: [u32; 5],
}

pub(in crate::ops) const fn average<const IS_NHWC: bool>() -> &'static Decoder {
    const {
        &Decoder::new(
            |args, output| {
                let order = if IS_NHWC { NHWC } else { CHANNELS_LAST };
                pack(&Pooling::average(args, order)?, [0; 4], (args, output, order))
            },
            |words, operands| {
                let PoolingWords { axes, channels, .. } = must_cast_ref(words);
                let (window, input) = (unpack_window(axes)?, operands.input()?);
                Ok(quantized::average_pool(&window, *channels as usize, input, operands.output)?)
            },
        )
    }
}

pub(in crate::ops) const fn maximum<const IS_NHWC: bool>() -> &'static Decoder {
    const {
        &Decoder::new(
            |args, output| {
                let order = if IS_NHWC { NHWC } else { CHANNELS_LAST };
                let (pooling, range) = Pooling::maximum(args, order)?;
                pack(&pooling, pack_range(range), (args, output, order))
            },
            |words, operands| {
                let PoolingWords { axes, channels, output, .. } = must_cast_ref(words);
                let (window, range) = (unpack_window(axes)?, unpack_range(*output)?);
                let (channels, input) = (*channels as usize, operands.input()?);
                Ok(quantized::max_pool(&window, channels, range, input, operands.output)?)
            },
        )
    }
}

fn pack(
    pooling: &Pooling,
    output: [i8; 4],
    (args, position, order): (&Args<'_>, usize, Order),
) -> Result<Words> {
    check_images(args, position, order, pooling.output_sizes())?;
    let (axes, channels) = (pack_window(&pooling.window)?, pooling.channels as u32);
    Ok(must_cast(PoolingWords { axes, channels, output, unused: [0; 5] }))
}
