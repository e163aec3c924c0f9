//! Runs of any dtype and stride, read and written as slices of the type that a kernel computes in.

use half::{bf16, f16};

use super::wide::Wide;
use crate::index::advance;
use crate::tensor::convert::{CHUNK, Load, Store, load, round, store};
use crate::tensor::{
    AsTensor, AsTensorMut, DType, DTypes, Layout, cast_elements, cast_elements_mut,
};
use crate::{Result, dispatch};

/// An input's memory.
pub(super) struct Source<'a, C> {
    bytes: &'a [u8],
    /// The same memory if it needs no conversion, and otherwise empty.
    pub direct: &'a [C],
    load: Load<C>,
    round: Option<fn(&mut [C])>,
    buffer: [C; CHUNK],
}

impl<'a, C: Wide> Source<'a, C> {
    /// Reads an input of any real dtype.
    #[inline]
    pub fn cast<I: AsTensor>(input: &'a I) -> Result<Self> {
        Self::with(input, dispatch!(I::DTYPES, input.dtype(), T in real => Ok(load::<T, C> as _))?)
    }

    /// Reads an input whose dtype computes in `C`.
    #[inline]
    pub fn exact<I: AsTensor>(input: &'a I) -> Result<Self> {
        let dtype = input.dtype();
        let load =
            dispatch!(I::DTYPES & C::HOLDS.bits(), dtype, T in real => Ok(load::<T, C> as _));
        Self::with(input, load?)
    }

    /// Reads an input as if it were first cast to the dtype of `out`, as PyTorch's `dtype=` does.
    #[inline]
    pub fn cast_as<I: AsTensor, O: AsTensorMut>(input: &'a I, out: &O) -> Result<Self> {
        let mut source = Self::cast(input)?;
        // A narrow integer needs no such step: it wraps alike before and after the arithmetic.
        let round: Result<fn(&mut [C])> = dispatch!(
            O::DTYPES & C::HOLDS.bits(), out.dtype(), T in [f16, bf16] => Ok(round::<T, C> as _)
        );
        if round.is_ok() && input.dtype() != out.dtype() {
            (source.direct, source.round) = (&[], round.ok());
        }
        Ok(source)
    }

    #[inline]
    fn with(input: &'a impl AsTensor, load: Load<C>) -> Result<Self> {
        let bytes = input.memory();
        let direct = if input.dtype() == C::DTYPE { cast_elements(bytes)? } else { &[] };
        Ok(Self { bytes, direct, load, round: None, buffer: [C::ZERO; CHUNK] })
    }

    /// A whole run where it lies, if it needs neither conversion nor gathering.
    #[inline(always)]
    pub fn borrow(&self, start: usize, stride: isize, len: usize) -> Option<&'a [C]> {
        self.direct.get(start..)?.get(..len).filter(|_| stride == 1)
    }

    /// Fills `out` from a run, without the rounding of [`cast_as`](Self::cast_as).
    #[inline]
    pub fn load(&self, start: usize, stride: isize, out: &mut [C]) {
        (self.load)(self.bytes, start, stride, out);
    }

    /// A copy of a run's first elements: up to [`CHUNK`] of them.
    #[inline(never)]
    pub fn copy(&mut self, start: usize, stride: isize, len: usize) -> &mut [C] {
        let chunk = &mut self.buffer[..len.min(CHUNK)];
        (self.load)(self.bytes, start, stride, chunk);
        self.round.inspect(|round| round(chunk));
        chunk
    }

    /// Shows `visit` a run, piece by piece.
    #[inline(always)]
    pub fn visit(
        &mut self,
        (mut start, stride, mut len): (usize, isize, usize),
        mut visit: impl FnMut(&[C]),
    ) {
        while len > 0 {
            let piece = match self.borrow(start, stride, len) {
                Some(run) => run,
                None => self.copy(start, stride, len),
            };
            (start, len) = (advance(start, stride, piece.len()), len - piece.len());
            visit(piece);
        }
    }

    /// Shows `visit` copies of a run's pieces, each with the number of elements before it.
    #[inline(always)]
    pub fn transform(
        &mut self,
        (start, stride, len): (usize, isize, usize),
        mut visit: impl FnMut(usize, &mut [C]),
    ) {
        let mut done = 0;
        while done < len {
            visit(done, self.copy(advance(start, stride, done), stride, len - done));
            done += CHUNK;
        }
    }
}

/// An output's memory.
pub(super) struct Sink<'a, C> {
    pub layout: &'a Layout,
    dtype: DType,
    bytes: &'a mut [u8],
    store: Store<C>,
}

impl<'a, C: Wide> Sink<'a, C> {
    /// Writes an output whose dtype computes in `C`. `u8` can also stand for `Bool`.
    #[inline]
    pub fn new<O: AsTensorMut>(out: &'a mut O) -> Result<Self> {
        const fn stored<C: Wide>() -> DTypes {
            if matches!(C::DTYPE, DType::Bool) { C::HOLDS.with(DType::U8) } else { C::HOLDS }
        }
        let dtype = out.dtype();
        let store: Result<Store<C>> =
            dispatch!(O::DTYPES & stored::<C>().bits(), dtype, T in real => Ok(store::<C, T> as _));
        let (bytes, layout) = out.memory_mut();
        Ok(Self { layout, dtype, bytes, store: store? })
    }

    /// A whole run where it lies, if it needs neither conversion nor scattering.
    #[inline]
    pub fn borrow(&mut self, start: usize, stride: isize, len: usize) -> Option<&mut [C]> {
        let direct = cast_elements_mut(self.bytes).ok().filter(|_| self.dtype == C::DTYPE)?;
        direct.get_mut(start..)?.get_mut(..len).filter(|_| stride == 1)
    }

    #[inline]
    pub fn write(&mut self, start: usize, stride: isize, values: &[C]) {
        (self.store)(values, self.bytes, start, stride);
    }
}
