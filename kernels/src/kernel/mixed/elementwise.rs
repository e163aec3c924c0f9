//! Functions of one int16 element and of two, and the conversions between int8 and int16.

use core::ops::Range;

use super::layer::{Access, MixedLayer, apart, check_limits, elements};
use crate::kind::Kind;
use crate::layer::{Source, check_scales};
use crate::quantized::int16::{Binary, BinaryFunction, Interpolation, Table, Unary, UnaryFunction};
use crate::step::{LayerRecord, StoredConstants, Widths, take, take_one, typed, typed_mut};
use crate::{Error, Result};

/// The elements that go through a buffer on the stack at a time.
const PIECE: usize = 64;

/// Makes the output a copy of the operand, unless it is the operand.
#[inline(always)]
fn in_place<'o>(input: Source, output: &'o mut [i8]) -> Result<&'o mut [i16]> {
    if let Source::Slice(input) = input {
        Error::ShapeMismatch.unless(input.len() == output.len())?;
        output.copy_from_slice(input);
    }
    typed_mut(output)
}

/// A function of one element.
pub struct Int16Unary<'a> {
    /// What it computes.
    pub unary: &'a Unary,
    table: Option<Table<'a>>,
    elements: usize,
    widths: [usize; 2],
}

impl<'a> MixedLayer<'a> for Int16Unary<'a> {
    const KIND: Kind = Kind::Int16Unary;
    const ACCESS: Access = Access::Elementwise;

    #[inline(always)]
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self> {
        let words = constants.rest();
        let (unary, widths): (&Unary, _) = (take_one(words)?, Widths::of(record.detail));
        Error::InvalidArgument.unless(
            (0..=UnaryFunction::Table as i32).contains(&unary.function)
                && (0..=Widths::Narrowing as i32).contains(&record.detail),
        )?;
        check_limits(unary.limits, widths[1]).and(check_scales(&unary.scales))?;
        let table = match widths {
            _ if unary.function != UnaryFunction::Table as i32 => None,
            [1, _] => Some(Table::Widening(take_one(words)?)),
            [_, width] => {
                let (segments, &count): (_, &u32) = (take_one(words)?, take_one(words)?);
                let points = bytemuck::must_cast_slice::<i32, _>(take(words, count as usize)?);
                let lines = Interpolation { segments, points };
                Some(if width == 1 { Table::Narrowing(lines) } else { Table::Same(lines) })
            }
        };
        Ok(Self { unary, table, elements: elements(record, &rows)?, widths })
    }

    #[inline(always)]
    fn lengths(&self) -> [usize; 3] {
        [self.elements * self.widths[0], 0, self.elements * self.widths[1]]
    }

    #[inline(always)]
    fn widths(&self) -> [usize; 2] {
        self.widths
    }

    #[inline(never)]
    fn run(&self, [input, _]: [Source; 2], output: &mut [i8], _: &mut [i32]) -> Result<()> {
        let apply = |values: &mut [i16]| self.unary.apply(self.table, values);
        match self.widths {
            [1, _] => {
                let output = typed_mut::<i16>(output)?;
                output
                    .iter_mut()
                    .zip(apart(input)?)
                    .for_each(|(slot, &value)| *slot = value.into());
                apply(output);
            }
            [_, 1] => {
                let (mut buffer, mut rest) = ([0; PIECE], typed::<i16>(apart(input)?)?);
                for output in output.chunks_mut(PIECE) {
                    let input = rest.split_off(..output.len()).ok_or(Error::ShapeMismatch)?;
                    let values = buffer.get_mut(..input.len()).unwrap_or_default();
                    values.iter_mut().zip(input).for_each(|(slot, &value)| *slot = value);
                    apply(values);
                    output.iter_mut().zip(values).for_each(|(slot, value)| *slot = *value as i8);
                }
            }
            _ => apply(in_place(input, output)?),
        }
        Ok(())
    }
}

/// A function of two elements. The second operand may repeat.
pub struct Int16Binary<'a> {
    /// What it computes.
    pub binary: &'a Binary,
    elements: usize,
    /// The elements of the second operand, which divide those.
    period: usize,
}

impl<'a> MixedLayer<'a> for Int16Binary<'a> {
    const KIND: Kind = Kind::Int16Binary;
    const ACCESS: Access = Access::Elementwise;

    #[inline(always)]
    fn read(
        record: &LayerRecord,
        constants: &mut StoredConstants<'a>,
        rows: Range<usize>,
    ) -> Result<Self> {
        let (binary, elements): (&Binary, _) =
            (take_one(constants.rest())?, elements(record, &rows)?);
        let period = if record.detail == 0 { elements } else { record.detail as u32 as usize };
        Error::ShapeMismatch.unless(elements.checked_rem(period) == Some(0))?;
        Error::InvalidArgument
            .unless((0..=BinaryFunction::Prelu as i32).contains(&binary.function))?;
        check_limits(binary.limits, 2).and(check_scales(&binary.scales))?;
        Ok(Self { binary, elements, period })
    }

    #[inline(always)]
    fn lengths(&self) -> [usize; 3] {
        [2 * self.elements, 2 * self.period, 2 * self.elements]
    }

    #[inline(never)]
    fn run(&self, [left, right]: [Source; 2], output: &mut [i8], _: &mut [i32]) -> Result<()> {
        let mut buffer = [0; PIECE];
        let Source::Slice(right) = right else {
            // The second operand is put aside, a piece at a time, before the first takes its place.
            for (index, piece) in output.chunks_mut(2 * PIECE).enumerate() {
                let at = 2 * PIECE * index;
                buffer
                    .iter_mut()
                    .zip(typed::<i16>(piece)?)
                    .for_each(|(slot, &value)| *slot = value);
                let left = match left {
                    Source::Slice(all) => {
                        Source::Slice(all.get(at..at + piece.len()).ok_or(Error::ShapeMismatch)?)
                    }
                    Source::InPlace => Source::InPlace,
                };
                self.binary.apply(in_place(left, piece)?, &buffer);
            }
            return Ok(());
        };
        let mut right = typed::<i16>(right)?;
        if let Some(times @ 2..) = PIECE.checked_div(right.len()) {
            buffer.iter_mut().zip(right.iter().cycle()).for_each(|(slot, &value)| *slot = value);
            right = buffer.get(..times * right.len()).unwrap_or_default();
        }
        for piece in in_place(left, output)?.chunks_mut(right.len().max(1)) {
            self.binary.apply(piece, right);
        }
        Ok(())
    }
}
