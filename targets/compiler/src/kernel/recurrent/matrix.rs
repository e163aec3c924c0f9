//! The stored forms of a matrix whose sums are wanted as they are, and the work of multiplying by one.

use rushlight_kernels::kernel::crossed::{Crossed, CrossedMatrix};
use rushlight_kernels::quantized::{OutputRange, Requantization, RowMajor};

use crate::cost::{Costs, Estimate};
use crate::ir::{Filter, Matrix};
use crate::kernel::crossed::packing;
use crate::kernel::row::byte_words;

/// The packing of a linear layer asks for a scale, which nothing here applies.
const ANY_SCALE: Requantization = Requantization { multiplier: 1 << 30, shift: -8 };

/// Up to here, twice what the inputs alone add to a crossed sum fits a word.
const MOST_CROSSED_DEPTH: usize = 1 << 14;

fn any_output() -> Option<OutputRange> {
    OutputRange::new(0, -128, 127).ok()
}

/// The head and the weights of a matrix for int8, unless its sums are too large to be crossed.
pub fn pack(matrix: &Matrix, is_crossed: bool) -> Option<[Vec<i32>; 2]> {
    let bias = matrix.bias.iter().map(|&bias| bias as i32);
    if !is_crossed {
        return Some([bias.collect(), byte_words(&matrix.weights)]);
    }
    let filter =
        Filter::int8(matrix.weights.clone(), bias.map(|it| (it, ANY_SCALE)), 0, any_output()?);
    (matrix.depth() <= MOST_CROSSED_DEPTH && packing::can_cross(&filter)).then_some(())?;
    Some([packing::heads(&filter, true)?.split_off(2), packing::cross(&filter)?])
}

/// A stored form that can be read back.
pub trait Unpack {
    /// The matrix that has so many inputs and rows.
    fn unpack(&self, sizes: [usize; 2]) -> Option<Matrix>;
}

impl Unpack for RowMajor<'_> {
    fn unpack(&self, [inputs, rows]: [usize; 2]) -> Option<Matrix> {
        let bias = self.bias.iter().map(|&bias| bias.into()).collect();
        Some(Matrix { weights: self.weights.get(..inputs * rows)?.to_vec(), bias })
    }
}

impl Unpack for RowMajor<'_, [i32; 2]> {
    fn unpack(&self, [inputs, rows]: [usize; 2]) -> Option<Matrix> {
        let bias = self.bias.iter().map(|&bias| bytemuck::cast(bias)).collect();
        Some(Matrix { weights: self.weights.get(..inputs * rows)?.to_vec(), bias })
    }
}

impl Unpack for CrossedMatrix<'_> {
    fn unpack(&self, [inputs, outputs]: [usize; 2]) -> Option<Matrix> {
        let (&Self { heads, weights }, output) = (self, any_output()?);
        let layer = Crossed { inputs, outputs, scale: Some(ANY_SCALE), heads, weights, output };
        packing::uncross(&layer, 0).map(|it| Matrix { weights: it.weights, bias: it.bias })
    }
}

/// One product of `matrix` and a row of int8, in so many `calls`, with the scaling of its sums.
pub fn cycles(costs: Costs, matrix: &Matrix, calls: usize, is_crossed: bool) -> Estimate {
    let (depth, rows) = (matrix.depth(), matrix.bias.len());
    if is_crossed {
        let (words, blocks) = (depth.div_ceil(4), rows.div_ceil(Crossed::BLOCK));
        return costs.of(
            "dsp crossed sums",
            &[
                ("calls", calls),
                ("words of calls", calls * words),
                ("rows", rows),
                ("words of blocks", blocks * words),
            ],
        );
    }
    costs.of(
        "sums of rows",
        &[
            ("calls", calls),
            ("rows", rows),
            ("products", rows * depth),
            ("last products", rows * (depth % 4)),
            ("vectors", rows * depth.div_ceil(16)),
        ],
    )
}
