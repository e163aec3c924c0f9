//! The depthwise convolution of a signal without padding, with its constants in [blocks](Blocks).

use rushlight::Isa;
use rushlight_kernels::kernel::signal::Blocks;

use super::row::{Band, Kernel, Stored};
use crate::DType;
use crate::ir::{Filter, Layer, Operation, Packed, pointwise};

pub const fn depthwise() -> Kernel {
    Kernel {
        is_tuned: |isa| isa == Isa::Dsp,
        applies: |layer| {
            let Layer { rows, columns, input_channels: channels, .. } = *layer;
            layer.convolves(DType::I8)
                && channels >= Blocks::LANES
                && [layer.groups(), layer.output_channels] == [channels; 2]
                && columns == pointwise(1)
                && (rows.padding, rows.padding_after()) == (0, 0)
                && Band::whole(layer).filter().irregular() == 0
        },
        pack,
        unpack,
        cycles: |costs, band| {
            let words = band.pixels() * band.layer.output_channels.div_ceil(Blocks::LANES);
            let pairs = words * band.layer.rows.kernel.div_ceil(2);
            let counts = [
                ("start", 1),
                ("pixels", band.pixels()),
                ("words", words),
                ("pairs of words", pairs),
            ];
            costs.of("signal depthwise", &counts) + band.clamping(costs)
        },
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}

fn pack(layer: &Layer) -> Option<Packed> {
    let (filter, mut words) = (layer.filter()?, Vec::new());
    let (blocks, bias) =
        (Blocks { channels: layer.output_channels, taps: filter.depth() }, filter.folded_bias(0));
    for first in blocks.starts() {
        let (lanes, mut block) =
            (first..first + Blocks::LANES, bias[first..][..Blocks::LANES].to_vec());
        block.resize(blocks.words() - 2 * Blocks::LANES, 0);
        for (lane, weights) in filter.channels().skip(first).take(Blocks::LANES).enumerate() {
            let bytes: &mut [i8] = bytemuck::cast_slice_mut(&mut block);
            weights
                .iter()
                .enumerate()
                .for_each(|(tap, &weight)| bytes[blocks.byte(tap, lane)] = weight);
        }
        words.extend(
            block.into_iter().chain(filter.scales[lanes].iter().copied().flat_map(Blocks::encode)),
        );
    }
    Some(Packed::weighted(filter, layer.groups(), Vec::new(), words))
}

fn unpack(stored: &mut Stored) -> Option<Operation> {
    let (blocks, words) = stored.constants.signal_blocks().ok()?;
    let (mut weights, mut channels) = (Vec::new(), Vec::new());
    for (first, block) in blocks.starts().zip(words.chunks(blocks.words())) {
        for lane in channels.len() - first..Blocks::LANES {
            let bytes: &[i8] = bytemuck::cast_slice(block);
            weights.extend((0..blocks.taps).map(|tap| bytes[blocks.byte(tap, lane)]));
            channels.push(Blocks::head(block, lane)?);
        }
    }
    let filter = Filter::from_folded(
        weights,
        channels,
        stored.record.input_zero_point,
        stored.record.output_range().ok()?,
    );
    Some(Operation::convolution(filter?, blocks.channels))
}
