//! The convolutions whose weights take more than a byte each, so that the DSP extension multiplies less.

mod lines;
mod packing;

use rushlight::Isa;
use rushlight_kernels::kernel::expanded::{
    Expansion, has_even_runs, least_scratch, staged_triples,
};
use rushlight_kernels::quantized::{Convolution, Travel};

use super::row::{Band, Kernel};
use crate::DType;
use crate::cost::{Costs, Estimate};
use crate::ir::{Layer, Packed};

const EXPANDED: Kernel = Kernel {
    is_tuned: |isa| isa == Isa::Dsp,
    // With fewer pixels, no loop uses a weight twice.
    applies: |layer| {
        layer.convolves(DType::I8) && layer.groups() == 1 && Band::whole(layer).pixels() > 2
    },
    unpack: |stored| {
        let (shape, filter) = (stored.shape()?, stored.constants.filter(0, true).ok()?);
        let expanded = stored.constants.expanded(stored.record.kind()?, &shape).ok()?;
        if let Expansion::Spaced { segment } = expanded.0 {
            stored.segment = segment;
        }
        stored.convolution(filter, &packing::contract(&shape, expanded)?)
    },
    flash_reads: |band, bytes| band.pixels().div_ceil(3) * bytes,
    ..Kernel::BASE
};

/// The constants with the weights in an `expansion` whose bounds they keep, after these `first` words.
fn pack(layer: &Layer, expansion: Expansion, first: &[i32]) -> Option<Packed> {
    let filter = layer.filter().filter(|it| it.irregular() == 0)?;
    let words = packing::expand(filter, &Band::whole(layer).shape(), expansion)?;
    Packed::by_channel(layer, true, [first, &words].concat())
}

pub const fn winograd() -> Kernel {
    Kernel {
        pack: |layer| {
            let filter = layer.filter()?;
            packing::is_within(filter, filter.depth(), Expansion::WINOGRAD_LIMIT).then_some(())?;
            pack(layer, Expansion::Winograd, &[])
        },
        scratch: |band, isa| least_scratch(&band.shape(), Expansion::Winograd, isa),
        cycles: |costs, band| winograd_cycles(costs, &band.shape()) + band.clamping(costs),
        flash_reads: |band, bytes| {
            (band.rows.len().div_ceil(2) * band.layer.columns.output.div_ceil(2)).div_ceil(4)
                * bytes
        },
        ..EXPANDED
    }
}

pub const fn spaced() -> Kernel {
    Kernel {
        pack: |layer| {
            let segment = packing::segment(layer.filter()?);
            Some(Packed {
                segment,
                ..pack(layer, Expansion::Spaced { segment }, &[segment as i32])?
            })
        },
        scratch: |band, isa| {
            least_scratch(&band.shape(), Expansion::Spaced { segment: band.segment }, isa)
        },
        cycles: |costs, band| cycles(costs, band, Expansion::Spaced { segment: band.segment }),
        ..EXPANDED
    }
}

pub const fn fitted() -> Kernel {
    Kernel {
        pack: |layer| {
            let filter = layer.filter().filter(|it| !it.output.is_signed())?;
            packing::is_within(filter, filter.depth(), Expansion::LANE_LIMIT).then_some(())?;
            pack(layer, Expansion::Fitted, &[])
        },
        scratch: |band, isa| least_scratch(&band.shape(), Expansion::Fitted, isa),
        gains_by_scratch: |_| true,
        cycles: |costs, band| cycles(costs, band, Expansion::Fitted),
        ..EXPANDED
    }
}

/// Putting so many windows together as bytes, each of so many `runs` and `bytes`.
fn gathering(costs: Costs, windows: usize, runs: usize, bytes: usize) -> Estimate {
    costs.of(
        "dsp gathering",
        &[("windows", windows), ("runs", windows * runs), ("bytes", windows * bytes)],
    )
}

/// Four tiles at a time, for two channels at a time.
fn winograd_cycles(costs: Costs, shape: &Convolution) -> Estimate {
    let [rows, columns] = [shape.window.rows, shape.window.columns].map(|axis| Travel {
        output: axis.output.div_ceil(2),
        kernel: 4,
        stride: 2,
        ..*axis
    });
    let (tiles, steps) = (rows.output * columns.output, Expansion::winograd_steps(shape));
    let pairs = tiles.div_ceil(4) * shape.output_channels.div_ceil(2);
    let padded = tiles - rows.inside().len() * columns.inside().len();
    gathering(costs, padded, 4, 16 * shape.input_channels)
        + costs.of(
            "dsp winograd",
            &[
                ("start", 1),
                ("tiles", tiles),
                ("words of tiles", tiles * steps),
                ("pairs", pairs),
                ("turns", pairs * steps.div_ceil(8)),
                ("words of pairs", pairs * steps),
                ("channels of tiles", tiles * shape.output_channels),
            ],
        )
}

/// Three pixels at a time, for four channels at a time.
fn cycles(costs: Costs, band: &Band, expansion: Expansion) -> Estimate {
    let (shape, pixels, depth) = (&band.shape(), band.pixels(), band.filter().depth());
    let (window, triples) = (&shape.window, pixels.div_ceil(3));
    let (rows, columns) = (window.rows, window.columns);
    let runs = if rows.kernel == 1 && columns.dilation > 1 { columns.kernel } else { rows.kernel };
    let (lines, along) = match rows.is_pointwise() && columns.is_pointwise() {
        true => (1, pixels),
        false if has_even_runs(window) => (rows.inside().len(), columns.inside().len()),
        false => (0, 0),
    };
    // Where a line does not start a triple, its first pixels join the one before.
    let in_line = lines * (along.saturating_sub(usize::from(!along.is_multiple_of(3))) / 3);
    let calls = triples.div_ceil(staged_triples(shape, expansion, band.scratch / 4));
    let blocks = triples * shape.output_channels.div_ceil(4);
    let common = costs.of(
        "dsp spaced staging",
        &[
            ("start", 1),
            ("calls and lines", calls + lines),
            ("scattered triples", triples - in_line),
            ("turns", triples * runs * (depth / runs).div_ceil(16)),
            ("runs", triples * runs),
            ("inputs", triples * depth),
        ],
    );
    let turns = |length: usize| (length - 1).div_ceil(16).max(1);
    let product = match expansion {
        Expansion::Spaced { segment } => {
            let segments = depth.div_ceil(segment);
            costs.of(
                "dsp spaced convolution",
                &[
                    ("triples", triples),
                    ("segments of triples", triples * segments),
                    ("segments of blocks", blocks * segments),
                    ("turns", blocks * segments * turns(segment)),
                    ("inputs of blocks", blocks * depth),
                    ("channels", triples * shape.output_channels),
                ],
            )
        }
        _ => costs.of(
            "dsp fitted convolution",
            &[
                ("calls", calls),
                ("triples", triples),
                ("blocks", blocks),
                ("turns", blocks * turns(depth)),
                ("inputs of blocks", blocks * depth),
            ],
        ),
    };
    gathering(costs, pixels - lines * along, runs, depth) + common + product + band.clamping(costs)
}

#[cfg(test)]
mod tests {
    use rushlight_kernels::quantized::{Axis, OutputRange, Requantization};

    use super::*;
    use crate::ir::{Filter, Operation};

    /// Four channels under a ReLU, each of whose weights are `weights`, over a square window.
    fn layer(weights: &[i8], side: usize) -> Layer {
        let axis = *Axis::new(side, side, 1, 1, [0, 0]).unwrap();
        let channel = (0, Requantization { multiplier: 1 << 30, shift: -9 });
        let output = OutputRange::new(-128, -128, 127).unwrap();
        let filter = Filter::int8(weights.repeat(4), [channel; 4], 0, output);
        Layer::new([axis; 2], [weights.len() / side / side, 4], Operation::convolution(filter, 1))
    }

    #[test]
    fn weights_that_could_overflow_a_lane_get_segments_and_no_lines() {
        let segments = |last: i8| {
            let layer = &layer(&[&[-128; 63][..], &[last]].concat(), 1);
            [spaced(), fitted()].map(|kernel| (kernel.pack)(layer).map(|it| it.segment))
        };
        assert_eq!([119, 120].map(segments), [[Some(64), Some(0)], [Some(32), None]]);
    }

    #[test]
    fn weights_that_could_overflow_four_times_their_sum_are_not_transformed() {
        let is_taken =
            |inputs: usize| (winograd().pack)(&layer(&vec![-128; 9 * inputs], 3)).is_some();
        assert_eq!([3640, 3641].map(is_taken), [true, false]);
    }
}
