//! The shapes and the scales of TensorFlow Lite's LSTM.

use bytemuck::{Pod, Zeroable};

use crate::{Error, Result};

/// How an integer LSTM rounds. Its gates come in the order input, forget, cell, output. Each scale is a
/// multiplier and a shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct LstmScales {
    /// For the input and for the previous output, from each gate's sum to Q3.12.
    pub gates: [[[i32; 2]; 4]; 2],
    /// From the forget gate times a cell, and from the input gate times the cell gate, to the cells' scale.
    /// Then from the output gate times the tanh of a cell to the output's scale.
    pub products: [[i32; 2]; 3],
    /// The output that stands for zero, within int8.
    pub output_zero_point: i32,
    /// The cells' scale is 2 to this power, in `-30..=0`.
    pub cell_exponent: i32,
    /// The least and the greatest value of a cell, within int16.
    pub cell_limits: [i32; 2],
}

impl LstmScales {
    /// The units whose gates are computed together. Stored weights depend on it.
    pub const BLOCK: usize = 32;

    /// Refuses a field that is out of its range.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        let mut scales = self.gates.as_flattened().iter().chain(&self.products);
        Error::InvalidQuantization.unless(
            scales.all(|[_, shift]| (-31..=31).contains(shift))
                && i8::try_from(self.output_zero_point).is_ok()
                && (-30..=0).contains(&self.cell_exponent)
                && self.cell_limits.iter().all(|&limit| i16::try_from(limit).is_ok()),
        )
    }
}

/// The sizes of a batch of sequences that go through a recurrent layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sequences {
    /// Their number.
    pub batch: usize,
    /// The length of each.
    pub steps: usize,
    /// The elements of a step's input.
    pub inputs: usize,
    /// The elements of a step's output, and the cells of a sequence.
    pub units: usize,
    /// Whether they are `[steps, batch, _]`, and not `[batch, steps, _]`.
    pub is_time_major: bool,
}

/// What an LSTM reads and writes.
pub struct LstmOperands<'a, T, Cell> {
    /// The input of every step.
    pub input: &'a [T],
    /// `[batch, units]`: the outputs of the step before the first.
    pub previous: &'a [T],
    /// `[batch, units]`, which it updates.
    pub cells: &'a mut [Cell],
    /// The output of every step.
    pub output: &'a mut [T],
}

impl Sequences {
    /// Those that an LSTM with so many `units` has in these operands, unless their lengths disagree.
    pub fn of<T, Cell>(
        it: &LstmOperands<T, Cell>,
        units: usize,
        is_time_major: bool,
    ) -> Option<Self> {
        let whole = |total: usize, part: usize| {
            total.checked_div(part).filter(|count| *count != 0 && count * part == total)
        };
        let (batch, steps) =
            (whole(it.cells.len(), units)?, whole(it.output.len(), it.cells.len())?);
        let inputs = whole(it.input.len(), batch * steps)?;
        let shape = Self { batch, steps, inputs, units, is_time_major };
        (it.previous.len() == it.cells.len()).then_some(shape)
    }

    /// Calls `step` with each step's input and previous output, its cells and its output. `None` if that
    /// fails, or an operand is too short.
    #[inline(always)]
    pub(crate) fn each_step<T, Cell>(
        &self,
        LstmOperands { input, mut previous, mut cells, output }: LstmOperands<T, Cell>,
        mut step: impl FnMut([&[T]; 2], &mut [Cell], &mut [T]) -> Option<()>,
    ) -> Option<()> {
        let &Self { batch, steps, inputs, units, .. } = self;
        let (per_sequence, per_step) = if self.is_time_major { (1, batch) } else { (steps, 1) };
        for sequence in 0..batch {
            let (cells, first) = (cells.split_off_mut(..units)?, previous.split_off(..units)?);
            for time in 0..steps {
                let row = sequence * per_sequence + time * per_step;
                let (earlier, rest) = output.split_at_mut_checked(row * units)?;
                let last = match time {
                    0 => first,
                    _ => earlier.get((row - per_step) * units..)?.get(..units)?,
                };
                let sources = [input.get(row * inputs..)?.get(..inputs)?, last];
                step(sources, cells, rest.get_mut(..units)?)?;
            }
        }
        Some(())
    }
}
