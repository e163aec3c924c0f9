//! The convolution whose constants lie in blocks of four channels, for each form of scales.

mod packing;

pub use packing::halfwords;
use rushlight::Isa;
use rushlight_kernels::kernel::blocked::{BlockScaling, PairLayout, least_scratch};
use rushlight_kernels::quantized::Convolution;

use super::row::{Band, Kernel};
use crate::DType;
use crate::cost::{Costs, Estimate, padded_pixels, when};
use crate::ir::{Operation, Packed};

/// From so many words in a pair of channels on, the code for two pixels outgrows a cache of 1 KB.
const LONG_BLOCK: usize = 11;
/// About so many bytes of it are then read again for each two pixels.
const BLOCK_CODE: usize = 1100;

/// `SCALING` is an index of [`BlockScaling::ALL`].
const fn with<const SCALING: usize>() -> Kernel {
    Kernel {
        is_tuned: |isa| isa == Isa::Dsp,
        applies: |layer| layer.convolves(DType::I8) && layer.output_channels / layer.groups() >= 2,
        pack: |layer| {
            let (filter, groups) = (layer.filter()?, layer.groups());
            let heads = packing::heads(filter, groups, BlockScaling::ALL[SCALING])?;
            let weights =
                packing::weights(filter, &PairLayout::of(&Band::whole(layer).shape()), groups);
            Some(Packed::weighted(filter, groups, heads, weights))
        },
        unpack: |stored| {
            let shape @ Convolution { output_channels, groups, .. } = stored.shape()?;
            let blocks = (&stored.constants.blocks(&shape).ok()?, BlockScaling::ALL[SCALING]);
            let filter =
                packing::unblock(blocks, &PairLayout::of(&shape), output_channels, groups)?;
            Some(Operation::convolution(filter, groups))
        },
        scratch: |band, isa| least_scratch(&band.shape(), isa),
        cycles: |costs, band| cycles(costs, band, BlockScaling::ALL[SCALING]),
        flash_reads: |band, bytes| {
            let code = when(PairLayout::of(&band.shape()).words() >= LONG_BLOCK, BLOCK_CODE);
            band.pixels().div_ceil(2) * (bytes + code)
        },
        ..Kernel::BASE
    }
}

pub const fn rectified() -> Kernel {
    with::<{ BlockScaling::Rectified as usize }>()
}

pub const fn regular() -> Kernel {
    with::<{ BlockScaling::Regular as usize }>()
}

pub const fn shifted() -> Kernel {
    with::<{ BlockScaling::Shifted as usize }>()
}

/// Two pixels at a time, for four channels at a time.
fn cycles(costs: Costs, band: &Band, scaling: BlockScaling) -> Estimate {
    let (layer, shape @ Convolution { groups, window, .. }) = (band.layer, band.shape());
    let (layout, padded) = (PairLayout::of(&shape), groups * padded_pixels(&window));
    let (pairs, runs) = (groups * band.pixels().div_ceil(2), layout.across * layout.down);
    let blocks = pairs * (layer.output_channels / groups).div_ceil(4);
    let is_pointwise = window.rows.is_pointwise() && window.columns.is_pointwise();
    let unroll = match scaling {
        BlockScaling::Rectified => 16,
        BlockScaling::Regular => 15,
        _ => 14,
    };
    let lines = if is_pointwise { 1 } else { window.rows.inside().len() };
    let is_aligned = (layer.input_channels / groups).is_multiple_of(4);
    band.clamping(costs)
        + costs.of(
            "dsp blocked convolution",
            &[
                ("start", 1),
                ("lines", groups * lines),
                ("pairs", pairs),
                ("runs of pairs", pairs * runs),
                ("words of pairs", pairs * layout.words()),
                ("unaligned words of pairs", when(!is_aligned, pairs * layout.words())),
                ("rectified blocks", when(unroll == 16, blocks)),
                ("regular blocks", when(unroll == 15, blocks)),
                ("shifted blocks", when(unroll == 14, blocks)),
                ("turns", blocks * layout.words().div_ceil(unroll)),
                ("words of blocks", blocks * layout.words()),
                ("unaligned outputs", when(!layer.output_channels.is_multiple_of(4), blocks)),
                ("padded windows", padded),
                ("padded columns", padded * layout.across),
                ("padded runs", padded * runs),
                ("padded aligned inputs", when(is_aligned, padded * shape.depth())),
                ("padded other inputs", when(!is_aligned, padded * shape.depth())),
            ],
        )
}
