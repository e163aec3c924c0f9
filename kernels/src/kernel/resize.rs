//! Bilinear resizing in int8.
//!
//! The layer has one column, whose channels count bytes. Each of its rows holds the same number of an image's rows:
//! for a whole factor, one of the input and so many of the output, and else all of both.

use crate::layer::product;
use crate::quantized::{Sampling, resize_rows};
use crate::step::{Step, StoredConstants, take_one};
use crate::{Error, Result};

impl StoredConstants<'_> {
    /// That of the rows or of the columns: the pixels of the input and of the output, the start and the step.
    #[inline(always)]
    pub fn sampling(&mut self) -> Result<Sampling> {
        let &[input, output, a, b, c, d] = take_one::<[u32; 6]>(self.rest())?;
        let long = |low: u32, high: u32| (u64::from(high) << 32 | u64::from(low)) as i64;
        let (input, output) = (input as usize, output as usize);
        Ok(Sampling { input, output, start: long(a, b), step: long(c, d) })
    }
}

/// The record's `detail` is the channels of a pixel.
#[inline(always)]
pub(super) fn bilinear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, own, axes) =
        (step.layer, step.rows()?, &[constants.sampling()?, constants.sampling()?]);
    let (window, channels) = (layer.window()?, layer.detail as u32 as usize);
    let (read, [rows, columns]) = (window.rows.band(own.clone())?.0, axes);
    // The image's rows in one of the layer's.
    let each = |all: usize, parts: usize| all.checked_div(parts).ok_or(Error::ShapeMismatch);
    let (inputs, outputs) =
        (each(rows.input, window.rows.input)?, each(rows.output, window.rows.output)?);
    let bytes = |rows, columns| product(product(rows, columns)?, channels);
    let row_bytes = [layer.input_channels as usize, layer.output_channels as usize];
    let has_sizes = [bytes(inputs, columns.input)?, bytes(outputs, columns.output)?] == row_bytes;
    Error::ShapeMismatch
        .unless(has_sizes && layer.columns[..2] == [1; 2] && !row_bytes.contains(&0))?;
    let Some(it) = step.own_operands([product(read.len(), row_bytes[0])?, step.outputs()?])? else {
        return Ok(());
    };
    let firsts = [read.start * inputs, own.start * outputs];
    resize_rows(axes, channels, firsts, it.input, it.output)
}
