//! The SVDF layer: filters over features, then filters over the recent past of each result.

use super::{Integer, OutputRange, Requantization};
use crate::arch::{Loops, Native};
use crate::{Error, Result};

/// The constants of an SVDF layer whose state and time weights are `T`: `i8` or `i16`.
#[derive(Clone, Copy, Debug)]
pub struct Svdf<'a, T> {
    /// `[filters, inputs]`.
    pub feature_weights: &'a [i8],
    /// One for each filter. It has the input's zero point folded into it.
    pub feature_bias: &'a [i32],
    /// From the sum of a feature filter to the state's scale.
    pub feature_scale: Requantization,
    /// The state that stands for zero.
    pub state_zero_point: i16,
    /// `[filters, memory]`, the oldest first.
    pub time_weights: &'a [T],
    /// One for each output, which adds up the same number of consecutive filters.
    pub bias: &'a [i32],
    /// From the sum of an output to its scale.
    pub output_scale: Requantization,
    /// The output's zero point and limits.
    pub output: OutputRange,
}

/// Takes one step for each row of `input`. `state` is `[rows, filters, memory]`.
pub fn svdf<T: Integer>(
    layer: &Svdf<T>,
    mut input: &[i8],
    mut state: &mut [T],
    mut output: &mut [i8],
) -> Result<()> {
    layer.feature_scale.check().and(layer.output_scale.check())?;
    let whole = |total: usize, parts: usize| {
        let part = total.checked_div(parts).filter(|&part| part != 0 && part * parts == total);
        part.ok_or(Error::ShapeMismatch)
    };
    let (filters, outputs) = (layer.feature_bias.len(), layer.bias.len());
    let inputs = whole(layer.feature_weights.len(), filters)?;
    let (memory, rank) = (whole(layer.time_weights.len(), filters)?, whole(filters, outputs)?);
    let zero_point = i32::from(layer.state_zero_point);
    while let Some(row) = input.split_off(..inputs) {
        let past = state.split_off_mut(..filters * memory).ok_or(Error::ShapeMismatch)?;
        remember(layer, row, memory, past).ok_or(Error::ShapeMismatch)?;
        let results = output.split_off_mut(..outputs).ok_or(Error::OutputShape)?;
        let mut terms = past.iter().zip(layer.time_weights);
        for (slot, &bias) in results.iter_mut().zip(layer.bias) {
            let sum = terms.by_ref().take(rank * memory).fold(bias, |sum, (&value, &weight)| {
                sum.wrapping_add((value.into() - zero_point).wrapping_mul(weight.into()))
            });
            *slot = layer.output.narrow(layer.output_scale.apply(sum));
        }
    }
    Error::OutputShape.unless(input.is_empty() && state.is_empty() && output.is_empty())
}

/// Drops the oldest value of each filter, and appends its response to `row`.
fn remember<T: Integer>(layer: &Svdf<T>, row: &[i8], memory: usize, past: &mut [T]) -> Option<()> {
    const BLOCK: usize = 24;
    if !past.is_empty() {
        past.copy_within(1.., 0);
    }
    for (block, bias) in layer.feature_bias.chunks(BLOCK).enumerate() {
        let (sums, first) = (&mut [0; BLOCK][..bias.len().min(BLOCK)], block * BLOCK);
        Native::dot_rows(row, layer.feature_weights.get(first * row.len()..)?, sums)?;
        for (filter, (sum, &bias)) in (first..).zip(sums.iter().zip(bias)) {
            // The response is held to the type's range before it gets its zero point, too.
            let steps = T::saturated(layer.feature_scale.apply(sum.wrapping_add(bias))).into();
            *past.get_mut((filter + 1) * memory - 1)? =
                T::saturated(steps.saturating_add(layer.state_zero_point.into()));
        }
    }
    Some(())
}
