//! The recurrent layers of TensorFlow Lite. None of them keeps anything: the old state is an operand, and the
//! new state is in the output.
//!
//! A layer has one row. Its columns are the sequences of a batch, and its channels count the bytes of one, or its
//! floats.

mod lstm;
mod svdf;

pub use lstm::{LstmHeader, StoredLstm, read_float_lstm};
pub(super) use lstm::{float_lstm, int16_lstm, lstm};
pub use svdf::{StoredSvdfFeatures, StoredSvdfSums};
pub(super) use svdf::{svdf_features, svdf_sums};

use super::crossed::{Crossed, CrossedMatrix};
use crate::layer::{Source, product};
use crate::quantized::RowMajor;
use crate::step::{Elements, LayerRecord, Step, StoredConstants, take};
use crate::{Error, Result};

/// A matrix among a layer's constants. All heads of a layer come before all of its weights.
pub trait StoredMatrix<'a>: Sized {
    /// The words of the head and of the weights, for so many inputs and rows.
    fn words(sizes: [usize; 2]) -> Result<[usize; 2]>;

    /// The matrix with just those words.
    fn new(head: &'a [i32], weights: &'a [i32]) -> Self;
}

/// Its weights are padded to whole words.
impl<'a, Bias: bytemuck::Pod> StoredMatrix<'a> for RowMajor<'a, Bias> {
    #[inline(always)]
    fn words([inputs, rows]: [usize; 2]) -> Result<[usize; 2]> {
        Ok([product(rows, size_of::<Bias>() / 4)?, product(inputs, rows)?.div_ceil(4)])
    }

    #[inline(always)]
    fn new(head: &'a [i32], weights: &'a [i32]) -> Self {
        let bias = bytemuck::try_cast_slice(head).unwrap_or_default();
        Self { weights: bytemuck::must_cast_slice(weights), bias }
    }
}

impl<'a> StoredMatrix<'a> for CrossedMatrix<'a> {
    #[inline(always)]
    fn words(sizes: [usize; 2]) -> Result<[usize; 2]> {
        Crossed::lengths(sizes, true)
    }

    #[inline(always)]
    fn new(heads: &'a [i32], weights: &'a [i32]) -> Self {
        Self { heads, weights }
    }
}

/// The sequences of a layer, which has some, and some units.
#[inline(always)]
fn batch(record: &LayerRecord) -> Result<usize> {
    let (rows, [columns, same, ..]) = ([record.rows[0], record.rows[1]], record.columns);
    let has_sizes = columns != 0 && record.input_channels != 0 && record.detail > 0;
    Error::ShapeMismatch.unless(rows == [1; 2] && columns == same && has_sizes)?;
    Ok(columns.into())
}

/// The words of weights that follow the heads.
#[inline(always)]
fn weights<'a>(constants: &mut StoredConstants<'a>, words: usize) -> Result<&'a [i32]> {
    constants.weights(0)?;
    take(constants.rest(), words)
}

/// What a layer with old state works on.
struct Stateful<'a> {
    input: &'a [i8],
    state: Source<'a>,
    output: &'a mut [i8],
}

/// The operands of a step whose columns have so many `bytes` of input, old state and output, unless this is a
/// check. The three addresses are multiples of `widths`.
#[inline(always)]
fn operands<'s>(
    step: &'s mut Step,
    bytes: [usize; 3],
    widths: [u32; 3],
) -> Result<Option<Stateful<'s>>> {
    let (record, batch) = (step.record, step.pixels()?);
    let odd = record.input & (widths[0] - 1)
        | record.extra & (widths[1] - 1)
        | record.output & (widths[2] - 1);
    Error::Misaligned.unless(odd == 0)?;
    Error::InvalidArgument.unless(record.input != record.output)?;
    let all = |at: usize| product(bytes[at], batch);
    match step.places.lend_pair([all(0)?, all(1)?, all(2)?])? {
        Some(Elements { inputs: [Source::Slice(input), state], output }) => {
            Ok(Some(Stateful { input, state, output }))
        }
        Some(_) => Err(Error::InvalidArgument),
        None => Ok(None),
    }
}
