//! The linear layers with weights as the exporter stores them.

use rushlight::Isa;
use rushlight_kernels::quantized::Requantization;

use super::row::{Band, Kernel, byte_words, scale_words};
use crate::DType;
use crate::cost::{Costs, Estimate, Scales, linear_products, when};
use crate::ir::{Filter, Layer, Operation, Packed};

/// The channels in a group of four of RISC-V's 128-bit vectors.
pub const VECTOR_LANES: usize = 16;

pub const fn general() -> Kernel {
    Kernel {
        applies: |layer| {
            matches!(layer.operation, Operation::OffsetLinear { .. })
                || is_linear(layer) && layer.filter().is_some_and(|it| it.has_one_scale())
        },
        pack: |layer| {
            let offset = match layer.operation {
                Operation::OffsetLinear { weight_offset, .. } => weight_offset,
                _ => 0,
            };
            let filter = layer.filter()?;
            let head =
                [scale_words(filter.scales[0]).to_vec(), filter.folded_bias(offset)].concat();
            Some(Packed::weighted(filter, offset as usize, head, byte_words(&filter.weights)))
        },
        unpack: |stored| {
            let layer = stored.constants.linear(stored.record.input_channels as usize).ok()?;
            let filter = Filter::from_linear(&layer, stored.record.input_zero_point)?;
            Some(Operation::linear(filter, layer.weight_offset))
        },
        cycles,
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}

/// One output at a time, each with its own scale.
pub const fn by_dots() -> Kernel {
    Kernel {
        applies: |layer| {
            let whole = Band::whole(layer);
            is_linear(layer) && whole.pixels() == 1 && whole.filter().irregular() == 0
        },
        pack: |layer| {
            let filter = layer.filter()?;
            let rows = filter
                .weights
                .chunks(filter.depth())
                .zip(filter.folded_bias(0))
                .zip(&filter.scales);
            let rows = rows.flat_map(|((weights, bias), &scale)| {
                [&[bias], &byte_words(weights)[..], &scale_words(scale)].concat()
            });
            Some(Packed::weighted(filter, 1, Vec::new(), rows.collect()))
        },
        unpack: |stored| {
            let (record, words) = (stored.record, stored.constants.dot_rows().ok()?);
            let (inputs, mut weights, mut channels) =
                (record.input_channels as usize, Vec::new(), Vec::new());
            for row in words.chunks(inputs.div_ceil(4) + 3) {
                let &[bias, ref own @ .., multiplier, shift] = row else { return None };
                weights.extend(&bytemuck::cast_slice::<_, i8>(own)[..inputs]);
                channels.push((bias, Requantization { multiplier, shift }));
            }
            let filter = Filter::from_folded(
                weights,
                channels,
                record.input_zero_point,
                record.output_range().ok()?,
            );
            Some(Operation::convolution(filter?, 1))
        },
        cycles: |costs, band| {
            let (outputs, depth) = (band.outputs(), band.layer.input_channels);
            let lanes = match costs.isa {
                Isa::Helium => 16,
                Isa::Dsp => 4,
                _ => 1,
            };
            let counts =
                [("start", 1), ("outputs", outputs), ("vectors", outputs * depth.div_ceil(lanes))];
            costs.of("dot linear", &counts) + band.clamping(costs)
        },
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}

/// Whether a layer multiplies each pixel of int8 by one matrix.
pub fn is_linear(layer: &Layer) -> bool {
    layer.convolves(DType::I8) && layer.groups() == 1 && layer.is_pointwise()
}

fn cycles(costs: Costs, band: &Band) -> Estimate {
    let (rows, depth, outputs) = (band.pixels(), band.filter().depth(), band.layer.output_channels);
    match costs.isa {
        Isa::Helium => on_helium(costs, [depth, outputs], rows, Scales::of(band.filter())),
        isa if isa.is_tiled() => {
            costs.of("tiled linear", &[("start", 1)])
                + one_by_one(costs, rows, outputs, depth)
                + tiled_finishing(costs, band)
        }
        _ => on_dsp(costs, band, rows),
    }
}

/// So many pixels of each group, one at a time, for three channels at a time.
pub fn on_dsp(costs: Costs, band: &Band, pixels: usize) -> Estimate {
    let (layer, groups) = (band.layer, band.layer.groups());
    let (rows, channels) = (pixels * groups, layer.output_channels / groups);
    let depth = band.filter().depth();
    costs.of(
        "dsp linear",
        &[
            ("start", rows.min(1)),
            ("rows", rows),
            ("outputs", rows * channels),
            ("outputs of irregular scales", band.if_irregular(rows * channels)),
            ("words of triples", rows * (channels / 3) * (depth / 4)),
            ("words of last rows", rows * (channels % 3).min(1) * (depth / 4)),
            ("last inputs", rows * channels * (depth % 4)),
        ],
    )
}

fn on_helium(costs: Costs, [inputs, outputs]: [usize; 2], rows: usize, scales: Scales) -> Estimate {
    let by_eights = !scales.is_limited && scales.unusual == 0. && outputs >= 8;
    let eights = when(by_eights, rows * outputs.div_ceil(8));
    linear_products(costs, inputs, outputs, rows)
        + costs.of(
            "helium linear",
            &[
                ("start", 1),
                ("rows", rows),
                ("eights", eights),
                ("signed eights", scales.signed_of(eights)),
                ("fours", when(!by_eights, rows * outputs.div_ceil(4))),
                ("rows of fours", when(!by_eights, rows)),
            ],
        )
}

/// So many `rows` of input, each times a matrix.
pub fn one_by_one(costs: Costs, rows: usize, outputs: usize, depth: usize) -> Estimate {
    let (products, left_over) = match costs.isa {
        Isa::Rv32 => (outputs / 4 * 4 * (depth / 8 * 8), outputs * depth),
        Isa::Xtensa => (outputs * (depth / 4 * 4), outputs * depth),
        Isa::Rv32Vector => (outputs.next_multiple_of(4) * depth.div_ceil(4 * VECTOR_LANES), 0),
        _ => (outputs.next_multiple_of(4) * depth, 0),
    };
    costs.of(
        "tiled linear",
        &[
            ("rows", rows),
            ("outputs", rows * outputs),
            ("products", rows * products),
            ("last products", rows * left_over.saturating_sub(products)),
        ],
    )
}

/// What requantizing and clamping add on the tiled cores.
pub fn tiled_finishing(costs: Costs, band: &Band) -> Estimate {
    let signed = when(band.filter().output.is_signed(), band.outputs());
    let counts = [
        ("signed outputs", signed),
        ("outputs of irregular scales", band.if_irregular(band.outputs())),
    ];
    band.clamping(costs) + costs.of("tiled requantizing", &counts)
}
