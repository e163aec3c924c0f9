//! The layers in float32.

use std::sync::Arc;

use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::float::Function;
use rushlight_kernels::quantized::{Axis, Convolution};

use super::elementwise;
use super::row::{Band, Kernel, Stored};
use crate::DType::F32;
use crate::cost::{Costs, Estimate, cut_alike, taps_inside, when};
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
            ..stored.record.shape(stored.record.window().ok()?)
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
        cycles: |costs, band| product(costs, band) + own_limiting(costs, band),
        flash_reads: |band, bytes| band.pixels().div_ceil(4) * bytes,
        ..WEIGHTED
    }
}

pub const fn linear() -> Kernel {
    Kernel {
        applies: |layer| {
            (convolution().applies)(layer)
                && layer.is_pointwise()
                && Band::whole(layer).pixels() == 1
        },
        cycles: |costs, band| {
            let (inputs, channels) = (band.layer.input_channels, band.layer.output_channels);
            let (blocks, lone) = (channels.div_ceil(LANES), usize::from(channels % LANES == 1));
            let counts = [
                ("start", 1),
                ("blocks", blocks),
                ("inputs", (blocks - lone) * inputs),
                ("inputs of a lone channel", lone * inputs),
                ("odd inputs", blocks * (inputs % 4)),
            ];
            costs.of("float linear layer", &counts) + own_limiting(costs, band)
        },
        ..convolution()
    }
}

/// The outputs along an axis that read no padding, and all others. Each part is a number of rectangles, their
/// length, and their taps in the image on average.
fn parts(axis: &Axis) -> [[usize; 3]; 2] {
    let (inside, edges) = (axis.inside().len(), axis.output - axis.inside().len());
    let cut = taps_inside(axis).saturating_sub(inside * axis.kernel);
    [[inside.min(1), inside, axis.kernel], [edges, 1, cut.div_ceil(edges.max(1))]]
}

/// Four pixels of a rectangle at a time, and its last one or two alone.
fn product(costs: Costs, band: &Band) -> Estimate {
    let (window, inputs) = (band.shape().window, band.layer.input_channels);
    let (blocks, mut sum) = (
        band.layer.output_channels.div_ceil(LANES),
        costs.of("float product layer", &[("start", 1), ("pixels", band.pixels())]),
    );
    for [above, height, down] in parts(&window.rows) {
        for [beside, width, across] in parts(&window.columns) {
            let (rectangles, fours) = (above * beside, (height * width + 1) / 4);
            let sizes @ [runs, run] = if window.columns.dilation == 1 {
                [down, across * inputs]
            } else {
                [down * across, inputs]
            };
            let tiles = rectangles * fours;
            let counts = [
                ("rectangles", rectangles),
                ("tiles of four pixels", tiles),
                ("blocks of four pixels", tiles * blocks),
                ("runs of four pixels", tiles * blocks * runs),
                ("inputs of four pixels", tiles * blocks * runs * run),
            ];
            let ones = rectangles * (height * width).saturating_sub(4 * fours);
            sum += costs.of("float product layer", &counts) + one_by_one(costs, band, ones, sizes);
        }
    }
    sum
}

/// So many single `pixels`, whose windows have so many runs of so many floats.
fn one_by_one(costs: Costs, band: &Band, pixels: usize, [runs, run]: [usize; 2]) -> Estimate {
    let blocks = pixels * band.layer.output_channels.div_ceil(LANES);
    costs.of(
        "float product layer",
        &[
            ("single pixels", pixels),
            ("blocks of one pixel", blocks),
            ("runs of one pixel", blocks * runs),
            ("inputs of one pixel", blocks * runs * run),
            ("odd inputs of one pixel", blocks * runs * (run % 4)),
        ],
    )
}

/// For a layer that folds each window's taps, in blocks of channels.
fn by_channels(costs: Costs, band: &Band, name: &'static str) -> Estimate {
    let (window, channels) = (band.shape().window, band.layer.output_channels);
    let (blocks, last) = (channels / LANES, channels % LANES);
    let (down, across) = (taps_inside(&window.rows), taps_inside(&window.columns));
    costs.of(
        name,
        &[
            ("start", 1),
            ("rows", window.rows.output),
            ("runs", window.rows.output * cut_alike(&window.columns)),
            ("pixels", band.pixels()),
            ("blocks", band.pixels() * blocks),
            ("last channels", band.pixels() * last),
            ("rows of blocks", down * window.columns.output * (blocks + last)),
            ("taps of blocks", down * across * blocks),
            ("taps of last channels", down * across * last),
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
