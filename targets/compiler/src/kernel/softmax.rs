//! The softmaxes from int8 to int8.

use std::sync::Arc;

use rushlight_kernels::quantized::Softmax;

use super::row::{Kernel, scale_words};
use crate::ir::{Layer, LoweredSoftmax, Operation, Packed};

fn of(layer: &Layer) -> Option<Softmax> {
    if let Operation::Softmax(it) = layer.operation { Some(it) } else { None }
}

pub(super) fn head(it: Softmax) -> Vec<i32> {
    [&scale_words(it.scale)[..], &[it.least_difference]].concat()
}

/// With a `TABLE` it keeps the exponentials that it has computed, if a step has many elements.
pub const fn computed<const TABLE: bool>() -> Kernel {
    Kernel {
        applies: |layer| of(layer).is_some(),
        pack: |layer| Some(Packed::of(0, head(of(layer)?))),
        unpack: |stored| stored.constants.softmax().ok().map(Operation::Softmax),
        cycles: |costs, band| {
            let outputs = band.outputs();
            let has_table = TABLE && outputs >= Softmax::MANY;
            costs.of(
                if has_table { "softmax with a table" } else { "softmax" },
                &[
                    ("start", 1),
                    ("rows", band.pixels()),
                    ("outputs", outputs),
                    ("new exponentials", outputs.min(128)),
                ],
            )
        },
        ..Kernel::BASE
    }
}

/// Its table ends where an input's share rounds to zero, and adds nothing to a row's sum.
pub const fn stored() -> Kernel {
    Kernel {
        pack: |layer| {
            let it = of(layer)?;
            let mut weights = Vec::from_iter((0..256).map(|distance| it.weight(-distance)));
            while weights.pop_if(|weight| *weight < Softmax::LEAST_WEIGHT).is_some() {}
            Some(Packed { detail: weights.len() as i32, weights, ..Packed::of(0, head(it)) })
        },
        cycles: |costs, band| {
            costs.of(
                "stored softmax",
                &[("start", 1), ("rows", band.pixels()), ("outputs", band.outputs())],
            )
        },
        ..computed::<false>()
    }
}

pub const fn lowered<const LOG: bool>() -> Kernel {
    Kernel {
        applies: |layer| matches!(&layer.operation, Operation::LoweredSoftmax(it) if it.is_logarithm == LOG),
        pack: |layer| {
            let Operation::LoweredSoftmax(it) = &layer.operation else { return None };
            let (output, weights) = (it.output.to_array(), it.weights.to_vec());
            Some(Packed { output, weights, ..Packed::of(0, it.scale.to_vec()) })
        },
        unpack: |stored| {
            let (scale, layer) = stored.constants.tabled_softmax().ok()?;
            let (weights, output) = (*layer.weights, layer.output);
            Some(Operation::LoweredSoftmax(Arc::new(LoweredSoftmax {
                is_logarithm: LOG,
                scale,
                weights,
                output,
            })))
        },
        // The loops are those of the operators.
        cycles: |costs, band| {
            let name = if LOG { "tabled log softmax" } else { "tabled softmax" };
            costs.of(
                name,
                &[("start of a layer", 1), ("rows", band.pixels()), ("elements", band.outputs())],
            )
        },
        ..Kernel::BASE
    }
}
