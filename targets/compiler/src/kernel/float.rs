//! The layers in float32.

use std::sync::Arc;

use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::float::Function;
use rushlight_kernels::quantized::Convolution;

use super::elementwise;
use super::row::{Band, Kernel, Stored};
use crate::DType::F32;
use crate::cost::{Costs, Estimate, taps_inside, when};
use crate::ir::{
    Activation, Binary, FloatFilter, Layer, Limits, Operation, Output, Packed, Pooling,
};

/// The channels of a block.
const LANES: usize = 4;

fn limiting(costs: Costs, limits: Limits, outputs: usize) -> Estimate {
    let is_general = limits != Limits::NONE && limits != Limits::RELU;
    let counts = [
        ("rectified outputs", when(limits == Limits::RELU, outputs)),
        ("clamped outputs", when(is_general, outputs)),
    ];
    costs.of("float limits", &counts)
}

fn own_limiting(costs: Costs, band: &Band) -> Estimate {
    limiting(costs, band.layer.limits().unwrap_or(Limits::NONE), band.outputs())
}

const WEIGHTED: Kernel = Kernel {
    pack: |layer| {
        let Operation::FloatConvolution { filter, groups, limits } = &layer.operation else {
            return None;
        };
        let (depth, padded) =
            (filter.weights.len() / filter.bias.len(), filter.bias.len().next_multiple_of(LANES));
        let (mut head, mut weights) =
            ([&limits.0[..], &filter.bias].concat(), vec![0; padded * depth]);
        head.resize(2 + padded, 0);
        for (at, &weight) in filter.weights.iter().enumerate() {
            weights[place(at, depth)] = weight;
        }
        Some(Packed { weights, ..Packed::of(*groups, head) })
    },
    unpack: |stored| {
        let shape = Convolution {
            groups: groups(stored),
            ..stored.constants.shape(stored.record.window().ok()?)
        };
        shape.group_channels().ok()?;
        let (depth, outputs, filter) = (
            shape.depth(),
            shape.output_channels,
            stored.constants.float_filter(shape.depth()).ok()?,
        );
        let [bias, weights]: [&[i32]; 2] = [filter.bias, filter.weights].map(bytemuck::cast_slice);
        let weights = (0..depth * outputs).map(|at| weights[place(at, depth)]).collect();
        let own = Arc::new(FloatFilter { weights, bias: bias[..outputs].to_vec() });
        Some(Operation::FloatConvolution {
            filter: own,
            groups: shape.groups,
            limits: Limits::of(*filter.limits),
        })
    },
    ..Kernel::BASE
};

fn groups(stored: &Stored) -> usize {
    if stored.record.kind() == Some(Kind::FloatLinear) {
        1
    } else {
        stored.record.detail as u32 as usize
    }
}

/// Where the blocks have weight number `at` of a filter with `depth` for each channel.
fn place(at: usize, depth: usize) -> usize {
    let channel = at / depth;
    (channel / LANES * depth + at % depth) * LANES + channel % LANES
}

pub const fn convolution() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::FloatConvolution { groups: 1, .. }),
        cycles: |costs, band| product(costs, band, false) + own_limiting(costs, band),
        flash_reads: |band, bytes| band.pixels().div_ceil(4) * bytes,
        ..WEIGHTED
    }
}

pub const fn linear() -> Kernel {
    Kernel {
        applies: |layer| (convolution().applies)(layer) && layer.is_pointwise(),
        cycles: |costs, band| product(costs, band, true) + own_limiting(costs, band),
        ..convolution()
    }
}

/// Four pixels at a time where their windows are cut alike, and else one.
fn product(costs: Costs, band: &Band, is_linear: bool) -> Estimate {
    let (layer, window) = (band.layer, band.shape().window);
    let (lines, inside, width, down, across) = match is_linear {
        true => (1, band.pixels(), band.pixels(), 1, band.pixels()),
        false => {
            let (rows, columns) = (&window.rows, &window.columns);
            (
                rows.output,
                columns.inside().len(),
                columns.output,
                taps_inside(rows),
                taps_inside(columns),
            )
        }
    };
    let (fours, blocks, inputs) =
        (inside / 4, layer.output_channels.div_ceil(LANES), layer.input_channels);
    let (ones, taps) = (width - 4 * fours, window.columns.kernel);
    let runs = if window.columns.dilation == 1 { down } else { down * taps };
    let single = blocks * down * (across - 4 * fours * taps) * inputs;
    costs.of(
        "float product layer",
        &[
            ("start", 1),
            ("start of a convolution", usize::from(!is_linear)),
            ("rows", lines),
            ("edges", lines * (width - inside)),
            ("tiles", lines * (fours + ones)),
            ("blocks of four pixels", blocks * lines * fours),
            ("runs of four pixels", blocks * runs * fours),
            ("inputs of four pixels", blocks * down * fours * taps * inputs),
            ("blocks of one pixel", blocks * lines * ones),
            ("runs of one pixel", blocks * runs * ones),
            ("inputs of one pixel", single),
            ("odd inputs of one pixel", blocks * down * ones * (taps * inputs % 4)),
            ("last channels", band.pixels() * (layer.output_channels % LANES)),
        ],
    )
}

/// For a layer that folds each window's taps, in blocks of channels.
fn by_channels(costs: Costs, band: &Band, name: &'static str) -> Estimate {
    let (window, channels) = (band.shape().window, band.layer.output_channels);
    let (blocks, down) = (channels / LANES + channels % LANES, taps_inside(&window.rows));
    costs.of(
        name,
        &[
            ("start", 1),
            ("rows", window.rows.output),
            ("pixels", band.pixels()),
            ("blocks", band.pixels() * blocks),
            ("rows of blocks", down * window.columns.output * blocks),
            ("taps of blocks", down * taps_inside(&window.columns) * blocks),
        ],
    )
}

pub const fn depthwise() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::FloatConvolution { groups: 2.., .. }),
        cycles: |costs, band| {
            by_channels(costs, band, "float depthwise layer") + own_limiting(costs, band)
        },
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..WEIGHTED
    }
}

const fn pooling(is_maximum: bool) -> Pooling {
    if is_maximum { Pooling::Maximum } else { Pooling::Average }
}

pub const fn pool<const MAX: bool>() -> Kernel {
    Kernel {
        applies: |layer| {
            layer.element == F32
                && matches!(layer.operation, Operation::Pool(it, _) if it == pooling(MAX))
        },
        unpack: |_| Some(Operation::Pool(pooling(MAX), Output::full(0))),
        cycles: |costs, band| {
            by_channels(
                costs,
                band,
                if MAX { "float max pool layer" } else { "float average pool layer" },
            )
        },
        ..Kernel::BASE
    }
}

pub const fn global_pool<const MAX: bool>() -> Kernel {
    Kernel {
        applies: |layer| {
            layer.element == F32
                && matches!(layer.operation, Operation::Global(it, _) if it == pooling(MAX))
        },
        unpack: |_| Some(Operation::Global(pooling(MAX), Output::full(0))),
        scratch: |band, _| 4 * band.layer.output_channels,
        cycles: |costs, band| {
            let results = when(band.rows.end == band.layer.rows.output, band.layer.output_channels);
            let inputs =
                (if MAX { "inputs of a maximum" } else { "inputs of a sum" }, band.outputs());
            costs.of(
                "float global pool layer",
                &[("start", 1), ("results", results), ("pixels", band.pixels()), inputs],
            )
        },
        ..Kernel::BASE
    }
}

fn activation(layer: &Layer) -> Option<Activation> {
    if let Operation::Activation(function) = layer.operation { Some(function) } else { None }
}

fn activating(costs: Costs, band: &Band) -> Estimate {
    let name = match activation(band.layer).expect("the kernel applies to the layer") {
        Activation::Clamp(_) => "float clamp layer",
        Activation::Sigmoid => "float sigmoid layer",
        Activation::Tanh => "float tanh layer",
        Activation::Softmax | Activation::LogSoftmax => "float softmax layer",
    };
    costs.of(name, &[("start", 1), ("pixels", band.pixels()), ("outputs", band.outputs())])
        + own_limiting(costs, band)
}

pub const fn clamp() -> Kernel {
    Kernel {
        applies: |layer| matches!(activation(layer), Some(Activation::Clamp(_))),
        pack: |layer| Some(Packed::of(0, layer.limits()?.0.to_vec())),
        unpack: |stored| {
            Some(Operation::Activation(Activation::Clamp(Limits(
                *stored.constants.rest().first_chunk()?,
            ))))
        },
        cycles: activating,
        ..Kernel::BASE
    }
}

/// The kernel for number `N` of these, which have no constants.
const fn plain<const N: usize>() -> Kernel {
    const ALL: [Activation; 4] =
        [Activation::Sigmoid, Activation::Tanh, Activation::Softmax, Activation::LogSoftmax];
    Kernel {
        applies: |layer| activation(layer) == Some(ALL[N]),
        unpack: |_| Some(Operation::Activation(ALL[N])),
        cycles: activating,
        ..Kernel::BASE
    }
}

pub const fn saturating<const TANH: bool>() -> Kernel {
    if TANH { plain::<1>() } else { plain::<0>() }
}

pub const fn softmax<const LOG: bool>() -> Kernel {
    if LOG { plain::<3>() } else { plain::<2>() }
}

pub const fn binary<const IS_CONSTANT: bool>() -> Kernel {
    Kernel {
        applies: |layer| {
            layer.element == F32
                && layer.is_binary() != IS_CONSTANT
                && elementwise::function(layer).is_some()
        },
        pack: |layer| {
            let (Binary::Float(function, Limits([min, max])), weights) =
                elementwise::function(layer)?
            else {
                return None;
            };
            Some(Packed {
                weights,
                ..Packed::of(layer.period().unwrap_or(0), vec![function as i32, min, max])
            })
        },
        unpack: |stored: &mut Stored| {
            let (function, limits) = stored.constants.float_function().ok()?;
            let function = Binary::Float(function, Limits::of(*limits));
            if IS_CONSTANT {
                elementwise::with_constant(stored, function)
            } else {
                Some(elementwise::binary(stored, function))
            }
        },
        cycles: |costs, band| {
            let term = match band.layer.operation {
                Operation::Binary { function: Binary::Float(function, _), .. }
                | Operation::WithConstant { function: Binary::Float(function, _), .. } => {
                    match function {
                        Function::Maximum | Function::Minimum => "extremes",
                        Function::Divide => "quotients",
                        _ => "outputs",
                    }
                }
                _ => unreachable!("the kernel applies to the layer"),
            };
            let repeats = band.layer.period().map_or(1, |period| band.outputs() / period);
            costs.of(
                "float binary layer",
                &[("start", 1), ("repeats", repeats), (term, band.outputs())],
            ) + own_limiting(costs, band)
        },
        ..Kernel::BASE
    }
}
