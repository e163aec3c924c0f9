//! What these layers have in common.

use core::ops::Range;

use crate::kind::Kind;
use crate::layer::Source;
use crate::step::{LayerRecord, StoredConstants, take_one};
use crate::{Error, Isa, Result};

/// How a layer's buffers may lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// They lie apart.
    Apart,
    /// They lie apart, and the scratch lasts from step to step.
    Running,
    /// It has no scratch, and an operand of the output's length may be the output.
    Elementwise,
}

/// Some rows of a layer. Once it has been read, it runs on any aligned buffers of its lengths.
pub trait MixedLayer<'a>: Sized {
    /// The kind of its record.
    const KIND: Kind;
    /// How its buffers may lie.
    const ACCESS: Access = Access::Apart;

    /// Takes its `constants`, in constant time. The `rows` are some of the record's.
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self>;

    /// The bytes of its first operand, of its second, and of its output.
    fn lengths(&self) -> [usize; 3];

    /// The bytes of an element of its operands, and of its output.
    #[inline(always)]
    fn widths(&self) -> [usize; 2] {
        [const { Self::KIND.width() }; 2]
    }

    /// The least scratch that it needs.
    fn scratch_words(&self, _: Isa) -> usize {
        0
    }

    /// Computes the output.
    fn run(&self, inputs: [Source; 2], output: &mut [i8], scratch: &mut [i32]) -> Result<()>;
}

/// A whole layer, as the argument of a call holds it: its record, and then its constants.
pub struct Whole<'a, L> {
    /// What it is.
    pub record: &'a LayerRecord,
    /// All of its rows.
    pub layer: L,
}

impl<'a, L: MixedLayer<'a>> Whole<'a, L> {
    /// It takes constant time.
    #[inline(never)]
    pub fn read(mut words: &'a [i32]) -> Result<Self> {
        let record: &LayerRecord = take_one(&mut words)?;
        Error::InvalidArgument.unless(record.kind == L::KIND as u8 && record.rows[1] != 0)?;
        let constants = &mut StoredConstants::new(record, words);
        Ok(Self { record, layer: L::read(record, constants, 0..record.rows[1].into())? })
    }

    /// Computes each image of a batch.
    pub fn run(
        &self,
        [mut first, mut second]: [&[i8]; 2],
        mut output: &mut [i8],
        scratch: &mut [i32],
    ) -> Result<()> {
        let (record, [read, other, written]) = (self.record, self.layer.lengths());
        // The last rows of an image may lie under no window.
        let image = (usize::from(record.rows[0]) * usize::from(record.columns[0]))
            .saturating_mul(record.input_channels as usize)
            .saturating_mul(self.layer.widths()[0]);
        Error::ShapeMismatch.unless(written != 0)?;
        while let Some(result) = output.split_off_mut(..written) {
            let input = first.split_off(..image).and_then(|image| image.get(..read));
            let (input, other) =
                input.zip(second.split_off(..other)).ok_or(Error::ShapeMismatch)?;
            self.layer.run([Source::Slice(input), Source::Slice(other)], result, scratch)?;
        }
        Error::OutputShape.unless(first.is_empty() && second.is_empty() && output.is_empty())
    }
}

/// The elements in some rows of a layer without a window, of which there is at least one.
#[inline(always)]
pub(super) fn elements(record: &LayerRecord, rows: &Range<usize>) -> Result<usize> {
    let pixels = rows.len() * usize::from(record.columns[1]);
    let elements = pixels.saturating_mul(record.output_channels as usize);
    Error::ShapeMismatch.unless((1..=isize::MAX as usize / 2).contains(&elements))?;
    Ok(elements)
}

/// Refuses limits that are out of order, or lie outside elements of `width` bytes.
#[inline(always)]
pub(super) fn check_limits([min, max]: [i32; 2], width: usize) -> Result<()> {
    let end = if width == 1 { 1 << 7 } else { 1 << 15 };
    Error::InvalidQuantization.unless(-end <= min && min <= max && max < end)
}

/// The bytes of an operand that is not the output.
#[inline(always)]
pub(super) fn apart(source: Source<'_>) -> Result<&[i8]> {
    match source {
        Source::Slice(bytes) => Ok(bytes),
        Source::InPlace => Err(Error::InvalidArgument),
    }
}
