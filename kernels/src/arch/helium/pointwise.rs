//! A band of a pointwise layer that is a single tile, with nothing to stage or fold, and so needs no planning.

use super::products::Tile;
use super::requantize::VectorRequantizer;
use crate::arch::plan::helium::is_one_tile;
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};
use crate::{Error, Result};

#[inline(always)]
pub(crate) fn convolve_one_tile(job: &mut ConvolutionJob) -> Result<()> {
    let ConvolutionParts { shape, filter, input, .. } = **job;
    let (Window { rows, columns }, (output, scratch)) = (&shape.window, job.buffers());
    let (pixels, depth) = (rows.output * columns.output, shape.input_channels);
    let is_pointwise = rows.is_pointwise() && columns.is_pointwise() && shape.groups == 1;
    Error::ShapeMismatch.unless(
        is_pointwise && is_one_tile(pixels, [depth, shape.output_channels], size_of_val(scratch)),
    )?;
    let bias = filter.bias.filter(|_| filter.is_folded).ok_or(Error::InvalidArgument)?;
    let mut tile = Tile {
        windows: input.as_ptr(),
        kernel: None,
        sums: scratch.as_mut_ptr(),
        head: 0,
        stride: depth,
        depth,
        pixels,
        bias: bias.as_ptr(),
        weights: filter.weights.as_ptr(),
        output: output.as_mut_ptr(),
        requantizer: VectorRequantizer::new(filter.multipliers, filter.shifts, filter.output),
    };
    tile.requantizer.stride = shape.output_channels;
    tile.choose_kernel(pixels);
    // SAFETY: a job's slices have the lengths of its shape, the channels are even, and the scratch holds the
    // sums with the spare ones. The kernels for so few whole vectors read nothing beyond a window.
    unsafe { tile.multiply() };
    Ok(())
}
