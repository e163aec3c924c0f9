//! Weights that SVDF and LSTM multiply by one row of inputs, for sums of 32 bits.

use core::ops::Range;

use crate::driver::recurrent::multiply_rows;

/// Rows of int8 weights with a bias for each, in some stored form.
pub trait Matrix {
    /// Whether an LSTM's rows come by [blocks of units](super::LstmScales::BLOCK), each with its four gates.
    /// Otherwise each gate has all of its units together.
    const HAS_GATES_BY_BLOCKS: bool;

    /// Sets the first of `sums` to the biases of some `rows` plus their products with `input`. `None` if a
    /// row is missing. A form with blocks starts only at a multiple of 8 rows, and may fill up the last 8 sums.
    fn multiply(&self, input: &[i8], rows: Range<usize>, sums: &mut [i32]) -> Option<()>;
}

/// Weights as the converter stores them, row by row.
#[derive(Clone, Copy, Debug)]
pub struct RowMajor<'a, Bias = i32> {
    /// `[rows, inputs]`.
    pub weights: &'a [i8],
    /// One for each row. It has the input's zero point folded into it.
    pub bias: &'a [Bias],
}

impl Matrix for RowMajor<'_> {
    const HAS_GATES_BY_BLOCKS: bool = false;

    #[inline(always)]
    fn multiply(&self, input: &[i8], rows: Range<usize>, sums: &mut [i32]) -> Option<()> {
        let weights = self.weights.get(rows.start.checked_mul(input.len())?..)?;
        multiply_rows(input, weights, self.bias.get(rows.start..)?, sums.get_mut(..rows.len())?)
    }
}
