//! One layer and one direction of an LSTM or a GRU, over a whole sequence.
//!
//! The matrix products take int8. The gates and the state that runs through the steps are fixed-point
//! numbers with 15 fraction bits (Q15) in 32-bit words. Their sums wrap, so the exporter refuses a
//! layer whose gates could overflow.

use super::convolution::words;
use crate::driver::{Loops, Native};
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

/// As [`Sequence`], for a layer whose state goes on from call to call. That state is an LSTM's cell
/// state or a GRU's hidden state. As floats it keeps all its bits, and needs no calibrated range.
#[derive(Debug)]
pub struct Continued<'a> {
    /// `[steps, inputs]`.
    pub input: &'a [i8],
    /// That of an LSTM. A GRU reads `first_state` instead.
    pub first_hidden: Option<&'a [i8]>,
    pub first_state: &'a [f32],
    /// `[steps, units]`.
    pub output: &'a mut [i8],
    pub last_state: &'a mut [f32],
}

impl Recurrent<'_> {
    /// The bytes of scratch that [`recurrent`] needs: two sums for each row, and each unit's state.
    pub fn scratch_bytes(rows: usize, units: usize) -> usize {
        rows.saturating_mul(2).saturating_add(units).saturating_mul(4)
    }

    /// The part of `scratch` that holds the sums, and the part that holds the state.
    fn split<'s>(&self, scratch: &'s mut [u8]) -> Result<(&'s mut [i32], &'s mut [i32])> {
        let scratch = words(scratch, Self::scratch_bytes(self.rows.len(), self.units))?;
        scratch.split_at_mut_checked(2 * self.rows.len()).ok_or(Error::ScratchTooSmall)
    }

    /// The number of steps, if all lengths are right.
    fn check(&self, input: &[i8], first_hidden: Option<&[i8]>, output: &[i8]) -> Result<usize> {
        let (rows, units) = (self.rows.len(), self.units);
        let gates = if self.cell == Cell::Gru { 3 } else { 4 };
        let steps = input.len().checked_div(self.inputs).ok_or(Error::ShapeMismatch)?;
        Error::ShapeMismatch.unless(
            units != 0
                && steps * self.inputs == input.len()
                && rows == units.saturating_mul(gates)
                && self.input_weights.len() == rows.saturating_mul(self.inputs)
                && self.hidden_weights.len() == rows.saturating_mul(units)
                && first_hidden.is_none_or(|state| state.len() == units),
        )?;
        Error::OutputShape.unless(output.len() == steps.saturating_mul(units))?;
        Ok(steps)
    }

    /// The row of `output` that the first step writes. The first hidden state waits there.
    fn first_row<'s>(&self, output: &'s mut [i8]) -> &'s mut [i8] {
        let start = if self.reverse { output.len().saturating_sub(self.units) } else { 0 };
        output.get_mut(start..).and_then(|rest| rest.get_mut(..self.units)).unwrap_or_default()
    }

    fn set_first_hidden(&self, given: Option<&[i8]>, output: &mut [i8]) {
        let row = self.first_row(output);
        row.fill(self.hidden.zero_point);
        row.iter_mut().zip(given.unwrap_or_default()).for_each(|(to, &from)| *to = from);
    }
}

/// Runs `layer` over one sequence. `scratch` is aligned to 4.
pub fn recurrent(layer: &Recurrent, sequence: Sequence, scratch: &mut [u8]) -> Result<()> {
    let Sequence { input, first_hidden, first_cell, output, last_cell } = sequence;
    let steps = layer.check(input, first_hidden, output)?;
    let (scale, first, cells) = match layer.cell {
        Cell::Lstm(scale) => (scale, first_cell, layer.units),
        Cell::Gru => (layer.hidden, first_hidden, 0),
    };
    Error::ShapeMismatch.unless(first_cell.is_none_or(|state| state.len() == cells))?;
    Error::OutputShape.unless(last_cell.len() == cells)?;
    let (sums, state) = layer.split(scratch)?;
    scale.load(first, state);
    layer.set_first_hidden(first_hidden, output);
    run(layer, steps, input, output, sums, state).ok_or(Error::ShapeMismatch)?;
    last_cell.iter_mut().zip(state).for_each(|(to, from)| *to = scale.narrow(*from));
    Ok(())
}

/// As [`recurrent`]. It does not read the scale of an LSTM's cell state.
pub fn continue_recurrent(layer: &Recurrent, part: Continued, scratch: &mut [u8]) -> Result<()> {
    let Continued { input, first_hidden, first_state, output, last_state } = part;
    let steps = layer.check(input, first_hidden, output)?;
    Error::ShapeMismatch.unless(first_state.len() == layer.units)?;
    Error::OutputShape.unless(last_state.len() == layer.units)?;
    let (sums, state) = layer.split(scratch)?;
    state.iter_mut().zip(first_state).for_each(|(to, from)| *to = (from * ONE as f32) as i32);
    if layer.cell == Cell::Gru {
        let row = layer.first_row(output);
        row.iter_mut().zip(&*state).for_each(|(to, &from)| *to = layer.hidden.narrow(from));
    } else {
        layer.set_first_hidden(first_hidden, output);
    }
    run(layer, steps, input, output, sums, state).ok_or(Error::ShapeMismatch)?;
    last_state.iter_mut().zip(state).for_each(|(to, from)| *to = *from as f32 / ONE as f32);
    Ok(())
}

fn run(
    layer: &Recurrent,
    steps: usize,
    input: &[i8],
    output: &mut [i8],
    sums: &mut [i32],
    state: &mut [i32],
) -> Option<()> {
    let &Recurrent { inputs, units, hidden, rows, .. } = layer;
    let (of_input, of_hidden) = sums.split_at_mut_checked(rows.len())?;
    let position = |step: usize| if layer.reverse { steps - 1 - step } else { step };
    for step in 0..steps {
        let previous = output.get(position(step.saturating_sub(1)) * units..)?.get(..units)?;
        Native::dot_rows(previous, layer.hidden_weights, of_hidden)?;
        let input = input.get(position(step) * inputs..)?.get(..inputs)?;
        Native::dot_rows(input, layer.input_weights, of_input)?;

        let output = output.get_mut(position(step) * units..)?.get_mut(..units)?;
        let sums = Sums { rows, of_input, of_hidden };
        match layer.cell {
            Cell::Lstm(_) => sums.update(state, output, hidden, lstm_unit),
            Cell::Gru => sums.update(state, output, hidden, gru_unit),
        }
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
    fn a_float_state_keeps_what_int8_would_round_or_clamp() {
        let hidden = StateScale::new(FRACTION).unwrap();
        // Half-open gates and a candidate of zero halve the state at each step.
        for (cell, gates, first) in [(Cell::Gru, 3, 1.0 / 1024.0), (Cell::Lstm(hidden), 4, 900.0)] {
            let layer = Recurrent {
                cell,
                inputs: 1,
                units: 1,
                input_weights: &[0; 4][..gates],
                hidden_weights: &[0; 4][..gates],
                rows: &[[0; 4]; 4][..gates],
                hidden,
                reverse: false,
            };
            let (mut last, mut scratch) = ([0.0], [0i32; 9]);
            let part = Continued {
                input: &[1, 2],
                first_hidden: None,
                first_state: &[first],
                output: &mut [0; 2],
                last_state: &mut last,
            };
            continue_recurrent(&layer, part, bytemuck::cast_slice_mut(&mut scratch)).unwrap();
            assert_eq!(last, [first / 4.0]);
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
