//! Lends a step its operands out of the banks, once their bounds and overlaps are checked.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::slice;

use super::record::{MoveRecord, OFFSET_BITS, StepRecord};
use crate::driver::{Loops, Native};
use crate::layer::Source;
use crate::{Error, Result};

pub(crate) const BANKS: usize = 1 << (32 - OFFSET_BITS);

/// The memory that a chain's addresses refer to, or only its sizes.
///
/// Holding one proves that no size reaches the next bank's addresses and, unless it `has_only_sizes`,
/// that each bank is borrowed mutably for `'a`.
#[derive(Default)]
pub struct Banks<'a> {
    /// Each one's first byte and size. Those that have not been added are empty.
    banks: [(*mut u8, usize); BANKS],
    count: usize,
    has_only_sizes: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

/// Where an empty run beyond its bank lies, and an empty scratch. It is aligned for scratch.
const NOWHERE: *mut u8 = core::ptr::dangling_mut::<i32>().cast();

/// Where the three addresses of a step lead: those of its input, its output, and its second input or its scratch.
///
/// Holding one proves that no start is null. If it `is_real`, the room after each start lies in the bank of that
/// address, which is borrowed mutably for `'a`.
pub(crate) struct Places<'a> {
    record: &'a StepRecord,
    starts: [*mut u8; 3],
    rooms: [usize; 3],
    is_real: bool,
}

/// What a layer with one input works on.
pub(crate) struct Operands<'a> {
    pub input: &'a [i8],
    pub output: &'a mut [i8],
    pub scratch: &'a mut [i32],
}

/// What an element-wise layer works on. Each input may be the output.
pub(crate) struct Elements<'a> {
    pub inputs: [Source<'a>; 2],
    pub output: &'a mut [i8],
}

/// The bytes of an operand as wider elements.
#[inline(always)]
pub(crate) fn typed<T: bytemuck::Pod>(bytes: &[i8]) -> Result<&[T]> {
    bytemuck::try_cast_slice(bytes).or(Err(Error::Misaligned))
}

#[inline(always)]
pub(crate) fn typed_mut<T: bytemuck::Pod>(bytes: &mut [i8]) -> Result<&mut [T]> {
    bytemuck::try_cast_slice_mut(bytes).or(Err(Error::Misaligned))
}

/// Whether two runs of bytes have none in common. Each lies in a bank, or is empty.
#[inline(always)]
fn are_apart((first, first_len): (u32, usize), (second, second_len): (u32, usize)) -> bool {
    // An empty run counts as lying before all others.
    let end = |start: u32, len: usize| if len == 0 { 0 } else { start.wrapping_add(len as u32) };
    end(first, first_len) <= second || end(second, second_len) <= first
}

impl<'a> Banks<'a> {
    /// Adds the next bank. Only the first eight count.
    #[inline(always)]
    pub fn push(&mut self, bank: &'a mut [u8]) {
        self.add(bank.as_mut_ptr(), bank.len());
    }

    /// Adds the next bank's size alone, which is enough to check a chain.
    pub fn push_size(&mut self, len: usize) {
        self.has_only_sizes = true;
        self.add(NOWHERE, len);
    }

    #[inline(always)]
    fn add(&mut self, start: *mut u8, len: usize) {
        if let Some(bank) = self.banks.get_mut(self.count) {
            (*bank, self.count) = ((start, len.min((1 << OFFSET_BITS) - 1)), self.count + 1);
        }
    }

    /// The byte at `address`, and how many there are from it to its bank's end.
    #[inline(always)]
    fn locate(&self, address: u32) -> (*mut u8, usize) {
        let (start, size) = self.banks[(address >> OFFSET_BITS) as usize];
        let offset = (address % (1 << OFFSET_BITS)) as usize;
        if offset < size { (start.wrapping_add(offset), size - offset) } else { (NOWHERE, 0) }
    }

    /// Makes a move, if the banks have more than sizes.
    #[inline(always)]
    pub(crate) fn copy(&mut self, &MoveRecord { len, from, to, .. }: &MoveRecord) -> Result<()> {
        let ((from, before), (to, after)) = (self.locate(from), self.locate(to));
        Error::BufferTooSmall.unless(usize::from(len) <= before.min(after))?;
        if !self.has_only_sizes {
            // SAFETY: both runs lie in banks that are borrowed mutably.
            unsafe { Native::move_bytes(to, from, len.into()) };
        }
        Ok(())
    }

    /// Those of a step. In a check they lend nothing.
    #[inline(always)]
    pub(crate) fn places<'s>(&'s mut self, record: &'s StepRecord, is_check: bool) -> Places<'s> {
        let (input, output, extra) =
            (self.locate(record.input), self.locate(record.output), self.locate(record.extra));
        let (starts, rooms) = ([input.0, output.0, extra.0], [input.1, output.1, extra.1]);
        Places { record, starts, rooms, is_real: !(self.has_only_sizes || is_check) }
    }
}

impl<'a> Places<'a> {
    /// # Safety
    ///
    /// The addresses of `record` lead to `starts`, in banks that are borrowed mutably for `'a`. Those hold every
    /// run that is asked for.
    #[inline(always)]
    pub unsafe fn proven(record: &'a StepRecord, starts: [*mut u8; 3]) -> Self {
        Self { record, starts, rooms: [usize::MAX; 3], is_real: true }
    }

    /// Fails unless each place has room for so many bytes.
    #[inline(always)]
    fn hold(&self, [input, output, extra]: [usize; 3]) -> Result<()> {
        let rooms = self.rooms;
        Error::BufferTooSmall.unless(input <= rooms[0] && output <= rooms[1] && extra <= rooms[2])
    }

    /// The step's input and output, which have these lengths, and its scratch; or `None` if the places are not
    /// real.
    #[inline(always)]
    pub fn lend(&mut self, inputs: usize, outputs: usize) -> Result<Option<Operands<'_>>> {
        let (step, [from, to, mut work]) = (self.record, self.starts);
        let words = usize::from(step.scratch_words);
        let (input, output, scratch) =
            ((step.input, inputs), (step.output, outputs), (step.extra, 4 * words));
        self.hold([inputs, outputs, 4 * words])?;
        Error::InvalidArgument.unless(are_apart(input, output))?;
        if words == 0 {
            work = NOWHERE;
        } else {
            Error::Misaligned.unless((work.addr() | step.extra as usize).is_multiple_of(4))?;
            Error::InvalidArgument
                .unless(are_apart(scratch, input) && are_apart(scratch, output))?;
        }
        if !self.is_real {
            return Ok(None);
        }
        // SAFETY: every run is empty or lies in a bank that is borrowed mutably, as `self` is. None
        // overlaps another, and the scratch is aligned.
        unsafe {
            Ok(Some(Operands {
                input: slice::from_raw_parts(from.cast(), inputs),
                output: slice::from_raw_parts_mut(to.cast(), outputs),
                scratch: slice::from_raw_parts_mut(work.cast(), words),
            }))
        }
    }

    /// Likewise for a step with two inputs, either of which may be exactly its output.
    #[inline(always)]
    pub fn lend_pair(&mut self, [first, second, len]: [usize; 3]) -> Result<Option<Elements<'_>>> {
        let (step, [left, to, right]) = (self.record, self.starts);
        let output = (step.output, len);
        let is_allowed = |input: (u32, usize)| input == output || are_apart(input, output);
        self.hold([first, len, second])?;
        Error::InvalidArgument
            .unless(is_allowed((step.input, first)) && is_allowed((step.extra, second)))?;
        if !self.is_real {
            return Ok(None);
        }
        // SAFETY: every run is empty or lies in a bank that is borrowed mutably, as `self` is, and no
        // slice overlaps the output.
        unsafe {
            let source = |start: *mut u8, own: usize| match (start, own) == (to, len) {
                true => Source::InPlace,
                false => Source::Slice(slice::from_raw_parts(start.cast(), own)),
            };
            let inputs = [source(left, first), source(right, second)];
            Ok(Some(Elements { inputs, output: slice::from_raw_parts_mut(to.cast(), len) }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_are_lent_exactly_if_they_are_inside_and_apart() {
        let runs = || (0..14).flat_map(|start| [(start, 1), (start, 3)]);
        for (input, output) in runs().flat_map(|input| runs().map(move |output| (input, output))) {
            for (extra, scratch_words) in [(0, 0), (0, 1), (4, 1), (8, 2), (6, 1)] {
                let step = StepRecord {
                    input: input.0,
                    output: output.0,
                    extra,
                    scratch_words,
                    ..bytemuck::Zeroable::zeroed()
                };
                let all = [input, output, (extra, 4 * usize::from(scratch_words))];
                let bytes = || all.iter().flat_map(|&(start, len)| (start as i8..).take(len));
                let is_once = |at| at < 12 && bytes().filter(|&other| other == at).count() == 1;
                let fits = bytes().all(is_once) && extra % 4 == 0;

                let mut memory: [u32; 3] =
                    bytemuck::cast(core::array::from_fn::<u8, 12, _>(|at| at as u8));
                let mut banks = Banks::default();
                banks.push(bytemuck::cast_slice_mut(&mut memory));
                let mut places = banks.places(&step, false);
                let lent = places.lend(input.1, output.1).ok().flatten();
                let lent =
                    lent.map(|it| [it.input, it.output, bytemuck::cast_slice(it.scratch)].concat());
                assert_eq!(lent, fits.then(|| bytes().collect()), "{all:?}");
            }
        }
    }
}
