//! The forms that only stored files have. They are read and estimated, but apply to no layer.

mod calls;

pub use calls::read_call;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::blocked::PairLayout;
use rushlight_kernels::kernel::legacy::PairedWeights;
use rushlight_kernels::quantized::Linear;

use super::blocked::halfwords;
use super::row::{Band, Kernel};
use super::{crossed, depthwise};
use crate::cost::{Costs, Estimate};
use crate::ir::{Filter, Operation};

pub const fn any_depthwise() -> Kernel {
    let Kernel { unpack, .. } = depthwise::general();
    Kernel { is_tuned: |_| false, fallback: Some(Kind::Depthwise), unpack, ..Kernel::BASE }
}

pub const fn any_crossed_linear() -> Kernel {
    let Kernel { unpack, .. } = crossed::linear::<true>();
    Kernel {
        is_tuned: |_| false,
        fallback: Some(Kind::ScaledCrossedLinear),
        unpack,
        ..Kernel::BASE
    }
}

pub const fn paired_convolution() -> Kernel {
    Kernel {
        is_tuned: |_| false,
        unpack: |stored| {
            let (shape, filter) = (stored.shape()?, stored.constants.filter(0, true).ok()?);
            let layout = &PairLayout::of(&shape);
            let pairs = stored.constants.pairs(layout, shape.groups).ok()?;
            stored
                .convolution(filter, &unpair(&pairs, layout, shape.output_channels, shape.groups)?)
        },
        ..Kernel::BASE
    }
}

pub const fn paired_linear() -> Kernel {
    Kernel {
        is_tuned: |_| false,
        unpack: |stored| {
            let layer = stored.constants.linear(0).ok()?;
            let layout = &PairLayout::of_row(layer.inputs);
            let weights =
                &unpair(&stored.constants.pairs(layout, 1).ok()?, layout, layer.outputs, 1)?;
            let filter =
                Filter::from_linear(&Linear { weights, ..layer }, stored.record.input_zero_point)?;
            Some(Operation::linear(filter, layer.weight_offset))
        },
        ..Kernel::BASE
    }
}

/// A step whose weights go through a plain loop, since they are laid out for another core or for none.
pub fn plain_cycles(costs: Costs, band: &Band) -> Estimate {
    let products = band.outputs() * band.filter().depth();
    costs.of("foreign weights", &[("outputs", band.outputs()), ("products", products)])
}

/// The first channel of each pair.
fn pairs(channels: usize, groups: usize) -> impl Iterator<Item = usize> {
    let each = channels / groups;
    (0..groups)
        .flat_map(move |group| PairLayout::pairs(each).map(move |first| group * each + first))
}

/// The weights `[O, H, W, I / groups]` of so many channels, if they are int8.
fn unpair(
    paired: &PairedWeights,
    layout: &PairLayout,
    channels: usize,
    groups: usize,
) -> Option<Vec<i8>> {
    if channels.checked_div(groups)? < 2 || paired.words.is_empty() {
        return None;
    }
    let places = halfwords(layout);
    let (mut weights, mut exceptions) =
        (vec![0; channels * places.len()], paired.exceptions.iter().peekable());
    for (first, words) in pairs(channels, groups).zip(paired.words.chunks(layout.words())) {
        let halves: &[i16] = bytemuck::cast_slice(words);
        let mut both: Vec<_> = halves.iter().map(|&half| PairLayout::split(half)).collect();
        while let Some(exception) = exceptions.next_if(|it| it.channel as usize == first + 1) {
            both.get_mut(exception.halfword as usize)?[1] -= 1;
        }
        for (at, &place) in places.iter().enumerate() {
            for (channel, weight) in (first..).zip(both[place]) {
                weights[channel * places.len() + at] = weight.try_into().ok()?;
            }
        }
    }
    Some(weights)
}
