//! An instruction's arguments, read as they are asked for.

use core::cell::Cell;

use bytemuck::Pod;
use rushlight_kernels::Error as KernelError;
use rushlight_kernels::tensor::{
    DType, Element, MAX_RANK, Scalar, Tensor, TensorSlot, cast_elements,
};

use super::Result;
use crate::error::in_place;
use crate::format::{Long, Tag, Values};
use crate::memory::{Located, ValueTable};
use crate::{ErrorKind, FULL, TensorInfo, TensorRef};

/// Copies that are read in place of tensor arguments, each with the argument's position.
pub(super) type Staged<'a> = [Option<(usize, Located<'a>)>; 2];

/// The arguments of a call, by their position in the schema; or the items of a list of tensors.
///
/// Each read decodes it again, so read an argument once.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub(super) table: &'a dyn ValueTable,
    pub(super) indices: &'a [u32],
    /// The argument whose read failed last.
    blame: &'a Cell<Option<u8>>,
    /// For a list, its own position.
    list: Option<u8>,
    staged: [Option<&'a Staged<'a>>; FULL as usize],
}

impl<'a> Args<'a> {
    pub(crate) fn new(
        table: &'a dyn ValueTable,
        indices: &'a [u32],
        blame: &'a Cell<Option<u8>>,
    ) -> Self {
        Self { table, indices, blame, list: None, staged: [None; _] }
    }

    /// The same arguments, with some tensors replaced by copies.
    pub(super) fn with_staged(&self, staged: &'a Staged<'a>) -> Self {
        Self { staged: [Some(staged); _], ..*self }
    }

    #[inline(always)]
    fn staged(&self, position: usize) -> Option<Located<'a>> {
        let mut copies = (*self.staged.first()?)?.iter().flatten();
        copies.find(|(at, _)| *at == position).map(|&(_, copy)| copy)
    }

    /// Calls `read` with an argument's value index, and notes the position if it fails.
    #[inline(always)]
    fn read<T>(&self, position: usize, read: impl FnOnce(u32) -> Result<T>) -> Result<T> {
        let index = self.indices.get(position).ok_or(ErrorKind::ArgumentCount);
        index.and_then(|&index| read(index)).map_err(|kind| self.blamed(position, kind))
    }

    #[cold]
    #[inline(never)]
    fn blamed(&self, position: usize, kind: ErrorKind) -> ErrorKind {
        self.blame.set(self.list.or(Some(position as u8)));
        kind
    }

    /// The number of arguments, or of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// Whether the argument is `None`.
    pub fn is_none(&self, position: usize) -> bool {
        let none = |&index| index == Values::ABSENT || self.table.tag(index) == Tag::NONE;
        self.indices.get(position).is_some_and(none)
    }

    /// Whether the argument is a number or a bool.
    pub(super) fn is_scalar(&self, position: usize) -> bool {
        self.indices.get(position).is_some_and(|&it| self.table.tag(it).is_in(Tag::SCALARS))
    }

    /// An optional argument, such as `call.optional(2, Args::int)`.
    #[inline]
    pub fn optional<T>(
        &self,
        position: usize,
        read: impl FnOnce(&Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.is_none(position) { Ok(None) } else { read(self, position).map(Some) }
    }

    /// A `Scalar`.
    pub fn scalar(&self, position: usize) -> Result<Scalar> {
        self.read(position, |index| self.table.scalar(index))
    }

    /// An `int`.
    pub fn int(&self, position: usize) -> Result<i64> {
        self.read(position, |index| self.table.int(index))
    }

    /// An `int` that must fit `T`.
    pub fn int_as<T: TryFrom<i64>>(&self, position: usize) -> Result<T> {
        let value = self.int(position)?;
        narrow(value).map_err(|kind| self.blamed(position, kind))
    }

    /// Fills `words` from the `int`s at `first` and after it. It takes less code than reading each.
    #[inline(never)]
    pub(super) fn words(&self, first: usize, words: &mut [i32]) -> Result<()> {
        for (position, word) in (first..).zip(words) {
            *word = self.read(position, |index| word_at(self.table, index))?;
        }
        Ok(())
    }

    /// Fills `words` with the items of an `int[]`, which repeat if they are one or two.
    #[inline(never)]
    pub(super) fn repeated(&self, position: usize, words: &mut [i32]) -> Result<()> {
        self.read(position, |index| {
            let items: &[Long] = items(self.table, index, Tag::INT_LIST.bit())?;
            let fits = items.len() == words.len() || (1..3.min(words.len())).contains(&items.len());
            KernelError::InvalidArgument.unless(fits)?;
            for at in 0..words.len() {
                words[at] = match items.get(at) {
                    Some(item) => word_at(self.table, item.index())?,
                    None => words.get(at - items.len()).copied().unwrap_or(0),
                };
            }
            Ok(())
        })
    }

    /// A `float`, or any other scalar as one.
    pub fn float(&self, position: usize) -> Result<f64> {
        self.scalar(position).map(Scalar::to)
    }

    /// A `bool`.
    pub fn bool(&self, position: usize) -> Result<bool> {
        self.int(position).map(|value| value != 0)
    }

    /// A `ScalarType`.
    pub fn dtype(&self, position: usize) -> Result<DType> {
        DType::from_code(self.int_as(position)?).ok_or(KernelError::UnsupportedDtype.into())
    }

    /// A `str`.
    pub fn string(&self, position: usize) -> Result<&'a [u8]> {
        self.items(position, Tag::STRING.bit())
    }

    /// An `int[]` of any length.
    pub fn ints(&self, position: usize) -> Result<Ints<'a>> {
        Ok(Ints { table: self.table, items: self.items(position, Tag::INT_LIST.bit())? })
    }

    /// An `int[]` with an item for each of some dimensions; `None` reads as empty.
    #[doc(hidden)]
    pub fn dims(&self, position: usize) -> Result<heapless::Vec<i64, MAX_RANK>> {
        let mut dims = heapless::Vec::new();
        self.dims_in(position, &mut dims)?;
        Ok(dims)
    }

    /// As [`dims`](Self::dims), added to a list that is so never moved.
    #[inline(never)]
    pub(crate) fn dims_in<'s>(
        &self,
        position: usize,
        dims: &'s mut heapless::Vec<i64, MAX_RANK>,
    ) -> Result<&'s [i64]> {
        if let Some(ints) = self.optional(position, Self::ints)? {
            for item in ints.iter() {
                dims.push(item?).map_err(|_| KernelError::RankTooLarge)?;
            }
        }
        Ok(dims)
    }

    /// An `int[N]` whose items must fit `T`. As in PyTorch, a single item stands for all.
    pub fn int_array<T: TryFrom<i64> + Copy + Default, const N: usize>(
        &self,
        position: usize,
    ) -> Result<[T; N]> {
        let (ints, mut array) = (self.ints(position)?, [T::default(); N]);
        self.read(position, |_| {
            KernelError::InvalidArgument.unless(ints.len() == N || ints.len() == 1)?;
            for (at, slot) in array.iter_mut().enumerate() {
                *slot = narrow(ints.get(if ints.len() == 1 { 0 } else { at })?)?;
            }
            Ok(array)
        })
    }

    /// A `float[]`.
    pub fn floats(
        &self,
        position: usize,
    ) -> Result<impl ExactSizeIterator<Item = f64> + Clone + use<'a>> {
        Ok(self.items::<Long>(position, Tag::FLOAT_LIST.bit())?.iter().map(|item| item.float()))
    }

    /// A `bool[]`.
    pub fn bools(
        &self,
        position: usize,
    ) -> Result<impl ExactSizeIterator<Item = bool> + Clone + use<'a>> {
        Ok(self.items::<u8>(position, Tag::BOOL_LIST.bit())?.iter().map(|&item| item != 0))
    }

    /// The items of a `Tensor[]` or `Tensor?[]`, to read as arguments are.
    pub fn list(&self, position: usize) -> Result<Self> {
        let indices = self.items(position, Tag::TENSOR_LISTS)?;
        Ok(Self { indices, list: Some(position as u8), ..*self })
    }

    #[inline(always)]
    fn items<T: Pod>(&self, position: usize, tags: u16) -> Result<&'a [T]> {
        self.read(position, |index| items(self.table, index, tags))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn locate(&self, position: usize) -> Result<Located<'a>> {
        if let Some(copy) = self.staged(position) {
            return Ok(copy);
        }
        self.read(position, |index| self.table.tensor(index))
    }

    /// A tensor's dtype, current sizes and dim order, without its elements.
    pub fn info(&self, position: usize) -> Result<TensorInfo<'a>> {
        Ok(self.locate(position)?.info)
    }

    /// The upper bound of a tensor whose sizes can change. It limits their product, not each one.
    pub(super) fn bound(&self, position: usize) -> Result<Option<&'a [u32]>> {
        self.read(position, |index| self.table.bound(index))
    }

    /// A tensor as it is stored. This costs less code and stack than [`tensor`](Self::tensor).
    pub fn raw(&self, position: usize) -> Result<TensorRef<'a>> {
        if let Some(copy) = self.staged(position) {
            return copy.read(self.table.memory());
        }
        self.read(position, |index| in_place(&self.table.tensor(index))?.read(self.table.memory()))
    }

    /// A tensor's elements in memory order, if its dtype is `T`'s.
    pub fn data<T: Element>(&self, position: usize) -> Result<&'a [T]> {
        let bytes = self.bytes_of(position, T::DTYPE)?;
        cast_elements(bytes).map_err(|error| self.blamed(position, error.into()))
    }

    /// The bytes of a tensor, which must be of this dtype.
    #[inline(never)]
    fn bytes_of(&self, position: usize, dtype: DType) -> Result<&'a [u8]> {
        match &self.raw(position) {
            Ok(tensor) if tensor.info.dtype == dtype => Ok(tensor.bytes),
            Ok(_) => Err(self.blamed(position, KernelError::DtypeMismatch.into())),
            &Err(kind) => Err(kind),
        }
    }

    /// The only element of a tensor whose dtype is in the mask `D`.
    pub(super) fn item<const D: u32>(&self, position: usize) -> Result<Scalar> {
        let tensor = self.raw(position)?;
        rushlight_kernels::dispatch!(D, tensor.info().dtype(), T in real => match tensor.data::<T>()? {
            [element] => Ok(element.to_scalar()),
            _ => Err(KernelError::ShapeMismatch.into()),
        })
    }

    /// A tensor, as the kernels take it.
    pub fn tensor(&self, position: usize) -> Result<Tensor<'a>> {
        let mut slot = TensorSlot::default();
        self.tensor_in(position, &mut slot)?;
        slot.into_inner().ok_or(ErrorKind::ArgumentKind)
    }

    /// As [`tensor`](Self::tensor), made in `slot` so that it is never moved.
    pub(crate) fn tensor_in<'s>(
        &self,
        position: usize,
        slot: &'s mut TensorSlot<Tensor<'a>>,
    ) -> Result<&'s Tensor<'a>> {
        let tensor = self.raw(position)?;
        let TensorInfo { dtype, sizes, dim_order } = *tensor.info();
        Ok(slot.lend(dtype, tensor.bytes(), (sizes, dim_order))?)
    }
}

#[inline(always)]
fn items<T: Pod>(table: &dyn ValueTable, index: u32, tags: u16) -> Result<&[T]> {
    Ok(bytemuck::try_cast_slice(table.items(index, tags)?).unwrap_or_default())
}

#[inline(never)]
fn word_at(table: &dyn ValueTable, index: u32) -> Result<i32> {
    let value = table.int(index)?;
    KernelError::InvalidArgument.unless(value == (value as i32).into())?;
    Ok(value as i32)
}

fn narrow<T: TryFrom<i64>>(value: i64) -> Result<T> {
    T::try_from(value).map_err(|_| KernelError::InvalidArgument.into())
}

/// An `int[]`, whose items may be computed while the method runs.
#[derive(Clone, Copy)]
pub struct Ints<'a> {
    table: &'a dyn ValueTable,
    items: &'a [Long],
}

impl<'a> Ints<'a> {
    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Item number `index`.
    pub fn get(&self, index: usize) -> Result<i64> {
        self.table.int(self.items.get(index).ok_or(KernelError::InvalidArgument)?.index())
    }

    /// The items, in order.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<i64>> + ExactSizeIterator + Clone + use<'a> {
        let ints = *self;
        (0..self.len()).map(move |index| ints.get(index))
    }
}
