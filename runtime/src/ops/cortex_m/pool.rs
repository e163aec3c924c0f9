//! Average and maximum pooling.

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::quantized::{self, Axis, OutputRange, Window};
use rushlight_kernels::tensor::{DType, DTypes};

use super::image::{self, CHANNELS_LAST, NHWC, Order};
use crate::ops::Kind::{Bool, Int, Ints, Out, Tensor, Unused};
use crate::ops::{Call, Kind, Operator, Result};

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const AVERAGE: &[Kind] = &[Tensor, Ints, Ints, Ints, Bool, Int, Int, Int, Unused, Out];
    const MAXIMUM: &[Kind] = &[Tensor, Ints, Ints, Ints, Ints, Bool, Int, Int, Int, Int, Out];
    const INT8: DTypes = DTypes::of(&[DType::I8]);
    const {
        &[
            Operator::new("cortex_m::quantized_avg_pool2d.out", AVERAGE, |call| {
                average(call, CHANNELS_LAST)
            })
            .for_dtypes(INT8),
            Operator::new("cortex_m::quantized_avg_pool2d_nhwc.out", AVERAGE, |call| {
                average(call, NHWC)
            })
            .for_dtypes(INT8),
            Operator::new("cortex_m::quantized_max_pool2d.out", MAXIMUM, |call| {
                maximum(call, CHANNELS_LAST)
            })
            .for_dtypes(INT8),
            Operator::new("cortex_m::quantized_max_pool2d_nhwc.out", MAXIMUM, |call| {
                maximum(call, NHWC)
            })
            .for_dtypes(INT8),
        ]
    }
}

/// The window, the channels, the input and the sized output.
#[inline(always)]
fn operands<'a>(
    call: &mut Call<'a>,
    order: Order,
    dilation: [usize; 2],
    ceil_mode: bool,
) -> Result<(Window, usize, &'a [i8], &'a mut [i8])> {
    let [batch, height, width, channels] = image::sizes(&call.info(0)?, order)?;
    let mut lists = [[0; 2]; 3];
    (1..).zip(&mut lists).try_for_each(|(position, list)| call.repeated(position, list))?;
    let axis = |k: usize, size| {
        let [kernel, stride, padding] = lists.map(|list| image::size(list[k]));
        Axis::pooling(size, kernel, stride, dilation[k], padding, ceil_mode)
    };
    let (rows, columns) = (axis(0, height)?, axis(1, width)?);
    let output = image::output(call, order, [batch, rows.output(), columns.output(), channels])?;
    Ok((Window { rows, columns }, channels, call.data(0)?, output))
}

/// Input and output share one scale, so the zero point, multiplier and shift play no part.
fn average(call: &mut Call<'_>, order: Order) -> Result<()> {
    let mut ceil_mode = [0];
    call.words(4, &mut ceil_mode)?;
    let (window, channels, input, output) = operands(call, order, [1, 1], ceil_mode != [0])?;
    Ok(quantized::average_pool(&window, channels, input, output)?)
}

fn maximum(call: &mut Call<'_>, order: Order) -> Result<()> {
    KernelError::InvalidQuantization.unless(call.int(6)? == call.int(7)?)?;
    let range = OutputRange::new(0, call.int_as(8)?, call.int_as(9)?)?;
    let (window, channels, input, output) =
        operands(call, order, call.int_array(4)?, call.bool(5)?)?;
    Ok(quantized::max_pool(&window, channels, range, input, output)?)
}
