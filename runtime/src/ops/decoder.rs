//! How an int8 layer's arguments are decoded once, when its method is lent memory.
//!
//! Reading a dozen arguments from the file takes thousands of cycles, which is as much as a small
//! layer takes on Helium. There, a plain program keeps a few words for each such call instead.

use rushlight_kernels::tensor::{DType, Element};
use rushlight_kernels::{Error, Isa};

use super::{Args, Result};
use crate::ErrorKind;

/// Whether this build has decoders. A host has them so that it can count their words for a board.
pub const HAS_DECODERS: bool = matches!(Isa::NATIVE, Isa::Helium) || !cfg!(target_os = "none");

/// All of a call but its first argument's elements and its output's.
pub type Words = [u32; 13];

/// The second way to run an operator that reads one int8 tensor and writes another.
pub struct Decoder {
    /// It makes every check of the operator's own function, and is given the output's position.
    /// If it fails, that function runs, and finds the error or else the result.
    pub decode: fn(&Args<'_>, usize) -> Result<Words>,
    pub run: fn(&Words, Operands<'_>) -> Result<()>,
}

/// What a decoded call works on.
pub struct Operands<'a> {
    pub constants: Constants<'a>,
    pub input: &'a [i8],
    pub output: &'a mut [i8],
    pub scratch: &'a mut [u8],
}

/// The segment that holds a program's constants.
#[derive(Clone, Copy)]
pub struct Constants<'a>(pub &'a [u8]);

impl<'a> Constants<'a> {
    /// The offset that stands for a tensor that is `None`.
    pub const ABSENT: u32 = u32::MAX;

    pub fn of(args: &Args<'a>) -> Self {
        Self(args.frame.program.constant_segment())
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
}

impl Args<'_> {
    /// The first byte and the length of a planned int8 tensor.
    pub(crate) fn int8_extent(&self, position: usize) -> Result<[u32; 2]> {
        let index = *self.indices.get(position).ok_or(ErrorKind::ArgumentCount)?;
        let tensor = self.frame.values.tensor(index)?;
        Error::DtypeMismatch.unless(tensor.info.dtype() == DType::I8)?;
        Ok([tensor.allocation.ok_or(ErrorKind::NoStorage)?.offset, tensor.info.numel() as u32])
    }
}
