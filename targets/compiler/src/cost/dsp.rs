//! The cycles of a layer on a Cortex-M4.

use std::ops::Range;

use rushlight_kernels::quantized::scratch::{self, DepthwiseLoop};
use rushlight_kernels::quantized::{Axis, BlockScaling, Convolution, PairLayout, Window};

use super::scalar::{clamped, compact_depthwise, padded_pixels, untuned};
use super::{Work, expanded, total};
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
        Operation::Depthwise(_) => compact_depthwise(layer, rows),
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
    let (block, unroll) = match layer.filter().map(|filter| filter.likely_scaling()) {
        Some(BlockScaling::Rectified) => (69.0, 16),
        Some(BlockScaling::Regular) => (86.0, 15),
        _ => (106.0, 14),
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
    let irregular = scales.iter().filter(|scale| !scale.is_regular()).count();
    let planes = |channels| total(&[(scratch::plane_cycles(shape, channels), 1.0)]);
    let again = if irregular == 0 { 0 } else { planes(irregular) };
    let own = match DepthwiseLoop::of(shape, irregular) {
        DepthwiseLoop::Sliding { stride } => sliding(shape, stride, is_signed(layer)) + again,
        DepthwiseLoop::Taps => total(&[(scratch::tap_cycles(shape), 1.0)]) + again,
        DepthwiseLoop::Pixels => by_pixels(shape, irregular != 0),
        DepthwiseLoop::Planes => planes(layer.output_channels),
    };
    own + total(&[
        (1, 600.0),
        // Choosing between the taps and the planes takes time too, and so does counting the scales.
        (usize::from(DepthwiseLoop::by_shape(shape).is_none()), 1400.0),
        (scales.len() * irregular.min(1), 20.0),
        (clamped(layer, work.outputs), 3.92),
    ])
}

/// A few pixels, one at a time.
fn by_pixels(shape: &Convolution, has_any_scales: bool) -> u64 {
    let Window { rows, columns } = &shape.window;
    let inside = |axis: &Axis| {
        let places = (0..axis.output).flat_map(|at| (0..axis.kernel).map(move |tap| (at, tap)));
        places.filter(|&(at, tap)| axis.position(at, tap) < axis.input).count()
    };
    let (pixels, taps) = (rows.output * columns.output, inside(rows) * inside(columns));
    let words = shape.input_channels.div_ceil(4);
    total(&[
        (pixels, 150.0),
        (taps, 20.0),
        (words * pixels, if has_any_scales { 320.0 } else { 78.0 }),
        (words * taps, 18.0),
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
        (tiles * sweeps, if stride == 1 { 165.0 } else { 285.0 }),
        (sweeps * width, if stride == 1 { 155.0 } else { 205.0 }),
        (sweeps * width * usize::from(is_signed), 8.0),
    ])
}
