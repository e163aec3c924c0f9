//! What each `cortex_m::` operator declares of its [slow path](crate::ops::general).

use rushlight_kernels::quantized::{OutputRange, Quantized, Requantization, wide};
use rushlight_kernels::tensor::{DType, Element};

use super::image::{CHANNELS_LAST, NHWC};
use super::{add, elementwise};
use crate::ops::operator::{General, Layouts, WideZeroPoints};
use crate::ops::{Call, Result};

pub const CONVOLUTION: &General = &General::new(Layouts::Convolution(CHANNELS_LAST));
pub const CONVOLUTION_NHWC: &General = &General::new(Layouts::Convolution(NHWC));
pub const POOLING: &General = &General::new(Layouts::Images(CHANNELS_LAST));
pub const POOLING_NHWC: &General = &General::new(Layouts::Images(NHWC));
pub const LINEAR: &General = &General::new(Layouts::RowMajor([0, 1]));
pub const MATMUL: &General = &General::new(Layouts::RowMajor([0, 2]));
pub const SOFTMAX: &General = &General::new(Layouts::Rows);
pub const ACTIVATION: &General = &General::new(Layouts::AsOutput);
pub const DIVIDE: &General = &General::new(Layouts::Broadcast([0, 2]));
pub const ADD: &General = &General {
    layouts: Layouts::Repeating([0, 4]),
    wide: Some(WideZeroPoints { positions: &[1, 5, 8], run: add }),
};
pub const MULTIPLY: &General = &General {
    layouts: Layouts::Repeating([0, 2]),
    wide: Some(WideZeroPoints { positions: &[1, 3, 4], run: multiply }),
};
pub const QUANTIZE: &General = &General {
    layouts: Layouts::AsOutput,
    wide: Some(WideZeroPoints { positions: &[2], run: quantize }),
};
pub const DEQUANTIZE: &General = &General {
    layouts: Layouts::AsOutput,
    wide: Some(WideZeroPoints { positions: &[2], run: dequantize }),
};

fn add(call: &mut Call<'_>) -> Result<()> {
    let numbers = add::numbers(call)?;
    let zero_points = [0, 3, 6].map(|at| numbers[at]);
    let scales =
        [1, 4, 7].map(|at| Requantization { multiplier: numbers[at], shift: numbers[at + 1] });
    let range = OutputRange::new(0, numbers[9], numbers[10])?;
    let (operands, output) = add::operands(call, [0, 4])?;
    Ok(wide::add(zero_points, scales, range, operands, output)?)
}

fn multiply(call: &mut Call<'_>) -> Result<()> {
    let [zero_points @ .., multiplier, shift] = elementwise::numbers(call)?;
    let (operands, output) = add::operands(call, [0, 2])?;
    Ok(wide::multiply(zero_points, Requantization { multiplier, shift }, operands, output)?)
}

fn quantize(call: &mut Call<'_>) -> Result<()> {
    fn to<T: Element + Quantized>(call: &mut Call<'_>) -> Result<()> {
        let (input, scale, zero_point) = (call.raw(0)?, call.float(1)?, call.int_as(2)?);
        let limits = [call.int_as(3)?, call.int_as(4)?];
        let output = elementwise::output_like::<T>(call, input.info())?;
        Ok(wide::quantize(scale, zero_point, limits, input.data()?, output)?)
    }
    if call.dtype(5)? == DType::I8 { to::<i8>(call) } else { to::<i16>(call) }
}

fn dequantize(call: &mut Call<'_>) -> Result<()> {
    fn from<T: Element + Quantized>(call: &mut Call<'_>) -> Result<()> {
        let (input, scale, zero_point) = (call.raw(0)?, call.float(1)?, call.int_as(2)?);
        let output = elementwise::output_like(call, input.info())?;
        Ok(wide::dequantize(scale, zero_point, input.data::<T>()?, output)?)
    }
    if call.dtype(5)? == DType::I8 { from::<i8>(call) } else { from::<i16>(call) }
}
