//! What the kernels with data-dependent positions share: single elements, indices and offsets.

use crate::elementwise::{read, write};
use crate::index::advance;
use crate::tensor::{
    DType, DTypes, Element, Layout, Shape, Tensor, TensorMut, cast_elements, cast_elements_mut,
};
use crate::{Error, Result, dispatch};

/// `(target, to, source, from)`: brings one element across. Offsets count elements.
pub(super) type Transfer = fn(&mut [u8], usize, &[u8], usize) -> Result<()>;

/// The transfer that overwrites, between tensors of one dtype.
pub(super) fn mover(source: &Tensor<'_>, target: &TensorMut<'_>) -> Result<Transfer> {
    fn set<T: bytemuck::Pod>(
        target: &mut [u8],
        to: usize,
        source: &[u8],
        from: usize,
    ) -> Result<()> {
        combine::<T>(target, to, source, from, |_, new| new)
    }
    Error::DtypeMismatch.unless(source.dtype() == target.dtype())?;
    Ok(match source.dtype().width() {
        1 => set::<u8>,
        2 => set::<u16>,
        4 => set::<u32>,
        8 => set::<u64>,
        _ => set::<[u64; 2]>,
    })
}

/// The transfer that adds if `accumulate`, and otherwise overwrites.
pub(super) fn writer<const D: u32>(
    source: &Tensor<'_>,
    target: &TensorMut<'_>,
    accumulate: bool,
) -> Result<Transfer> {
    fn add<T: Element>(target: &mut [u8], to: usize, source: &[u8], from: usize) -> Result<()> {
        combine::<T>(target, to, source, from, |old, new| match T::DTYPE {
            DType::F64 => (old.cast::<f64>() + new.cast::<f64>()).cast(),
            dtype if dtype.is_float() => (old.cast::<f32>() + new.cast::<f32>()).cast(),
            _ => old.cast::<i64>().wrapping_add(new.cast()).cast(),
        })
    }
    fn add_complex<const CODE: u8>(
        target: &mut [u8],
        to: usize,
        source: &[u8],
        from: usize,
    ) -> Result<()> {
        let dtype = DType::from_code(CODE).ok_or(Error::UnsupportedDtype)?;
        let sum = read::<0>(dtype, target, to)? + read::<0>(dtype, source, from)?;
        write::<0>(dtype, target, to, sum)
    }
    let overwrite = mover(source, target)?;
    match source.dtype() {
        _ if !accumulate => Ok(overwrite),
        DType::Complex64 if const { DTypes::from_bits(D).contains(DType::Complex64) } => {
            Ok(add_complex::<{ DType::Complex64.code() }>)
        }
        DType::Complex128 if const { DTypes::from_bits(D).contains(DType::Complex128) } => {
            Ok(add_complex::<{ DType::Complex128.code() }>)
        }
        dtype => dispatch!(D, dtype, T in real => Ok(add::<T> as Transfer)),
    }
}

#[inline(always)]
fn combine<T: bytemuck::Pod>(
    target: &mut [u8],
    to: usize,
    source: &[u8],
    from: usize,
    function: impl Fn(T, T) -> T,
) -> Result<()> {
    let new = *cast_elements::<T>(source)?.get(from).ok_or(Error::IndexOutOfRange)?;
    let slot = cast_elements_mut::<T>(target)?.get_mut(to).ok_or(Error::IndexOutOfRange)?;
    *slot = function(*slot, new);
    Ok(())
}

/// Refuses a shape that small operands broadcast to, if no tensor could have it: a walk over it
/// would not end in any useful time.
pub(super) fn walkable(shape: Shape) -> Result<Shape> {
    Error::SizeOverflow.unless(shape.numel() <= i32::MAX as usize).map(|()| shape)
}

/// The memory of a tensor of indices.
#[derive(Clone, Copy)]
pub(super) enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    pub fn of(tensor: &Tensor<'a>) -> Result<Self> {
        match tensor.dtype() {
            DType::I32 => tensor.data().map(Self::Narrow),
            _ => tensor.data().map(Self::Wide),
        }
    }

    #[inline]
    pub fn get(self, at: usize) -> Result<i64> {
        match self {
            Self::Narrow(indices) => indices.get(at).map(|&index| index.into()),
            Self::Wide(indices) => indices.get(at).copied(),
        }
        .ok_or(Error::IndexOutOfRange)
    }

    /// The index at offset `at`, which must lie in `0..size`.
    #[inline]
    pub fn below(self, at: usize, size: usize) -> Result<usize> {
        usize::try_from(self.get(at)?)
            .ok()
            .filter(|&index| index < size)
            .ok_or(Error::IndexOutOfRange)
    }
}

/// The offsets of a layout's elements in row-major order, from position `start` on.
///
/// It divides at the start of each row; in return it starts anywhere, and is a few words in size.
pub(crate) fn offsets_from(layout: &Layout, start: usize) -> impl Iterator<Item = usize> {
    let (len, stride) = layout.axes().next_back().unwrap_or((1, 0));
    let (mut at, mut left) = (0, 0);
    (start..layout.numel()).map(move |position| {
        if left == 0 {
            left = len - position.checked_rem(len).unwrap_or(0);
            at = offset_at(layout, position);
        } else {
            at = at.wrapping_add_signed(stride);
        }
        left -= 1;
        at
    })
}

/// The offset of the element at a row-major position.
pub(crate) fn offset_at(layout: &Layout, mut position: usize) -> usize {
    layout.axes().rev().fold(layout.offset(), |offset, (size, stride)| {
        let coordinate = position.checked_rem(size).unwrap_or(0);
        position = position.checked_div(size).unwrap_or(0);
        advance(offset, stride, coordinate)
    })
}
