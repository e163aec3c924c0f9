//! Depthwise convolutions. All have weights `[H, W, O]`, and a bias that is not folded.

mod dsp;
mod helium;
mod tiled;

use rushlight::Isa;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::depthwise::{plane_words, sliding_stride, sliding_words};
use rushlight_kernels::quantized::scratch::{
    self, direct::prefers_gathering, gathered::least_bytes,
};

use super::convolution::as_products;
use super::linear::tiled_finishing;
use super::row::{Band, Kernel, byte_words};
use crate::DType;
use crate::cost::{Costs, Estimate};
use crate::ir::{Filter, Layer, Operation, Packed};

pub const fn general() -> Kernel {
    Kernel {
        applies: is_depthwise,
        pack: |layer| {
            let filter = layer.filter()?;
            Packed::by_channel(layer, false, byte_words(&filter.transposed(filter.depth()).weights))
        },
        unpack: |stored| {
            let shape = stored.shape()?;
            let filter = Filter::from_stored(&stored.constants.filter(shape.depth(), false).ok()?)?;
            Some(Operation::convolution(filter.transposed(shape.output_channels), shape.groups))
        },
        scratch: |band, isa| scratch::least_depthwise(&band.shape(), isa),
        gains_by_scratch: |isa| isa == Isa::Helium,
        cycles,
        stock_cycles: Some(stock),
        ..Kernel::BASE
    }
}

fn is_depthwise(layer: &Layer) -> bool {
    layer.convolves(DType::I8) && layer.groups() == layer.input_channels
}

fn cycles(costs: Costs, band: &Band) -> Estimate {
    match costs.isa {
        Isa::Helium => helium::direct(costs, band),
        isa if isa.is_tiled() => {
            tiled::any_window(costs, &band.shape()) + tiled_finishing(costs, band)
        }
        _ => dsp::compact(costs, band) + band.clamping(costs),
    }
}

/// A stock call has all the scratch that it asks for, and takes many outputs for each input as a product.
fn stock(costs: Costs, band: &Band) -> Estimate {
    let (shape, isa) = (&band.shape(), costs.isa);
    let band = &Band { scratch: scratch::depthwise(shape, isa), ..band.clone() };
    let own = match isa {
        Isa::Helium => helium::gathered(costs, band).filter(|_| prefers_gathering(shape)),
        _ if !isa.is_tiled() => {
            scratch::is_dense_on_dsp(shape).then(|| as_products(costs, band, true))
        }
        _ if scratch::tiled::is_dense(shape, isa) => Some(as_products(costs, band, true)),
        _ => {
            let slides = (tiled().is_tuned)(isa) && (tiled().applies)(band.layer);
            slides.then(|| (tiled().cycles)(costs, band))
        }
    };
    own.unwrap_or_else(|| cycles(costs, band))
}

const ON_DSP: Kernel =
    Kernel { is_tuned: |isa| isa == Isa::Dsp, fallback: Some(Kind::Depthwise), ..general() };

pub const fn sliding<const STRIDE: usize, const IRREGULAR: bool>() -> Kernel {
    Kernel {
        applies: |layer| {
            // No band lies wholly in the padding.
            is_depthwise(layer)
                && layer.rows.padding.max(layer.rows.padding_after()) <= 2
                && sliding_stride(&Band::whole(layer).shape()) == Some(STRIDE)
                && (IRREGULAR || Band::whole(layer).filter().irregular() == 0)
        },
        scratch: |band, _| 4 * sliding_words(&band.shape(), STRIDE),
        cycles: |costs, band| {
            dsp::sliding(costs, band, STRIDE) + dsp::correcting(costs, band) + band.clamping(costs)
        },
        ..ON_DSP
    }
}

pub const fn by_pixels() -> Kernel {
    Kernel {
        applies: |layer| {
            is_depthwise(layer) && layer.groups() >= 4 && layer.groups() == layer.output_channels
        },
        scratch: |band, _| 4 * plane_words(&band.shape(), 1),
        cycles: |costs, band| dsp::by_pixels(costs, band) + band.clamping(costs),
        ..ON_DSP
    }
}

pub const fn by_planes<const SHARED: usize>() -> Kernel {
    Kernel {
        applies: |layer| {
            let has_taps = match SHARED {
                4 => layer.input_channels == 1 && layer.columns.kernel >= 4,
                _ => [layer.rows, layer.columns]
                    .iter()
                    .any(|it| it.kernel >= SHARED && it.stride == it.dilation),
            };
            is_depthwise(layer) && (SHARED == 1 || has_taps)
        },
        scratch: |band, _| 4 * plane_words(&band.shape(), SHARED),
        cycles: |costs, band| dsp::by_planes(costs, band, SHARED) + band.clamping(costs),
        ..ON_DSP
    }
}

pub const fn tiled() -> Kernel {
    Kernel {
        is_tuned: |isa| isa.is_tiled() && isa != Isa::Rv32Vector,
        applies: |layer| {
            // A channel with an irregular scale is computed again, which takes four times as long.
            let slides = |rows| scratch::tiled::slides(&layer.shape(&rows));
            is_depthwise(layer)
                && Band::whole(layer).filter().irregular() <= layer.output_channels / 3
                && slides(0..layer.rows.output)
                && (0..layer.rows.output).all(|row| slides(row..row + 1))
        },
        cycles: |costs, band| tiled::sliding(costs, &band.shape()) + tiled_finishing(costs, band),
        ..ON_DSP
    }
}

pub const fn gathered() -> Kernel {
    Kernel {
        is_tuned: |isa| isa == Isa::Helium,
        applies: |layer| {
            is_depthwise(layer) && least_bytes(&Band::whole(layer).shape(), false).is_some()
        },
        scratch: |band, _| least_bytes(&band.shape(), false).unwrap_or(0),
        cycles: |costs, band| {
            helium::gathered(costs, band).expect("the band has the kernel's scratch")
        },
        ..ON_DSP
    }
}

pub const fn overlapping() -> Kernel {
    Kernel {
        applies: |layer| {
            let fits = |shape| least_bytes(&shape, true).and(shape.lead()).is_some();
            is_depthwise(layer) && fits(Band::whole(layer).shape())
        },
        lead: |band| {
            let shape = band.shape();
            shape
                .lead()
                .filter(|_| least_bytes(&shape, true).is_some_and(|least| least <= band.scratch))
        },
        ..gathered()
    }
}
