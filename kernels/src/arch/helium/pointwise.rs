//! A pointwise layer with nothing to stage or fold, which so needs no planning.

use super::products::Tile;
use super::requantize::VectorRequantizer;
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};
use crate::plan::helium::{CONVOLUTION_SPARE, PIXEL_SUMS, even_part, has_whole_vectors};
use crate::{Error, Result};

#[inline(always)]
pub(crate) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    let ConvolutionParts { shape, filter, input, .. } = **job;
    let (Window { rows, columns }, (output, scratch)) = (&shape.window, job.buffers());
    let (pixels, depth) = (rows.output * columns.output, shape.input_channels);
    let is_pointwise = rows.is_pointwise() && columns.is_pointwise() && shape.groups == 1;
    let is_whole = is_pointwise && has_whole_vectors([depth, shape.output_channels]);
    let room = size_of_val(scratch).saturating_sub(CONVOLUTION_SPARE) / PIXEL_SUMS;
    Error::ShapeMismatch.unless(is_whole).and(Error::ScratchTooSmall.unless(room > 0))?;
    let (most, mut left) = (even_part(pixels, room), pixels);
    let bias = filter.bias.filter(|_| filter.is_folded).ok_or(Error::InvalidArgument)?;
    let mut tile = Tile {
        windows: input.as_ptr(),
        kernel: None,
        sums: scratch.as_mut_ptr(),
        head: 0,
        stride: depth,
        depth,
        pixels: most,
        bias: bias.as_ptr(),
        weights: filter.weights.as_ptr(),
        output: output.as_mut_ptr(),
        requantizer: VectorRequantizer::new(filter.multipliers, filter.shifts, filter.output),
    };
    tile.requantizer.stride = shape.output_channels;
    tile.choose_kernel(most);
    loop {
        // SAFETY: a job's slices have the lengths of its shape, the channels are even, and the scratch holds
        // the sums with the spare ones. The kernels for so few whole vectors read nothing beyond a window.
        unsafe { tile.multiply() };
        left -= tile.pixels;
        if left == 0 {
            return Ok(());
        }
        tile.windows = tile.windows.wrapping_add(most * depth);
        tile.output = tile.output.wrapping_add(most * shape.output_channels);
        tile.pixels = most.min(left);
    }
}
