//! Finds a value's current contents, from the file and the records together.

use rushlight_kernels::tensor::Scalar;

use super::{Fragment, Located, Location, Records, Slot, ValueTable};
use crate::error::{KindResult as Result, in_place};
use crate::format::{Allocation, Entry, MethodInfo, Tag, TensorEntry, Values};
use crate::limits::BANKS;
use crate::{ErrorKind, FULL, Program, TensorRef, Value};

/// A number for each bank, from memory id 1 on.
pub type Banks = [u32; BANKS];

/// A method's values at one moment.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub program: &'a Program<'a>,
    pub values: &'a Values<'a>,
    pub records: Option<&'a Records<'a>>,
    /// The address of each of the method's banks.
    pub banks: &'a Banks,
    pub memory: &'a [Fragment<'a>],
}

impl<'a> Frame<'a> {
    /// The values as the file has them: upper bounds for sizes, and no data but constants.
    pub fn at_load(program: &'a Program<'a>, method: &'a MethodInfo<'a>) -> Self {
        Self { program, values: &method.values, records: None, banks: &[0; _], memory: &[] }
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<&'a Slot> {
        self.records.filter(|_| FULL)?.slot(index)
    }

    pub fn scalar(&self, index: u32) -> Result<Scalar> {
        if let Some(scalar) = self.slot(index).and_then(Slot::scalar) {
            return Ok(scalar);
        }
        self.values.scalar(index)
    }

    /// The value that holds the memory of `index`: itself, unless it is a view.
    pub fn base(&self, index: u32) -> u32 {
        self.slot(index).filter(|slot| slot.tag == Slot::VIEW).map_or(index, |slot| slot.payload[0])
    }

    /// The current sizes and place of `tensor`, which is value `index`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn locate(&self, index: u32, tensor: &TensorEntry<'a>) -> Result<Located<'a>> {
        let mut info = tensor.info;
        let (Some(records), Some(slot)) = (self.records, self.slot(index)) else {
            return Ok(Located { info, location: self.planned(tensor)? });
        };
        if tensor.dynamic {
            let sizes =
                records.sizes.get(slot.sizes as usize..).and_then(|sizes| sizes.get(..info.rank()));
            info.sizes = sizes.ok_or(ErrorKind::BadIndex)?;
        }
        let base = self.base(index);
        let location = match self.slot(base) {
            Some(&Slot { payload: [_, address @ 1..=u32::MAX], .. })
            | Some(&Slot { tag: Slot::UNPLANNED, payload: [address, _], .. }) => {
                Location::Ram(address as usize)
            }
            Some(&Slot { tag: Slot::EXTERNAL, payload: [offset, _], .. }) => {
                Location::Constant(self.program.data.get(offset as usize..).unwrap_or_default())
            }
            _ => self.planned(&self.values.tensor(base)?)?,
        };
        Ok(Located { info, location })
    }

    /// Where a place in one of the method's banks lies.
    #[inline(always)]
    pub fn address(&self, Allocation { memory_id, offset }: Allocation) -> Result<usize> {
        let bank = if FULL { self.banks.get(memory_id.wrapping_sub(1) as usize) } else { Some(&0) };
        Ok(bank.ok_or(ErrorKind::OutsideBank)?.wrapping_add(offset) as usize)
    }

    /// The place that the file gives.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn planned(&self, tensor: &TensorEntry<'a>) -> Result<Location<'a>> {
        Ok(match tensor.allocation {
            Some(allocation) => Location::Ram(self.address(allocation)?),
            // An external tensor's data index means nothing. While a method runs, it has a slot.
            None if FULL && self.records.is_none() && tensor.is_external() => Location::Nowhere,
            None if tensor.data_index != 0 => {
                Location::Constant(self.program.constant(tensor.data_index)?)
            }
            None => Location::Nowhere,
        })
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn tensor(&self, index: u32) -> Result<Located<'a>> {
        self.locate(index, in_place(&self.values.tensor(index))?)
    }

    pub fn read(&self, tensor: &Located<'a>) -> Result<TensorRef<'a>> {
        tensor.read(self.memory)
    }

    /// Any value but a list; `read` gets a tensor's elements.
    pub fn value(
        &self,
        index: u32,
        read: impl FnOnce(&Located<'a>) -> Result<TensorRef<'a>>,
    ) -> Result<Value<'a>> {
        match self.values.tag(index) {
            Tag::TENSOR => return read(&self.tensor(index)?).map(Value::Tensor),
            _ if !FULL => return self.scalar(index).map(Value::Scalar),
            _ => {}
        }
        Ok(match self.values.get(index)? {
            Entry::None | Entry::Scalar(_) => self.scalar(index).map_or(Value::None, Value::Scalar),
            Entry::String(text) => Value::String(text),
            _ => return Err(ErrorKind::WrongType),
        })
    }
}

impl ValueTable for Frame<'_> {
    fn tag(&self, index: u32) -> Tag {
        // An input that is declared as `None` may have been given an int.
        match self.values.tag(index) {
            Tag::NONE if self.slot(index).and_then(Slot::scalar).is_some() => Tag::INT,
            tag => tag,
        }
    }

    fn scalar(&self, index: u32) -> Result<Scalar> {
        Frame::scalar(self, index)
    }

    fn int(&self, index: u32) -> Result<i64> {
        match self.slot(index).and_then(Slot::scalar) {
            None => self.values.int(index),
            Some(Scalar::Int(value)) => Ok(value),
            Some(Scalar::Bool(value)) => Ok(value.into()),
            Some(_) => Err(ErrorKind::ArgumentKind),
        }
    }

    fn items(&self, index: u32, tags: u16) -> Result<&[u8]> {
        self.values.items(index, tags)
    }

    fn tensor(&self, index: u32) -> Result<Located<'_>> {
        Frame::tensor(self, index)
    }

    fn bound(&self, index: u32) -> Result<Option<&[u32]>> {
        if !FULL {
            return Ok(None);
        }
        self.values.tensor(index).map(|tensor| tensor.dynamic.then_some(tensor.info.sizes))
    }

    fn memory(&self) -> &[Fragment<'_>] {
        self.memory
    }

    fn constants(&self) -> &[u8] {
        self.program.constant_segment()
    }
}
