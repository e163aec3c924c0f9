//! The cycles of a layer on a Cortex-M55, whose loops fit their tiles to the scratch.

use std::ops::Range;

use rushlight_kernels::quantized::{Axis, Convolution, Window};

use super::{Work, total};
use crate::ir::{Layer, Operation, Pooling};

pub fn step(layer: &Layer, rows: &Range<usize>, scratch: usize) -> u64 {
    let work @ Work { pixels, outputs, taps, depth } = Work::of(layer, rows);
    let (channels, vectors) = (layer.output_channels, pixels * layer.output_channels.div_ceil(16));
    match layer.operation {
        Operation::Convolution { paired: true, .. } | Operation::Linear { paired: true, .. } => {
            total(&[(outputs, 40.0), (outputs * depth, 10.0)])
        }
        Operation::Convolution { .. } => convolution(&layer.shape(rows), scratch),
        Operation::Depthwise(ref filter) => {
            let shape = layer.shape(rows);
            let is_gathered =
                (layer.rows.kernel, layer.columns.kernel) == (3, 3) && filter.is_regular();
            is_gathered
                .then(|| gathered(&shape, scratch))
                .flatten()
                .unwrap_or_else(|| depthwise(&shape, scratch))
        }
        Operation::Transposed(_) => total(&[
            (1, 5000.0),
            (channels * depth, 1.0),
            (pixels, 20.0),
            (outputs, 3.0),
            (work.spread_products(layer), 0.2),
        ]),
        Operation::Linear { .. } => {
            let (blocks, chunks) =
                (pixels * channels.div_ceil(((scratch / 4) & !7).max(8)), depth.div_ceil(128));
            total(&[
                (1, 400.0),
                (blocks, 100.0),
                (blocks * chunks, 60.0),
                (outputs * chunks, 4.0),
                (outputs * depth.div_ceil(16), 2.0),
            ])
        }
        Operation::Pool(Pooling::Average) => {
            total(&[(1, 600.0), (pixels, 20.0), (vectors, 60.0), (vectors * taps, 12.0)])
        }
        Operation::Pool(_) => {
            total(&[(1, 600.0), (pixels, 20.0), (vectors, 10.0), (vectors * taps, 4.0)])
        }
        Operation::Global(_) => {
            total(&[(1, 400.0), (channels, 20.0), (pixels, 1.0), (vectors, 12.0)])
        }
        Operation::Add { .. } => total(&[(1, 500.0), (outputs, 3.8)]),
        Operation::Multiply { .. } => total(&[(1, 500.0), (outputs, 2.1)]),
        Operation::LookUp(_) => total(&[(1, 300.0), (outputs, 1.0)]),
        Operation::Concatenate(ref widths) => {
            total(&[(widths.len(), 400.0), (widths.len() * pixels, 5.0), (outputs, 0.25)])
        }
        Operation::Softmax(_) => total(&[(1, 400.0), (pixels, 300.0), (outputs, 150.0)]),
    }
}

/// The number of parts, of at most `most`, that make up `total`.
fn parts(total: usize, most: usize) -> usize {
    total.div_ceil(most.max(1))
}

/// A tile of pixels goes through all channels, two at a time. Its windows lie in the input, or are
/// staged in strips that overlap or as patches that do not, whichever is quicker.
fn convolution(shape: &Convolution, scratch: usize) -> u64 {
    let (Window { rows, columns }, groups, depth) = (shape.window, shape.groups, shape.depth());
    let (inputs, outputs, pixels) = (
        shape.input_channels / groups,
        shape.output_channels / groups,
        rows.output * columns.output,
    );
    let space = scratch.saturating_sub(80 + 4 * outputs * (outputs % 2));
    // So many `tiles`, for which `pieces` of `length` bytes are staged in so many `copies`.
    let cycles = |tiles: usize, copies: usize, [pieces, length]: [usize; 2], filled: usize| {
        let (pairs, blocks, each) =
            (groups * outputs.div_ceil(2), groups * outputs.div_ceil(8), parts(pixels, tiles));
        let resident = 40
            + 19 * (depth.saturating_sub(17) / 48)
            + each * (2usize.saturating_sub(depth.saturating_sub(1) / 16));
        let streamed = 22 + 9 * each + each % 2 * (9 + depth / 4);
        total(&[
            (1, 500.0),
            (groups, 200.0),
            (groups * tiles, 90.0),
            (tiles * blocks, 60.0),
            (tiles * pairs * resident.min(streamed), 1.0),
            (pixels * pairs * depth.div_ceil(16), 4.0),
            (pixels * blocks, 14.0),
            (groups * copies, 70.0),
            (groups * pieces, 1.0),
            (groups * pieces * length.div_ceil(16), 4.0),
            (groups * filled.div_ceil(16), 2.0),
        ])
    };
    if rows.is_pointwise() && columns.is_pointwise() && groups == 1 {
        // The last pixels are staged, unless a window is whole vectors.
        let staged = if depth.is_multiple_of(16) {
            0
        } else {
            pixels.min(space / (32 + depth)).min(parts(pixels, parts(pixels, space / 32)))
        };
        let copies = usize::from(staged > 0);
        return cycles(
            parts(pixels - staged, space / 32) + copies,
            copies,
            [copies, staged * depth],
            0,
        );
    }
    let run = |axis: &Axis, is_row: bool| {
        if is_row && axis.dilation == 1 && groups == 1 { axis.kernel } else { 1 }
    };
    let most = space / (32 + depth);
    let tiles = parts(columns.output, most) * parts(rows.output, most / columns.output);
    let together = if columns.is_padded() { 1 } else { run(&columns, true) };
    let (copies, filled) = (
        rows.kernel * columns.kernel / together,
        usize::from(shape.window.is_padded()) * pixels * depth,
    );
    let patches = cycles(tiles, tiles * copies, [pixels * copies, together * inputs], filled);

    let (along, across) = if rows.kernel == 1 { (columns, rows) } else { (rows, columns) };
    let Some(shared) = along.kernel.checked_sub(along.stride).filter(|&shared| shared > 0) else {
        return patches;
    };
    let (line, together) = (across.kernel * inputs, run(&across, rows.kernel != 1));
    let most = space.saturating_sub(shared * line) / (32 + along.stride * line);
    let tiles = across.output
        * along.dilation.min(along.output)
        * parts(along.output.div_ceil(along.dilation), most);
    let lines = pixels * along.stride + tiles * shared;
    let filled = usize::from(across.is_padded()) * 2 * lines * line / across.output;
    patches.min(cycles(tiles, tiles, [lines * across.kernel / together, together * inputs], filled))
}

/// The longer axis of a window first.
fn by_length(shape: &Convolution, length: impl Fn(&Axis) -> usize) -> [Axis; 2] {
    let Window { rows, columns } = shape.window;
    if length(&rows) > length(&columns) { [rows, columns] } else { [columns, rows] }
}

/// A 3x3 depthwise layer, if a strip fits the scratch. A unit is 2x2 outputs, or one with a stride.
fn gathered(shape: &Convolution, scratch: usize) -> Option<u64> {
    let [along, across] = by_length(shape, |axis| axis.output);
    let is_plain = |axis: &Axis| axis.stride == 1 && axis.dilation == 1 && axis.output > 1;
    let side = if is_plain(&along) && is_plain(&across) { 2 } else { 1 };
    let space = scratch.checked_sub(216 + shape.input_channels.next_multiple_of(4))?;
    let (each, rest) = (32 * side * along.stride + 8, 32 + 32 * along.span());
    let most = Some(space.checked_sub(rest)? / each).filter(|&most| most > 0)?;
    let (length, breadth) = (along.output.div_ceil(side), across.output.div_ceil(side));
    let pieces = parts(length, most);
    let tiles = pieces * parts(breadth, space / (rest + parts(length, pieces) * each));
    let (channels, blocks, units) =
        (shape.output_channels, shape.output_channels.div_ceil(8), length * breadth);
    let cells =
        units * side * along.stride + pieces * breadth * along.span().saturating_sub(along.stride);
    let (squares, singles) = if side == 2 { (units, 0) } else { (0, units) };
    Some(total(&[
        (1, 800.0),
        (tiles, 400.0),
        (tiles * blocks, 200.0),
        (tiles * channels, 40.0),
        (pieces * breadth, 60.0),
        (pieces * breadth * blocks, 20.0),
        (units.div_ceil(tiles), 20.0),
        (cells * blocks, 10.0),
        (squares * channels, 17.0),
        (singles * channels, 6.5),
    ]))
}

/// Any other depthwise layer: eight channels of a tile at a time.
fn depthwise(shape: &Convolution, scratch: usize) -> u64 {
    let undilated = |axis: &Axis| axis.output.div_ceil(axis.dilation);
    let ([along, across], taps) =
        (by_length(shape, undilated), shape.window.rows.kernel * shape.window.columns.kernel);
    let (space, reach) =
        ((scratch / 16).saturating_sub(taps + 5), |axis: &Axis, outputs: usize| {
            (outputs - 1) * axis.stride + axis.kernel
        });
    // The tiles along an axis whose windows lie within so many points, and the outputs of each.
    let within = |axis: &Axis, points: usize| {
        let tiles = parts(undilated(axis), points.saturating_sub(axis.kernel) / axis.stride + 1);
        (tiles * axis.dilation.min(axis.output), parts(undilated(axis), tiles))
    };
    let (pieces, pixels) =
        within(&along, space / (reach(&across, undilated(&across)).min(across.kernel + 8) + 2));
    let (rounds, lines) = within(&across, space.saturating_sub(2 * pixels) / reach(&along, pixels));
    let blocks = shape.output_channels.div_ceil(8);
    let (tiles, pairs) = (pieces * rounds, blocks * pieces * across.output * pixels.div_ceil(2));
    total(&[
        (1, 800.0),
        (tiles, 400.0),
        (tiles * blocks, 300.0),
        (tiles * blocks * reach(&across, lines), 10.0),
        (tiles * blocks * (reach(&along, pixels) * reach(&across, lines) + taps), 4.0),
        (blocks * pieces * across.output, 120.0),
        (pairs, 50.0),
        (pairs * across.kernel, 6.0),
        (pairs * taps, 11.0),
    ])
}
