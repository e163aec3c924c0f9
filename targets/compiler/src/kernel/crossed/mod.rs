//! The linear layer with crossed weights, with one scale or with one for each channel.

pub(super) mod packing;

use rushlight::Isa;

use super::linear::is_linear;
use super::row::{Band, Kernel};
use crate::cost::{Costs, Estimate, when};
use crate::ir::{Operation, Packed};

pub const fn linear<const HAS_ONE_SCALE: bool>() -> Kernel {
    Kernel {
        is_tuned: |isa| isa == Isa::Dsp,
        applies: is_linear,
        pack: |layer| {
            let filter = layer.filter().filter(|it| packing::can_cross(it))?;
            let heads = packing::heads(filter, HAS_ONE_SCALE)?;
            Some(Packed::weighted(filter, (!HAS_ONE_SCALE).into(), heads, packing::cross(filter)?))
        },
        unpack: |stored| {
            let layer = stored.constants.crossed().ok()?;
            Some(Operation::convolution(
                packing::uncross(&layer, stored.record.input_zero_point)?,
                1,
            ))
        },
        cycles: |costs, band| cycles(costs, band, HAS_ONE_SCALE),
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}

/// One row at a time, for eight channels at a time.
pub fn cycles(costs: Costs, band: &Band, has_one_scale: bool) -> Estimate {
    let (layer, pixels) = (band.layer, band.pixels());
    let (steps, blocks) =
        (layer.input_channels.div_ceil(4), pixels * layer.output_channels.div_ceil(8));
    band.clamping(costs)
        + costs.of(
            "dsp crossed linear",
            &[
                ("start", 1),
                ("rows", pixels),
                ("part blocks", when(!layer.output_channels.is_multiple_of(8), pixels)),
                ("words of rows", pixels * steps),
                ("blocks of one scale", when(has_one_scale, blocks)),
                ("other blocks", when(!has_one_scale, blocks)),
                ("turns", blocks * steps.div_ceil(if has_one_scale { 7 } else { 6 })),
                ("words of blocks", blocks * steps),
            ],
        )
}
