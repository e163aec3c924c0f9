//! The tuned depthwise convolution of int16. Its loops find each tap of three pixels through a table of
//! addresses, in which padding is a pixel of zeros.

use super::requantize::Requantizers;
use super::staging::unpadded_starts;
use super::{Job, SAFE_DEPTH, SumBlocks, native};
use crate::arguments::interleaved::{BLOCK, Sums, TapProducts};
use crate::layer::{FilterHeader, InterleavedFilter, InterleavedParts, Window, pair_words};
use crate::plan::interleaved::tap_words;
use crate::{Error, Result};

/// Computes as many of the first channels as the loops can, and returns their number.
#[inline(always)]
pub(super) fn convolve(job: &mut Job) -> Result<usize> {
    let parts @ InterleavedParts { shape, filter, .. } = **job;
    let (Window { rows, columns }, header, taps) = (&shape.window, filter.header, shape.depth());
    let end = shape.output_channels / native::DEPTHWISE_GRAIN * native::DEPTHWISE_GRAIN;
    let requantize =
        header.has(FilterHeader::SHORT_SUMS).then(|| Requantizers::of::<false>(header));
    if end == 0 || requantize.is_none() && taps > SAFE_DEPTH {
        return Ok(0);
    }
    let ((output, mut scratch), [table_words, zero_words]) = (job.buffers(), tap_words(shape));
    let mut part = |words| scratch.split_off_mut(..words).ok_or(Error::ScratchTooSmall);
    let (table, zeros, blocks) = (part(table_words)?, part(zero_words)?, &mut SumBlocks::uninit());
    zeros.fill(0);
    let (table, sums) = (table.as_mut_ptr().cast::<*const i8>(), blocks.as_mut_ptr().cast());

    let (pixel_bytes, pair_bytes) = (2 * shape.input_channels, 4 * pair_words(taps, false));
    let (count, inside) = (rows.output * columns.output, unpadded_starts(&shape.window));
    // The first input pixel of the table, if that is of three neighbours in a row that read no padding.
    // It then serves any such three, with an offset.
    let (mut y, mut x, mut origin) = (0, 0, None);
    for pixel in (0..count).step_by(3) {
        let (top, left) = (rows.position(y, 0), columns.position(x, 0));
        let is_plain = x + 2 < columns.output
            && top < inside[0]
            && left.max(columns.position(x + 2, 0)) < inside[1];
        let own = is_plain.then(|| top * columns.input + left);
        let moved =
            own.zip(origin).map(|(own, origin): (usize, usize)| (own - origin) * pixel_bytes);
        let mut outputs = [output.as_mut_ptr(); 3];
        for (lane, slot) in outputs.iter_mut().enumerate() {
            *slot = slot.wrapping_add((y * columns.output + x) * pixel_bytes);
            if moved.is_none() {
                origin = own;
                // SAFETY: the table has three words for each tap, and an address is a word.
                unsafe {
                    list_taps(&parts, [y, x], zeros.as_ptr().cast(), table.wrapping_add(lane))
                };
            }
            // Past the last pixel, that one stands in.
            if pixel + lane + 1 < count {
                (y, x) = if x + 1 == columns.output { (y + 1, 0) } else { (y, x + 1) };
            }
        }
        for first in (0..end).step_by(BLOCK) {
            let channels = BLOCK.min(end - first);
            let products = TapProducts {
                pixels: table.cast(),
                offset: moved.unwrap_or(0) + 2 * first,
                unused: 0,
                weights: filter.pairs.as_ptr().wrapping_byte_add(first / 2 * pair_bytes),
                taps,
                pair_bytes,
                sums,
                pairs: channels / 2,
            };
            // SAFETY: each address leads to a pixel of the input, or to the zeros, which a padded window
            // has for every channel. The job has these channels' pairs, scales and outputs.
            unsafe {
                native::tap_products(&products);
                let sums = &Sums::new(sums, filter, [first, channels], (&outputs, 2));
                match requantize {
                    Some(requantize) => requantize.run(sums),
                    None => requantize_long(sums, filter, first),
                }
            }
        }
    }
    native::clamp::<false>(output, header);
    Ok(end)
}

/// Writes the address of each tap of the output at row `y` and column `x` to every third word.
///
/// # Safety
///
/// There is room for them from `entry` on.
#[inline(never)]
unsafe fn list_taps(
    job: &InterleavedParts,
    [y, x]: [usize; 2],
    zeros: *const i8,
    mut entry: *mut *const i8,
) {
    let (Window { rows, columns }, pixel_bytes) = (&job.shape.window, 2 * job.shape.input_channels);
    for row in 0..rows.kernel {
        let (line, mut column) = (rows.position(y, row), columns.position(x, 0));
        let width = if line < rows.input { columns.input } else { 0 };
        let start = job
            .input
            .as_ptr()
            .wrapping_add(line.wrapping_mul(columns.input).wrapping_mul(pixel_bytes));
        for _ in 0..columns.kernel {
            let own = start.wrapping_add(column.wrapping_mul(pixel_bytes));
            // SAFETY: the caller vouches for it.
            unsafe { *entry = if column < width { own } else { zeros } };
            (entry, column) = (entry.wrapping_add(3), column.wrapping_add(columns.dilation));
        }
    }
}

/// For sums that may leave 32 bits once they have their bias. They start at channel `first`.
///
/// # Safety
///
/// The fields are as [`Sums`] says.
#[inline(never)]
unsafe fn requantize_long(it: &Sums, filter: &InterleavedFilter, first: usize) {
    for (pixel, output) in it.outputs.iter().enumerate() {
        for channel in 0..it.channels {
            // SAFETY: the pixel's sums and its aligned output have this channel.
            unsafe {
                let sum = *it.sums.add(pixel * BLOCK + channel);
                *output.cast::<i16>().add(channel) =
                    filter.output::<false>(first + channel, sum.into()) as i16;
            }
        }
    }
}
