//! `rushlight::lstm` and `rushlight::gru`: an int8 recurrent layer over all its steps.
//!
//! In `v1` all state is int8. `v2` takes and gives the state that runs through the steps as floats.

use core::ops::Range;

use rushlight_kernels::quantized::{self, Cell, Continued, Recurrent, Sequence, StateScale};
use rushlight_kernels::tensor::{DimOrder, Element};
use rushlight_kernels::{Error, Isa};

use crate::ops::family::{INT8, family};
use crate::ops::{Args, Call, Result};

const INPUT: usize = 0;
const FIRST_HIDDEN: usize = 1;
const INPUT_WEIGHTS: usize = 2;
const HIDDEN_WEIGHTS: usize = 3;
const ROWS: usize = 4;
const SCALES: usize = 5;
const REVERSE: usize = 6;
/// Only an LSTM has it.
const FIRST_CELL: usize = 7;

family! {
    "rushlight::lstm.v1"(
        Tensor, OptTensor, Tensor, Tensor, Tensor, Tensor, Bool, OptTensor, Out, Out,
    ) for INT8 => |call| run(call, true), with_scratch(scratch);
    "rushlight::gru.v1"(Tensor, OptTensor, Tensor, Tensor, Tensor, Tensor, Bool, Out) for INT8 =>
        |call| run(call, false), with_scratch(scratch);
    "rushlight::lstm.v2"(Tensor, OptTensor, Tensor, Tensor, Tensor, Tensor, Bool, Tensor, Out, Out)
        for INT8 => |call| resume(call, true), with_scratch(scratch);
    "rushlight::gru.v2"(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Bool, Out, Out) for INT8 =>
        |call| resume(call, false), with_scratch(scratch);
}

fn sizes<const RANK: usize>(args: &Args<'_>, position: usize) -> Result<[u32; RANK]> {
    Ok(args.info(position)?.sizes().try_into().map_err(|_| Error::ShapeMismatch)?)
}

fn row_major<'a, T: Element>(args: &Args<'a>, position: usize) -> Result<&'a [T]> {
    let info = args.info(position)?;
    Error::UnsupportedLayout.unless(info.has_dim_order(&DimOrder::contiguous(info.rank())?))?;
    args.data(position)
}

fn scratch(args: &Args<'_>, _: Isa) -> Result<usize> {
    let [rows, units] = sizes(args, HIDDEN_WEIGHTS)?;
    Ok(Recurrent::scratch_bytes(rows as usize, units as usize))
}

fn layer<'a>(args: &Args<'a>, has_int8_cell: bool) -> Result<Recurrent<'a>> {
    let (cell, hidden) = match (row_major(args, SCALES)?.as_chunks(), has_int8_cell) {
        ((&[hidden, cell], []), true) => (Cell::Lstm(StateScale::new(cell)?), hidden),
        ((&[hidden], []), false) => (Cell::Gru, hidden),
        _ => return Err(Error::ShapeMismatch.into()),
    };
    let ([_, inputs], [_, units]) = (sizes(args, INPUT_WEIGHTS)?, sizes(args, HIDDEN_WEIGHTS)?);
    Ok(Recurrent {
        cell,
        inputs: inputs as usize,
        units: units as usize,
        input_weights: row_major(args, INPUT_WEIGHTS)?,
        hidden_weights: row_major(args, HIDDEN_WEIGHTS)?,
        rows: row_major(args, ROWS)?.as_chunks().0,
        hidden: StateScale::new(hidden)?,
        reverse: args.bool(REVERSE)?,
    })
}

/// The sequences of a call, which are checked against its layer.
struct Batch<'a> {
    input: &'a [i8],
    output: &'a mut [i8],
    /// The elements of one sequence's input, and of its output.
    lengths: [usize; 2],
    /// Those of each state: `[batch, units]`.
    state_sizes: [u32; 2],
}

impl<'a> Batch<'a> {
    fn of(call: &mut Call<'a>, layer: &Recurrent<'_>) -> Result<Self> {
        let [batch, steps, inputs] = sizes(call, INPUT)?;
        let lengths = [layer.inputs, layer.units].map(|it| it.saturating_mul(steps as usize));
        Error::ShapeMismatch.unless(inputs as usize == layer.inputs && !lengths.contains(&0))?;
        Ok(Self {
            input: row_major(call, INPUT)?,
            output: call.int8_output(&[batch, steps, layer.units as u32], &[0, 1, 2])?,
            lengths,
            state_sizes: [batch, layer.units as u32],
        })
    }

    fn first_state<T: Element>(&self, args: &Args<'a>, position: usize) -> Result<&'a [T]> {
        Error::ShapeMismatch.unless(sizes(args, position)? == self.state_sizes)?;
        row_major(args, position)
    }

    fn last_state<T: Element>(&self, call: &mut Call<'a>) -> Result<&'a mut [T]> {
        let mut result = call.output(1)?;
        result.set_sizes(&self.state_sizes)?;
        Error::UnsupportedLayout.unless(result.info().has_dim_order(&[0, 1]))?;
        result.into_data()
    }

    /// Each sequence's input and output, and where its part of a state lies.
    fn sequences(self) -> impl Iterator<Item = (&'a [i8], &'a mut [i8], Range<usize>)> {
        let ([inputs, outputs], units) = (self.lengths, self.state_sizes[1] as usize);
        let pairs = self.input.chunks(inputs.max(1)).zip(self.output.chunks_mut(outputs.max(1)));
        pairs.enumerate().map(move |(at, (from, to))| (from, to, at * units..(at + 1) * units))
    }
}

fn run(call: &mut Call<'_>, is_lstm: bool) -> Result<()> {
    let layer = layer(call, is_lstm)?;
    let batch = Batch::of(call, &layer)?;
    let first_hidden = call.optional(FIRST_HIDDEN, |args, at| batch.first_state(args, at))?;
    let (mut first_cell, mut last_cell): (Option<&[i8]>, &mut [i8]) = (None, &mut []);
    if is_lstm {
        first_cell = call.optional(FIRST_CELL, |args, at| batch.first_state(args, at))?;
        last_cell = batch.last_state(call)?;
    }
    let scratch = call.scratch();
    for (input, output, units) in batch.sequences() {
        let sequence = Sequence {
            input,
            first_hidden: first_hidden.and_then(|state| state.get(units.clone())),
            first_cell: first_cell.and_then(|state| state.get(units.clone())),
            output,
            last_cell: last_cell.get_mut(units).unwrap_or_default(),
        };
        quantized::recurrent(&layer, sequence, scratch)?;
    }
    Ok(())
}

/// Runs `v2`, whose table of scales holds only that of the hidden state.
fn resume(call: &mut Call<'_>, is_lstm: bool) -> Result<()> {
    let mut layer = layer(call, false)?;
    let (batch, mut first_hidden) = (Batch::of(call, &layer)?, None);
    if is_lstm {
        layer.cell = Cell::Lstm(layer.hidden);
        first_hidden = call.optional(FIRST_HIDDEN, |args, at| batch.first_state(args, at))?;
    }
    let first = batch.first_state(call, if is_lstm { FIRST_CELL } else { FIRST_HIDDEN })?;
    let (last, scratch) = (batch.last_state(call)?, call.scratch());
    for (input, output, units) in batch.sequences() {
        let part = Continued {
            input,
            first_hidden: first_hidden.and_then(|state| state.get(units.clone())),
            first_state: first.get(units.clone()).unwrap_or_default(),
            output,
            last_state: last.get_mut(units).unwrap_or_default(),
        };
        quantized::continue_recurrent(&layer, part, scratch)?;
    }
    Ok(())
}
