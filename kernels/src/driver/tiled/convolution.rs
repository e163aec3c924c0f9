//! Convolution as a matrix product. The patches of a tile of pixels are staged in the scratch, and
//! the weights then stream past them from where they lie.

use core::mem::MaybeUninit;
use core::ops::Range;

use bytemuck::must_cast_slice_mut;

use super::BLOCK;
use super::rows::{Rows, add_dots, start_sums};
use crate::Isa;
use crate::arch::tiled::{Channels, Outputs, PIXELS, micro};
use crate::driver::patches::Patches;
use crate::layer::{ConvolutionJob, ConvolutionParts, Filter, Window};
use crate::plan::tiled::{FEW_PIXELS, staged_words};

/// The first taps of a tile's windows. A row or a column in the padding is too large, or has wrapped.
struct Corners {
    rows: [usize; PIXELS],
    columns: [usize; PIXELS],
    /// Where each would lie in an input that had no edges.
    inputs: [*const i8; PIXELS],
}

/// Stages a tile tap by tap, each from the image or from `padding`.
///
/// # Safety
///
/// `staged` has room for a tile of `depth` elements, which is that of the patches. `padding` holds a
/// pixel, unless every tap lies in the image.
#[inline(never)]
unsafe fn stage_taps(
    patches: &Patches,
    corners: &Corners,
    padding: *const i8,
    staged: *mut i32,
    depth: usize,
) {
    let (Window { rows, columns }, mut at) = (patches.window, 0);
    let mut sources = [padding; PIXELS];
    for down in (0..rows.kernel).map(|tap| tap * rows.dilation) {
        for right in (0..columns.kernel).map(|tap| tap * columns.dilation) {
            let pixels = down.wrapping_mul(columns.input).wrapping_add(right);
            let offset = pixels.wrapping_mul(patches.pixel_step);
            for (lane, source) in sources.iter_mut().enumerate() {
                let is_inside = corners.rows[lane].wrapping_add(down) < rows.input
                    && corners.columns[lane].wrapping_add(right) < columns.input;
                *source =
                    if is_inside { corners.inputs[lane].wrapping_add(offset) } else { padding };
            }
            // SAFETY: each source is a pixel of the image, or the padding.
            unsafe { micro::stage(&sources, 0, patches.channels, staged, at, depth) };
            at += patches.channels;
        }
    }
}

/// Computes `channels` of the first `count` pixels, which lie `step` apart.
///
/// # Safety
///
/// `patches` and `channels` are those of one job, which has so many pixels, and `output` is the place
/// of the first channel in its output. `staged` and `padding` are as [`stage_taps`] needs them.
#[inline(never)]
unsafe fn tiles(
    patches: &Patches,
    channels: &Channels,
    (staged, padding): (*mut i32, *const i8),
    (mut output, step): (*mut i8, usize),
    mut count: usize,
) {
    let (Window { rows, columns }, depth) = (patches.window, channels.depth);
    let line = columns.input.wrapping_mul(patches.pixel_step);
    // The windows whose first taps lie before these ends lie in the image whole.
    let row_end = (rows.input + 1).saturating_sub(rows.span());
    let column_end = (columns.input + 1).saturating_sub(columns.span());
    let (left, run) = (columns.padding.wrapping_neg(), columns.kernel * patches.channels);
    let (mut row, mut column, mut x) = (rows.padding.wrapping_neg(), left, 0);
    let mut corners = Corners { rows: [0; _], columns: [0; _], inputs: [padding; _] };
    while count != 0 {
        let mut is_inside = patches.is_adjacent() || columns.kernel == 1;
        let outputs = Outputs { first: output, step, count: count.min(PIXELS) };
        for lane in 0..PIXELS {
            let offset =
                row.wrapping_mul(line).wrapping_add(column.wrapping_mul(patches.pixel_step));
            corners.inputs[lane] = patches.input.as_ptr().wrapping_add(offset);
            (corners.rows[lane], corners.columns[lane]) = (row, column);
            if row >= row_end || column >= column_end {
                is_inside = false;
            }
            // The last pixel fills the lanes that are left.
            count = count.saturating_sub(1);
            if count != 0 {
                (column, x) = (column.wrapping_add(columns.stride), x + 1);
                if x == columns.output {
                    (row, column, x) = (row.wrapping_add(rows.stride), left, 0);
                }
            }
        }
        // SAFETY: the caller vouches for the buffers. A row of a window in the image is one run.
        unsafe {
            if is_inside {
                let (mut offset, mut at) = (0usize, 0);
                while at < depth {
                    micro::stage(&corners.inputs, offset, run, staged, at, depth);
                    (offset, at) =
                        (offset.wrapping_add(line.wrapping_mul(rows.dilation)), at + run);
                }
            } else {
                stage_taps(patches, &corners, padding, staged, depth);
            }
            micro::multiply(channels, staged, &outputs);
        }
        output = output.wrapping_add(PIXELS * step);
    }
}

/// Computes the channels in `range` of the pixels from `first` on, one pixel at a time.
#[inline(never)]
fn one_by_one(
    (parts, patches): (&ConvolutionParts, &Patches),
    range: Range<usize>,
    first: usize,
    staging: &mut [i8],
    output: &mut [i8],
) -> Option<()> {
    let (ConvolutionParts { shape, filter, .. }, width) = (parts, patches.window.columns.output);
    let rows = Rows {
        weights: filter.weights.get(range.start * staging.len()..)?,
        bias: filter.bias.and_then(|bias| bias.get(range.start..)),
        multipliers: filter.multipliers.get(range.clone())?,
        shifts: filter.shifts.get(range.clone())?,
        are_regular: filter.is_regular,
        offset: filter.input_offset(),
        zero_point: filter.output.zero_point,
    };
    let (mut y, mut x) = (first.checked_div(width)?, first.checked_rem(width)?);
    let mut output = output.get_mut(first * shape.output_channels..)?;
    while let Some(pixel) = output.split_off_mut(..shape.output_channels) {
        // SAFETY: the job has the whole image, and `staging` is as long as a patch.
        let patch = unsafe { patches.gather(y, x, staging) };
        rows.multiply(patch, 0, pixel.get_mut(range.clone())?)?;
        (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
    }
    Some(())
}

/// Adds the share of the input's zero point to the `bias` of `channels`. It overwrites `patch`.
#[inline(never)]
fn fold(channels: &Channels, filter: &Filter, patch: &mut [i8], bias: &mut [i32]) -> Option<()> {
    let offset = filter.input_offset();
    if offset == 0 {
        return Some(());
    }
    if channels.channel_step == channels.depth && channels.weight_step == 1 {
        patch.fill(0);
        return add_dots(patch, offset, channels.weights, bias);
    }
    for tap in 0..channels.depth {
        for (sum, &weight) in
            bias.iter_mut().zip(channels.weights.get(tap * channels.weight_step..)?)
        {
            *sum = sum.wrapping_add(offset * i32::from(weight));
        }
    }
    Some(())
}

/// Convolves with weights that have the output channel first, or last if `transposed`. The latter
/// need the scratch of a tile, and scales that `micro` takes. `None` if the scratch is too small.
#[inline(never)]
pub(crate) fn convolve(job: &mut ConvolutionJob, transposed: bool) -> Option<()> {
    micro::start();
    let parts @ ConvolutionParts { shape, filter, group_inputs, group_outputs, .. } = **job;
    let (Window { rows, columns }, outputs) = (&shape.window, shape.output_channels);
    let (depth, pixels) =
        (rows.kernel * columns.kernel * group_inputs, rows.output * columns.output);
    let (output, scratch) = job.buffers();
    let scratch: &mut [i8] = must_cast_slice_mut(scratch);
    let staged = staged_words(depth, Isa::NATIVE).saturating_mul(4);
    let padding =
        staged..staged.saturating_add(usize::from(shape.window.is_padded()) * group_inputs);
    let in_tiles = match scratch.get_mut(padding).filter(|_| micro::takes(filter)) {
        Some(padding) => {
            padding.fill(filter.input_zero_point);
            let rest = pixels % PIXELS;
            if rest > FEW_PIXELS || transposed { pixels } else { pixels - rest }
        }
        None if transposed => return None,
        None => 0,
    };
    let (channel_step, weight_step) = if transposed { (1, outputs) } else { (depth, 1) };
    let stored_bias = filter.bias.filter(|_| filter.input_offset() == 0);
    let (mut first, mut group, mut block) = (0, 0, [MaybeUninit::uninit(); _]);
    while first < outputs {
        let patches = Patches::of_group(&parts, group);
        let group_end = (group + 1) * group_outputs;
        let range =
            first..if stored_bias.is_some() { group_end } else { group_end.min(first + BLOCK) };
        if in_tiles != 0 {
            let mut channels = Channels {
                weights: filter.weights.get(first * channel_step..)?,
                depth,
                channel_step,
                weight_step,
                bias: &[],
                multipliers: filter.multipliers.get(range.clone())?,
                shifts: filter.shifts.get(range.clone())?,
                are_quick: filter.is_regular
                    || micro::are_quick(
                        filter.multipliers.get(range.clone())?,
                        filter.shifts.get(range.clone())?,
                    ),
                zero_point: filter.output.zero_point,
            };
            channels.bias = match stored_bias {
                Some(bias) => bias.get(range.clone())?,
                None => {
                    let bias = start_sums(&mut block, range.len(), filter.bias, first);
                    fold(&channels, filter, scratch.get_mut(..depth)?, bias)?;
                    bias
                }
            };
            let (start, output) = (scratch.as_mut_ptr(), output.as_mut_ptr().wrapping_add(first));
            let scratch = (start.cast(), start.wrapping_add(staged).cast_const());
            // SAFETY: all of these are the job's, and the scratch has been measured above.
            unsafe { tiles(&patches, &channels, scratch, (output, outputs), in_tiles) };
        }
        first = range.end;
        group += usize::from(first == group_end);
        if in_tiles < pixels {
            one_by_one((&parts, &patches), range, in_tiles, scratch.get_mut(..depth)?, output)?;
        }
    }
    micro::clamp(output, filter.output);
    Some(())
}
