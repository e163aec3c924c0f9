//! Convolution of a low band whose windows have short rows, as in a first layer.
//!
//! A strip down each column of outputs holds each row of its windows once, and a window is one run of
//! bytes there. But a low band's strips would make small tiles. So the windows are copied again, in
//! whole vectors, into one tile of several rows.
//!
//! ```text
//! scratch: | sums | windows, row by row | strip | strip | ... |
//! ```

use super::copy::{Rows, copy_rows, fill};
use super::products::Tile;
use crate::layer::{Convolution, Window};
use crate::plan::helium::{PIXEL_SUMS, RowTile};

/// Computes a layer of one group, unless it has another shape, or no row fits a tile.
///
/// # Safety
///
/// The tile has the layer's constants, and `space` bytes for its sums beside the spare ones. `input` and
/// `output` are the layer's.
#[inline(never)]
pub(super) unsafe fn try_convolve(
    tile: &mut Tile,
    shape: &Convolution,
    (input, output): (*const i8, *mut i8),
    zero_point: i8,
    space: usize,
) -> bool {
    let height = RowTile::spread(shape).and_then(|it| it.height(shape.window.rows.output, space));
    let Some(height) = height else { return false };
    let (Window { rows, columns }, channels) = (&shape.window, shape.input_channels);
    let (width, line, window) =
        (columns.output, columns.kernel * channels, (tile.depth + 15) & !15);
    let windows = tile.sums.wrapping_byte_add((height * width + 2) * PIXEL_SUMS).cast::<i8>();
    let (strips, strip) =
        (windows.wrapping_add(height * width * window), rows.reach(height) * line);
    tile.choose_kernel(height * width);
    (tile.windows, tile.stride, tile.output) = (windows, window, output);
    tile.requantizer.stride = shape.output_channels;
    let mut lines = Rows {
        from_stride: columns.input * channels,
        to_stride: line,
        count: 0,
        length: 0,
        planes: 0,
        from_pitch: columns.stride.wrapping_mul(channels),
        to_pitch: strip,
    };
    let mut spread = Rows {
        from_stride: rows.stride * line,
        to_stride: width * window,
        count: 0,
        length: window,
        planes: width,
        from_pitch: strip,
        to_pitch: window,
    };
    let mut y = 0;
    while y < rows.output {
        spread.count = height.min(rows.output - y);
        let (down, mut x) = (rows.clip(y, rows.reach(spread.count)), 0);
        let first = input.wrapping_add(down.position.wrapping_mul(lines.from_stride));
        (lines.count, tile.pixels) = (down.taps, spread.count * width);
        // SAFETY: `space` holds the sums, the windows and the strips of a tile, and the spare vector follows
        // them. Only the taps that lie in the input are copied from it.
        unsafe {
            fill(strips, zero_point, width * strip);
            while x < width {
                let (right, run) = columns.run(x);
                (lines.length, lines.planes) = (right.taps * channels, run);
                if down.taps > 0 && right.taps > 0 {
                    let to = strips.add(x * strip + down.skipped * line + right.skipped * channels);
                    copy_rows(first.add(right.position * channels), to, &lines);
                }
                x += run;
            }
            copy_rows(strips, windows, &spread);
            tile.multiply();
        }
        y += spread.count;
        tile.output = tile.output.wrapping_add(tile.pixels * shape.output_channels);
    }
    true
}
