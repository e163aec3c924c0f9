//! An LSTM over a sequence, with int8 weights, int8 or int16 outputs, and int16 gates and cells.
//!
//! It rounds as TensorFlow Lite Micro does, which [`recurrent`](super::recurrent()) does not. The stock
//! operators and the layers of chains both run this.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::logistic::{logistic, tanh_at};
use super::{Integer, LstmOperands, LstmScales, Matrix, Requantization, RowMajor, Sequences};
use crate::arguments::recurrent::{CellScale, GateTerms};
use crate::driver::recurrent::{Strided, add_dots, scale_sums, shrinks, to_int16, uncleared};
use crate::{Error, Result};

const BLOCK: usize = LstmScales::BLOCK;

/// The products of an `i16` and an `i8` that a sum of 32 bits is sure to hold.
const SEGMENT: usize = 504;

/// Some units of a layer, for one source.
pub struct GateBlock<'a> {
    /// At most a block, from a multiple of that on.
    units: Range<usize>,
    /// The units of the layer.
    all: usize,
    scales: &'a [[i32; 2]; 4],
    /// Working memory.
    sums: &'a mut [i32; 4 * BLOCK],
    /// What the source adds to each gate, in Q3.12.
    terms: &'a mut [[i16; BLOCK]; 4],
}

/// The `4 * units` rows of weights that an LSTM has for one source of `T`: its input or its previous output.
pub trait GateWeights<T> {
    /// Computes the terms of a block from the source's `values`. `None` if a row is missing.
    fn gates(&self, values: &[T], block: GateBlock) -> Option<()>;
}

impl<M: Matrix> GateWeights<i8> for M {
    #[inline(always)]
    fn gates(&self, values: &[i8], block: GateBlock) -> Option<()> {
        let GateBlock { units, all, scales, sums, terms } = block;
        let count = units.len();
        if M::HAS_GATES_BY_BLOCKS || count == all {
            self.multiply(values, 4 * units.start..4 * units.end, sums)?;
        } else {
            for gate in 0..4 {
                let rows = gate * all + units.start..gate * all + units.end;
                self.multiply(values, rows, sums.get_mut(gate * count..)?)?;
            }
        }
        let mut sums = &sums[..];
        for (scale, terms) in scales.iter().zip(terms) {
            scale_sums(scale, sums.split_off(..count)?, terms);
        }
        Some(())
    }
}

/// Each bias is the low and the high word of an `i64`.
impl GateWeights<i16> for RowMajor<'_, [i32; 2]> {
    #[inline(always)]
    fn gates(&self, values: &[i16], block: GateBlock) -> Option<()> {
        let GateBlock { units, all, scales, sums, terms } = block;
        let (sums, step) = (sums.get_mut(..units.len())?, values.len());
        for (gate, (&[multiplier, shift], terms)) in scales.iter().zip(terms).enumerate() {
            let (first, mut totals) = (gate * all + units.start, [0i64; BLOCK]);
            for start in (0..step).step_by(SEGMENT) {
                let left = Strided { elements: values.get(start..)?, step: 0 };
                let right = Strided { elements: self.weights.get(first * step + start..)?, step };
                add_dots(left, right, SEGMENT.min(step - start), &[0; BLOCK], sums)?;
                totals.iter_mut().zip(&*sums).for_each(|(total, &sum)| *total += i64::from(sum));
            }
            let biases = self.bias.get(first..)?.get(..sums.len())?;
            for ((term, total), &bias) in terms.iter_mut().zip(&totals).zip(biases) {
                let total = total.wrapping_add(bytemuck::must_cast(bias));
                *term = i16::saturated(Requantization { multiplier, shift }.apply_once(total));
            }
        }
        Some(())
    }
}

/// Updates the cells of a block and computes its outputs. `scaled` applies the scale of a product.
#[inline(always)]
fn update_by<T: Integer>(
    scales: &LstmScales,
    [own, recurrent]: &GateTerms,
    (cells, output): (&mut [i16], &mut [T]),
    scaled: impl Fn(&[i32; 2], i32) -> i16,
) {
    let ([forgetting, updating, emitting], [min, max]) = (&scales.products, scales.cell_limits);
    let CellScale { factor, rounding, shift } = CellScale::new(scales.cell_exponent);
    for (at, (cell, slot)) in cells.iter_mut().zip(output).enumerate() {
        // There are no more cells than that. The remainder spares the bounds checks.
        let at = at % BLOCK;
        let gate = |gate: usize| {
            i32::from(i16::saturated(i32::from(own[gate][at]) + i32::from(recurrent[gate][at])))
        };
        let kept = scaled(forgetting, logistic(gate(1)) * i32::from(*cell));
        let added = scaled(updating, logistic(gate(0)) * tanh_at(3 * gate(2)));
        // The limits lie within int16.
        let next = (i32::from(kept) + i32::from(added)).min(max).max(min);
        *cell = next as i16;
        let squashed = tanh_at((next * factor + rounding).wrapping_shr(shift));
        let steps = scaled(emitting, logistic(gate(3)) * squashed);
        *slot = T::saturated(i32::from(steps) + scales.output_zero_point);
    }
}

/// For the scales that converters write.
#[inline(never)]
fn update<T: Integer>(scales: &LstmScales, terms: &GateTerms, cells: &mut [i16], output: &mut [T]) {
    use crate::driver::recurrent;
    cfg_select! {
        any(arm_dsp, arm_helium) => { recurrent::update_cells((scales, &super::logistic::LOGISTIC), terms, cells, output) }
        _ => { update_by(scales, terms, (cells, output), recurrent::shrink_to_int16) }
    }
}

/// Runs a batch of sequences, with `weights` for the input and for the previous output, and checked `scales`.
#[inline(never)]
pub(crate) fn run<T: Integer>(
    shape: &Sequences,
    weights: &[impl GateWeights<T>; 2],
    scales: &LstmScales,
    operands: LstmOperands<T, i16>,
) -> Option<()> {
    let memory = &mut (MaybeUninit::uninit(), MaybeUninit::<GateTerms>::uninit());
    let (sums, terms) = (uncleared(&mut memory.0), uncleared(&mut memory.1));
    let (all, is_usual) = (shape.units, scales.products.iter().all(shrinks));
    shape.each_step(operands, |sources, cells, output| {
        let mut first = 0;
        while first < all {
            let units = first..all.min(first + BLOCK);
            for source in 0..2 {
                let (scales, terms) = (&scales.gates[source], &mut terms[source]);
                let block = GateBlock { units: units.clone(), all, scales, sums, terms };
                weights[source].gates(sources[source], block)?;
            }
            let (cells, output) = (cells.get_mut(units.clone())?, output.get_mut(units)?);
            if is_usual {
                update(scales, terms, cells, output);
            } else {
                update_by(scales, terms, (cells, output), to_int16);
            }
            first += BLOCK;
        }
        Some(())
    })
}

/// Runs a batch of sequences, with `weights` for the input and for the previous output.
pub fn lstm<'a, T: Integer, Bias>(
    weights: &[RowMajor<'a, Bias>; 2],
    scales: &LstmScales,
    is_time_major: bool,
    operands: LstmOperands<T, i16>,
) -> Result<()>
where
    RowMajor<'a, Bias>: GateWeights<T>,
{
    scales.check()?;
    let shape = Sequences::of(&operands, weights[0].bias.len() / 4, is_time_major);
    let shape = shape.ok_or(Error::ShapeMismatch)?;
    let has = |it: &RowMajor<Bias>, depth: usize| {
        it.bias.len() == 4 * shape.units
            && Some(it.weights.len()) == depth.checked_mul(it.bias.len())
    };
    Error::ShapeMismatch.unless(has(&weights[0], shape.inputs) && has(&weights[1], shape.units))?;
    run(&shape, weights, scales, operands).ok_or(Error::ShapeMismatch)
}
