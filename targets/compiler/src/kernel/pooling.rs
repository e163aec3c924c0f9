//! Pooling of int8 over windows, and over the whole image.

use rushlight::Isa;

use super::row::{Band, Kernel, Stored, scale_words};
use crate::DType;
use crate::cost::{Costs, Estimate, cut_alike, taps_inside, when};
use crate::ir::{Layer, Operation, Output, Packed, Pooling};

/// The function of a pooling in int8, and whether it is over the whole image.
fn function(layer: &Layer) -> Option<(Pooling, bool)> {
    match layer.operation {
        Operation::Pool(pooling, _) | Operation::Global(pooling, _)
            if layer.element == DType::I8 =>
        {
            Some((pooling, layer.is_global()))
        }
        _ => None,
    }
}

fn pack(layer: &Layer) -> Option<Packed> {
    let (Operation::Pool(pooling, output) | Operation::Global(pooling, output)) = layer.operation
    else {
        return None;
    };
    let head = match pooling {
        Pooling::Sum { zero_point, scale } => {
            [&[zero_point.into()][..], &scale_words(scale)].concat()
        }
        _ => Vec::new(),
    };
    Some(Packed { output: output.int8().to_array(), ..Packed::of(0, head) })
}

fn output(stored: &Stored) -> Option<Output> {
    stored.record.output_range().ok().map(Output::from)
}

const WINDOWS: Kernel = Kernel { pack, cycles: over_windows, ..Kernel::BASE };
const GLOBAL: Kernel = Kernel {
    pack,
    scratch: |band, _| 4 * band.layer.output_channels,
    cycles: over_all,
    ..Kernel::BASE
};

pub const fn average() -> Kernel {
    Kernel {
        applies: |layer| function(layer) == Some((Pooling::Average, false)),
        unpack: |_| Some(Operation::Pool(Pooling::Average, Output::full(0))),
        ..WINDOWS
    }
}

pub const fn maximum() -> Kernel {
    Kernel {
        applies: |layer| function(layer) == Some((Pooling::Maximum, false)),
        unpack: |stored| Some(Operation::Pool(Pooling::Maximum, output(stored)?)),
        ..WINDOWS
    }
}

pub const fn global_average() -> Kernel {
    Kernel {
        applies: |layer| function(layer) == Some((Pooling::Average, true)),
        unpack: |_| Some(Operation::Global(Pooling::Average, Output::full(0))),
        ..GLOBAL
    }
}

pub const fn global_maximum() -> Kernel {
    Kernel {
        applies: |layer| function(layer) == Some((Pooling::Maximum, true)),
        unpack: |stored| Some(Operation::Global(Pooling::Maximum, output(stored)?)),
        ..GLOBAL
    }
}

pub const fn global_sum() -> Kernel {
    Kernel {
        applies: |layer| matches!(function(layer), Some((Pooling::Sum { .. }, true))),
        unpack: |stored| {
            let (zero_point, scale) = stored.constants.sum().ok()?;
            Some(Operation::Global(Pooling::Sum { zero_point, scale }, output(stored)?))
        },
        ..GLOBAL
    }
}

/// The channels that pooling takes at once.
fn lanes(isa: Isa) -> usize {
    if isa == Isa::Helium { 16 } else { 4 }
}

fn over_windows(costs: Costs, band: &Band) -> Estimate {
    let (rows, pixels, channels, lanes) =
        (&band.rows, band.pixels(), band.layer.output_channels, lanes(costs.isa));
    let window = band.shape().window;
    let [down, across] = [&window.rows, &window.columns].map(taps_inside);
    let is_narrow = costs.isa != Isa::Helium && channels < lanes;
    let (groups, singles) = (when(!is_narrow, channels.div_ceil(lanes)), when(is_narrow, channels));
    costs.of(
        if (average().applies)(band.layer) { "average pool" } else { "max pool" },
        &[
            ("start", 1),
            ("rows", rows.len()),
            ("runs", rows.len() * cut_alike(&window.columns)),
            ("pixels", pixels),
            ("groups", pixels * groups),
            ("rows of groups", down * window.columns.output * groups),
            ("taps of groups", down * across * groups),
            ("single channels", pixels * singles),
            ("rows of single channels", down * window.columns.output * singles),
            ("taps of single channels", down * across * singles),
        ],
    )
}

fn over_all(costs: Costs, band: &Band) -> Estimate {
    let (pixels, channels, lanes) = (band.pixels(), band.layer.output_channels, lanes(costs.isa));
    let (pooling, _) = function(band.layer).expect("the kernel applies to the layer");
    let finished = when(band.rows.end == band.layer.rows.output, channels);
    let scale = if let Pooling::Sum { scale, .. } = pooling { Some(scale) } else { None };
    let is_maximum = pooling == Pooling::Maximum;
    costs.of(
        if is_maximum { "global max pool" } else { "global pool" },
        &[
            ("start", 1),
            ("channels", channels),
            ("results", when(scale.is_none(), finished)),
            ("scaled results", when(scale.is_some(), finished)),
            (
                "slowly scaled results",
                when(scale.is_some_and(|it| it.multiplier < 1 << 30), finished),
            ),
            ("pixels", pixels),
            ("groups", pixels * (channels / lanes)),
            ("part groups", pixels * (channels % lanes).min(1)),
            ("last channels", pixels * (channels % lanes)),
        ],
    )
}
