//! A stable radix sort on integer keys, which is exact for every dtype.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::{DType, DTypes, Layout};

use crate::delegate::gpu::DECLINED;
use crate::delegate::gpu::buffers::Buffer;
use crate::delegate::gpu::shader::{Plain, Shader};
use crate::delegate::gpu::stream::{GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// These two are as in `radix.wgsl`.
const DIGIT_BITS: u32 = 8;
const TILE: usize = GROUP * 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KeyParameters {
    len: u32,
    offset: u32,
    words: u32,
    mask: u32,
    sign: u32,
    infinity: u32,
    is_bool: u32,
    descending: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RadixParameters {
    len: u32,
    tiles: u32,
    shift: u32,
    has_order: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RowParameters {
    pub threads: u32,
    pub width: u32,
    pub offset: u32,
    pub stride: u32,
}

/// Unsigned integers that order as some elements do.
#[derive(Clone)]
pub(super) struct Keys {
    /// `U32` or `U64`, row-major from the start of its buffer.
    pub tensor: Tensor,
    /// How many of each word's low bits may be set.
    pub bits: u32,
    /// Whether the greatest key stands for NaN.
    pub has_nan: bool,
}

impl Keys {
    /// One-word keys below `end`.
    pub fn below(tensor: Tensor, end: usize) -> Self {
        Self { tensor, bits: end.max(2).next_power_of_two().ilog2(), has_nan: false }
    }

    /// The greatest value of a word.
    pub fn mask(&self) -> u32 {
        u32::MAX >> (u32::BITS - self.bits)
    }
}

/// The result of a sort.
pub(super) struct Sorted {
    /// The item at each place.
    pub order: Tensor,
    /// The last word of the key at each place.
    pub last_words: Tensor,
}

impl Stream {
    /// Sorts each row along the last dimension; gives the values, and their `U32` indices.
    pub fn sort(&self, input: &Tensor, descending: bool) -> Result<[Tensor; 2]> {
        let input = self.contiguous(input)?;
        let (count, len) = (input.numel(), input.shape().last().copied().unwrap_or(1));
        let mut order = self.sort_keys(&self.keys(&input, descending)?)?.order;
        let mut indices = order.clone();
        if len < count {
            // All rows have been sorted as one, and a stable sort by row takes them apart again.
            let [rows, _] = self.unflatten(&order, len)?;
            order = self.sort_words(&Keys::below(rows, count / len), Some(order))?.order;
            [_, indices] = self.unflatten(&order, len)?;
        }
        let values = self.gather(&input.reshaped(&[count, 1])?, &order)?;
        Ok([values.reshaped(input.shape())?, indices.reshaped(input.shape())?])
    }

    /// The keys of a row-major tensor, in its shape.
    pub(super) fn keys(&self, input: &Tensor, descending: bool) -> Result<Keys> {
        use DType::*;
        DECLINED.unless(DTypes::REAL.contains(input.dtype))?;
        let tensor = self.tensor(if input.words() == 1 { U32 } else { U64 }, input.shape())?;
        let bits =
            if input.dtype == Bool { 1 } else { u32::BITS.min(8 * input.dtype.width() as u32) };
        let keys = Keys { tensor, bits, has_nan: input.dtype.is_float() };
        let signed = !matches!(input.dtype, Bool | U8 | U16 | U32 | U64);
        let parameters = KeyParameters {
            len: input.numel() as u32,
            offset: input.offset(),
            words: input.words() as u32,
            mask: keys.mask(),
            sign: u32::from(signed) << (bits - 1),
            infinity: match input.dtype {
                F16 => 0x7c00,
                BF16 => 0x7f80,
                F32 => 0x7f80_0000,
                F64 => 0x7ff0_0000,
                _ => 0,
            },
            is_bool: (input.dtype == Bool).into(),
            descending: descending.into(),
        };
        let (shader, writes) = (Shader::Plain(Plain::Keys), [&keys.tensor.buffer]);
        self.dispatch(shader, &parameters, &[&input.buffer], &writes, input.numel())?;
        Ok(keys)
    }

    /// Sorts all of `keys`, by the low word and then by the high one.
    pub(super) fn sort_keys(&self, keys: &Keys) -> Result<Sorted> {
        if keys.tensor.words() == 1 {
            return self.sort_words(keys, None);
        }
        let word = |word| -> Result<Tensor> {
            let layout = Layout::strided(&[keys.tensor.numel(), 1], &[2, 1], word)?;
            Ok(Tensor { dtype: DType::U32, ..keys.tensor.view(layout) })
        };
        let with = |tensor| Keys { tensor, ..keys.clone() };
        let order = self.sort_words(&with(self.contiguous(&word(0)?)?), None)?.order;
        self.sort_words(&with(self.gather(&word(1)?, &order)?), Some(order))
    }

    /// Sorts one-word keys, and with them the items that they stand for: those in `order`, or else
    /// their own positions.
    fn sort_words(&self, keys: &Keys, order: Option<Tensor>) -> Result<Sorted> {
        let mut sorted = self.radix_pass(&keys.tensor, order.as_ref(), 0)?;
        for shift in (DIGIT_BITS..keys.bits).step_by(DIGIT_BITS as usize) {
            sorted = self.radix_pass(&sorted.last_words, Some(&sorted.order), shift)?;
        }
        Ok(sorted)
    }

    fn radix_pass(&self, keys: &Tensor, order: Option<&Tensor>, shift: u32) -> Result<Sorted> {
        let (len, tiles) = (keys.numel(), keys.numel().div_ceil(TILE));
        let has_order = order.is_some().into();
        let parameters = RadixParameters { len: len as u32, tiles: tiles as u32, shift, has_order };
        let run = |shader, reads: &[&Buffer], writes: &[&Buffer]| {
            self.dispatch(Shader::Plain(shader), &parameters, reads, writes, tiles * GROUP)
        };
        let counts = self.words(tiles << DIGIT_BITS)?;
        run(Plain::RadixCount, &[&keys.buffer], &[&counts.buffer])?;
        let ends = self.scan(&counts, 0)?;
        let sorted = Sorted { order: self.words(len)?, last_words: self.words(len)? };
        let order = order.map_or(self.placeholder(), |order| &order.buffer);
        let writes = [&counts.buffer, &sorted.last_words.buffer, &sorted.order.buffer];
        run(Plain::RadixScatter, &[&keys.buffer, order, &ends.buffer], &writes)?;
        Ok(sorted)
    }

    /// The rows of `matrix` that `indices` names. Each row is dense.
    pub(super) fn gather(&self, matrix: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let ((_, stride), (columns, _)) = (matrix.layout.axis(0)?, matrix.layout.axis(1)?);
        let rows = self.tensor(matrix.dtype, &[indices.numel(), columns])?;
        let [threads, width, offset, stride] =
            [rows.numel(), columns, matrix.layout.offset(), stride as usize]
                .map(|elements| (elements * matrix.words()) as u32);
        let parameters = RowParameters { threads, width, offset, stride };
        let (shader, reads) = (Shader::Plain(Plain::Gather), [&matrix.buffer, &indices.buffer]);
        self.dispatch(shader, &parameters, &reads, &[&rows.buffer], threads as usize)?;
        Ok(rows)
    }

    /// The row and the column of each of `positions` in a matrix of `width` columns.
    fn unflatten(&self, positions: &Tensor, width: usize) -> Result<[Tensor; 2]> {
        let len = positions.numel();
        let [rows, columns] = [self.words(len)?, self.words(len)?];
        let parameters =
            RowParameters { threads: len as u32, width: width as u32, offset: 0, stride: 0 };
        let (shader, writes) = (Shader::Plain(Plain::Unflatten), [&rows.buffer, &columns.buffer]);
        self.dispatch(shader, &parameters, &[&positions.buffer], &writes, len)?;
        Ok([rows, columns])
    }
}
