//! `rushlight::lstm.v1` and `rushlight::gru.v1`: an int8 recurrent layer over all its steps.

use rushlight_kernels::quantized::{self, Cell, Recurrent, Sequence, StateScale};
use rushlight_kernels::tensor::{DType, DTypes, DimOrder, Element};
use rushlight_kernels::{Error, Isa};

use crate::ops::Kind::{Bool, OptTensor, Out, Tensor};
use crate::ops::{Args, Call, Operator, Result};

const INPUT: usize = 0;
const FIRST_HIDDEN: usize = 1;
const INPUT_WEIGHTS: usize = 2;
const HIDDEN_WEIGHTS: usize = 3;
const ROWS: usize = 4;
const SCALES: usize = 5;
const REVERSE: usize = 6;
/// Only an LSTM has it.
const FIRST_CELL: usize = 7;

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const INT8: DTypes = DTypes::of(&[DType::I8]);
    const {
        &[
            Operator::new(
                "rushlight::lstm.v1",
                &[Tensor, OptTensor, Tensor, Tensor, Tensor, Tensor, Bool, OptTensor, Out, Out],
                |call| run(call, true),
            )
            .with_scratch(scratch)
            .for_dtypes(INT8),
            Operator::new(
                "rushlight::gru.v1",
                &[Tensor, OptTensor, Tensor, Tensor, Tensor, Tensor, Bool, Out],
                |call| run(call, false),
            )
            .with_scratch(scratch)
            .for_dtypes(INT8),
        ]
    }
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

fn layer<'a>(args: &Args<'a>, is_lstm: bool) -> Result<Recurrent<'a>> {
    let (cell, hidden) = match (row_major(args, SCALES)?.as_chunks(), is_lstm) {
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

fn run(call: &mut Call<'_>, is_lstm: bool) -> Result<()> {
    let (layer, [batch, steps, inputs]) = (layer(call, is_lstm)?, sizes(call, INPUT)?);
    Error::ShapeMismatch.unless(inputs as usize == layer.inputs && layer.units != 0)?;
    let state_sizes = [batch, layer.units as u32];
    let state = |args: &Args<'_>, position| {
        Ok(Error::ShapeMismatch.unless(sizes(args, position)? == state_sizes)?)
    };
    let (input, mut first_cell) = (row_major::<i8>(call, INPUT)?, None);
    call.optional(FIRST_HIDDEN, state)?;
    let first_hidden = call.optional(FIRST_HIDDEN, row_major::<i8>)?;
    let output = call.int8_output(&[batch, steps, layer.units as u32], &[0, 1, 2])?;
    let mut last_cell: &mut [i8] = &mut [];
    if is_lstm {
        call.optional(FIRST_CELL, state)?;
        first_cell = call.optional(FIRST_CELL, row_major::<i8>)?;
        let mut result = call.output(1)?;
        result.set_sizes(&state_sizes)?;
        Error::UnsupportedLayout.unless(result.info().has_dim_order(&[0, 1]))?;
        last_cell = result.into_data()?;
    }

    let scratch = call.scratch();
    let inputs = (steps as usize).saturating_mul(layer.inputs);
    let outputs = (steps as usize).saturating_mul(layer.units);
    Error::ShapeMismatch.unless(inputs != 0 && outputs != 0)?;
    let sequences = input.chunks_exact(inputs).zip(output.chunks_exact_mut(outputs));
    for (index, (input, output)) in sequences.enumerate() {
        let units = || index * layer.units..(index + 1) * layer.units;
        let sequence = Sequence {
            input,
            first_hidden: first_hidden.and_then(|state| state.get(units())),
            first_cell: first_cell.and_then(|state| state.get(units())),
            output,
            last_cell: last_cell.get_mut(units()).unwrap_or_default(),
        };
        quantized::recurrent(&layer, sequence, scratch)?;
    }
    Ok(())
}
