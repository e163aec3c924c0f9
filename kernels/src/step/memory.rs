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
pub struct Banks<'a> {
    /// Each one's last word and size. Those that have not been added are empty, and so end [`NOWHERE`].
    banks: [(*mut u8, usize); BANKS],
    count: usize,
    has_only_sizes: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

/// Where empty banks and an empty scratch lie. It is aligned for scratch.
const NOWHERE: *mut u8 = core::ptr::dangling_mut::<i32>().cast();

impl Default for Banks<'_> {
    #[inline(always)]
    fn default() -> Self {
        // All zeros, which one call fills in where they lie.
        Self {
            banks: [(core::ptr::null_mut(), 0); _],
            count: 0,
            has_only_sizes: false,
            borrow: PhantomData,
        }
    }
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

/// An operand as floats.
#[inline(always)]
pub(crate) fn floats(bytes: &[i8]) -> Result<&[f32]> {
    bytemuck::try_cast_slice(bytes).or(Err(Error::Misaligned))
}

#[inline(always)]
pub(crate) fn floats_mut(bytes: &mut [i8]) -> Result<&mut [f32]> {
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
            let len = len.min((1 << OFFSET_BITS) - 1);
            (*bank, self.count) = ((start.wrapping_add(len).wrapping_sub(4), len), self.count + 1);
        }
    }

    /// The first of `len` bytes at `address`.
    #[inline(always)]
    fn locate(&self, (address, len): (u32, usize)) -> Result<*mut u8> {
        let (last, size) = self.banks[(address >> OFFSET_BITS) as usize];
        // An empty run may lie anywhere, and is taken to the bank's end from beyond it.
        let room = size.saturating_sub((address % (1 << OFFSET_BITS)) as usize);
        Error::BufferTooSmall.unless(len <= room).map(|()| last.wrapping_add(4).wrapping_sub(room))
    }

    /// Makes a move, if the banks have more than sizes.
    #[inline(always)]
    pub(crate) fn copy(&mut self, &MoveRecord { len, from, to, .. }: &MoveRecord) -> Result<()> {
        let (from, to) = (self.locate((from, len.into()))?, self.locate((to, len.into()))?);
        if !self.has_only_sizes {
            // SAFETY: both runs lie in banks that are borrowed mutably.
            unsafe { Native::move_bytes(to, from, len.into()) };
        }
        Ok(())
    }

    /// The input and the output of `step`, which have these lengths, and its scratch; or `None` if
    /// there are only sizes.
    #[inline(always)]
    pub(crate) fn lend(
        &mut self,
        step: &StepRecord,
        inputs: usize,
        outputs: usize,
    ) -> Result<Option<Operands<'_>>> {
        let words = usize::from(step.scratch_words);
        let (input, output, scratch) =
            ((step.input, inputs), (step.output, outputs), (step.extra, 4 * words));
        let (from, to) = (self.locate(input)?, self.locate(output)?);
        Error::InvalidArgument.unless(are_apart(input, output))?;
        let mut work = NOWHERE;
        if words != 0 {
            work = self.locate(scratch)?;
            Error::Misaligned.unless((work.addr() | step.extra as usize).is_multiple_of(4))?;
            Error::InvalidArgument
                .unless(are_apart(scratch, input) && are_apart(scratch, output))?;
        }
        if self.has_only_sizes {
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

    /// As [`lend`](Self::lend), for an element-wise step whose second input is `second` bytes long.
    #[inline(always)]
    pub(crate) fn lend_elements(
        &mut self,
        step: &StepRecord,
        len: usize,
        second: usize,
    ) -> Result<Option<Elements<'_>>> {
        self.lend_pair(step, [len, second, len])
    }

    /// Likewise with any lengths of the two inputs and the output.
    #[inline(always)]
    pub(crate) fn lend_pair(
        &mut self,
        step: &StepRecord,
        [first, second, len]: [usize; 3],
    ) -> Result<Option<Elements<'_>>> {
        let output = (step.output, len);
        let source = |input: (u32, usize)| {
            Error::InvalidArgument.unless(input == output || are_apart(input, output))?;
            self.locate(input)
        };
        let inputs = [(step.input, first), (step.extra, second)];
        let (starts, to) = ([source(inputs[0])?, source(inputs[1])?], self.locate(output)?);
        if self.has_only_sizes {
            return Ok(None);
        }
        // SAFETY: every run is empty or lies in a bank that is borrowed mutably, as `self` is, and no
        // slice overlaps the output.
        unsafe {
            let source = |at: usize| match inputs[at] == output {
                true => Source::InPlace,
                false => Source::Slice(slice::from_raw_parts(starts[at].cast(), inputs[at].1)),
            };
            let output = slice::from_raw_parts_mut(to.cast(), len);
            Ok(Some(Elements { inputs: [source(0), source(1)], output }))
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
                let lent = banks.lend(&step, input.1, output.1).ok().flatten();
                let lent =
                    lent.map(|it| [it.input, it.output, bytemuck::cast_slice(it.scratch)].concat());
                assert_eq!(lent, fits.then(|| bytes().collect()), "{all:?}");
            }
        }
    }
}
