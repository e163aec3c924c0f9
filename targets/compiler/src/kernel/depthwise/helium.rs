//! The cycles of the depthwise kernels on a Cortex-M55.

use std::collections::BTreeMap;

use rushlight_kernels::quantized::scratch::direct::{
    LANES, is_tiled_region, later_taps, runs, tile_pixels,
};
use rushlight_kernels::quantized::scratch::gathered::{Tiling, fixed_bytes};
use rushlight_kernels::quantized::{Axis, Convolution, Window};

use crate::cost::{Costs, Estimate, Scales, narrowing, parts, pixel_narrowing, when};
use crate::kernel::row::Band;

/// How many runs of an axis have each number of outputs, and of taps in the image.
fn census(axis: Axis) -> BTreeMap<(usize, usize), usize> {
    let mut counts = BTreeMap::new();
    runs(axis).for_each(|run| *counts.entry(run).or_default() += 1);
    counts
}

/// Blocks of a depthwise layer that its loops take at once.
#[derive(Clone, Copy)]
struct Span {
    channels: usize,
    is_picked: bool,
}

/// A depthwise layer: each span of channels goes through each region of windows that are cut alike.
pub fn direct(costs: Costs, band: &Band) -> Estimate {
    let (shape, scales, scratch) = (&band.shape(), Scales::of(band.filter()), band.scratch);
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
    let mut sum = costs.of("helium depthwise", &[("start", 1)]);
    for (count, span) in spans.into_iter().filter(|&(count, _)| count > 0) {
        sum += costs.of(
            "helium depthwise",
            &[
                ("spans", count),
                ("picked spans", when(span.is_picked, count)),
                ("bands", count * rows.values().sum::<usize>()),
            ],
        );
        for (&down, &bands) in &rows {
            for (&right, &regions) in &columns {
                let each = region(costs, shape, span, [down, right], scales, scratch);
                sum += each.times((count * bands * regions) as f64);
            }
        }
    }
    sum
}

/// A span of a region, given as its outputs and its taps along each axis.
fn region(
    costs: Costs,
    shape: &Convolution,
    Span { channels, is_picked }: Span,
    [(height, high), (width, wide)]: [(usize, usize); 2],
    scales: Scales,
    scratch: usize,
) -> Estimate {
    let Window { rows, columns } = shape.window;
    let (pixels, taps, blocks) = (height * width, high * wide, channels.div_ceil(LANES));
    let tap_lines = if rows.kernel > columns.kernel { wide } else { high };
    if !is_tiled_region(pixels, taps) {
        return pixel_narrowing(costs, scales, channels, pixels)
            + costs.of(
                "helium depthwise by pixels",
                &[
                    ("regions", 1),
                    ("pixels", pixels),
                    ("blocks", pixels * blocks),
                    ("lines of taps", pixels * blocks * tap_lines),
                    ("taps", pixels * blocks * taps),
                    ("picked taps", when(is_picked, pixels * blocks * taps)),
                ],
            );
    }
    let is_one_line =
        width == columns.output && rows.stride * columns.input == width * columns.stride;
    let [length, lines] =
        if is_one_line { [pixels, 1] } else { [height.max(width), height.min(width)] };
    let room = tile_pixels(shape, scratch).max(1);
    let pieces = length.div_ceil(room);
    let tiles = pieces * lines.div_ceil(room / length.div_ceil(pieces));
    let passes = (taps - 1).div_ceil(later_taps(is_picked)).max(1);
    narrowing(costs, scales, channels, pixels)
        + costs.of(
            "helium depthwise by tiles",
            &[
                ("regions", 1),
                ("divided regions", usize::from(tiles > 1)),
                ("tiles", when(tiles > 1, tiles)),
                ("blocks", tiles * blocks),
                ("lines of taps", tiles * blocks * tap_lines),
                ("weights", tiles * blocks * taps),
                ("passes", tiles * blocks * passes),
                ("lines", pieces * lines * blocks),
                ("passes of lines", pieces * lines * blocks * passes),
                ("taps of later lines", (pieces * lines - tiles) * blocks * taps),
                ("passes of pixels", pixels * blocks * passes),
                ("missing taps", pixels * blocks * 3usize.saturating_sub(taps)),
                ("taps", pixels * blocks * taps),
                ("picked taps", when(is_picked, pixels * blocks * taps)),
            ],
        )
}

/// Up to 3x3 taps, unless not one window fits the scratch.
pub fn gathered(costs: Costs, band: &Band) -> Option<Estimate> {
    let (shape, scales) = (&band.shape(), Scales::of(band.filter()));
    let Window { rows, columns } = shape.window;
    let Tiling { side, width, strips } =
        Tiling::of(shape, band.scratch.checked_sub(fixed_bytes(shape))?, false)?;
    // A single column takes its rows one by one.
    let side = if width > 1 { side } else { 1 };
    let (lines, pieces) =
        (rows.undilated_outputs().div_ceil(side), parts(columns.undilated_outputs(), width));
    let rounds = parts(lines, strips);
    let [down, across] = [rows, columns].map(|axis| axis.dilation.min(axis.output));
    let (pieces, lines) = (across * pieces, down * lines);
    let (tiles, strips) = (pieces * down * rounds, pieces * lines);

    let (channels, pixels) = (shape.output_channels, rows.output * columns.output);
    let (sixteens, blocks) = (channels.div_ceil(16), channels.div_ceil(8));
    let pairs = channels / 4 * 2 + (channels % 4).min(2);
    let cells = (lines * columns.output * columns.stride + strips * 3)
        .saturating_sub(strips * columns.stride);
    let padded = lines * (columns.padding + columns.padding_after());
    let is_picked = channels > shape.input_channels;
    let (staged, multiplier) =
        (sixteens * cells.saturating_sub(padded), channels / shape.input_channels);
    let quick = channels / 8;
    let is_usual = side == 2 && rows.kernel * columns.kernel == 9 && !is_picked;
    let runs = if pieces > 1 || down > 1 { pieces * rows.output } else { tiles };
    let windows = pairs * lines * columns.output;
    Some(costs.of(
        "helium 3x3 depthwise",
        &[
            ("start of several tiles", usize::from(tiles > 1)),
            ("start of a usual tile", usize::from(tiles <= 1 && is_usual)),
            ("start of another tile", usize::from(tiles <= 1 && !is_usual)),
            ("pieces", pieces),
            ("tiles", tiles),
            ("strips", strips),
            ("padded strips", when(columns.is_padded(), strips / rounds)),
            ("sixteens of tiles", tiles * sixteens),
            ("picked sixteens", when(is_picked, tiles * sixteens)),
            ("sixteens of strips", strips * sixteens),
            ("cells of one row", when(multiplier == 1 && side == 1, staged)),
            ("cells of two rows", when(multiplier == 1 && side == 2, staged)),
            ("widened cells", when(matches!(multiplier, 2 | 4), staged)),
            ("picked cells", when(!matches!(multiplier, 1 | 2 | 4), staged)),
            ("blocks", tiles * blocks),
            ("part blocks", tiles * (blocks - quick)),
            ("runs", runs * blocks),
            ("pairs of tiles", tiles * pairs),
            ("pairs of strips", strips * pairs),
            ("pairs of double strips", strips * pairs * (side - 1)),
            ("windows", windows),
            ("double windows", windows * (side - 1)),
            ("eights", pixels * quick),
            ("signed eights", scales.signed_of(pixels * quick)),
            ("part eights", pixels * (blocks - quick)),
            ("unusual eights", scales.unusual_of(pixels * blocks)),
            ("limited outputs", when(scales.is_limited, pixels * channels)),
        ],
    ))
}
