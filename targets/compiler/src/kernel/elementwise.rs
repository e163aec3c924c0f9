//! The functions of two operands in int8.

use rushlight_kernels::quantized::{Add, Extremum};

use super::plane;
use super::row::{Band, Kernel, Stored, byte_words, scale_words};
use crate::cost::{Costs, Estimate, when};
use crate::ir::{Binary, Layer, Operation, Output, Packed};

/// An operand that repeats is laid out in a buffer of this length, if that holds it twice.
const LONG_PERIOD: usize = 192;

/// The layer with two operands that a record stands for.
pub fn binary(stored: &Stored, function: Binary) -> Operation {
    let period = Some(stored.record.detail as u32 as usize).filter(|&period| period != 0);
    Operation::Binary { function, period }
}

/// Likewise for a layer whose second operand follows in its constants.
pub fn with_constant(stored: &mut Stored, function: Binary) -> Option<Operation> {
    let len = (stored.record.detail as u32 as usize).checked_mul(function.element().width())?;
    Some(Operation::WithConstant { function, constant: stored.constants.weights(len).ok()?.into() })
}

/// The function of a layer with two operands, and the words of the second if that is a constant.
pub fn function(layer: &Layer) -> Option<(Binary, Vec<i32>)> {
    match &layer.operation {
        Operation::Binary { function, .. } => Some((*function, Vec::new())),
        Operation::WithConstant { function, constant } => Some((*function, byte_words(constant))),
        _ => None,
    }
}

fn sum(layer: &Layer) -> Option<Add> {
    match layer.operation {
        Operation::Binary { function: Binary::Add(add), .. }
        | Operation::WithConstant { function: Binary::Add(add), .. } => Some(add),
        _ => None,
    }
}

pub const fn add() -> Kernel {
    Kernel {
        applies: |layer| layer.is_binary() && sum(layer).is_some(),
        pack: |layer| {
            let Add { left, right, requantization, output } = sum(layer)?;
            let mut head = Vec::new();
            for addend in [left, right] {
                head.push(addend.zero_point.into());
                head.extend(scale_words(addend.requantization));
            }
            head.extend(scale_words(requantization));
            Some(Packed {
                output: output.to_array(),
                weights: function(layer)?.1,
                ..Packed::of(layer.period().unwrap_or(0), head)
            })
        },
        unpack: |stored| stored.constants.add().ok().map(|add| binary(stored, Binary::Add(add))),
        cycles: sum_cycles,
        ..Kernel::BASE
    }
}

pub const fn add_constant() -> Kernel {
    Kernel {
        applies: |layer| !layer.is_binary() && sum(layer).is_some(),
        unpack: |stored| {
            stored.constants.add().ok().and_then(|add| with_constant(stored, Binary::Add(add)))
        },
        ..add()
    }
}

/// A sum of two whole operands, if a plane gives the same outputs.
pub const fn fitted_add() -> Kernel {
    Kernel {
        applies: |layer| layer.period().is_none() && (add().applies)(layer),
        pack: |layer| {
            let (mut packed, plane) = ((add().pack)(layer)?, plane::fit(&sum(layer)?)?);
            packed.head.extend(bytemuck::must_cast::<_, [i32; 3]>(plane));
            Some(packed)
        },
        cycles: |costs, band| {
            let outputs = band.outputs();
            let clamped = when(
                sum(band.layer).is_some_and(|it| Output::from(it.output).is_limited()),
                outputs,
            );
            costs.of(
                "fitted add",
                &[
                    ("start", 1),
                    ("outputs", outputs),
                    ("last outputs", outputs % 4),
                    ("clamped outputs", clamped),
                ],
            )
        },
        ..add()
    }
}

fn sum_cycles(costs: Costs, band: &Band) -> Estimate {
    let (outputs, [calls, last, laid_out]) = (band.outputs(), repeating(band));
    let output = sum(band.layer).map_or(Output::full(0), |add| add.output.into());
    costs.of(
        "add",
        &[
            ("start", 1),
            ("outputs", outputs),
            ("signed outputs", when(output.is_signed(), outputs)),
            ("clamped outputs", when(output.is_limited(), outputs)),
            ("last outputs", last),
            ("repeats", calls),
            ("laid out periods", laid_out),
        ],
    )
}

pub const fn multiply() -> Kernel {
    Kernel {
        applies: |layer| {
            matches!(layer.operation, Operation::Binary { function: Binary::Multiply(_), .. })
        },
        pack: |layer| {
            let (Binary::Multiply(it), weights) = function(layer)? else { return None };
            let head = [
                [it.left_zero_point.into(), it.right_zero_point.into()],
                scale_words(it.requantization),
            ];
            let output = [it.output_zero_point, i8::MIN, i8::MAX];
            Some(Packed {
                output,
                weights,
                ..Packed::of(layer.period().unwrap_or(0), head.concat())
            })
        },
        unpack: |stored| {
            stored.constants.multiply().ok().map(|it| binary(stored, Binary::Multiply(it)))
        },
        cycles: |costs, band| {
            let (outputs, [calls, last, laid_out]) = (band.outputs(), repeating(band));
            costs.of(
                "multiply",
                &[
                    ("start", 1),
                    ("outputs", outputs),
                    ("last outputs", last),
                    ("repeats", calls),
                    ("laid out periods", laid_out),
                ],
            )
        },
        ..Kernel::BASE
    }
}

pub const fn multiply_constant() -> Kernel {
    Kernel {
        applies: |layer| {
            matches!(layer.operation, Operation::WithConstant { function: Binary::Multiply(_), .. })
        },
        unpack: |stored| {
            stored
                .constants
                .multiply()
                .ok()
                .and_then(|it| with_constant(stored, Binary::Multiply(it)))
        },
        ..multiply()
    }
}

/// For a layer of two operands: the calls of its loop for one that repeats, the elements beyond whole
/// turns of eight, and the copies of a period that are laid out first.
fn repeating(band: &Band) -> [usize; 3] {
    let outputs = band.outputs();
    let Some(period) = band.layer.period() else { return [0, outputs % 8, 0] };
    let copies =
        when(2 * period <= LONG_PERIOD && outputs >= 4 * LONG_PERIOD, LONG_PERIOD / period);
    let (len, calls) = (period * copies.max(1), outputs.div_ceil(period * copies.max(1)));
    [calls, calls * (len % 8), copies]
}

/// With `IS_CONSTANT`, the second operand follows in the constants.
pub const fn extremum<const IS_CONSTANT: bool>() -> Kernel {
    Kernel {
        applies: |layer| {
            layer.is_binary() != IS_CONSTANT
                && matches!(function(layer), Some((Binary::Extremum(_), _)))
        },
        pack: |layer| {
            let (Binary::Extremum(kind), weights) = function(layer)? else { return None };
            let head = vec![(kind == Extremum::Maximum).into()];
            Some(Packed { weights, ..Packed::of(layer.period().unwrap_or(0), head) })
        },
        unpack: |stored| {
            let function = Binary::Extremum(stored.constants.extremum().ok()?);
            if IS_CONSTANT {
                with_constant(stored, function)
            } else {
                Some(binary(stored, function))
            }
        },
        cycles: |costs, band| {
            let outputs = band.outputs();
            let len = band.layer.period().filter(|&it| it > 1).unwrap_or(outputs);
            let (calls, last) = (outputs / len, outputs / len * (len % 4));
            let counts =
                [("start", 1), ("repeats", calls), ("outputs", outputs), ("last outputs", last)];
            costs.of("extremum layer", &counts)
        },
        ..Kernel::BASE
    }
}

pub const fn prelu() -> Kernel {
    Kernel {
        applies: |layer| {
            matches!(layer.operation, Operation::WithConstant { function: Binary::Prelu(_), .. })
        },
        pack: |layer| {
            let (Binary::Prelu(it), weights) = function(layer)? else { return None };
            let head =
                [it.zero_points.map(i32::from), scale_words(it.positive), scale_words(it.negative)];
            Some(Packed {
                output: it.output.to_array(),
                weights,
                ..Packed::of(layer.period()?, head.concat())
            })
        },
        unpack: |stored| {
            stored.constants.prelu().ok().and_then(|it| with_constant(stored, Binary::Prelu(it)))
        },
        cycles: |costs, band| {
            let [calls, _, laid_out] = repeating(band);
            let counts = [
                ("start", 1),
                ("outputs", band.outputs()),
                ("repeats", calls),
                ("laid out periods", laid_out),
            ];
            costs.of("prelu layer", &counts)
        },
        ..Kernel::BASE
    }
}
