//! The cycles of the loops that take weights as the exporter stores them, on a Cortex-M4.

use std::ops::Range;

use rushlight_kernels::quantized::{Axis, Window};

use super::{Work, for_another_core, total};
use crate::ir::{Layer, Operation, Pooling};

/// The pixels of a band whose windows reach into the padding.
pub(super) fn padded_pixels(Window { rows, columns }: &Window) -> usize {
    rows.output * columns.output - rows.inside().len() * columns.inside().len()
}

/// The outputs that are clamped in a pass of their own.
pub(super) fn clamped(layer: &Layer, outputs: usize) -> usize {
    let is_full =
        layer.filter().is_none_or(|filter| filter.output.to_array()[1..] == [i8::MIN, i8::MAX]);
    if is_full { 0 } else { outputs }
}

/// A whole layer as a stock call runs it. That takes a depthwise layer with many outputs for each input
/// as a grouped convolution, where a chain would store it as one.
pub fn stock(layer: &Layer, rows: &Range<usize>) -> u64 {
    let (groups, multiplier) = (layer.input_channels, layer.output_channels / layer.input_channels);
    match &layer.operation {
        Operation::Depthwise(filter) if multiplier >= 4 || groups == 1 && multiplier > 1 => {
            let operation =
                Operation::Convolution { filter: filter.clone(), groups, paired: false };
            untuned(&Layer { operation, ..layer.clone() }, rows)
        }
        _ => untuned(layer, rows),
    }
}

/// Three pixels by two channels at a time. A last pixel on its own goes as a linear layer does.
fn product(layer: &Layer, rows: &Range<usize>, groups: usize) -> u64 {
    let (Work { pixels, taps, depth, .. }, window) =
        (Work::of(layer, rows), layer.shape(rows).window);
    let (channels, quads) = (layer.output_channels, depth.div_ceil(4));
    let triples = if pixels < 3 { 0 } else { (pixels + 1) / 3 };
    let blocks = triples * groups * (channels / groups).div_ceil(2);
    let alone = pixels.saturating_sub(3 * triples) * channels;
    let has_runs = window.columns.kernel == 1 || groups == 1 && window.columns.dilation == 1;
    let gathered = if has_runs && triples > 0 { padded_pixels(&window) } else { pixels };
    total(&[
        (1, 1500.0),
        (groups, 610.0),
        (channels, 30.0),
        (channels * depth * usize::from(!depth.is_multiple_of(4)), 9.0),
        (groups * triples, 230.0),
        (groups * (pixels - gathered) * window.rows.kernel, 21.0),
        (groups * triples * quads, 21.6),
        (groups * gathered, 460.0),
        (groups * gathered * quads, 5.3),
        (groups * gathered * taps * usize::from(!has_runs), 14.0),
        (blocks, 83.0),
        (blocks * quads, 27.9),
        (alone, 41.0),
        (alone * depth, 1.7),
    ])
}

/// A depthwise layer by the DSP extension's compact loop, which takes four channels of a rectangle of
/// equally cut windows at a time.
pub(super) fn compact_depthwise(layer: &Layer, rows: &Range<usize>) -> u64 {
    let (Work { pixels, taps, .. }, window) = (Work::of(layer, rows), layer.shape(rows).window);
    let fours = layer.input_channels.div_ceil(4) * (layer.output_channels / layer.input_channels);
    let runs = |axis: &Axis| axis.output - axis.inside().len().saturating_sub(1);
    let taps_inside = |axis: &Axis| {
        let is_inside = |output, tap| axis.position(output, tap) < axis.input;
        let count = |output| (0..axis.kernel).filter(|&tap| is_inside(output, tap)).count();
        (0..axis.output).map(count).sum::<usize>()
    };
    let (bands, rectangles) = (runs(&window.rows), runs(&window.rows) * runs(&window.columns));
    total(&[
        (1, 4000.0),
        (rectangles, 450.0),
        (fours * bands * taps, 28.0),
        (fours * rectangles, 64.0),
        (fours * pixels, 58.0),
        (fours * taps_inside(&window.rows) * taps_inside(&window.columns), 11.4),
    ])
}

/// With the loops that take weights as the exporter stores them.
pub fn untuned(layer: &Layer, rows: &Range<usize>) -> u64 {
    let work @ Work { pixels, outputs, taps, depth } = Work::of(layer, rows);
    let (channels, multiplier) =
        (layer.output_channels, layer.output_channels / layer.input_channels);
    match layer.operation {
        Operation::Convolution { groups, .. } => product(layer, rows, groups),
        Operation::Expanded { .. } | Operation::Crossed(_) => for_another_core(layer, rows),
        Operation::Depthwise(_) if channels >= 4 => {
            let lanes = pixels * channels.next_multiple_of(4);
            total(&[
                (1, 700.0),
                (pixels, 250.0),
                (pixels * taps, 15.0),
                (lanes, 20.0),
                (lanes * taps, 4.0),
                (outputs * taps * usize::from(multiplier > 1), 5.0 + 7.0 / multiplier as f64),
            ])
        }
        Operation::Depthwise(_) => total(&[
            (1, 700.0),
            (pixels, 300.0),
            (pixels * taps, 15.0),
            (outputs, 150.0),
            (outputs * taps, 20.0),
        ]),
        Operation::Transposed(_) => total(&[
            (1, 10000.0),
            (channels * depth, 3.19),
            (pixels, 51.0),
            (outputs, 56.0),
            (work.spread_products(layer), 1.78),
        ]),
        Operation::Linear { .. } => {
            total(&[(1, 950.0), (pixels, 270.0), (outputs, 19.0), (outputs * depth, 1.69)])
        }
        Operation::Pool(Pooling::Average) => {
            total(&[(1, 980.0), (pixels, 160.0), (outputs, 20.0), (outputs * taps, 3.19)])
        }
        Operation::Pool(_) => {
            total(&[(1, 1300.0), (pixels, 200.0), (outputs, 3.39), (outputs * taps, 2.46)])
        }
        Operation::Global(_) => {
            total(&[(1, 930.0), (channels, 16.0), (pixels, 4.75), (outputs, 2.97)])
        }
        Operation::Add { period, .. } => {
            total(&[(1, 1300.0), (outputs, 14.0), (work.repeats(period), 70.0)])
        }
        Operation::Multiply { period, .. } => {
            total(&[(1, 1400.0), (outputs, 12.0), (work.repeats(period), 70.0)])
        }
        Operation::Mixed(ref mixed) => super::mixed::step(mixed, layer, rows, false),
        Operation::LookUp(_) => total(&[(1, 420.0), (outputs, 4.53)]),
        Operation::Concatenate(ref widths) => {
            total(&[(widths.len(), 400.0), (widths.len() * pixels, 30.0), (outputs, 1.0)])
        }
        Operation::Softmax(_) => total(&[(1, 40.0), (pixels, 30.0), (outputs, 380.0)]),
    }
}
