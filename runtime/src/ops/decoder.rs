//! How an int8 operator's arguments are decoded once, when its method is lent memory.
//!
//! Reading a dozen arguments from the file takes thousands of cycles, which is as much as a small
//! layer takes on Helium. There, a plain program keeps a few words for each such call instead.

use rushlight_kernels::quantized::Source;
use rushlight_kernels::tensor::Element;
use rushlight_kernels::{Error, Isa};

use super::{Args, Result};
use crate::ErrorKind;
use crate::memory::{Located, Location};

/// Whether this build has decoders. A host has them so that it can count their words for a board.
pub const HAS_DECODERS: bool = matches!(Isa::NATIVE, Isa::Helium) || !cfg!(target_os = "none");

/// All of a call but the elements of its inputs and its output.
pub type Words = [u32; 13];

/// Given the output's position, it makes every check of the operator's own function, dtypes
/// included. If it fails, that function runs, and finds the error or else the result.
type Decode = fn(&Args<'_>, usize) -> Result<Words>;
type Run = fn(&Words, Operands<'_>) -> Result<()>;

/// The second way to run an operator that reads one or two planned tensors and writes another.
pub struct Decoder {
    pub decode: Decode,
    pub run: Run,
    /// The position of its second input; 0 if the first argument is the only one.
    pub second_input: usize,
}

impl Decoder {
    pub const fn new(decode: Decode, run: Run) -> Self {
        Self { decode, run, second_input: 0 }
    }

    pub const fn with_second_input(self, second_input: usize) -> Self {
        Self { second_input, ..self }
    }
}

/// What a decoded call works on. Tensors are given as their bytes.
pub struct Operands<'a> {
    pub constants: Constants<'a>,
    pub inputs: [Source<'a>; 2],
    pub output: &'a mut [i8],
    pub scratch: &'a mut [u8],
}

impl<'a> Operands<'a> {
    /// The first input, for an operator that cannot run in place.
    #[inline(always)]
    pub fn input(&self) -> Result<&'a [i8]> {
        match self.inputs[0] {
            Source::Slice(input) => Ok(input),
            Source::InPlace => Err(ErrorKind::Overlap),
        }
    }
}

/// The segment that holds a program's constants.
#[derive(Clone, Copy)]
pub struct Constants<'a>(pub &'a [u8]);

impl<'a> Constants<'a> {
    /// The offset that stands for a tensor that is `None`.
    pub const ABSENT: u32 = u32::MAX;

    pub fn of(args: &Args<'a>) -> Self {
        Self(args.table.constants())
    }

    /// Where `elements` start, if they lie here and are `count`.
    pub fn offset<T: Element>(self, elements: &[T], count: usize) -> Result<u32> {
        let offset = elements.as_ptr().addr().wrapping_sub(self.0.as_ptr().addr());
        let offset = u32::try_from(offset).map_err(|_| ErrorKind::NoStorage)?;
        Error::ShapeMismatch.unless(elements.len() == count)?;
        self.get::<T>(offset, count).map(|_| offset)
    }

    /// As [`offset`](Self::offset), or [`ABSENT`](Self::ABSENT).
    pub fn optional_offset<T: Element>(self, elements: Option<&[T]>, count: usize) -> Result<u32> {
        elements.map_or(Ok(Self::ABSENT), |elements| self.offset(elements, count))
    }

    #[inline(always)]
    pub fn get<T: Element>(self, offset: u32, count: usize) -> Result<&'a [T]> {
        let rest = self.0.get(offset as usize..);
        let bytes = rest.and_then(|rest| rest.get(..count.wrapping_mul(size_of::<T>())));
        bytes.and_then(|bytes| bytemuck::try_cast_slice(bytes).ok()).ok_or(ErrorKind::NoStorage)
    }

    /// As [`get`](Self::get), or `None` at [`ABSENT`](Self::ABSENT).
    #[inline(always)]
    pub fn optional<T: Element>(self, offset: u32, count: usize) -> Result<Option<&'a [T]>> {
        if offset == Self::ABSENT { Ok(None) } else { self.get(offset, count).map(Some) }
    }
}

impl Args<'_> {
    /// The first byte and the length of a planned tensor that is not empty.
    pub(crate) fn extent(&self, position: usize) -> Result<[u32; 2]> {
        match self.locate(position)? {
            Located { info, location: Location::Ram(start) } if info.numel() != 0 => {
                Ok([start as u32, info.byte_len() as u32])
            }
            _ => Err(ErrorKind::NoStorage),
        }
    }
}
