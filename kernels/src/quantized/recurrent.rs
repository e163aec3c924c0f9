//! One layer and one direction of an LSTM or a GRU, over a whole sequence.
//!
//! The matrix products take int8. The gates and the state that runs through the steps are fixed-point
//! numbers with 15 fraction bits (Q15) in 32-bit words. Their sums wrap, so the exporter refuses a
//! layer whose gates could overflow.

use super::convolution::words;
use crate::arch::{Loops, Native};
use crate::{Error, Result};

/// 1 in Q15.
const ONE: i32 = 1 << 15;

/// The equations of a step, which are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Its gates are input, forget, candidate and output. This is the scale of its cell state.
    Lstm(StateScale),
    /// Its gates are reset, update and candidate.
    Gru,
}

/// Converts a state between int8 and Q15.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateScale {
    zero_point: i8,
    /// The scale times 2^23.
    to_fixed: i32,
    /// 2^17 over the scale.
    to_int8: i32,
}

impl StateScale {
    /// Refuses a zero point outside int8.
    pub fn new([zero_point, to_fixed, to_int8]: [i32; 3]) -> Result<Self> {
        let zero_point = i8::try_from(zero_point).map_err(|_| Error::InvalidQuantization)?;
        Ok(Self { zero_point, to_fixed, to_int8 })
    }

    /// Fills `state` from `given`, or with zeros.
    #[inline(never)]
    fn load(self, given: Option<&[i8]>, state: &mut [i32]) {
        state.fill(0);
        for (state, &value) in state.iter_mut().zip(given.unwrap_or_default()) {
            let steps = i32::from(value) - i32::from(self.zero_point);
            *state = ((wide_product(steps, self.to_fixed) + 128) >> 8) as i32;
        }
    }

    #[inline(always)]
    fn narrow(self, value: i32) -> i8 {
        let steps = ((wide_product(value, self.to_int8) + (1 << 31)) >> 32) as i32;
        (steps + i32::from(self.zero_point)).clamp(-128, 127) as i8
    }
}

/// A recurrent layer. Its weights have one row for each gate of each unit, with a unit's rows together.
#[derive(Clone, Copy, Debug)]
pub struct Recurrent<'a> {
    pub cell: Cell,
    /// The length of a step's input.
    pub inputs: usize,
    /// The length of a step's output, which is the hidden state.
    pub units: usize,
    /// `[rows, inputs]`.
    pub input_weights: &'a [i8],
    /// `[rows, units]`.
    pub hidden_weights: &'a [i8],
    /// For each row, the multiplier and the bias of its sum over the input, and those of its sum over
    /// the hidden state. A multiplier is the product of two scales in Q0.31. A bias is in Q15, and
    /// takes the operand's zero point out of the sum.
    pub rows: &'a [[i32; 4]],
    /// The scale of the hidden state, and so of the output.
    pub hidden: StateScale,
    /// Whether the steps run from the last to the first.
    pub reverse: bool,
}

/// The operands and results for one sequence. A state that is not given starts at zero.
#[derive(Debug)]
pub struct Sequence<'a> {
    /// `[steps, inputs]`.
    pub input: &'a [i8],
    pub first_hidden: Option<&'a [i8]>,
    pub first_cell: Option<&'a [i8]>,
    /// `[steps, units]`.
    pub output: &'a mut [i8],
    /// Empty for a GRU.
    pub last_cell: &'a mut [i8],
}

impl Recurrent<'_> {
    /// The bytes of scratch that [`recurrent`] needs: two sums for each row, and each unit's state.
    pub fn scratch_bytes(rows: usize, units: usize) -> usize {
        rows.saturating_mul(2).saturating_add(units).saturating_mul(4)
    }

    fn check(&self, sequence: &Sequence) -> Result<usize> {
        let (rows, units) = (self.rows.len(), self.units);
        let (gates, cells) = if self.cell == Cell::Gru { (3, 0) } else { (4, units) };
        let steps = sequence.input.len().checked_div(self.inputs).ok_or(Error::ShapeMismatch)?;
        Error::ShapeMismatch.unless(
            units != 0
                && steps * self.inputs == sequence.input.len()
                && rows == units.saturating_mul(gates)
                && self.input_weights.len() == rows.saturating_mul(self.inputs)
                && self.hidden_weights.len() == rows.saturating_mul(units)
                && sequence.first_hidden.is_none_or(|state| state.len() == units)
                && sequence.first_cell.is_none_or(|state| state.len() == cells),
        )?;
        Error::OutputShape.unless(
            sequence.output.len() == steps.saturating_mul(units)
                && sequence.last_cell.len() == cells,
        )?;
        Ok(steps)
    }
}

/// Runs `layer` over one sequence. `scratch` is aligned to 4.
pub fn recurrent(layer: &Recurrent, sequence: Sequence, scratch: &mut [u8]) -> Result<()> {
    let steps = layer.check(&sequence)?;
    let scratch = words(scratch, Recurrent::scratch_bytes(layer.rows.len(), layer.units))?;
    run(layer, sequence, steps, scratch).ok_or(Error::ShapeMismatch)
}

fn run(layer: &Recurrent, sequence: Sequence, steps: usize, scratch: &mut [i32]) -> Option<()> {
    let &Recurrent { inputs, units, hidden, rows, .. } = layer;
    let (of_input, scratch) = scratch.split_at_mut_checked(rows.len())?;
    let (of_hidden, state) = scratch.split_at_mut_checked(rows.len())?;
    match layer.cell {
        Cell::Lstm(scale) => scale.load(sequence.first_cell, state),
        Cell::Gru => hidden.load(sequence.first_hidden, state),
    }
    let position = |step: usize| if layer.reverse { steps - 1 - step } else { step };
    for step in 0..steps {
        // The first hidden state waits in the row of the output that the first step then writes.
        let previous = position(step.saturating_sub(1));
        let previous = sequence.output.get_mut(previous * units..)?.get_mut(..units)?;
        if step == 0 {
            previous.fill(hidden.zero_point);
            let given = sequence.first_hidden.unwrap_or_default();
            previous.iter_mut().zip(given).for_each(|(to, &from)| *to = from);
        }
        Native::dot_rows(previous, layer.hidden_weights, of_hidden)?;
        let input = sequence.input.get(position(step) * inputs..)?.get(..inputs)?;
        Native::dot_rows(input, layer.input_weights, of_input)?;

        let output = sequence.output.get_mut(position(step) * units..)?.get_mut(..units)?;
        let sums = Sums { rows, of_input, of_hidden };
        match layer.cell {
            Cell::Lstm(_) => sums.update(state, output, hidden, lstm_unit),
            Cell::Gru => sums.update(state, output, hidden, gru_unit),
        }
    }
    if let Cell::Lstm(scale) = layer.cell {
        sequence.last_cell.iter_mut().zip(state).for_each(|(to, from)| *to = scale.narrow(*from));
    }
    Some(())
}

/// The matrix products of one step.
struct Sums<'a> {
    rows: &'a [[i32; 4]],
    of_input: &'a [i32],
    of_hidden: &'a [i32],
}

/// Those of one unit.
struct Unit<'a, const GATES: usize> {
    rows: &'a [[i32; 4]; GATES],
    of_input: &'a [i32; GATES],
    of_hidden: &'a [i32; GATES],
}

impl Sums<'_> {
    /// `unit` changes a unit's state, and returns its output in Q15.
    #[inline(never)]
    fn update<const GATES: usize>(
        &self,
        state: &mut [i32],
        output: &mut [i8],
        scale: StateScale,
        unit: impl Fn(&Unit<GATES>, &mut i32) -> i32,
    ) {
        let sums = self.of_input.as_chunks().0.iter().zip(self.of_hidden.as_chunks().0);
        let units = self.rows.as_chunks().0.iter().zip(sums);
        for ((rows, (of_input, of_hidden)), (state, output)) in
            units.zip(state.iter_mut().zip(output))
        {
            *output = scale.narrow(unit(&Unit { rows, of_input, of_hidden }, state));
        }
    }
}

impl<const GATES: usize> Unit<'_, GATES> {
    /// What the input and what the hidden state add to a gate, in Q15.
    #[inline(always)]
    fn terms<const GATE: usize>(&self) -> [i32; 2] {
        let [input_multiplier, input_bias, hidden_multiplier, hidden_bias] = self.rows[GATE];
        let term = |sum: i32, multiplier: i32, bias: i32| {
            ((wide_product(sum, multiplier) >> 16) as i32).wrapping_add(bias)
        };
        [
            term(self.of_input[GATE], input_multiplier, input_bias),
            term(self.of_hidden[GATE], hidden_multiplier, hidden_bias),
        ]
    }

    #[inline(always)]
    fn gate<const GATE: usize>(&self) -> i32 {
        let [of_input, of_hidden] = self.terms::<GATE>();
        of_input.wrapping_add(of_hidden)
    }
}

#[inline(always)]
fn lstm_unit(unit: &Unit<4>, cell: &mut i32) -> i32 {
    let added = (sigmoid(unit.gate::<0>()) * tanh(unit.gate::<2>()) + ONE / 2) >> 15;
    *cell = times(sigmoid(unit.gate::<1>()), *cell).saturating_add(added);
    (sigmoid(unit.gate::<3>()) * tanh(*cell) + ONE / 2) >> 15
}

#[inline(always)]
fn gru_unit(unit: &Unit<3>, hidden: &mut i32) -> i32 {
    let [of_input, of_hidden] = unit.terms::<2>();
    let reset = times(sigmoid(unit.gate::<0>()), of_hidden);
    let candidate = tanh(of_input.wrapping_add(reset));
    let kept = times(sigmoid(unit.gate::<1>()), hidden.saturating_sub(candidate));
    *hidden = kept.saturating_add(candidate);
    *hidden
}

#[inline(always)]
fn wide_product(a: i32, b: i32) -> i64 {
    i64::from(a) * i64::from(b)
}

/// The product with a `gate` from 0 to 1, which fits where `value` does.
#[inline(always)]
fn times(gate: i32, value: i32) -> i32 {
    ((wide_product(gate, value) + i64::from(ONE / 2)) >> 15) as i32
}

/// `tanh(index / 32 - 8)` in Q15, short of 1 by at least a step. Beyond its ends the function is flat.
static TANH: [i16; 513] = {
    /// `exp(-2 / 32)`
    const RATIO: f64 = 0.939_413_062_813_475_8;
    let (mut table, mut distance, mut power) = ([0; 513], 0, 1.0);
    while distance <= 256 {
        let value = ((1.0 - power) / (1.0 + power) * ONE as f64 + 0.5) as i16;
        (table[256 + distance], table[256 - distance]) = (value, -value);
        (distance, power) = (distance + 1, power * RATIO);
    }
    table
};

/// Interpolates in the table, to within 2^-12.
#[inline(always)]
fn tanh(value: i32) -> i32 {
    let value = value.clamp(-8 * ONE, 8 * ONE - 1);
    let (index, fraction) = (((value >> 10) + 256) as usize, value & 1023);
    let (below, above) = (i32::from(TANH[index]), i32::from(TANH[index + 1]));
    below + (((above - below) * fraction) >> 10)
}

#[inline(always)]
fn sigmoid(value: i32) -> i32 {
    (tanh(value >> 1) + ONE + 1) >> 1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step of 2^-7, so that int8 covers -1 to 1.
    const FRACTION: [i32; 3] = [0, 1 << 16, 1 << 24];

    #[test]
    fn the_activations_are_those_of_floats() {
        for value in (-600_000..600_000).step_by(37).chain([i32::MIN, i32::MAX]) {
            let real = f64::from(value) / 32768.0;
            let exact = [real.tanh(), 1.0 / (1.0 + (-real).exp())];
            for (found, exact) in [tanh(value), sigmoid(value)].into_iter().zip(exact) {
                assert!((f64::from(found) - exact * 32768.0).abs() < 8.0, "{real}: {found}");
            }
        }
    }

    #[test]
    fn any_constants_give_a_result_and_wrong_lengths_an_error() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let mut word = || [i32::MIN, i32::MAX, random.i32(..)][random.usize(..3)];
            let hidden = StateScale::new([-128, word(), word()]).unwrap();
            let rows: Vec<[i32; 4]> = (0..8).map(|_| [word(), word(), word(), word()]).collect();
            for (cell, gates, cells) in [(Cell::Lstm(hidden), 4, 2), (Cell::Gru, 3, 0)] {
                let weights = &[-128; 16][..4 * gates];
                let layer = Recurrent {
                    cell,
                    inputs: 2,
                    units: 2,
                    input_weights: weights,
                    hidden_weights: weights,
                    rows: &rows[..2 * gates],
                    hidden,
                    reverse: false,
                };
                for (input, expected) in [(6, Ok(())), (5, Err(Error::ShapeMismatch))] {
                    let sequence = Sequence {
                        input: &[-128; 6][..input],
                        first_hidden: Some(&[127, -128]),
                        first_cell: Some(&[127; 2][..cells]),
                        output: &mut [0; 6],
                        last_cell: &mut [0; 2][..cells],
                    };
                    let mut scratch = [0i32; 18];
                    let scratch = bytemuck::cast_slice_mut(&mut scratch);
                    assert_eq!(recurrent(&layer, sequence, scratch), expected);
                }
            }
        }
    }

    #[test]
    fn a_gru_with_half_open_gates_halves_its_state_in_either_direction() {
        for (reverse, expected) in [(false, [48, 24, 12]), (true, [12, 24, 48])] {
            let layer = Recurrent {
                cell: Cell::Gru,
                inputs: 1,
                units: 1,
                input_weights: &[0; 3],
                hidden_weights: &[0; 3],
                rows: &[[0; 4]; 3],
                hidden: StateScale::new(FRACTION).unwrap(),
                reverse,
            };
            let (mut output, mut scratch) = ([0; 3], [0i32; 7]);
            let sequence = Sequence {
                input: &[1, 2, 3],
                first_hidden: Some(&[96]),
                first_cell: None,
                output: &mut output,
                last_cell: &mut [],
            };
            recurrent(&layer, sequence, bytemuck::cast_slice_mut(&mut scratch)).unwrap();
            assert_eq!(output, expected);
        }
    }
}
