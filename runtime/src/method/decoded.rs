//! The calls of a plain method that run from words in RAM, and not from the file.

use core::cell::Cell;

use bytemuck::{Pod, Zeroable, must_cast_slice, must_cast_slice_mut};
use rushlight_kernels::Isa;

use super::{Callee, Site};
use crate::format::MethodInfo;
use crate::memory::{Fragment, Frame, Memory};
use crate::ops::decoder::{Constants, Operands, Words};
use crate::ops::{Args, Result};
use crate::{ErrorKind, Loader};

/// The most calls of a method that are decoded, so that one with hundreds spends little RAM.
const MOST_CALLS: usize = 32;

/// One call. Its input and its output are each a first byte in the bank and a length.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    /// One more than the instruction's index; 0 if the record is unused.
    next: u32,
    operator: u32,
    input: [u32; 2],
    output: [u32; 2],
    words: Words,
}

/// A method's decoded calls, in the order of their instructions.
#[derive(Default)]
pub struct Decoded<'a> {
    records: &'a [Record],
    /// How many of them this execution has run.
    done: usize,
}

impl<'a> Decoded<'a> {
    /// Whether this build decodes calls for itself.
    pub const NATIVE: bool = matches!(Isa::NATIVE, Isa::Helium);

    /// The bytes that a plain method takes on `isa`, if so many of its calls have a decoder.
    #[inline(always)]
    pub fn bytes(calls: usize, isa: Isa) -> usize {
        if isa == Isa::Helium { calls.min(MOST_CALLS) * size_of::<Record>() } else { 0 }
    }

    /// Decodes as many calls as `bytes` has room for. `operators` are the method's, resolved.
    pub fn new<'p>(
        loader: &Loader<'p>,
        method: &MethodInfo<'p>,
        operators: &[u32],
        bytes: &'a mut [u8],
    ) -> Self {
        let whole = bytes.len() - bytes.len() % size_of::<Record>();
        let records = bytes.get_mut(..whole).and_then(|it| bytemuck::try_cast_slice_mut(it).ok());
        let records: &mut [Record] = records.unwrap_or_default();
        let (frame, blame) = (Frame::at_load(&loader.program, method), Cell::new(None));
        let mut decoded = (0..method.instruction_count()).filter_map(|index| {
            let decode = |site: Site<'_>| {
                let missing = ErrorKind::MissingOperator;
                let Callee::Operator(callee) = site.callee else { return Err(missing) };
                let (args, output) = (Args::new(&frame, site.args, &blame), site.outputs.start);
                let words = (callee.decoder().ok_or(missing)?.decode)(&args, output)?;
                let is_callee =
                    |&&at: &&u32| loader.operator(at).is_some_and(|it| core::ptr::eq(it, callee));
                let operator = *operators.iter().find(is_callee).ok_or(missing)?;
                let (input, output) = (args.int8_extent(0)?, args.int8_extent(output)?);
                ErrorKind::NoStorage.unless(input[1] != 0 && output[1] != 0)?;
                Ok(Record { next: index + 1, operator, input, output, words })
            };
            Site::with(loader, method, index, Some(operators), decode).ok()
        });
        records.fill_with(|| decoded.next().unwrap_or(Record::zeroed()));
        Self { records, done: 0 }
    }

    /// Runs instruction `index`, unless it is not decoded. A plain method has no jumps.
    #[inline(always)]
    pub fn run(
        &mut self,
        index: u32,
        loader: &Loader<'_>,
        memory: &mut [Fragment<'_>],
        scratch: &mut [u8],
    ) -> Option<Result<()>> {
        if index == 0 {
            self.done = 0;
        }
        let record = self.records.get(self.done).filter(|record| record.next == index + 1)?;
        self.done += 1;
        let Memory::Exclusive(bank) = &mut memory.first_mut()?.memory else { return None };
        let ([from, inputs], [to, outputs]) = (record.input, record.output);
        let (before, rest) = bank.split_at_mut_checked(to as usize)?;
        let (output, after) = rest.split_at_mut_checked(outputs as usize)?;
        let input = match from.checked_sub(to.wrapping_add(outputs)) {
            None => before.get(from as usize..),
            Some(from) => after.get(from as usize..),
        };
        let operands = Operands {
            constants: Constants(loader.program.constant_segment()),
            input: must_cast_slice(input?.get(..inputs as usize)?),
            output: must_cast_slice_mut(output),
            scratch,
        };
        Some((loader.operator(record.operator)?.decoder()?.run)(&record.words, operands))
    }
}
