//! An LSTM in float32 over a sequence. The stock operator and the layer of chains both run this.
//!
//! A gate's sum starts from its bias, and takes the terms of the input and then those of the previous output.
//! Each is multiplied, rounded and added, as in the other float layers.

use crate::driver::recurrent::add_float_sums;
use crate::exponential::Saturating;
use crate::layer::{LstmOperands, Sequences};
use crate::{Error, Result};

/// The constants of an LSTM. Each four floats are for a unit's input, forget, cell and output gates.
#[derive(Clone, Copy, Debug)]
pub struct FloatLstm<'a> {
    /// `[units, inputs]` for the input, and `[units, units]` for the previous output.
    pub weights: [&'a [[f32; 4]]; 2],
    /// Of each unit.
    pub bias: &'a [[f32; 4]],
    /// Cells are held to this magnitude, if it is positive.
    pub clip: f32,
}

/// The units whose gates are computed together.
const BLOCK: usize = 8;

#[inline(never)]
fn logistic(values: &mut [f32]) {
    Saturating::Logistic.apply(values);
}

#[inline(never)]
fn tanh(values: &mut [f32]) {
    Saturating::Tanh.apply(values);
}

impl FloatLstm<'_> {
    /// Runs a batch of sequences.
    pub fn run(&self, is_time_major: bool, operands: LstmOperands<f32, f32>) -> Result<()> {
        let shape =
            Sequences::of(&operands, self.bias.len(), is_time_major).ok_or(Error::ShapeMismatch)?;
        let lengths = [shape.inputs, shape.units].map(|depth| depth.saturating_mul(shape.units));
        Error::ShapeMismatch.unless(self.weights.map(<[_]>::len) == lengths)?;
        self.run_as(&shape, operands).ok_or(Error::ShapeMismatch)
    }

    /// Likewise with a known shape. `None` if an operand or a constant is too short for it.
    #[inline(never)]
    pub(crate) fn run_as(&self, shape: &Sequences, operands: LstmOperands<f32, f32>) -> Option<()> {
        let limit = if self.clip > 0.0 { self.clip } else { f32::INFINITY };
        let (sums, gates) = (&mut [[0.0; 4]; BLOCK], &mut [[0.0; 3]; BLOCK]);
        shape.each_step(operands, |sources, mut cells, mut output| {
            let Self { mut weights, mut bias, .. } = *self;
            while !cells.is_empty() {
                let count = BLOCK.min(cells.len());
                let mut start = Some(bias.split_off(..count)?);
                for (values, weights) in sources.iter().zip(&mut weights) {
                    let own = weights.split_off(..count.checked_mul(values.len())?)?;
                    add_float_sums(values, own, start.take(), &mut sums[..count])?;
                }
                // Each function goes over a whole block at once. The output holds what tanh works on.
                let (cells, output) =
                    (cells.split_off_mut(..count)?, output.split_off_mut(..count)?);
                let gates = &mut gates[..count];
                for ((slot, own), &[input, forget, update, out]) in
                    output.iter_mut().zip(&mut *gates).zip(&*sums)
                {
                    (*slot, *own) = (update, [input, forget, out]);
                }
                logistic(gates.as_flattened_mut());
                tanh(output);
                for ((cell, slot), &[input, forget, _]) in
                    cells.iter_mut().zip(&mut *output).zip(&*gates)
                {
                    let next = forget * *cell + input * *slot;
                    // NaN stays.
                    *cell = if next.abs() > limit { limit.copysign(next) } else { next };
                    *slot = *cell;
                }
                tanh(output);
                output.iter_mut().zip(&*gates).for_each(|(slot, [.., out])| *slot *= out);
            }
            Some(())
        })
    }
}
