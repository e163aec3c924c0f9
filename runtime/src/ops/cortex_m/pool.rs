//! Average and maximum pooling.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::quantized::{self, Axis, OutputRange, Window};

use super::image::{self, Order};
use crate::ops::{Args, Call, Result};

/// The shape of a call.
pub(super) struct Pooling {
    batch: usize,
    pub window: Window,
    pub channels: usize,
}

impl Pooling {
    #[inline(always)]
    fn new(args: &Args<'_>, order: Order, dilation: [usize; 2], ceil_mode: bool) -> Result<Self> {
        let [batch, height, width, channels] = image::sizes_at(args, 0, order)?;
        let mut lists = [[0; 2]; 3];
        (1..).zip(&mut lists).try_for_each(|(position, list)| args.repeated(position, list))?;
        let [kernel, stride, padding] = lists;
        let axis = |input, kernel, stride, dilation, padding| {
            let size = image::size;
            Axis::pooling(input, size(kernel), size(stride), dilation, size(padding), ceil_mode)
        };
        let rows = axis(height, kernel[0], stride[0], dilation[0], padding[0])?;
        let columns = axis(width, kernel[1], stride[1], dilation[1], padding[1])?;
        Ok(Self { batch, window: Window { rows, columns }, channels })
    }

    /// Input and output share one scale, so the zero point, multiplier and shift play no part.
    #[inline(always)]
    pub fn average(args: &Args<'_>, order: Order) -> Result<Self> {
        let mut ceil_mode = [0];
        if args.is_scalar(7) {
            args.words(4, &mut ceil_mode)?;
        }
        Self::new(args, order, [1, 1], ceil_mode != [0])
    }

    pub fn maximum(args: &Args<'_>, order: Order) -> Result<(Self, OutputRange)> {
        KernelError::InvalidQuantization.unless(args.int(6)? == args.int(7)?)?;
        let range = OutputRange::new(0, args.int_as(8)?, args.int_as(9)?)?;
        Ok((Self::new(args, order, args.int_array(4)?, args.bool(5)?)?, range))
    }

    #[inline(always)]
    pub fn output_sizes(&self) -> [usize; 4] {
        [self.batch, self.window.rows.output, self.window.columns.output, self.channels]
    }
}

pub(super) fn average(call: &mut Call<'_>, order: Order) -> Result<()> {
    let pooling = &Pooling::average(call, order)?;
    let output = image::output(call, order, pooling.output_sizes())?;
    Ok(quantized::average_pool(&pooling.window, pooling.channels, call.data(0)?, output)?)
}

pub(super) fn maximum(call: &mut Call<'_>, order: Order) -> Result<()> {
    let (pooling, range) = Pooling::maximum(call, order)?;
    let output = image::output(call, order, pooling.output_sizes())?;
    Ok(quantized::max_pool(&pooling.window, pooling.channels, range, call.data(0)?, output)?)
}
