//! An LSTM over all of its steps. Each of these parts is for the whole batch:
//!
//! ```text
//! second operand: | old cells | previous result |
//! output:         | new cells | the result of every step |
//! ```

use bytemuck::{Pod, Zeroable};

use super::{StoredMatrix, batch, operands, weights};
use crate::kernel::crossed::CrossedMatrix;
use crate::layer::{LstmOperands, LstmScales, Sequences, Source};
use crate::nn::FloatLstm;
use crate::quantized::{self, GateWeights, Integer, RowMajor};
use crate::step::{LayerRecord, Step, StoredConstants, take, take_one, typed, typed_mut};
use crate::{Error, Result};

/// The start of an LSTM's constants.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct LstmHeader {
    /// The length of a sequence.
    pub steps: u32,
    /// The elements of a step's input.
    pub inputs: u32,
    /// 1 if steps come before sequences, and else 0.
    pub is_time_major: u32,
}

impl LstmHeader {
    /// Takes it off the `constants`, and compares it with the record of a layer of `T`.
    #[inline(always)]
    fn read<T, Cell>(record: &LayerRecord, constants: &mut StoredConstants) -> Result<Sequences> {
        let (batch, units) = (batch(record)?, record.detail as u32);
        let &Self { steps, inputs, is_time_major } = take_one(constants.rest())?;
        // Channels count floats, or else bytes.
        let channels = |width: usize| if width == 4 { 1 } else { width as u32 };
        let column = steps.checked_mul(channels(size_of::<T>())).ok_or(Error::ShapeMismatch)?;
        let output =
            column.checked_add(channels(size_of::<Cell>())).and_then(|it| it.checked_mul(units));
        Error::ShapeMismatch.unless(
            column.checked_mul(inputs) == Some(record.input_channels)
                && output == Some(record.output_channels)
                && is_time_major <= 1,
        )?;
        let (steps, inputs, units) = (steps as usize, inputs as usize, units as usize);
        Ok(Sequences { batch, steps, inputs, units, is_time_major: is_time_major != 0 })
    }
}

/// The operands of an LSTM, whose output has the old cells, unless this is a check.
#[inline(always)]
fn lstm_operands<'s, T: Pod, Cell: Pod>(
    step: &'s mut Step,
    shape: &Sequences,
) -> Result<Option<LstmOperands<'s, T, Cell>>> {
    Error::InvalidArgument.unless(step.record.extra != step.record.output)?;
    let (element, cell) = (size_of::<T>(), size_of::<Cell>());
    let widths = [element as u32, cell as u32, cell as u32];
    let channel = if element == 4 { 4 } else { 1 };
    let bytes = [
        (step.layer.input_channels as usize).saturating_mul(channel),
        shape.units.saturating_mul(element + cell),
        (step.layer.output_channels as usize).saturating_mul(channel),
    ];
    let Some(it) = operands(step, bytes, widths)? else { return Ok(None) };
    let Source::Slice(state) = it.state else { return Err(Error::InvalidArgument) };
    let bytes = shape.batch * shape.units * cell;
    let parts = state.split_at_checked(bytes).zip(it.output.split_at_mut_checked(bytes));
    let ((old, previous), (cells, output)) = parts.ok_or(Error::ShapeMismatch)?;
    cells.copy_from_slice(old);
    Ok(Some(LstmOperands {
        input: typed(it.input)?,
        previous: typed(previous)?,
        cells: typed_mut(cells)?,
        output: typed_mut(output)?,
    }))
}

/// An integer LSTM.
pub struct StoredLstm<'a, M> {
    /// Its sizes.
    pub shape: Sequences,
    /// How it rounds.
    pub scales: &'a LstmScales,
    /// For the input, and for the previous result.
    pub matrices: [M; 2],
}

impl<'a, M: StoredMatrix<'a>> StoredLstm<'a, M> {
    /// Takes the `constants` of a layer whose inputs and results are `T`, in constant time.
    #[inline(always)]
    pub fn read<T>(record: &LayerRecord, constants: &mut StoredConstants<'a>) -> Result<Self> {
        let shape = LstmHeader::read::<T, i16>(record, constants)?;
        let scales: &LstmScales = take_one(constants.rest())?;
        scales.check()?;
        let rows = shape.units.saturating_mul(4);
        let ([head, first], [_, second]) =
            (M::words([shape.inputs, rows])?, M::words([shape.units, rows])?);
        let heads = [take(constants.rest(), head)?, take(constants.rest(), head)?];
        let (first, second) = (weights(constants, first)?, take(constants.rest(), second)?);
        Ok(Self { shape, scales, matrices: [M::new(heads[0], first), M::new(heads[1], second)] })
    }
}

#[inline(always)]
fn run<'a, T: Integer + Pod, M: StoredMatrix<'a> + GateWeights<T>>(
    step: &mut Step,
    constants: &mut StoredConstants<'a>,
) -> Result<()> {
    let StoredLstm::<M> { shape, scales, matrices } =
        &StoredLstm::read::<T>(step.layer, constants)?;
    let Some(operands) = lstm_operands::<T, i16>(step, shape)? else { return Ok(()) };
    quantized::lstm::run(shape, matrices, scales, operands).ok_or(Error::ShapeMismatch)
}

#[inline(always)]
pub(in crate::kernel) fn lstm<const IS_CROSSED: bool>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    if IS_CROSSED {
        run::<i8, CrossedMatrix>(step, constants)
    } else {
        run::<i8, RowMajor>(step, constants)
    }
}

#[inline(always)]
pub(in crate::kernel) fn int16_lstm(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    run::<i16, RowMajor<[i32; 2]>>(step, constants)
}

/// Takes the `constants` of an LSTM in float32, in constant time.
#[inline(always)]
pub fn read_float_lstm<'a>(
    record: &LayerRecord,
    constants: &mut StoredConstants<'a>,
) -> Result<(Sequences, FloatLstm<'a>)> {
    let shape @ Sequences { inputs, units, .. } = LstmHeader::read::<f32, f32>(record, constants)?;
    let (&clip, bias) = (take_one(constants.rest())?, take(constants.rest(), units)?);
    constants.weights(0)?;
    let own = take(constants.rest(), inputs.saturating_mul(units))?;
    let weights = [own, take(constants.rest(), units.saturating_mul(units))?];
    Ok((shape, FloatLstm { weights, bias, clip }))
}

#[inline(always)]
pub(in crate::kernel) fn float_lstm(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let (shape, layer) = &read_float_lstm(step.layer, constants)?;
    let Some(operands) = lstm_operands(step, shape)? else { return Ok(()) };
    layer.run_as(shape, operands).ok_or(Error::ShapeMismatch)
}
