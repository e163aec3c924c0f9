//! The layers with int16 activations or int4 weights.

mod cycles;
mod weighted;

use std::sync::Arc;

use bytemuck::Pod;
use rushlight_kernels::chain::Widths;
use rushlight_kernels::kernel::mixed::{
    Int16Binary, Int16GlobalPool, Int16Pool, Int16Unary, MixedLayer,
};
use rushlight_kernels::quantized::Requantization;
use rushlight_kernels::quantized::int16::{BinaryFunction, Pool, PoolFunction};

pub use self::weighted::{int4_convolution, int16_convolution, int16_depthwise};
use super::elementwise::binary;
use super::row::{Kernel, Stored, scale_words};
use crate::DType::{I8, I16};
use crate::cost::{taps_inside, when};
use crate::ir::{Binary, Layer, Operation, Output, Packed, Pooling, Unary};

/// Constants that are one `record` and a `table`.
fn packed(detail: usize, record: impl Pod, table: &[i32]) -> Packed {
    Packed {
        output: [0; 3],
        ..Packed::of(detail, [bytemuck::cast_slice(&[record]), table].concat())
    }
}

/// A stored layer as the device reads it.
fn read<'a, L: MixedLayer<'a>>(stored: &mut Stored<'a>) -> Option<L> {
    L::read(stored.record, &mut stored.constants, 0..stored.record.rows[1].into()).ok()
}

fn pack_pool(layer: &Layer) -> Option<Packed> {
    let (Operation::Pool(pooling, output) | Operation::Global(pooling, output)) = layer.operation
    else {
        return None;
    };
    let (function, scale) = match pooling {
        Pooling::Average => (PoolFunction::Average, [0; 2]),
        Pooling::Maximum => (PoolFunction::Maximum, [0; 2]),
        Pooling::Sum { scale, .. } => (PoolFunction::Sum, scale_words(scale)),
    };
    Some(packed(0, Pool { function: function as i32, limits: output.limits, scale }, &[]))
}

fn pooling(&Pool { function, limits, scale: [multiplier, shift] }: &Pool) -> (Pooling, Output) {
    let sum = Pooling::Sum { zero_point: 0, scale: Requantization { multiplier, shift } };
    ([Pooling::Average, Pooling::Maximum, sum][function as usize], Output { zero_point: 0, limits })
}

pub const fn int16_pool() -> Kernel {
    Kernel {
        applies: |layer| layer.element == I16 && matches!(layer.operation, Operation::Pool(..)),
        pack: pack_pool,
        unpack: |stored| {
            let (pooling, output) = pooling(read::<Int16Pool>(stored)?.pool);
            Some(Operation::Pool(pooling, output))
        },
        cycles: |costs, band| {
            let (window, channels) = (band.shape().window, band.layer.output_channels);
            let taps = taps_inside(&window.rows) * taps_inside(&window.columns) * channels;
            let is_maximum = matches!(band.layer.operation, Operation::Pool(Pooling::Maximum, _));
            costs.of(
                if is_maximum { "int16 max pool" } else { "int16 average pool" },
                &[
                    ("start", 1),
                    ("pixels", band.pixels()),
                    ("outputs", band.outputs()),
                    ("taps", taps),
                ],
            )
        },
        ..Kernel::BASE
    }
}

pub const fn int16_global_pool() -> Kernel {
    Kernel {
        applies: |layer| layer.element == I16 && layer.is_global(),
        pack: pack_pool,
        unpack: |stored| {
            let (pooling, output) = pooling(read::<Int16GlobalPool>(stored)?.pool);
            Some(Operation::Global(pooling, output))
        },
        scratch: |band, _| 4 * band.layer.output_channels,
        cycles: |costs, band| {
            let results = when(band.rows.end == band.layer.rows.output, band.layer.output_channels);
            costs.of(
                "int16 global pool",
                &[
                    ("start", 1),
                    ("results", results),
                    ("pixels", band.pixels()),
                    ("inputs", band.outputs()),
                ],
            )
        },
        ..Kernel::BASE
    }
}

pub const fn int16_unary() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Unary(_)),
        pack: |layer| {
            let Operation::Unary(unary) = &layer.operation else { return None };
            let widths = match layer.elements() {
                [I8, _] => Widths::Widening,
                [_, I8] => Widths::Narrowing,
                _ => Widths::Same,
            };
            Some(packed(widths as usize, unary.function, &unary.table))
        },
        unpack: |stored| {
            let words = *stored.constants.rest();
            let function = *read::<Int16Unary>(stored)?.unary;
            let table = words
                [size_of_val(&function) / 4..words.len() - stored.constants.rest().len()]
                .to_vec();
            let output = if stored.record.widths()[1] == 1 { I8 } else { I16 };
            Some(Operation::Unary(Arc::new(Unary { function, table, output })))
        },
        cycles: |costs, band| costs.of("int16 unary", &[("start", 1), ("outputs", band.outputs())]),
        ..Kernel::BASE
    }
}

pub const fn int16_binary() -> Kernel {
    Kernel {
        applies: |layer| layer.element == I16 && layer.is_binary(),
        pack: |layer| match layer.operation {
            Operation::Binary { function: Binary::Int16(it), period } => {
                Some(packed(period.unwrap_or(0), it, &[]))
            }
            _ => None,
        },
        unpack: |stored| {
            read::<Int16Binary>(stored).map(|it| binary(stored, Binary::Int16(*it.binary)))
        },
        cycles: |costs, band| {
            let is_product = matches!(band.layer.operation, Operation::Binary { function: Binary::Int16(it), .. }
                if it.function == BinaryFunction::Product as i32);
            let repeats = band.layer.period().map_or(0, |period| band.outputs() / period);
            costs.of(
                if is_product { "int16 multiply" } else { "int16 add" },
                &[("start", 1), ("outputs", band.outputs()), ("repeats", repeats)],
            )
        },
        ..Kernel::BASE
    }
}
