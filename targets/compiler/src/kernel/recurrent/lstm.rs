//! The LSTM, in int8, int16 and float32.

use rushlight::Isa;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::crossed::CrossedMatrix;
use rushlight_kernels::kernel::recurrent::{LstmHeader, StoredLstm, StoredMatrix, read_float_lstm};
use rushlight_kernels::quantized::{LstmScales, RowMajor, Sequences};

use super::matrix::{self, Unpack};
use super::{operation, recurrent};
use crate::cost::{Costs, Estimate};
use crate::ir::{Layer, Matrix, Operation, Packed, Recurrent};
use crate::kernel::row::{Band, Kernel, Stored, byte_words};

const BLOCK: usize = LstmScales::BLOCK;

pub const fn lstm<const IS_CROSSED: bool>() -> Kernel {
    Kernel {
        is_tuned: |isa| !IS_CROSSED || isa == Isa::Dsp,
        fallback: if IS_CROSSED { Some(Kind::Lstm) } else { None },
        applies: |layer| matches!(recurrent(layer), Some(Recurrent::Lstm { width: 1, .. })),
        pack: |layer| {
            pack(layer, |it| match IS_CROSSED {
                true => matrix::pack(&reordered(it, true), true),
                false => matrix::pack(it, false),
            })
        },
        unpack: |stored| match IS_CROSSED {
            true => unpack::<i8, CrossedMatrix>(stored, |it| reordered(&it, false)),
            false => unpack::<i8, RowMajor>(stored, |it| it),
        },
        cycles: |costs, band| {
            cycles(costs, band, |it| {
                let blocks = it.bias.len().div_ceil(4 * BLOCK);
                let calls = if IS_CROSSED || blocks == 1 { blocks } else { 4 * blocks };
                matrix::cycles(costs, it, calls, IS_CROSSED)
            })
        },
        flash_reads,
        ..Kernel::BASE
    }
}

pub const fn int16_lstm() -> Kernel {
    Kernel {
        applies: |layer| matches!(recurrent(layer), Some(Recurrent::Lstm { width: 2, .. })),
        pack: |layer| {
            pack(layer, |it| {
                Some([bytemuck::cast_slice(&it.bias).to_vec(), byte_words(&it.weights)])
            })
        },
        unpack: |stored| unpack::<i16, RowMajor<[i32; 2]>>(stored, |it| it),
        cycles: |costs, band| {
            cycles(costs, band, |it| {
                let (rows, depth) = (it.bias.len(), it.depth());
                costs.of(
                    "int16 gates",
                    &[
                        ("blocks", rows.div_ceil(4 * BLOCK)),
                        ("rows", rows),
                        ("products", rows * depth),
                        ("last products", rows * (depth % 8)),
                    ],
                )
            })
        },
        flash_reads,
        ..Kernel::BASE
    }
}

pub const fn float_lstm() -> Kernel {
    Kernel {
        applies: |layer| matches!(recurrent(layer), Some(Recurrent::FloatLstm { .. })),
        pack: |layer| {
            let Recurrent::FloatLstm { shape, clip, bias, weights } = recurrent(layer)? else {
                return None;
            };
            let head = [&header(shape)[..], &[*clip], bias].concat();
            Some(Packed { weights: weights.concat(), ..Packed::of(shape.units, head) })
        },
        unpack: |stored| {
            let (shape, it) = read_float_lstm(stored.record, &mut stored.constants).ok()?;
            let bits = |floats: &[[f32; 4]]| bytemuck::cast_slice(floats).to_vec();
            let (clip, bias, weights) =
                (bytemuck::cast(it.clip), bits(it.bias), it.weights.map(bits));
            Some(operation(Recurrent::FloatLstm { shape, clip, bias, weights }))
        },
        cycles: |costs, band| {
            let Some(Recurrent::FloatLstm { shape, .. }) = recurrent(band.layer) else {
                return Estimate::default();
            };
            let (steps, depth) = (shape.batch * shape.steps, shape.inputs + shape.units);
            let units = steps * shape.units;
            costs.of(
                "float lstm layer",
                &[
                    ("start", 1),
                    ("steps", steps),
                    ("units", units),
                    ("products", 4 * units * depth),
                ],
            )
        },
        flash_reads,
        ..Kernel::BASE
    }
}

/// From rows by gates to rows by blocks of units if it `is_forward`, or back.
fn reordered(matrix: &Matrix, is_forward: bool) -> Matrix {
    let (units, depth, mut result) = (matrix.bias.len() / 4, matrix.depth(), matrix.clone());
    for row in 0..4 * units {
        let (gate, unit) = (row / units, row % units);
        let first = unit - unit % BLOCK;
        let place = 4 * first + gate * BLOCK.min(units - first) + unit % BLOCK;
        let (from, to) = if is_forward { (row, place) } else { (place, row) };
        result.bias[to] = matrix.bias[from];
        result.weights[to * depth..][..depth]
            .copy_from_slice(&matrix.weights[from * depth..][..depth]);
    }
    result
}

fn header(shape: &Sequences) -> [i32; 3] {
    let (steps, inputs) = (shape.steps as u32, shape.inputs as u32);
    bytemuck::cast(LstmHeader { steps, inputs, is_time_major: shape.is_time_major.into() })
}

/// `form` gives the head and the weights of a matrix.
fn pack(layer: &Layer, form: impl Fn(&Matrix) -> Option<[Vec<i32>; 2]>) -> Option<Packed> {
    let Recurrent::Lstm { shape, scales, matrices, .. } = recurrent(layer)? else { return None };
    let ([own_head, own], [last_head, last]) = (form(&matrices[0])?, form(&matrices[1])?);
    let head =
        [&header(shape)[..], bytemuck::cast_slice(&[*scales]), &own_head, &last_head].concat();
    Some(Packed { weights: [own, last].concat(), ..Packed::of(shape.units, head) })
}

fn unpack<'a, T, M: StoredMatrix<'a> + Unpack>(
    stored: &mut Stored<'a>,
    by_gates: fn(Matrix) -> Matrix,
) -> Option<Operation> {
    let StoredLstm::<M> { shape, scales, matrices: [own, last] } =
        StoredLstm::read::<T>(stored.record, &mut stored.constants).ok()?;
    let rows = 4 * shape.units;
    let matrices =
        [own.unpack([shape.inputs, rows])?, last.unpack([shape.units, rows])?].map(by_gates);
    Some(operation(Recurrent::Lstm { width: size_of::<T>(), shape, scales: *scales, matrices }))
}

/// `product` gives the time of a matrix in one step.
fn cycles(costs: Costs, band: &Band, product: impl Fn(&Matrix) -> Estimate) -> Estimate {
    let Some(Recurrent::Lstm { shape, matrices, .. }) = recurrent(band.layer) else {
        return Estimate::default();
    };
    let steps = shape.batch * shape.steps;
    let counts = [
        ("start", 1),
        ("blocks", steps * shape.units.div_ceil(BLOCK)),
        ("units", steps * shape.units),
    ];
    matrices.iter().map(product).sum::<Estimate>().times(steps as f64)
        + costs.of("lstm cells", &counts)
}

fn flash_reads(band: &Band, bytes: usize) -> usize {
    match recurrent(band.layer) {
        Some(Recurrent::Lstm { shape, .. } | Recurrent::FloatLstm { shape, .. }) => {
            bytes.saturating_mul(shape.batch * shape.steps)
        }
        _ => bytes,
    }
}
