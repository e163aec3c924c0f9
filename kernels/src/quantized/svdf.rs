//! The SVDF layer: filters over features, then filters over the recent past of each result.
//!
//! The stock operator does both, and a chain has a layer for each.

use core::mem::MaybeUninit;

use super::{Integer, Matrix, OutputRange, Requantization, RowMajor};
use crate::arch::clamp;
use crate::driver::recurrent::{Strided, add_dots, drop_first, scale_sums, store_steps, uncleared};
use crate::{Error, Result};

const BLOCK: usize = SvdfHistory::BLOCK;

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
    let words = |it: Requantization| [it.multiplier, it.shift];
    let features = RowMajor { weights: layer.feature_weights, bias: layer.feature_bias };
    let (scale, zero_point) = (words(layer.feature_scale), layer.state_zero_point.into());
    let history = &SvdfHistory { memory: memory as u32, scale, zero_point };
    let filters_in_time = &TimeFilters {
        weights: layer.time_weights,
        length: rank * memory,
        bias: layer.bias,
        zero_point,
        scale: &words(layer.output_scale),
        output: layer.output,
    };
    while let Some(row) = input.split_off(..inputs) {
        let past = state.split_off_mut(..filters * memory).ok_or(Error::ShapeMismatch)?;
        history.remember(&features, filters, row, past).ok_or(Error::ShapeMismatch)?;
        let results = output.split_off_mut(..outputs).ok_or(Error::OutputShape)?;
        filters_in_time.apply(past, results).ok_or(Error::ShapeMismatch)?;
    }
    Error::OutputShape.unless(input.is_empty() && state.is_empty() && output.is_empty())
}

/// How an SVDF keeps the responses of its filters over features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct SvdfHistory {
    /// The responses that it keeps of each filter.
    pub memory: u32,
    /// The multiplier and the shift from a filter's sum to the state's scale.
    pub scale: [i32; 2],
    /// The state that stands for zero, within int16.
    pub zero_point: i32,
}

impl SvdfHistory {
    /// The filters or the outputs that are computed together.
    pub const BLOCK: usize = 64;

    /// Drops the oldest value of each of so many `filters`, and appends its response to `row`.
    #[inline(never)]
    pub(crate) fn remember<T: Integer>(
        &self,
        weights: &impl Matrix,
        filters: usize,
        row: &[i8],
        past: &mut [T],
    ) -> Option<()> {
        let memory =
            &mut (MaybeUninit::<[i32; BLOCK]>::uninit(), MaybeUninit::<[i16; BLOCK]>::uninit());
        let (sums, responses) = (uncleared(&mut memory.0), uncleared(&mut memory.1));
        let (memory, zero_point) = (self.memory as usize, self.zero_point);
        drop_first(past);
        let mut first = 0;
        while first < filters {
            let count = BLOCK.min(filters - first);
            weights.multiply(row, first..first + count, sums)?;
            scale_sums(&self.scale, &sums[..count], responses);
            let newest = past.get_mut(((first + 1) * memory).checked_sub(1)?..)?;
            store_steps::<T, true>(
                &responses[..count],
                zero_point,
                (newest, memory),
                T::saturated,
            )?;
            first += BLOCK;
        }
        Some(())
    }
}

/// The filters over an SVDF's state, one for each output.
pub(crate) struct TimeFilters<'a, T> {
    /// `[outputs, length]`, as the state is.
    pub weights: &'a [T],
    pub length: usize,
    pub bias: &'a [i32],
    /// The state that stands for zero, unless the bias has that folded into it.
    pub zero_point: i32,
    pub scale: &'a [i32; 2],
    pub output: OutputRange,
}

impl<T: Integer> TimeFilters<'_, T> {
    #[inline(always)]
    pub fn apply(&self, mut past: &[T], mut output: &mut [i8]) -> Option<()> {
        let memory =
            &mut (MaybeUninit::<[i32; BLOCK]>::uninit(), MaybeUninit::<[i16; BLOCK]>::uninit());
        let (sums, steps) = (uncleared(&mut memory.0), uncleared(&mut memory.1));
        let &Self { mut weights, length, mut bias, .. } = self;
        while !output.is_empty() {
            let count = BLOCK.min(output.len());
            let (sums, size) = (&mut sums[..count], count.checked_mul(length)?);
            let [left, right] = [past.split_off(..size)?, weights.split_off(..size)?];
            let rows = |elements| Strided { elements, step: length };
            add_dots(rows(left), rows(right), length, bias.split_off(..count)?, sums)?;
            if self.zero_point != 0 {
                for (sum, row) in sums.iter_mut().zip(right.chunks(length.max(1))) {
                    let total = row.iter().fold(0i32, |total, &it| total.wrapping_add(it.into()));
                    *sum = sum.wrapping_sub(total.wrapping_mul(self.zero_point));
                }
            }
            scale_sums(self.scale, sums, steps);
            let (results, zero_point) =
                (output.split_off_mut(..count)?, self.output.zero_point.into());
            store_steps::<i8, false>(&steps[..count], zero_point, (results, 1), i8::saturated)?;
            clamp(results, self.output);
        }
        Some(())
    }
}
