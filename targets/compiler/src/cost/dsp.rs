//! The cycles of a layer on a Cortex-M4.

use std::ops::Range;

use rushlight_kernels::quantized::{Axis, BlockScaling, Convolution, PairLayout, Window, scratch};

use super::scalar::{clamped, padded_pixels, untuned};
use super::{Work, expanded, total};
use crate::chain::blocks::likely_scaling;
use crate::ir::{Layer, Operation, Pooling};

pub fn step(layer: &Layer, rows: &Range<usize>, scratch: usize) -> u64 {
    match layer.operation {
        Operation::Convolution { paired: true, .. } => blocked(layer, rows),
        Operation::Expanded { expansion, .. } => expanded::step(layer, rows, expansion, scratch),
        Operation::Crossed(ref filter) => expanded::crossed(layer, rows, filter),
        Operation::Linear { paired: true, .. } => {
            let Work { pixels, outputs, depth, .. } = Work::of(layer, rows);
            let sixes = pixels * layer.output_channels.div_ceil(6);
            total(&[(1, 950.0), (sixes * depth, 7.09), (sixes, 230.0), (outputs, 51.0)])
        }
        Operation::Depthwise(_) => depthwise(layer, rows),
        Operation::Global(Pooling::Average | Pooling::Sum { .. }) => {
            let Work { outputs, .. } = Work::of(layer, rows);
            total(&[(1, 600.0), (layer.output_channels, 14.0), (outputs, 1.4)])
        }
        _ => untuned(layer, rows),
    }
}

/// A whole layer as a stock call runs it. That takes a depthwise layer with many outputs for each input
/// as a grouped convolution, where a chain would store it as one.
pub fn stock(layer: &Layer, rows: &Range<usize>) -> u64 {
    match &layer.operation {
        Operation::Depthwise(filter) if scratch::is_dense_on_dsp(&layer.shape(rows)) => {
            let (filter, groups) = (filter.clone(), layer.input_channels);
            let operation = Operation::Convolution { filter, groups, paired: false };
            untuned(&Layer { operation, ..layer.clone() }, rows)
        }
        _ => untuned(layer, rows),
    }
}

/// Whether negative ties have to be rounded, which they do not under a ReLU.
fn is_signed(layer: &Layer) -> bool {
    let range = layer.filter().map(|filter| filter.output.to_array());
    range.is_some_and(|[zero_point, min, _]| min < zero_point)
}

/// Two pixels at a time, for four channels at a time.
fn blocked(layer: &Layer, rows: &Range<usize>) -> u64 {
    let (shape @ Convolution { groups, window, .. }, work) =
        (layer.shape(rows), Work::of(layer, rows));
    let (layout, padded) = (PairLayout::of(&shape), groups * padded_pixels(&window));
    let (pairs, runs) = (groups * work.pixels.div_ceil(2), layout.across * layout.down);
    let blocks = pairs * (layer.output_channels / groups).div_ceil(4);
    let is_pointwise = window.rows.is_pointwise() && window.columns.is_pointwise();
    let (block, unroll) = match layer.filter().map(|filter| likely_scaling(filter)) {
        Some(BlockScaling::Rectified) => (70.0, 16),
        Some(BlockScaling::Regular) => (87.0, 15),
        _ => (107.0, 14),
    };
    let lines = if is_pointwise { 1 } else { window.rows.inside().len() };
    total(&[
        (1, 800.0),
        (groups * lines, 230.0),
        (pairs, 47.0),
        (pairs * runs, 13.0),
        (pairs * layout.words(), 8.9),
        (blocks, block),
        (blocks * layout.words().div_ceil(unroll), 7.0),
        (blocks * layout.words(), 15.0),
        (padded, 330.0),
        (padded * layout.across, 60.0),
        (padded * runs, 12.0),
        (
            padded * work.depth,
            if (layer.input_channels / groups).is_multiple_of(4) { 0.8 } else { 1.8 },
        ),
        (clamped(layer, work.outputs), 3.92),
    ])
}

fn depthwise(layer: &Layer, rows: &Range<usize>) -> u64 {
    let (shape, work) = (&layer.shape(rows), Work::of(layer, rows));
    let scales = layer.filter().map_or(&[][..], |filter| &filter.scales);
    let irregular = work.pixels * scales.iter().filter(|scale| !scale.is_regular()).count();
    let stride = scratch::sliding_stride(shape).filter(|_| irregular == 0);
    stride.map_or_else(|| by_taps(shape), |stride| sliding(shape, stride, is_signed(layer)))
        + total(&[
            (1, 600.0),
            ((4 * irregular).min(work.outputs), 90.0),
            (clamped(layer, work.outputs), 3.92),
        ])
}

/// A 3x3 window, two rows at a time.
fn sliding(shape: &Convolution, stride: usize, is_signed: bool) -> u64 {
    let (width, words) = (shape.window.columns.output, shape.input_channels.div_ceil(4));
    let tiles = width.div_ceil(scratch::tile_columns(shape, stride));
    let sweeps = words * shape.window.rows.output.div_ceil(2);
    total(&[
        (tiles, 200.0),
        (tiles * words, 125.0),
        (tiles * sweeps, if stride == 1 { 175.0 } else { 290.0 }),
        (sweeps * width, if stride == 1 { 155.0 } else { 205.0 }),
        (sweeps * width * usize::from(is_signed), 8.0),
    ])
}

/// Any window, from a table of its taps.
fn by_taps(shape: &Convolution) -> u64 {
    let Window { rows, columns } = &shape.window;
    // The taps that lie in the image, and the runs of outputs that have the same ones.
    let count = |axis: &Axis| {
        let inside = axis.inside();
        let edges = axis.output - inside.len();
        let runs = edges + usize::from(!inside.is_empty());
        (axis.output * axis.kernel - edges * axis.kernel.div_ceil(4), runs)
    };
    let ((down, bands), (across, runs)) = (count(rows), count(columns));
    let words = shape.input_channels.div_ceil(4) * (shape.output_channels / shape.input_channels);
    // Plain Rust takes the last pixels, if one is less than a word.
    let last = |axis: &Axis, margin: usize| {
        (axis.padding_after() + margin).div_ceil(axis.stride).min(axis.output)
    };
    let margin = 3 / shape.input_channels;
    let corner = if margin == 0 { 0 } else { last(rows, 1) * last(columns, margin) };
    total(&[
        (corner * shape.output_channels, 200.0),
        (corner * shape.output_channels * rows.kernel * columns.kernel, 45.0),
        (1, 300.0),
        (runs + bands, 60.0),
        (words * bands, 220.0),
        (words * bands * rows.kernel * columns.kernel, 20.0),
        (words * rows.output * runs.min(2 * columns.kernel + 1), 45.0),
        (words * rows.output * columns.output, 61.0),
        (words * down * across, 11.0),
    ])
}
