//! The [decoders](crate::ops::decoder::Decoder) of the `cortex_m::` operators. Each reads its
//! arguments with the functions that the operator's own binding uses.

pub(super) mod elementwise;
pub(super) mod layers;
pub(super) mod pool;

use rushlight_kernels::Error;
use rushlight_kernels::quantized::{Axis, OutputRange, Travel, Window};
use rushlight_kernels::tensor::DType;

use super::image::{self, Order};
use crate::TensorInfo;
use crate::ops::{Args, Result};

/// For the rows and the columns: the six numbers of an axis.
type Axes = [[u16; 6]; 2];

fn pack_sizes<const N: usize>(sizes: [usize; N]) -> Result<[u16; N]> {
    Error::SizeOverflow.unless(sizes.iter().all(|&size| size <= u16::MAX.into()))?;
    Ok(sizes.map(|size| size as u16))
}

fn pack_window(window: &Window) -> Result<Axes> {
    let axis = |axis: &Axis| {
        let Travel { input, output, kernel, stride, dilation, padding } = **axis;
        pack_sizes([input, output, kernel, stride, dilation, padding])
    };
    Ok([axis(&window.rows)?, axis(&window.columns)?])
}

#[inline(always)]
fn unpack_window([rows, columns]: &Axes) -> Result<Window> {
    Ok(Window { rows: Axis::stored(rows)?, columns: Axis::stored(columns)? })
}

fn pack_range(range: OutputRange) -> [i8; 4] {
    let [zero_point, min, max] = range.to_array();
    [zero_point, min, max, 0]
}

#[inline(always)]
fn unpack_range([zero_point, min, max, _]: [i8; 4]) -> Result<OutputRange> {
    Ok(OutputRange::new(zero_point.into(), min.into(), max.into())?)
}

/// The first argument and the one at `output`, which must have these dtypes.
fn ends<'a>(args: &Args<'a>, output: usize, dtypes: [DType; 2]) -> Result<[TensorInfo<'a>; 2]> {
    let ends = [args.info(0)?, args.info(output)?];
    Error::DtypeMismatch.unless([ends[0].dtype(), ends[1].dtype()] == dtypes)?;
    Ok(ends)
}

/// Fails unless the call takes int8 to int8 images of this batch, height, width and channels.
pub(in crate::ops) fn check_images(
    args: &Args<'_>,
    output: usize,
    order: Order,
    nhwc: [usize; 4],
) -> Result<()> {
    let [_, output] = ends(args, output, [DType::I8; 2])?;
    Ok(Error::OutputShape.unless(image::sizes(&output, order)? == nhwc)?)
}

/// Fails unless the call takes each int8 row of `inputs` elements to one of `outputs`.
pub(in crate::ops) fn check_rows(
    args: &Args<'_>,
    output: usize,
    [outputs, inputs]: [usize; 2],
) -> Result<()> {
    let [input, output] = ends(args, output, [DType::I8; 2])?;
    Error::UnsupportedLayout.unless(input.is_contiguous() && output.is_contiguous())?;
    let lasts = input.sizes().split_last().zip(output.sizes().split_last());
    Ok(Error::OutputShape.unless(lasts.is_some_and(|((&a, outer), (&b, same))| {
        (a as usize, b as usize) == (inputs, outputs) && outer == same
    }))?)
}
