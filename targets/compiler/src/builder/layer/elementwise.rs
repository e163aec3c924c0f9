//! Functions of one element, and of two.

use std::sync::Arc;

use rushlight_kernels::quantized::int16::{self, BinaryFunction};
use rushlight_kernels::quantized::{Add, Addend, Multiply, Requantization};

use crate::DType::{self, I8, I16};
use crate::ir::{Binary, Layer, Operation, Output, Unary, image_of};
use crate::kernel::scale_words;

/// A table for each int8 element of a tensor with these `sizes` in memory.
pub fn look_up(sizes: &[usize], table: [i8; 256]) -> Layer {
    Layer::over(image_of(sizes.iter().copied()), Operation::LookUp(Arc::new(table)))
}

/// Likewise a function from or to int16. `table` has its points, if any.
pub fn unary(
    sizes: &[usize],
    [element, output]: [DType; 2],
    function: int16::Unary,
    table: Vec<i32>,
) -> Layer {
    let operation = Operation::Unary(Arc::new(Unary { function, table, output }));
    Layer { element, ..Layer::over(image_of(sizes.iter().copied()), operation) }
}

/// How the operands and the result of a function of two elements are quantized.
#[derive(Clone, Copy)]
pub struct BinaryScales {
    pub element: DType,
    /// Of the operands, and then of the result. With a negative second one, a sum subtracts.
    pub scales: [f64; 3],
    /// Of the operands.
    pub zero_points: [i8; 2],
    pub output: Output,
    /// How the front end rounds a factor. It may refuse one.
    pub round: fn(f64) -> Option<Requantization>,
}

impl BinaryScales {
    pub fn sum(&self) -> Option<Binary> {
        // The quickest loops need the coarser operand to be scaled by exactly a half.
        let [a, b, result] = self.scales;
        let unit = 2.0 * a.max(b.abs());
        let headroom = if self.element == I8 { Addend::HEADROOM } else { int16::Binary::HEADROOM };
        let factors = [a / unit, b / unit, unit / (f64::from(1 << headroom) * result)];
        if self.element == I16 {
            return self.in_int16(BinaryFunction::Sum, factors);
        }
        let (scales, output) = (self.rounded(factors)?, self.output.int8());
        let [left, right] = [0, 1]
            .map(|at| Addend { zero_point: self.zero_points[at], requantization: scales[at] });
        Some(Binary::Add(Add { left, right, requantization: scales[2], output }))
    }

    /// In int8 it leaves out the limits of the output.
    pub fn product(&self) -> Option<Binary> {
        let [a, b, result] = self.scales;
        if self.element == I16 {
            return self.in_int16(BinaryFunction::Product, [0.0, 0.0, a * b / result]);
        }
        Some(Binary::Multiply(Multiply {
            left_zero_point: self.zero_points[0],
            right_zero_point: self.zero_points[1],
            requantization: (self.round)(a * b / result)?,
            output_zero_point: self.output.zero_point,
        }))
    }

    /// Any `function` of int16, with the factors that it takes.
    pub fn in_int16(&self, function: BinaryFunction, factors: [f64; 3]) -> Option<Binary> {
        let (limits, scales) = (self.output.limits, self.rounded(factors)?.map(scale_words));
        Some(Binary::Int16(int16::Binary { function: function as i32, limits, scales }))
    }

    fn rounded(&self, factors: [f64; 3]) -> Option<[Requantization; 3]> {
        let [first, second, third] = factors.map(self.round);
        Some([first?, second?, third?])
    }
}

/// What a [`binary`] layer takes as one of its operands.
#[derive(Clone, Copy)]
pub struct Source {
    /// Which of the function's operands.
    pub operand: usize,
    /// Whether that has to be broadcast to the result's sizes first.
    pub is_expanded: bool,
}

/// A function of two row-major tensors with the sizes in `operands`, which broadcast to `sizes`.
pub fn binary(sizes: &[usize], operands: [&[usize]; 2], function: Binary) -> (Layer, [Source; 2]) {
    let (counts, whole) = (operands.map(|it| it.iter().product::<usize>()), sizes.iter().product());
    // Only the second operand can repeat, and only if it lacks nothing but outermost dimensions.
    let commuted = function.commuted().filter(|_| counts[0] < counts[1]);
    let (first, function) = (usize::from(commuted.is_some()), commuted.unwrap_or(function));
    let inner = Vec::from_iter(operands[1 - first].iter().copied().skip_while(|&size| size == 1));
    let repeats = sizes.ends_with(&inner);
    let period = Some(counts[1 - first]).filter(|&count| repeats && count < whole);
    let layer =
        Layer::over(image_of(sizes.iter().copied()), Operation::Binary { function, period });
    let sources = [
        Source { operand: first, is_expanded: counts[first] < whole },
        Source { operand: 1 - first, is_expanded: !repeats },
    ];
    (Layer { element: function.element(), ..layer }, sources)
}

/// The layer of two operands with a `constant` as its second. One of the whole size makes it a single row.
pub fn with_constant(layer: &Layer, function: Binary, constant: &[i8]) -> Layer {
    let operation = Operation::WithConstant { function, constant: constant.into() };
    let (row, len) =
        (layer.columns.output * layer.output_channels, constant.len() / layer.element.width());
    match row.checked_rem(len) {
        Some(0) => Layer { operation, ..layer.clone() },
        _ => Layer {
            element: layer.element,
            ..Layer::over([1, 1, layer.rows.output * row], operation)
        },
    }
}
