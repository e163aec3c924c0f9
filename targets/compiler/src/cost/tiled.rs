//! The cycles of a layer on Cortex-M0+ and Cortex-M3, and its instructions on RV32 without vectors and
//! with 128-bit ones. The coefficients are a least-squares fit to about 750 layers on each.

use std::ops::Range;

use rushlight::Isa;
use rushlight_kernels::quantized::scratch::least_convolution;
use rushlight_kernels::quantized::scratch::tiled::{
    FEW_PIXELS, is_dense, slides, tile_bytes, tile_pixels, walks_down,
};
use rushlight_kernels::quantized::{Axis, Convolution, Window};

use super::scalar::{self, clamped, padded_pixels};
use super::{Work, total};
use crate::ir::{Layer, Operation, Pooling};

/// The channels in a group of four 128-bit vectors.
const LANES: usize = 16;

/// As [`total`], with the cycles on each of the four instruction sets, in the order above.
fn weigh(isa: Isa, terms: &[(usize, [f64; 4])]) -> u64 {
    let at = match isa {
        Isa::Armv6m => 0,
        Isa::Armv7m => 1,
        Isa::Rv32 => 2,
        _ => 3,
    };
    terms.iter().map(|&(count, cycles)| total(&[(count, cycles[at])])).sum()
}

/// The scratch that a convolution is planned with. It runs in less, but takes up to twice as long.
pub fn scratch(shape: &Convolution, isa: Isa) -> usize {
    let pixels = shape.window.rows.output * shape.window.columns.output;
    if pixels > FEW_PIXELS { tile_bytes(shape, isa) } else { least_convolution(shape, isa) }
}

pub fn step(layer: &Layer, rows: &Range<usize>, isa: Isa) -> u64 {
    let Work { pixels, outputs, taps, depth } = Work::of(layer, rows);
    let work = match layer.operation {
        Operation::Convolution { .. } => {
            let rest = Some(pixels % tile_pixels(isa)).filter(|&rest| rest <= FEW_PIXELS);
            convolution(&layer.shape(rows), rest.unwrap_or(0), false, isa)
        }
        Operation::Depthwise(_) if isa != Isa::Rv32Vector && slides(&layer.shape(rows)) => {
            sliding(&layer.shape(rows), isa)
        }
        Operation::Depthwise(_) => any_window(&layer.shape(rows), isa),
        Operation::Linear { .. } => {
            weigh(isa, &[(1, [1200.0, 640.0, 410.0, 400.0])])
                + one_by_one(pixels, layer.output_channels, depth, isa)
        }
        Operation::Pool(Pooling::Average) => weigh(
            isa,
            &[
                (1, [3400.0, 1400.0, 950.0, 950.0]),
                (pixels, [240.0, 170.0, 63.4, 63.4]),
                (outputs, [210.0, 24.2, 15.8, 15.8]),
                (outputs * taps, [8.92, 3.32, 4.83, 4.83]),
            ],
        ),
        Operation::Pool(_) => weigh(
            isa,
            &[
                (1, [3000.0, 1500.0, 950.0, 950.0]),
                (pixels, [110.0, 110.0, 63.6, 63.5]),
                (outputs, [19.8, 11.6, 7.94, 7.94]),
                (outputs * taps, [14.7, 5.36, 7.38, 7.38]),
            ],
        ),
        Operation::Global(_) => weigh(
            isa,
            &[
                (1, [630.0, 320.0, 240.0, 250.0]),
                (layer.output_channels, [58.3, 30.1, 21.8, 21.8]),
                (pixels, [11.1, 14.3, 1.65, 1.66]),
                (outputs, [7.91, 2.47, 4.58, 4.58]),
            ],
        ),
        Operation::Add { .. } => {
            weigh(isa, &[(1, [1300.0, 850.0, 700.0, 440.0]), (outputs, [120.0, 43.0, 36.1, 2.99])])
        }
        Operation::Multiply { .. } => {
            weigh(isa, &[(1, [1100.0, 630.0, 430.0, 430.0]), (outputs, [110.0, 27.0, 19.7, 19.7])])
        }
        Operation::LookUp(_) => {
            weigh(isa, &[(1, [440.0, 290.0, 200.0, 200.0]), (outputs, [8.0, 4.5, 4.75, 4.75])])
        }
        Operation::Softmax(_) => weigh(
            isa,
            &[(1, [12000.0, 3600.0, 2600.0, 2600.0]), (outputs, [690.0, 240.0, 180.0, 180.0])],
        ),
        // The rest are estimated from a Cortex-M4's cycles.
        _ => weigh(isa, &[(scalar::untuned(layer, rows) as usize, [2.4, 1.8, 1.5, 1.0])]),
    };
    work + weigh(isa, &[(clamped(layer, outputs), [14.0, 11.0, 7.0, 0.1])])
}

/// A whole layer as a stock call runs it. A convolution first folds the input's zero point into its bias.
pub fn stock(layer: &Layer, isa: Isa) -> u64 {
    let rows = &(0..layer.rows.output);
    let (work, weights) = match &layer.operation {
        Operation::Depthwise(filter) if is_dense(&layer.shape(rows), isa) => {
            (convolution(&layer.shape(rows), 0, true, isa), filter.weights.len())
        }
        Operation::Convolution { filter, .. } => (step(layer, rows, isa), filter.weights.len()),
        _ => (step(layer, rows, isa), 0),
    };
    work + weigh(isa, &[(weights, [5.5, 5.0, 3.3, 0.15])])
}

/// A chain's move of so many bytes.
pub fn copy(len: usize, isa: Isa) -> u64 {
    weigh(isa, &[(1, [220.0, 90.0, 80.0, 80.0]), (len, [1.7, 0.8, 1.3, 0.1])])
}

/// So many `rows` of input, each times a matrix.
fn one_by_one(rows: usize, outputs: usize, depth: usize, isa: Isa) -> u64 {
    let (products, left_over) = match isa {
        Isa::Rv32 => (outputs / 4 * 4 * (depth / 8 * 8), outputs * depth),
        Isa::Rv32Vector => (outputs.next_multiple_of(4) * depth.div_ceil(4 * LANES), 0),
        _ => (outputs.next_multiple_of(4) * depth, 0),
    };
    let left_over = left_over.saturating_sub(products);
    weigh(
        isa,
        &[
            (rows, [680.0, 450.0, 290.0, 280.0]),
            (rows * outputs, [67.8, 62.3, 19.9, 15.7]),
            (rows * products, [5.53, 5.04, 3.23, 6.88]),
            (rows * left_over, [0.0, 0.0, 5.03, 0.0]),
        ],
    )
}

/// In tiles, but for the pixels that are computed `alone`. `transposed` weights are loaded one by one.
fn convolution(shape: &Convolution, alone: usize, transposed: bool, isa: Isa) -> u64 {
    let &Convolution { window: Window { rows, columns }, groups, output_channels, .. } = shape;
    let (in_tiles, depth) = (rows.output * columns.output - alone, shape.depth());
    let (tiles, taps) =
        (groups * in_tiles.div_ceil(tile_pixels(isa)), rows.kernel * columns.kernel);
    // A tile is staged by the rows of its windows, or else by their taps.
    let (by_taps, runs) = match columns.kernel == 1 || groups == 1 && columns.dilation == 1 {
        true => (tiles.min(groups * padded_pixels(&shape.window).div_ceil(2)), rows.kernel),
        false => (tiles, taps),
    };
    // The channels of a pass over a tile, and the inputs of a turn of its loop.
    let (channels, turn) = match isa {
        Isa::Rv32 => (2, 8),
        Isa::Rv32Vector => (LANES, 4),
        _ => (1, 4),
    };
    let passes = tiles * (output_channels / groups).div_ceil(channels);
    let turns = if transposed { 0 } else { depth / turn };
    let gathered = if taps > 1 { groups * alone } else { 0 };
    one_by_one(groups * alone, output_channels / groups, depth, isa)
        + weigh(
            isa,
            &[
                (1, [2400.0, 1000.0, 660.0, 680.0]),
                (groups, [550.0, 350.0, 240.0, 240.0]),
                (tiles, [580.0, 460.0, 230.0, 270.0]),
                ((tiles - by_taps) * rows.kernel, [72.4, 65.5, 25.9, 49.7]),
                (by_taps * taps, [200.0, 150.0, 74.2, 130.0]),
                (tiles * depth, [19.6, 18.5, 13.4, 0.0]),
                (passes, [100.0, 91.8, 100.0, 98.7]),
                (passes * turns, [49.0, 44.0, 150.0, 62.2]),
                (passes * (depth - turns * turn), [24.6, 23.5, 28.7, 21.8]),
                (in_tiles * output_channels, [23.2, 23.7, 7.63, 0.0]),
                (gathered * runs, [92.8, 87.1, 41.0, 44.1]),
                (gathered * depth, [1.72, 1.27, 1.39, 0.936]),
            ],
        )
}

/// How many outputs of an axis have this tap in the image.
fn reading(axis: &Axis, tap: usize) -> usize {
    let before = |end: usize| end.saturating_sub(tap * axis.dilation).div_ceil(axis.stride);
    before(axis.padding + axis.input).min(axis.output).saturating_sub(before(axis.padding))
}

/// The runs of outputs whose windows the image's edges cut alike.
fn runs(axis: &Axis) -> usize {
    axis.output - axis.inside().len().saturating_sub(1)
}

fn sliding(shape: &Convolution, isa: Isa) -> u64 {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let (along, across) = if walks_down(shape) { (rows, columns) } else { (columns, rows) };
    let outputs = rows.output * columns.output * channels;
    weigh(
        isa,
        &[
            (1, [2500.0, 1100.0, 630.0, 0.0]),
            (runs(across) * along.dilation, [440.0, 330.0, 210.0, 0.0]),
            (runs(across) * along.dilation * channels, [130.0, 100.0, 80.2, 0.0]),
            (across.output * along.dilation * channels, [64.3, 57.7, 38.5, 0.0]),
            (outputs, [74.2, 71.8, 36.0, 0.0]),
            (outputs * (along.stride - 1), [9.5, 6.48, 5.05, 0.0]),
        ],
    )
}

fn any_window(shape: &Convolution, isa: Isa) -> u64 {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let [down, right] =
        [rows, columns].map(|axis| (0..axis.kernel).map(|tap| reading(axis, tap)).sum::<usize>());
    let (runs, pixels) = (rows.output * runs(columns), rows.output * columns.output);
    let passes = match isa {
        Isa::Rv32Vector => channels.div_ceil(LANES),
        _ if channels >= 4 => channels.div_ceil(4),
        _ => {
            return weigh(
                isa,
                &[
                    (1, [2600.0, 1200.0, 760.0, 0.0]),
                    (runs * channels, [440.0, 280.0, 200.0, 0.0]),
                    (pixels * channels, [130.0, 74.6, 52.5, 0.0]),
                    (down * columns.output * channels, [49.4, 25.2, 9.35, 0.0]),
                    (down * right * channels, [18.5, 12.4, 9.12, 0.0]),
                ],
            );
        }
    };
    // With a depth multiplier, each lane of a vector gathers its input.
    let gathering = if channels > shape.groups { passes } else { 0 };
    weigh(
        isa,
        &[
            (gathering * (4 * runs + 9 * pixels + 2 * down * right), [0.0, 0.0, 0.0, 1.0]),
            (1, [2400.0, 840.0, 580.0, 630.0]),
            (runs, [130.0, 320.0, 180.0, 210.0]),
            (runs * passes, [600.0, 370.0, 160.0, 30.9]),
            (pixels * passes, [150.0, 140.0, 69.4, 25.7]),
            (down * columns.output * passes, [19.2, 14.0, 6.64, 6.14]),
            (down * right * passes, [42.3, 38.9, 24.9, 8.88]),
        ],
    )
}
