//! An LSTM in float32 over a sequence. The stock operator and the layer of chains both run this.
//!
//! A gate's sum starts from its bias, and takes the terms of the input and then those of the previous output.
//! Each is multiplied, rounded and added, as in the other float layers.

use crate::driver::recurrent::add_float_sums;
use crate::exponential;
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
fn logistic(x: f32) -> f32 {
    exponential::logistic(x)
}

#[inline(never)]
fn tanh(x: f32) -> f32 {
    exponential::tanh(x)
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
        let sums = &mut [[0.0; 4]; BLOCK];
        shape.each_step(operands, |sources, mut cells, mut output| {
            let Self { mut weights, mut bias, .. } = *self;
            while !cells.is_empty() {
                let count = BLOCK.min(cells.len());
                let mut start = Some(bias.split_off(..count)?);
                for (values, weights) in sources.iter().zip(&mut weights) {
                    let own = weights.split_off(..count.checked_mul(values.len())?)?;
                    add_float_sums(values, own, start.take(), &mut sums[..count])?;
                }
                let units =
                    cells.split_off_mut(..count)?.iter_mut().zip(output.split_off_mut(..count)?);
                for ((cell, slot), &[input, forget, update, out]) in units.zip(&*sums) {
                    let next = logistic(forget) * *cell + logistic(input) * tanh(update);
                    // NaN stays.
                    *cell = if next.abs() > limit { limit.copysign(next) } else { next };
                    *slot = logistic(out) * tanh(*cell);
                }
            }
            Some(())
        })
    }
}
