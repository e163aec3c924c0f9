//! Lends a step its operands out of the banks, once their bounds and overlaps are checked.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::slice;

use super::format::{MoveRecord, OFFSET_BITS, StepRecord};
use crate::arch::{Loops, Native};
use crate::layer::Source;
use crate::{Error, Result};

const BANKS: usize = 1 << (32 - OFFSET_BITS);

/// The memory that a chain's addresses refer to, or only its sizes.
///
/// Holding one proves that each bank with a pointer is borrowed mutably for `'a`, and that no size
/// reaches the next bank's addresses.
#[derive(Default)]
pub struct Banks<'a> {
    banks: heapless::Vec<(*mut u8, usize), BANKS>,
    borrow: PhantomData<&'a mut [u8]>,
}

/// How a layer uses its step's three addresses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// One input, which lies apart from the output, and scratch.
    Apart,
    /// Up to two inputs, each of which may be the output, and no scratch.
    Elementwise,
    /// As `Apart`, and the scratch carries over from one of its steps to the next.
    Running,
}

/// The bytes that a step reads and writes.
#[derive(Clone, Copy)]
pub(super) struct Lengths {
    pub inputs: [usize; 2],
    pub output: usize,
    pub sharing: Sharing,
}

/// What a step works on.
pub(super) struct Operands<'a> {
    pub inputs: [Source<'a>; 2],
    pub output: &'a mut [i8],
    pub scratch: &'a mut [i32],
}

impl<'a> Operands<'a> {
    /// The input of a layer that is not element-wise.
    #[inline(always)]
    pub fn input(&self) -> &'a [i8] {
        match self.inputs[0] {
            Source::Slice(input) => input,
            Source::InPlace => &[],
        }
    }
}

/// Whether two runs of bytes have none in common. Each lies in a bank, or is empty.
#[inline(always)]
fn are_apart((first, first_len): (u32, usize), (second, second_len): (u32, usize)) -> bool {
    let (ahead, behind) = (second.wrapping_sub(first), first.wrapping_sub(second));
    (ahead as usize >= first_len && behind as usize >= second_len) || first_len.min(second_len) == 0
}

impl<'a> Banks<'a> {
    /// Adds the next bank. Only the first eight count.
    #[inline(always)]
    pub fn push(&mut self, bank: &'a mut [u8]) {
        let _ = self.banks.push((bank.as_mut_ptr(), bank.len().min(1 << OFFSET_BITS)));
    }

    /// Adds the next bank's size alone, which is enough to [check](super::Chain::check) a chain.
    pub fn push_size(&mut self, len: usize) {
        let _ = self.banks.push((core::ptr::null_mut(), len.min(1 << OFFSET_BITS)));
    }

    /// The first of `len` bytes at `address`: dangling if there are none, and null if the bank has
    /// only a size.
    #[inline(always)]
    fn locate(&self, (address, len): (u32, usize)) -> Result<*mut u8> {
        if len == 0 {
            return Ok(core::ptr::dangling_mut::<i32>().cast());
        }
        let offset = (address % (1 << OFFSET_BITS)) as usize;
        match self.banks.get((address >> OFFSET_BITS) as usize) {
            Some(&(start, size)) if offset <= size && len <= size - offset => {
                Ok(if start.is_null() { start } else { start.wrapping_add(offset) })
            }
            _ => Err(Error::BufferTooSmall),
        }
    }

    /// Makes a move, if the banks have more than sizes.
    #[inline(always)]
    pub(super) fn copy(&mut self, &MoveRecord { len, from, to, .. }: &MoveRecord) -> Result<()> {
        let (from, to) = (self.locate((from, len.into()))?, self.locate((to, len.into()))?);
        if !from.is_null() && !to.is_null() {
            // SAFETY: both runs lie in banks that are borrowed mutably.
            unsafe { Native::move_bytes(to, from, len.into()) };
        }
        Ok(())
    }

    /// The operands of `step`, or `None` if a bank has only a size.
    #[inline(never)]
    pub(super) fn lend(
        &mut self,
        step: &StepRecord,
        lengths: &Lengths,
    ) -> Result<Option<Operands<'_>>> {
        let is_elementwise = lengths.sharing == Sharing::Elementwise;
        let words = if is_elementwise { 0 } else { usize::from(step.scratch_words) };
        let (output, scratch) = ((step.output, lengths.output), (step.extra, 4 * words));
        let (to, work) = (self.locate(output)?, self.locate(scratch)?);
        Error::Misaligned.unless(work.addr() % 4 == 0 && (words == 0 || step.extra % 4 == 0))?;
        Error::InvalidArgument.unless(are_apart(output, scratch))?;

        let mut is_real = !to.is_null() && !work.is_null();
        let mut source = {
            #[inline(always)]
            |input: (u32, usize)| {
                let from = self.locate(input)?;
                is_real &= !from.is_null();
                if is_elementwise && input == output {
                    return Ok(None);
                }
                let is_apart = are_apart(input, output) && are_apart(input, scratch);
                Error::InvalidArgument.unless(is_apart).map(|()| Some((from, input.1)))
            }
        };
        let first = source((step.input, lengths.inputs[0]))?;
        let second = if is_elementwise { source((step.extra, lengths.inputs[1]))? } else { None };
        if !is_real {
            return Ok(None);
        }
        // SAFETY: every run is empty or lies in a bank that is borrowed mutably, as `self` is. The
        // scratch is aligned, and neither it nor the output overlaps any other slice.
        unsafe {
            let borrow = |(from, len): (*mut u8, usize)| {
                Source::Slice(slice::from_raw_parts(from.cast(), len))
            };
            Ok(Some(Operands {
                inputs: [
                    first.map_or(Source::InPlace, borrow),
                    second.map_or(Source::InPlace, borrow),
                ],
                output: slice::from_raw_parts_mut(to.cast(), output.1),
                scratch: slice::from_raw_parts_mut(work.cast(), words),
            }))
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
                let lengths =
                    Lengths { inputs: [input.1, 0], output: output.1, sharing: Sharing::Apart };
                let lent = banks.lend(&step, &lengths).ok().flatten();
                let lent = lent
                    .map(|it| [it.input(), it.output, bytemuck::cast_slice(it.scratch)].concat());
                assert_eq!(lent, fits.then(|| bytes().collect()), "{all:?}");
            }
        }
    }
}
