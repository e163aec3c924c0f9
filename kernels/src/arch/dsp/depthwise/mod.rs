//! Any depthwise layer in little code, from the image where it lies.
//!
//! The outputs divide into rectangles whose windows have the same taps in the image. For each band of
//! such rows, and four channels at a time, the scratch gets a table of the taps in those rows. It goes
//! column by column, so the taps of one rectangle are a range of it, and padding is never read.
//!
//! ```text
//! scratch: | column 0: a tap for each row | column 1 | ... | a spare tap |
//! ```

mod frame;
mod kernel;

use core::mem::MaybeUninit;
use core::ptr;

use super::assembly::both_halves;
use super::bytes::clamp;
use crate::layer::{ConvolutionJob, ConvolutionParts, Window};
use crate::plan::depthwise::compact_bytes;
use crate::requantizer::Requantizer;
use crate::{Error, Result};
use frame::{Band, LANES, Rectangle, Side, TAP_CODE, Tap, UNROLL};
use kernel::sweep;

/// The rectangles that share one filling of the table: all those of a window up to five taps wide.
const RECTANGLES: usize = 5;

#[inline(never)]
pub(crate) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    let ConvolutionParts { shape, filter, input, group_outputs: multiplier, .. } = **job;
    let (output, scratch) = job.buffers();
    let Window { rows, columns } = &shape.window;
    Error::ScratchTooSmall.unless(size_of_val(scratch) >= compact_bytes(&shape.window))?;
    let (inputs, outputs) = (shape.input_channels, shape.output_channels);
    let line = inputs.wrapping_mul(columns.input);
    let (below, beside) = (line.wrapping_mul(rows.dilation), inputs.wrapping_mul(columns.dilation));
    let rounding = 2 * i32::from(filter.output.zero_point) + 1;
    let is_regular = Requantizer::covers_all(filter.multipliers, filter.shifts);
    let mut rectangles = MaybeUninit::<[Rectangle; RECTANGLES]>::uninit();
    let (table, rectangles) = (scratch.as_mut_ptr().cast(), rectangles.as_mut_ptr().cast());
    let lane = |lane| if lane < inputs { lane * multiplier } else { 0 };
    let band = &mut Band {
        bias: filter.bias.map_or(ptr::null(), <[i32]>::as_ptr),
        multipliers: filter.multipliers.as_ptr(),
        shifts: filter.shifts.as_ptr(),
        regular_rounding: if is_regular { rounding } else { 0 },
        lanes: [0, lane(1), lane(2), lane(3)],
        table,
        weights: ptr::null(),
        columns: columns.kernel,
        rows: 0,
        weights_beside: outputs,
        weights_below: outputs * columns.kernel,
        rectangles,
        rectangles_end: rectangles,
        offset: both_halves(-i32::from(filter.input_zero_point)),
        rounding,
        narrow_lanes: [inputs / 2, inputs - 1],
    };

    let (mut y, mut x) = (0, 0);
    while y < rows.output {
        let (down, mut height) = rows.run(y);
        // A word of a pixel that has fewer bytes may reach past the image. The rows of outputs that come
        // so near to its end are bands of their own, which read bytes.
        let mut by_bytes = inputs < LANES && down.taps != 0;
        while by_bytes {
            let last = down.position + (height - 1) * rows.stride + (down.taps - 1) * rows.dilation;
            by_bytes = (rows.input - 1 - last) * line < LANES - 1;
            if !by_bytes || height == 1 {
                break;
            }
            height -= 1;
        }
        band.rows = down.taps;
        band.weights = filter.weights.as_ptr().wrapping_add(down.skipped * band.weights_below);
        let (mut tap, mut offset): (*mut Tap, usize) = (table, 0);
        for _ in 0..columns.kernel {
            for row in 0..down.taps {
                // SAFETY: the scratch has room for every tap of the window.
                unsafe { (*tap).offset = offset.wrapping_add(row.wrapping_mul(below)) };
                tap = tap.wrapping_add(1);
            }
            offset = offset.wrapping_add(beside);
        }

        let mut rectangle = rectangles.cast::<Rectangle>();
        while x < columns.output && rectangle != rectangles.wrapping_add(RECTANGLES) {
            let (across, width) = columns.run(x);
            let taps = across.taps * down.taps;
            // With no taps, the only turn skips all.
            let (unroll, skipped, skipped_code) = match taps {
                0 => (UNROLL, UNROLL, (UNROLL * TAP_CODE) as isize),
                _ if by_bytes => (1, 0, -1),
                _ => {
                    let skipped = UNROLL - 1 - (taps - 1) % UNROLL;
                    (UNROLL, skipped, (skipped * TAP_CODE) as isize)
                }
            };
            let first = table.wrapping_add(across.skipped * down.taps);
            let corner = down.position.wrapping_mul(columns.input);
            let mut along = Side {
                pixels: width,
                input_step: inputs.wrapping_mul(columns.stride),
                output_step: outputs,
            };
            let mut other = Side {
                pixels: height,
                input_step: line.wrapping_mul(rows.stride),
                output_step: outputs * columns.output,
            };
            if width < height {
                (along, other) = (other, along);
            }
            // SAFETY: it is one of the array's.
            unsafe {
                rectangle.write(Rectangle {
                    first_turn: first.wrapping_sub(skipped),
                    last_turn: first.wrapping_add(taps).wrapping_sub(unroll),
                    first_offset: across.skipped.wrapping_mul(beside),
                    skipped_code,
                    input: corner.wrapping_add(columns.position(x, 0)).wrapping_mul(inputs),
                    output: (y * columns.output + x) * outputs,
                    along,
                    across: other,
                });
            }
            (rectangle, x) = (rectangle.wrapping_add(1), x + width);
        }
        band.rectangles_end = rectangle;

        let mut next = 0;
        while next < inputs {
            // The last four inputs overlap the ones before them.
            let own = next.min(inputs.saturating_sub(LANES));
            for channel in own * multiplier..(own + 1) * multiplier {
                // SAFETY: the job has both images, and a scale and weights for each lane's channel. The
                // table has room for the band's taps and a word more. Each rectangle lies in the
                // output, and its taps in the input. A word is read only where the input has one.
                unsafe {
                    let (input, output) = (input.as_ptr(), output.as_mut_ptr());
                    sweep(band, input.wrapping_add(own), output.add(channel), channel);
                }
            }
            next += LANES;
        }
        if x == columns.output {
            (y, x) = (y + height, 0);
        }
    }
    clamp(output, filter.output);
    Ok(())
}
