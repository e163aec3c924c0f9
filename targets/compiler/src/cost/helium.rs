//! The cycles of a layer on a Cortex-M55, whose loops fit their tiles to the scratch.

use std::ops::Range;

use rushlight_kernels::quantized::scratch::in_place::{has_few_pixels, prefers_in_place};
use rushlight_kernels::quantized::{Convolution, Window, scratch};

use super::{Order, Work, for_another_core, in_place, total};
use crate::ir::{Filter, Layer, Operation, Pooling};

pub fn step(layer: &Layer, rows: &Range<usize>, scratch: usize, order: Order) -> u64 {
    let work @ Work { pixels, outputs, taps, depth } = Work::of(layer, rows);
    let (channels, vectors) = (layer.output_channels, pixels * layer.output_channels.div_ceil(16));
    match layer.operation {
        Operation::Convolution { paired: true, .. }
        | Operation::Linear { paired: true, .. }
        | Operation::Crossed(_)
        | Operation::Expanded { .. } => for_another_core(layer, rows),
        Operation::Convolution { ref filter, .. } if has_few_pixels(&layer.shape(rows), true) => {
            in_place::few_pixels(&layer.shape(rows), Scales::of(filter), true)
        }
        Operation::Convolution { ref filter, .. } => {
            let (shape, groups) = (layer.shape(rows), layer.shape(rows).groups);
            let [by_rows, by_columns] = convolution(&shape, Scales::of(filter), scratch);
            let sums = match order {
                Order::Best => by_rows.min(by_columns),
                Order::Rows => by_rows,
                Order::Columns => by_columns,
            };
            sums + narrowing(Scales::of(filter), channels / groups, groups * pixels)
        }
        Operation::Depthwise(ref filter) => {
            let shape = layer.shape(rows);
            let scales = Scales::of(filter);
            gathered(&shape, scales, scratch)
                .unwrap_or_else(|| in_place::depthwise(&shape, scales, scratch))
        }
        Operation::Transposed(_) => total(&[
            (1, 7000.0),
            (channels * depth, 2.5),
            (pixels, 1.13),
            (outputs, 9.0),
            (work.spread_products(layer), 0.19),
        ]),
        Operation::Linear { ref filter, .. } => linear(depth, channels, pixels, Scales::of(filter)),
        Operation::Pool(Pooling::Average) => {
            total(&[(1, 820.0), (pixels, 20.0), (vectors, 59.0), (vectors * taps, 14.0)])
        }
        Operation::Pool(_) => {
            total(&[(1, 1300.0), (pixels, 11.0), (vectors, 7.27), (vectors * taps, 4.56)])
        }
        Operation::Global(_) => {
            let finished = if rows.end == layer.rows.output { channels } else { 0 };
            total(&[(1, 320.0), (channels, 2.0), (finished, 15.0), (vectors, 6.0)])
        }
        Operation::Add { ref add, period } => {
            let each =
                if add.output.to_array() == [i8::MIN, i8::MIN, i8::MAX] { 3.0 } else { 3.75 };
            total(&[(1, 375.0), (outputs, each), (work.repeats(period), 60.0)])
        }
        Operation::Multiply { period, .. } => {
            total(&[(1, 1100.0), (outputs, 2.1), (work.repeats(period), 63.0)])
        }
        Operation::Mixed(ref mixed) => super::mixed::step(mixed, layer, rows, true),
        Operation::LookUp(_) => total(&[(1, 190.0), (outputs, 0.816)]),
        Operation::Concatenate(ref widths) => {
            total(&[(widths.len(), 400.0), (widths.len() * pixels, 5.0), (outputs, 0.25)])
        }
        Operation::Softmax(_) => total(&[(1, 22.0), (pixels, 20.0), (outputs, 320.0)]),
    }
}

/// Whether a layer takes fewer cycles with its weights by columns, in these bands and their scratch.
pub fn is_quicker_by_columns(
    layer: &Layer,
    bands: impl Iterator<Item = (Range<usize>, usize)>,
) -> bool {
    let Operation::Convolution { paired: false, ref filter, .. } = layer.operation else {
        return false;
    };
    let scales = Scales::of(filter);
    let both = bands.map(|(rows, scratch)| convolution(&layer.shape(&rows), scales, scratch));
    let sums = both.fold([0; 2], |sums, both| [sums[0] + both[0], sums[1] + both[1]]);
    sums[1] < sums[0]
}

impl Scales {
    pub fn of(filter: &Filter) -> Self {
        let share = |holds: fn(i32) -> bool| {
            let blocks = filter.scales.chunks(8);
            let all = blocks.len().max(1);
            blocks.filter(|block| block.iter().any(|it| holds(it.shift))).count() as f64
                / all as f64
        };
        let [zero_point, min, max] = filter.output.to_array();
        Self {
            is_limited: (min, max) != (i8::MIN, i8::MAX),
            signed: if min < zero_point { share(|shift| shift < -11) } else { 0. },
            unusual: share(|shift| shift >= 0),
        }
    }
}

/// The number of parts, of at most `most`, that make up `total`.
fn parts(total: usize, most: usize) -> usize {
    total.div_ceil(most.max(1))
}

/// What decides how quickly a layer's sums are requantized.
#[derive(Clone, Copy)]
pub struct Scales {
    /// Whether its limits are narrower than int8's.
    is_limited: bool,
    /// The share of its blocks of eight channels whose negative values need a step of their own.
    signed: f64,
    /// The share that has a shift which is not to the right.
    pub unusual: f64,
}

/// Requantizing so many channels of so many pixels, eight at a time.
pub fn narrowing(scales: Scales, channels: usize, pixels: usize) -> u64 {
    // Up to three last channels go one at a time, with pixels in the lanes.
    let few = if channels % 8 <= 3 && channels % 8 < pixels { channels % 8 } else { 0 };
    let channels = channels - few;
    let whole = if scales.is_limited { 0 } else { channels / 8 };
    total(&[
        (pixels * few, 4.),
        (pixels * whole, 11. + 2. * scales.signed),
        (
            pixels * (channels.div_ceil(8) - whole),
            if scales.is_limited { 16. } else { 12. + 4. * scales.signed },
        ),
        (pixels * channels.div_ceil(8), 26. * scales.unusual),
    ])
}

/// The sums of a linear layer: blocks of 128 outputs, four at a time, against chunks of 128 inputs.
pub fn linear_products(inputs: usize, outputs: usize, rows: usize) -> u64 {
    let (blocks, fours) = (rows * outputs.div_ceil(128), rows * (outputs / 4));
    let (chunks, rest) = (inputs / 128, (inputs % 128).div_ceil(16));
    total(&[
        (blocks, 48.0),
        (blocks * chunks, 21.0),
        (fours * chunks * if inputs == 128 { 70 } else { 74 }, 1.),
        (fours * (10 * rest + 16 * rest.min(1)), 1.),
        (rows * (outputs % 4).min(2) * (4 * inputs.div_ceil(16) + 10), 1.),
    ])
}

fn linear(inputs: usize, outputs: usize, rows: usize, scales: Scales) -> u64 {
    let eights = if !scales.is_limited && scales.unusual == 0. && outputs >= 8 {
        outputs.div_ceil(8)
    } else {
        0
    };
    let fours = if eights == 0 { outputs.div_ceil(4) } else { 0 };
    linear_products(inputs, outputs, rows)
        + total(&[
            (1, 323.0),
            (rows, 36.0),
            (rows * outputs.div_ceil(128), 34.0),
            (rows * eights, 10. + 4. * scales.signed),
            (rows * fours, 13.),
            (rows * fours.min(1), 9.27),
        ])
}

/// The cycles of the dot products of so many channels and pixels, in so many tiles.
fn products(depth: usize, channels: usize, pixels: usize, tiles: usize) -> usize {
    let (each, vectors, chunks) =
        (parts(pixels, tiles), depth.div_ceil(16), depth.saturating_sub(17) / 48);
    if each == 1 {
        return channels.div_ceil(4) * pixels * (19 + 10 * vectors);
    }
    if vectors == 1 {
        return channels.div_ceil(4) * (24 * tiles + 10 * pixels);
    }
    let streams = chunks > 0 && 16 + 9 * each + each % 2 * (9 + depth / 4) < 14 + depth * 3 / 8;
    // Even parts leave the last tile with the rest.
    let last = pixels.saturating_sub((tiles - 1) * each);
    let odd = (tiles - 1) * (each % 2) + last % 2;
    let pair = match streams {
        true => 16 * tiles + (pixels + odd) * (9 + 4 * vectors),
        false => {
            let start = 21 + 2 * usize::from(vectors == 4) + 10 * chunks.min(1) + 17 * chunks;
            let stall = usize::from(vectors - 3 * chunks == 2);
            start * tiles + 2 * (1 + chunks) * odd + pixels * (4 * vectors + stall)
        }
    };
    channels.div_ceil(2) * pair
}

/// The sums of a convolution. A tile of pixels goes through all channels. Its windows lie in the input,
/// or are staged in strips that overlap or as patches that do not, whichever is quicker. Returns the
/// cycles with weights by rows, whose strips run down the image, and by columns, whose strips run across.
fn convolution(shape: &Convolution, scales: Scales, scratch: usize) -> [u64; 2] {
    let (Window { rows, columns }, groups, depth) = (shape.window, shape.groups, shape.depth());
    let (inputs, outputs, pixels) = (
        shape.input_channels / groups,
        shape.output_channels / groups,
        rows.output * columns.output,
    );
    let space = scratch.saturating_sub(80 + 4 * (outputs + 1) * (outputs % 2));
    // So many `tiles`, for which `pieces` of `length` bytes are staged in so many `planes`.
    let cycles = |tiles: usize, planes: usize, [pieces, length]: [usize; 2], filled: usize| {
        // Tiles of an even number of pixels may be summed and narrowed in one function.
        let each = parts(pixels, tiles);
        let even = (tiles - 1) * (1 - each % 2) + 1 - pixels.saturating_sub((tiles - 1) * each) % 2;
        let is_fused =
            scratch::has_fused_windows(depth) && outputs.is_multiple_of(8) && !scales.is_limited;
        let fused = if is_fused { groups * even } else { 0 };
        let saved = [46., 34., 59.][depth.div_ceil(16).clamp(2, 4) - 2]
            - 34. * (scales.signed + scales.unusual).min(1.);
        total(&[
            (fused, 28.0),
            (fused * outputs / 8, -saved),
            (1, 600.0),
            (groups, 2.92),
            (groups * (outputs % 2), 193.0),
            (groups * tiles, 129.0),
            (groups * tiles * outputs.div_ceil(8), 58.0),
            (groups * products(depth, outputs, pixels, tiles), 1.),
            (groups * planes * length.div_ceil(16), 6.37),
            (groups * pieces * usize::from(!length.is_multiple_of(16)), 1.65),
            (groups * pieces * length.div_ceil(16), 3.96),
            (groups * filled.div_ceil(16), 2.41),
        ])
    };
    let is_line = rows.output == 1 && rows.kernel == 1 && columns.dilation == 1;
    let is_line = is_line && !shape.window.is_padded();
    if (groups == 1 || columns.kernel == 1)
        && (is_line || rows.is_pointwise() && columns.is_pointwise())
    {
        // The last pixels are staged if a window's last vector reads beyond it.
        let stride = columns.stride * shape.input_channels;
        let is_staged = groups == 1 && depth <= 64 && !depth.is_multiple_of(16);
        let staged = if is_staged {
            let last = pixels.min(1 + space.saturating_sub(32 + depth) / (32 + stride));
            pixels.saturating_sub((pixels - last).next_multiple_of((space / 32).max(1))).max(1)
        } else {
            0
        };
        let copies = usize::from(is_staged);
        let tiles = parts(pixels - staged, space / 32) + copies;
        let is_direct =
            columns.is_pointwise() && scratch::is_one_tile(pixels, [depth, outputs], scratch);
        let planning = if is_direct { 340 } else { 0 };
        return [cycles(tiles, 0, [copies, staged * stride], 0) - planning; 2];
    }
    let together = if columns.dilation == 1 && groups == 1 { columns.kernel } else { 1 };
    let most = space / (32 + depth);
    let tiles = parts(columns.output, most) * parts(rows.output, most / columns.output);
    // Each window that the image's edge cuts is staged on its own.
    let edges = [columns.padding, columns.padding_after()].map(|it| it.div_ceil(columns.stride));
    let edges = (edges[0] + edges[1]).min(columns.output - 1);
    let each = columns.kernel / together;
    let copies = rows.output * (edges + parts(columns.output, most)) * each;
    let planes = rows.output
        * each
        * (edges + parts(columns.output, most) * rows.kernel.min(most).min(columns.output));
    let (pieces, filled) = (pixels * rows.kernel * each, rows.output * edges * depth);
    let patches = cycles(tiles, planes, [pieces, together * inputs], filled)
        + total(&[(groups, 322.0), (groups * copies, 87.0), (groups * rows.output, 109.0)]);

    // A strip's lines each hold the taps `across`, of which so many lie `together` in the input.
    let strips = |is_along_row: bool| {
        let (along, across, together) =
            if is_along_row { (&columns, &rows, 1) } else { (&rows, &columns, together) };
        let (line, each) = (across.kernel * inputs, across.kernel / together);
        let most = 1 + space.saturating_sub(32 + depth) / (32 + along.stride * line);
        let pieces =
            along.dilation.min(along.output) * parts(along.output.div_ceil(along.dilation), most);
        let tiles = across.output * pieces;
        let lines = ((pixels - tiles.min(pixels)) * along.stride + tiles * along.kernel).max(1);
        let filled = usize::from(across.is_padded()) * lines * line / across.output;
        // Pieces of a few bytes that follow each other in the input are scattered, 16 bytes at a time.
        let is_packed =
            is_along_row && (groups, along.dilation) == (1, 1) && inputs <= 5 && each <= 16;
        let sums = match is_packed {
            true => {
                let vectors = tiles * each * lines.div_ceil(tiles).div_ceil(16 / inputs);
                cycles(tiles, tiles * each, [0; 2], filled)
                    + total(&[(tiles, 17.0), (tiles * each, 1.11), (vectors, 11.)])
            }
            false => cycles(tiles, tiles * each, [lines * each, together * inputs], filled),
        };
        sums + total(&[(groups, 37.0), (groups * pieces, 235.0)])
    };
    let by_columns = strips(true);
    if let Some(by_rows) = indirect(shape, space) {
        return [by_rows, if rows.kernel == 1 { by_rows } else { by_columns }];
    }
    if let Some(height) = scratch::spread_height(shape, space) {
        let (tiles, line) = (parts(rows.output, height), columns.kernel * inputs);
        let strips = tiles * columns.output;
        let lines = (pixels - strips) * rows.stride + strips * rows.kernel;
        let spread = cycles(tiles, strips, [lines, line], lines * line)
            + total(&[
                (1, 150.0),
                (tiles, 90.0),
                (tiles * (1 + edges), 75.0),
                (strips * depth.div_ceil(16), 8.0),
                (pixels * depth.div_ceil(16), 4.0),
            ]);
        return [spread, by_columns];
    }
    match rows.kernel {
        1 if columns.kernel > columns.stride => [patches.min(by_columns); 2],
        _ if rows.kernel <= rows.stride || rows.kernel == 1 => [patches, by_columns],
        _ => [patches.min(strips(false)), by_columns],
    }
}

/// The sums of a convolution that reads its windows through a table, if it has such a shape and enough
/// pixels fit the `space`.
fn indirect(shape: &Convolution, space: usize) -> Option<u64> {
    let (Window { rows, columns }, channels) = (shape.window, shape.input_channels);
    let (run, chunks) = (columns.kernel * channels, shape.depth() / 48);
    let is_whole = channels.is_multiple_of(16) && run.is_multiple_of(48) && chunks > 1;
    let is_plain = shape.groups == 1
        && columns.dilation == 1
        && columns.padding.max(columns.padding_after()) <= columns.kernel;
    if !is_whole || !is_plain || columns.input * channels < 48 {
        return None;
    }
    let edges = columns.padding + columns.padding_after();
    let fresh = if rows.dilation == 1 { rows.stride.min(rows.kernel) } else { rows.kernel };
    let pixel = 32 + 4 * chunks;
    let more = space.checked_sub((columns.output + 1) * pixel + 48 * edges * rows.kernel + 48)?;
    let height = 1 + more / (columns.output * pixel + 48 * edges * fresh);
    let tiles = parts(rows.output, height);
    let each = columns.output * parts(rows.output, tiles);
    if each.next_multiple_of(2) < chunks.min(8) {
        return None;
    }
    let pixels = rows.output * columns.output + tiles * (each % 2);
    let (lines, tall) =
        (tiles * rows.kernel + (rows.output - tiles) * fresh, (rows.output - tiles).min(tiles));
    let (pairs, blocks) = (shape.output_channels.div_ceil(2), shape.output_channels.div_ceil(8));
    Some(total(&[
        (1, 665.0),
        (tiles, 187.0),
        (tall, 86.0),
        (tiles * blocks, 79.0),
        (pairs * (tiles * (4 + 14 * chunks - (chunks - 1) / 2 * 2) + pixels * 12 * chunks), 1.),
        (lines, 7.34),
        (tall * (rows.kernel - fresh) * run / 48, 16.0),
        (lines * run / 48, 22.0),
        (lines * edges, 19.0),
        (lines * edges * run / 48, 6.84),
        (lines * (run / 48) * columns.output.div_ceil(4), 2.),
        ((rows.output - tiles) * columns.output * (rows.kernel - fresh) * run / 48, 1.),
    ]))
}

/// How a depthwise layer of up to 3x3 taps is cut, among the outputs that lie a dilation apart.
struct Tiling {
    /// The rows of outputs that a strip gives: two, or one with a stride.
    side: usize,
    /// The strips, and the tiles that they make, from top to bottom.
    lines: usize,
    rounds: usize,
    /// The tiles from left to right.
    pieces: usize,
}

/// `None` if the layer is another, or too few windows fit the scratch.
fn tiling(shape: &Convolution, scratch: usize) -> Option<Tiling> {
    let Window { rows, columns } = shape.window;
    let [height, width] = [rows, columns].map(|axis| axis.output.div_ceil(axis.dilation));
    let side = 1 + usize::from(rows.stride == 1 && columns.stride == 1 && height.min(width) > 1);
    let space = scratch.checked_sub(312 + shape.input_channels.next_multiple_of(4))?;
    let (each, rest) = (64 * columns.stride + 32 * side, 128 + 8 * side * rows.stride);
    let most = Some(space.checked_sub(rest)? / each).filter(|&most| most > 0)?;
    let pieces = parts(width, most);
    let side = if parts(width, pieces) > 1 { side } else { 1 };
    let lines = height.div_ceil(side);
    let rounds = parts(lines, space / (rest + parts(width, pieces) * each));
    let (taps, tile) =
        (rows.kernel * columns.kernel, parts(width, pieces) * parts(lines, rounds) * side);
    if prefers_in_place(shape)
        || rows.kernel.max(columns.kernel) > 3
        || taps < 9 && (taps < 3 || height == 1 || tile < 16)
    {
        return None;
    }
    Some(Tiling { side, lines, rounds, pieces })
}

/// Whether a depthwise layer stages whole rows of its input before it writes their outputs.
pub fn stages_whole_rows(shape: &Convolution, scratch: usize) -> bool {
    let is_dilated = shape.window.rows.dilation > 1 || shape.window.columns.dilation > 1;
    !is_dilated && tiling(shape, scratch).is_some_and(|it| it.pieces == 1)
}

/// A depthwise layer that has a [`Tiling`].
fn gathered(shape: &Convolution, scales: Scales, scratch: usize) -> Option<u64> {
    let Window { rows, columns } = shape.window;
    let Tiling { side, lines, rounds, pieces } = tiling(shape, scratch)?;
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
    let cell = match channels / shape.input_channels {
        1 => 12 + 2 * side,
        2 | 4 => 18,
        _ => 40,
    };
    let quick = channels / 8;
    let is_usual = side == 2 && rows.kernel * columns.kernel == 9 && !is_picked;
    let runs = if pieces > 1 || down > 1 { pieces * rows.output } else { tiles };
    Some(total(&[
        (
            1,
            if tiles > 1 {
                640.0
            } else if is_usual {
                370.0
            } else {
                580.0
            },
        ),
        (pieces, 265.0),
        (tiles, 120.0),
        (strips, 20.0),
        (strips / rounds * usize::from(columns.is_padded()), 22.0),
        (tiles * sixteens, 69.),
        (tiles * sixteens * usize::from(is_picked), 127.0),
        (strips * sixteens, 17.),
        (sixteens * cells.saturating_sub(padded) * cell, 1.),
        (tiles * blocks, 65.),
        (tiles * (blocks - quick), 31.0),
        (runs * blocks, 9.),
        (tiles * pairs, 18.),
        (strips * pairs * (3 + 3 * side + (side - 1) * (columns.output % 2)), 1.),
        (pairs * lines * columns.output * (7 + side), 1.),
        (pixels * quick, 13. + 5. * scales.signed),
        (pixels * (blocks - quick), 18.),
        (pixels * blocks, 27. * scales.unusual),
        (pixels * channels * usize::from(scales.is_limited), 0.4),
    ]))
}
