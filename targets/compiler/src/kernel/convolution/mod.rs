//! Dense and grouped convolutions with a folded bias, and a byte for each weight.

mod dsp;
mod helium;
mod tiled;

use rushlight::Isa;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::quantized::scratch::direct::{has_few_pixels, takes_pixels};
use rushlight_kernels::quantized::scratch::helium::{
    RowTile, has_whole_vectors, prefers_strips, reads_in_place,
};
use rushlight_kernels::quantized::scratch::tiled::{FEW_PIXELS, tile_bytes, tile_pixels};
use rushlight_kernels::quantized::{Convolution, scratch};

use self::helium::{Tiles, few_pixels};
use super::linear::{is_linear, tiled_finishing};
use super::row::{Band, Kernel, byte_words};
use crate::DType;
use crate::cost::{Costs, Estimate};
use crate::ir::{Layer, Packed};

pub const fn general() -> Kernel {
    Kernel {
        applies: |layer| layer.convolves(DType::I8),
        pack: |layer| Packed::by_channel(layer, true, byte_words(&layer.filter()?.weights)),
        unpack: |stored| {
            let filter = stored.constants.filter(stored.shape()?.depth(), true).ok()?;
            stored.convolution(filter, filter.weights)
        },
        scratch: |band, isa| match isa.is_tiled() && band.pixels() > FEW_PIXELS {
            // It runs in less, but takes up to twice as long.
            true => tile_bytes(&band.shape(), isa),
            false => scratch::least_convolution(&band.shape(), isa),
        },
        gains_by_scratch: |isa| isa == Isa::Helium,
        cycles: |costs, band| match costs.isa {
            Isa::Helium => Tiles::of(costs, band).general(),
            _ => as_products(costs, band, false),
        },
        stock_cycles: Some(stock),
        flash_reads: |band, bytes| band.pixels().div_ceil(3) * bytes,
        ..Kernel::BASE
    }
}

/// On any core but Helium. Stock depthwise calls have `transposed` weights, which are loaded one by one.
pub fn as_products(costs: Costs, band: &Band, transposed: bool) -> Estimate {
    if !costs.isa.is_tiled() {
        return dsp::product(costs, band);
    }
    let rest = band.pixels() % tile_pixels(costs.isa);
    let alone = if rest <= FEW_PIXELS && !transposed { rest } else { 0 };
    tiled::convolution(costs, &band.shape(), alone, transposed) + tiled_finishing(costs, band)
}

/// As a stock call runs it, with all the scratch that it asks for.
pub fn stock(costs: Costs, band: &Band) -> Estimate {
    let shape = &band.shape();
    if costs.isa != Isa::Helium {
        return as_products(costs, band, false);
    } else if has_few_pixels(shape, false) {
        return few_pixels(costs, band, false);
    }
    let tiles = Tiles::of(
        costs,
        &Band { scratch: scratch::convolution(shape, Isa::Helium), ..band.clone() },
    );
    match () {
        () if reads_in_place(shape) => tiles.general(),
        () if band.pixels() >= 8 && tiles.row_tiles(RowTile::indirect(shape)).is_some() => {
            tiles.indirect()
        }
        () if prefers_strips(&shape.window) => tiles.strips(shape.window.rows.kernel == 1),
        () => tiles.general(),
    }
}

const ON_HELIUM: Kernel =
    Kernel { is_tuned: |isa| isa == Isa::Helium, fallback: Some(Kind::Convolution), ..general() };

/// Whether a layer is a convolution in int8 whose shape is as `wanted`. Its first and last rows stand for
/// the bands that read the most padding.
fn has_shape(layer: &Layer, wanted: impl Fn(&Convolution) -> bool) -> bool {
    let all = layer.rows.output;
    layer.convolves(DType::I8)
        && [0..all, 0..1, all - 1..all].iter().all(|rows| wanted(&layer.shape(rows)))
}

pub const fn pointwise() -> Kernel {
    Kernel {
        applies: |layer| {
            is_linear(layer) && has_whole_vectors([layer.input_channels, layer.output_channels])
        },
        cycles: |costs, band| Tiles::of(costs, band).pointwise(),
        ..ON_HELIUM
    }
}

pub const fn by_pixels() -> Kernel {
    Kernel {
        applies: |layer| has_shape(layer, |shape| takes_pixels(shape, true)),
        scratch: |_, _| 0,
        gains_by_scratch: |_| false,
        cycles: |costs, band| few_pixels(costs, band, true),
        ..ON_HELIUM
    }
}

pub const fn by_strips() -> Kernel {
    Kernel {
        applies: |layer| {
            has_shape(layer, |Convolution { window, .. }| {
                let along = if window.rows.kernel == 1 { window.columns } else { window.rows };
                along.kernel > along.stride
            })
        },
        cycles: |costs, band| Tiles::of(costs, band).strips(band.shape().window.rows.kernel == 1),
        ..ON_HELIUM
    }
}

pub const fn spread() -> Kernel {
    Kernel {
        applies: |layer| has_shape(layer, |shape| RowTile::spread(shape).is_some()),
        scratch: |band, _| {
            RowTile::spread(&band.shape()).map_or(0, |it| it.least_scratch(&band.shape()))
        },
        cycles: |costs, band| Tiles::of(costs, band).spread(),
        ..ON_HELIUM
    }
}

pub const fn indirect() -> Kernel {
    Kernel {
        applies: |layer| has_shape(layer, |shape| RowTile::indirect(shape).is_some()),
        scratch: |band, _| {
            RowTile::indirect(&band.shape()).map_or(0, |it| it.least_scratch(&band.shape()))
        },
        cycles: |costs, band| Tiles::of(costs, band).indirect(),
        ..ON_HELIUM
    }
}

pub const fn by_columns() -> Kernel {
    Kernel {
        fallback: None,
        applies: |layer| has_shape(layer, |shape| shape.window.rows.kernel > 1),
        pack: |layer| {
            let (filter, kernel) = (layer.filter()?, [layer.rows.kernel, layer.columns.kernel]);
            Packed::by_channel(
                layer,
                true,
                byte_words(&swap_taps(&filter.weights, kernel, filter.depth())),
            )
        },
        unpack: |stored| {
            let (depth, [rows, columns]) = (stored.shape()?.depth(), stored.record.travels());
            let filter = stored.constants.filter(depth, true).ok()?;
            stored.convolution(
                filter,
                &swap_taps(filter.weights, [columns.kernel, rows.kernel], depth),
            )
        },
        cycles: |costs, band| Tiles::of(costs, band).strips(true),
        ..ON_HELIUM
    }
}

/// Weights `[O, outer, inner, I]` as `[O, inner, outer, I]`.
fn swap_taps(weights: &[i8], [outer, inner]: [usize; 2], depth: usize) -> Vec<i8> {
    let inputs = depth / (outer * inner);
    let taps =
        (0..inner).flat_map(|inside| (0..outer).map(move |outside| outside * inner + inside));
    let swapped = weights
        .chunks(depth)
        .flat_map(|channel| taps.clone().flat_map(move |tap| &channel[tap * inputs..][..inputs]));
    swapped.copied().collect()
}
