//! Interleaves the weights of convolutions, proves what the quickest loops rely on, and reads them back.

use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::mixed::{MixedLayer, Weighted, scratch_words};
use rushlight_kernels::quantized::{FilterHeader, Requantization, pair_words};

use super::cycles::cycles;
use crate::DType;
use crate::ir::{Filter, Layer, Operation, Output, Packed};
use crate::kernel::row::{Kernel, Stored, magnitude};

pub const fn int4_convolution() -> Kernel {
    Kernel {
        // A layer whose weights are all zero is no reason to link the loops.
        applies: |layer| {
            let fit = |weights: &[i8]| {
                weights.iter().all(|it| (-8..8).contains(it)) && magnitude(weights) != 0
            };
            layer.convolves(DType::I8) && layer.filter().is_some_and(|it| fit(&it.weights))
        },
        cycles: |costs, band| cycles(costs, band, Kind::Int4Convolution),
        ..with::<true, false>()
    }
}

pub const fn int16_convolution() -> Kernel {
    Kernel {
        applies: |layer| layer.convolves(DType::I16) && !is_depthwise(layer),
        cycles: |costs, band| cycles(costs, band, Kind::Int16Convolution),
        ..with::<false, false>()
    }
}

pub const fn int16_depthwise() -> Kernel {
    Kernel {
        applies: |layer| layer.convolves(DType::I16) && is_depthwise(layer),
        cycles: |costs, band| cycles(costs, band, Kind::Int16Depthwise),
        ..with::<false, true>()
    }
}

fn is_depthwise(layer: &Layer) -> bool {
    layer.groups() > 1 && [layer.input_channels, layer.output_channels] == [layer.groups(); 2]
}

const fn with<const INT4: bool, const DEPTHWISE: bool>() -> Kernel {
    Kernel {
        pack: pack::<INT4, DEPTHWISE>,
        unpack: unpack::<INT4, DEPTHWISE>,
        scratch: |band, isa| 4 * scratch_words::<INT4, DEPTHWISE>(&band.shape(), isa),
        flash_reads: |band, bytes| band.pixels().div_ceil(3) * bytes,
        ..Kernel::BASE
    }
}

/// Calls `visit` with the index of each weight, its byte among the pairs, and its side of its pair. No pair
/// reaches across a multiple of `each` channels. Returns the words of all pairs.
fn places<const INT4: bool>(
    [channels, each, depth]: [usize; 3],
    mut visit: impl FnMut(usize, usize, usize),
) -> usize {
    let (words, pairs) = (pair_words(depth, INT4), each.div_ceil(2));
    for channel in 0..channels {
        let (first, side) =
            (4 * words * (channel / each * pairs + channel % each / 2), channel % each % 2);
        for at in 0..depth {
            visit(channel * depth + at, first + if INT4 { at } else { 2 * at + side }, side);
        }
    }
    words * pairs * (channels / each)
}

fn pack<const INT4: bool, const DEPTHWISE: bool>(layer: &Layer) -> Option<Packed> {
    let (filter, channels) = (layer.filter()?, layer.output_channels);
    let sizes =
        [channels, if DEPTHWISE { channels } else { channels / layer.groups() }, filter.depth()];
    let mut weights = vec![0; places::<INT4>(sizes, |_, _, _| {})];
    let bytes: &mut [i8] = bytemuck::cast_slice_mut(&mut weights);
    places::<INT4>(sizes, |index, byte, side| {
        bytes[byte] |=
            if INT4 { (filter.weights[index] & 15) << (4 * side) } else { filter.weights[index] };
    });

    let folded = || filter.folded_bias(0).into_iter().map(i64::from).collect();
    let bias: Vec<i64> = if INT4 { folded() } else { filter.bias.clone() };
    let is_short = filter.channels().zip(&bias).all(|(weights, bias)| match INT4 {
        true => magnitude(weights) << 7 < 1 << 19,
        false => (magnitude(weights) << 15).saturating_add(bias.unsigned_abs()) < 1 << 31,
    });
    let is_long = bias.iter().any(|&bias| i32::try_from(bias).is_err());
    let flags = [
        (is_short, FilterHeader::SHORT_SUMS),
        (is_long, FilterHeader::LONG_BIAS),
        (filter.irregular() == 0, FilterHeader::REGULAR),
        (filter.rounds_twice, FilterHeader::ROUNDS_TWICE),
    ];
    let header = FilterHeader {
        flags: flags.iter().filter(|it| it.0).map(|it| it.1).sum(),
        input_zero_point: filter.input_zero_point.into(),
        output_zero_point: filter.output.zero_point.into(),
        limits: filter.output.limits,
    };
    let mut head: Vec<i32> = bytemuck::cast_slice(&[header]).to_vec();
    head.extend(bias.iter().map(|&bias| bias as i32));
    head.extend(bias.iter().filter(|_| is_long).map(|bias| (bias >> 32) as i32));
    head.extend(filter.scales.iter().map(|scale| scale.multiplier));
    head.extend(filter.scales.iter().map(|scale| scale.shift));
    let segment = if is_short { filter.depth() } else { 0 };
    Some(Packed { output: [0; 3], weights, segment, ..Packed::of(layer.groups(), head) })
}

fn unpack<const INT4: bool, const DEPTHWISE: bool>(stored: &mut Stored) -> Option<Operation> {
    let (shape, rows) = (stored.shape()?, 0..stored.record.rows[1].into());
    let it =
        Weighted::<INT4, DEPTHWISE>::read(stored.record, &mut stored.constants, rows).ok()?.filter;
    let (header, channels, depth) = (it.header, shape.output_channels, shape.depth());
    let (bytes, mut weights): (&[i8], _) =
        (bytemuck::cast_slice(it.pairs), vec![0; channels * depth]);
    let each = if DEPTHWISE { channels } else { channels / shape.groups };
    places::<INT4>([channels, each, depth], |index, byte, side| {
        weights[index] = if INT4 { bytes[byte] << (4 - 4 * side) >> 4 } else { bytes[byte] };
    });
    let whole = |(channel, &low): (usize, &i32)| {
        it.high_bias
            .get(channel)
            .map_or(low.into(), |&high| i64::from(high) << 32 | i64::from(low as u32))
    };
    let scales = it.multipliers.iter().zip(it.shifts);
    let filter = Filter {
        weights,
        bias: it.bias.iter().enumerate().map(whole).collect(),
        scales: scales.map(|(&multiplier, &shift)| Requantization { multiplier, shift }).collect(),
        input_zero_point: header.input_zero_point as i8,
        output: Output { zero_point: header.output_zero_point as i8, limits: header.limits },
        rounds_twice: header.has(FilterHeader::ROUNDS_TWICE),
    };
    stored.segment = if header.has(FilterHeader::SHORT_SUMS) { depth } else { 0 };
    Some(Operation::convolution(if INT4 { filter.unfolded(0) } else { filter }, shape.groups))
}
