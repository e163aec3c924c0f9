//! The functions of one int8 element, as tables.

use crate::driver::{Loops, Native};
use crate::step::{Step, StoredConstants, take};
use crate::{Error, Result, quantized};

/// The most channels that have a table each. An index of 16 bits reaches all of their entries.
pub const MOST_TABLES: usize = 256;

/// One table for all channels.
#[inline(always)]
pub(super) fn shared(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (table, output) = (constants.table()?, step.outputs()?);
    step.elements(output, 0)?
        .map_or(Ok(()), |it| quantized::look_up(table, it.inputs[0], it.output))
}

impl<'a> StoredConstants<'a> {
    /// For each channel, the outputs for the inputs from 0 to 127, and then for those from -128 on.
    #[inline(always)]
    pub fn channel_tables(&mut self) -> Result<&'a [[i8; 256]]> {
        let channels = self.layer.output_channels as usize;
        Error::ShapeMismatch.unless((1..=MOST_TABLES).contains(&channels))?;
        take(self.rest(), channels)
    }
}

#[inline(always)]
pub(super) fn by_channel(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (tables, output) = (constants.channel_tables()?, step.outputs()?);
    if let Some(it) = step.elements(output, 0)? {
        Native::look_up_by_channel(tables, it.inputs[0], it.output);
    }
    Ok(())
}
