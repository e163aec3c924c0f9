//! The cycles of the Helium loops that read their windows in the image and skip the padding.

use std::collections::BTreeMap;

use rushlight_kernels::quantized::scratch::in_place::{
    LANES, is_tiled_region, later_taps, runs, tile_pixels,
};
use rushlight_kernels::quantized::{Axis, Convolution, Window};

use super::helium::{Scales, linear_products, narrowing};
use super::total;

/// How many runs of an axis have each number of outputs, and of taps in the image.
fn census(axis: Axis) -> BTreeMap<(usize, usize), usize> {
    let mut counts = BTreeMap::new();
    runs(axis).for_each(|run| *counts.entry(run).or_default() += 1);
    counts
}

/// Requantizing so many channels of so many pixels, a pixel at a time.
fn pixel_narrowing(scales: Scales, channels: usize, pixels: usize) -> u64 {
    let each = if scales.unusual > 0. { 37. } else { 13. };
    total(&[(pixels, 38.), (pixels * channels.div_ceil(4), each)])
}

/// Blocks of a depthwise layer that its loops take at once.
#[derive(Clone, Copy)]
struct Span {
    channels: usize,
    is_picked: bool,
}

/// A depthwise layer: each span of channels goes through each region of windows that are cut alike.
pub fn depthwise(shape: &Convolution, scales: Scales, scratch: usize) -> u64 {
    let channels = shape.output_channels;
    let (whole, rest) = (channels / LANES * LANES, channels % LANES);
    let span = |channels, is_picked| Span { channels, is_picked };
    let spans = match channels == shape.input_channels && whole > 0 {
        true => {
            let count = whole.div_ceil((scratch / 4 / LANES).max(1) * LANES);
            [(count, span(whole / count, false)), (rest.min(1), span(LANES, false))]
        }
        false => [(whole / LANES, span(LANES, true)), (rest.min(1), span(rest, true))],
    };
    let (rows, columns) = (census(shape.window.rows), census(shape.window.columns));
    let mut terms = vec![(1, 720.)];
    for (count, span) in spans.into_iter().filter(|&(count, _)| count > 0) {
        terms.push((count, if span.is_picked { 400. } else { 270. }));
        for (&down, &bands) in &rows {
            terms.push((count * bands, 60.));
            terms.extend(columns.iter().map(|(&right, &regions)| {
                (
                    count * bands * regions,
                    region(shape, span, [down, right], scales, scratch) as f64,
                )
            }));
        }
    }
    total(&terms)
}

/// A span of a region, given as its outputs and its taps along each axis.
fn region(
    shape: &Convolution,
    Span { channels, is_picked }: Span,
    [(height, high), (width, wide)]: [(usize, usize); 2],
    scales: Scales,
    scratch: usize,
) -> u64 {
    let Window { rows, columns } = shape.window;
    let (pixels, taps, blocks) = (height * width, high * wide, channels.div_ceil(LANES));
    let tap_lines = if rows.kernel > columns.kernel { wide } else { high };
    if !is_tiled_region(pixels, taps) {
        return pixel_narrowing(scales, channels, pixels)
            + total(&[
                (1, 100.),
                (pixels, 45.),
                (pixels * blocks, 9.),
                (pixels * blocks * tap_lines, 7.),
                (pixels * blocks * taps, if is_picked { 13. } else { 9. }),
            ]);
    }
    let is_one_line =
        width == columns.output && rows.stride * columns.input == width * columns.stride;
    let [length, lines] =
        if is_one_line { [pixels, 1] } else { [height.max(width), height.min(width)] };
    let room = tile_pixels(shape, scratch).max(1);
    let pieces = length.div_ceil(room);
    let tiles = pieces * lines.div_ceil(room / length.div_ceil(pieces));
    let passes = (taps - 1).div_ceil(later_taps(is_picked)).max(1);
    narrowing(scales, channels, pixels)
        + total(&[
            (1, 115.),
            (usize::from(tiles > 1), 90.),
            (tiles, if tiles > 1 { 85. } else { 45. }),
            (tiles * blocks, 56.),
            (tiles * blocks * tap_lines, 7.),
            (tiles * blocks * taps, 9.),
            (tiles * blocks * passes, 16.),
            (pieces * lines * blocks, 46.),
            (pieces * lines * blocks * passes, 7.),
            ((pieces * lines - tiles) * blocks * taps, 1.),
            (pixels * blocks * passes, 5.),
            (pixels * blocks * 3usize.saturating_sub(taps), 1.),
            (pixels * blocks * taps, if is_picked { 8. } else { 5. }),
        ])
}

/// A dense convolution of a few pixels, each of which is a linear layer. In a stock call the bias is not
/// folded, so each run of inputs also sums its weights.
pub fn few_pixels(shape: &Convolution, scales: Scales, is_folded: bool) -> u64 {
    let (Window { rows, columns }, outputs) = (shape.window, shape.output_channels);
    let (pixels, pairs) = (rows.output * columns.output, outputs.div_ceil(2));
    let mut terms = vec![(1, 860.), (pixels, 100.), (pixels * outputs.div_ceil(128), 55.)];
    let lines: usize = runs(rows).map(|(height, taps)| height * taps).sum();
    for (width, taps) in runs(columns) {
        let length = taps * shape.input_channels;
        let rest = (length % 128).div_ceil(16);
        let cycles = match is_folded {
            true => linear_products(length, outputs, 1),
            false => total(&[
                (1, 50.),
                (pairs * (56 * (length / 128) + 7 * rest + 15 * rest.min(1)), 1.),
            ]),
        };
        terms.push((lines * width, cycles as f64));
    }
    total(&terms) + pixel_narrowing(scales, outputs, pixels)
}
