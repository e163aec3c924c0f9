//! The layers that only move elements.

use rushlight_kernels::kernel::movement::Strides;

use super::row::{Band, Kernel};
use crate::cost::{Costs, Estimate, strided_copy, when};
use crate::ir::{Layer, Operation, Packed};

fn strides(layer: &Layer) -> Option<Strides> {
    if let Operation::Copy(strides) = layer.operation { Some(strides) } else { None }
}

pub const fn run() -> Kernel {
    Kernel {
        applies: |layer| {
            layer.rows.output * layer.columns.output == 1
                && strides(layer).is_some_and(|it| it.is_run())
        },
        cycles: |costs, band| {
            costs.of("run of elements", &[("start", 1)]) + costs.moving(band.layer.output_bytes())
        },
        ..strided()
    }
}

pub const fn rows() -> Kernel {
    Kernel {
        applies: |layer| strides(layer).is_some_and(|it| it.is_run()),
        cycles: |costs, band| {
            let (layer, offset) =
                (band.layer, strides(band.layer).map_or(0, |it| it.offset as usize));
            let width = layer.element.width();
            let bytes = [offset, layer.input_channels, layer.output_channels].map(|it| it * width);
            copying_rows(costs, [1, band.pixels(), band.outputs() * width], &bytes)
        },
        ..strided()
    }
}

pub const fn small() -> Kernel {
    Kernel {
        cycles: |costs, band| {
            let (strides, width) =
                (strides(band.layer).expect("it is a copy"), band.layer.element.width());
            let ([[grids, _], [lines, _], [runs, step]], run) = strides.in_runs();
            let calls = band.pixels() * (grids * lines) as usize;
            let distances = [strides.offset, step, run].map(|it| it as usize * width);
            costs.of("small copy", &[("start", 1), ("lines", calls)])
                + copying_rows(
                    costs,
                    [calls, calls * runs as usize, band.outputs() * width],
                    &distances,
                )
        },
        ..strided()
    }
}

/// So many calls of the loop, with so many rows and bytes in all. It copies words if all `distances` are whole ones.
fn copying_rows(costs: Costs, [calls, rows, bytes]: [usize; 3], distances: &[usize]) -> Estimate {
    let is_aligned = distances.iter().all(|it| it.is_multiple_of(4));
    costs.of(
        "copy of rows",
        &[
            ("start", calls),
            ("rows", rows),
            ("aligned bytes", when(is_aligned, bytes)),
            ("other bytes", when(!is_aligned, bytes)),
        ],
    )
}

pub const fn strided() -> Kernel {
    Kernel {
        applies: |layer| strides(layer).is_some(),
        pack: |layer| {
            let words = bytemuck::cast_slice(&[strides(layer)?]).to_vec();
            Some(Packed::of(layer.element.width().ilog2() as usize, words))
        },
        unpack: |stored| Some(Operation::Copy(*stored.constants.strides().ok()?)),
        cycles: strided_cycles,
        ..Kernel::BASE
    }
}

fn strided_cycles(costs: Costs, band: &Band) -> Estimate {
    let Strides { offset, axes: [[grids, _], [rows, row_step], [len, step]] } =
        strides(band.layer).expect("it is a copy");
    let grids = band.pixels() * grids as usize;
    let counts = [grids, grids * rows as usize, len as usize];
    let is_aligned = [offset, row_step, len]
        .iter()
        .all(|&it| (it as usize * band.layer.element.width()).is_multiple_of(4));
    costs.of("strided layer", &[("start", 1)])
        + strided_copy(costs, band.layer.element.width(), counts, step == 1, is_aligned)
}

pub const fn pad() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Pad { .. }),
        pack: |layer| {
            let Operation::Pad { value, first_channel } = layer.operation else { return None };
            Some(Packed {
                output: [value, i8::MIN, i8::MAX],
                ..Packed::of(first_channel, Vec::new())
            })
        },
        unpack: |stored| {
            Some(Operation::Pad {
                value: stored.record.output[0],
                first_channel: stored.record.detail as u32 as usize,
            })
        },
        cycles: |costs, band| {
            let (shape, layer) = (band.shape(), band.layer);
            let runs = shape.window.rows.input
                * if layer.input_channels == layer.output_channels {
                    1
                } else {
                    shape.window.columns.input
                };
            let [inputs, outputs] = shape.lengths();
            costs.of(
                "pad layer",
                &[("start", 1), ("runs", runs), ("inputs", inputs), ("outputs", outputs)],
            )
        },
        ..Kernel::BASE
    }
}

/// Each operand has a record of its own, which the chain's writer and reader see to.
pub const fn concatenate() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Concatenate(_)),
        cycles: |costs, band| {
            let rows = band.layer.input_rows().into_iter().flatten();
            let widths = Vec::from_iter(rows.map(|row| row / band.layer.columns.input));
            copying_rows(
                costs,
                [widths.len(), widths.len() * band.pixels(), band.outputs()],
                &widths,
            )
        },
        ..Kernel::BASE
    }
}
