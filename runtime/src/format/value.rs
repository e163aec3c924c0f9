//! The values of a method as the file has them.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::{DType, Scalar};

use super::flatbuffer::{Table, Tables};
use crate::limits::MAX_BYTES;
use crate::ops::Result;
use crate::{ErrorKind, TensorInfo};

const KIND: usize = 0;
const BODY: usize = 1;
const DTYPE: usize = 0;
const STORAGE_OFFSET: usize = 1;
const SIZES: usize = 2;
const DIM_ORDER: usize = 3;
const DATA_INDEX: usize = 5;
const ALLOCATION: usize = 6;
const LAYOUT: usize = 7;
const DYNAMISM: usize = 8;
const EXTRA: usize = 9;
const ALLOCATION_ID: usize = 0;
const ALLOCATION_OFFSET: usize = 1;
const ALLOCATION_OFFSET_HIGH: usize = 2;
const EXTRA_STATE_SEGMENT: usize = 0;
const EXTRA_NAME: usize = 1;
const EXTRA_EXTERNAL: usize = 2;

/// A 64-bit field as two words, low first: the file may align it to 4 only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Long(pub [u32; 2]);

impl Long {
    #[inline]
    pub fn int(self) -> i64 {
        bytemuck::must_cast(self)
    }

    #[inline]
    pub fn float(self) -> f64 {
        bytemuck::must_cast(self)
    }

    /// As a size or an offset, at most [`MAX_BYTES`]; so the sum of two does not overflow.
    #[inline]
    pub fn size(self) -> Result<usize> {
        match self.0 {
            [size, 0] if size as usize <= MAX_BYTES => Ok(size as usize),
            _ => Err(ErrorKind::TooLarge),
        }
    }

    /// As a value index; one too large for that refers to nothing.
    #[inline]
    pub fn index(self) -> u32 {
        if self.0[1] == 0 { self.0[0] } else { u32::MAX - 1 }
    }
}

/// A place in the memory plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The bank, counted from 1.
    pub memory_id: u32,
    /// Bytes from the bank's start.
    pub offset: u32,
}

/// A tensor. Its `info` holds what that type promises only in a verified program.
#[derive(Clone, Copy, Debug)]
pub struct TensorEntry<'a> {
    pub info: TensorInfo<'a>,
    /// Whether the sizes are an upper bound.
    pub dynamic: bool,
    /// Which constant or initial value it has, or 0.
    pub data_index: u32,
    pub allocation: Option<Allocation>,
    table: Table<'a>,
}

impl<'a> TensorEntry<'a> {
    #[inline(always)]
    fn new(table: Table<'a>) -> Result<Self> {
        let dtype = DType::from_code(table.u8(DTYPE)?).ok_or(ErrorKind::UnsupportedTensor)?;
        let mut allocation = None;
        if table.field(ALLOCATION).is_some() {
            let details = table.table_inline(ALLOCATION)?;
            ErrorKind::TooLarge.unless(details.u32(ALLOCATION_OFFSET_HIGH)? == 0)?;
            allocation = Some(Allocation {
                memory_id: details.u32(ALLOCATION_ID)?,
                offset: details.u32(ALLOCATION_OFFSET)?,
            });
        }
        Ok(Self {
            info: TensorInfo {
                dtype,
                sizes: table.words(SIZES)?,
                dim_order: table.bytes(DIM_ORDER)?,
            },
            dynamic: table.u8(DYNAMISM)? != 0,
            data_index: table.u32(DATA_INDEX)?,
            allocation,
            table,
        })
    }

    /// Whether it is dense and starts where its storage does, as all that the exporter writes do.
    pub fn is_plain(&self) -> Result<bool> {
        Ok(self.table.u32(STORAGE_OFFSET)? == 0 && self.table.u8(LAYOUT)? == 0)
    }

    /// Its name in the PyTorch module; empty for most.
    pub fn name(&self) -> Result<&'a [u8]> {
        self.table.table(EXTRA)?.bytes(EXTRA_NAME)
    }

    /// Whether its data lies in a `.ptd` file, under its name.
    pub fn is_external(&self) -> Result<bool> {
        Ok(self.table.table(EXTRA)?.u8(EXTRA_EXTERNAL)? != 0)
    }

    /// Whether it has data and no place in RAM.
    pub fn is_constant(&self) -> Result<bool> {
        Ok(self.allocation.is_none() && (self.data_index != 0 || self.is_external()?))
    }

    /// Whether it has neither data nor a place in the plan.
    pub fn is_unplanned(&self) -> Result<bool> {
        Ok(self.allocation.is_none() && !self.is_constant()?)
    }

    pub(super) fn state_segment(&self) -> Result<u32> {
        Ok(self.table.table(EXTRA)?.long(EXTRA_STATE_SEGMENT)?.index())
    }
}

/// A value.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    None,
    Scalar(Scalar),
    Tensor(TensorEntry<'a>),
    String(&'a [u8]),
    /// Indices of values, not the integers themselves.
    IntList(&'a [Long]),
    FloatList(&'a [Long]),
    BoolList(&'a [u8]),
    TensorList(&'a [u32]),
    /// As `TensorList`, with [`Values::ABSENT`] for none.
    OptionalTensorList(&'a [u32]),
}

/// The values of a method.
#[derive(Clone, Copy, Debug)]
pub struct Values<'a>(pub(super) Tables<'a>);

impl<'a> Values<'a> {
    /// The index that stands for none in a list of optional tensors.
    pub const ABSENT: u32 = u32::MAX;

    pub fn count(&self) -> u32 {
        self.0.len()
    }

    /// Every argument of every instruction goes through here, so its parts are inlined.
    #[inline(never)]
    pub fn get(&self, index: u32) -> Result<Entry<'a>> {
        let value = self.0.get_inline(index)?;
        let kind = value.u8(KIND)?;
        if kind == 1 {
            return Ok(Entry::None);
        }
        let body = value.table_inline(BODY)?;
        Ok(match kind {
            2 => Entry::Scalar(Scalar::Int(body.long(0)?.int())),
            3 => Entry::Scalar(Scalar::Bool(body.u8(0)? != 0)),
            4 => Entry::Scalar(Scalar::Float(body.long(0)?.float())),
            5 => Entry::Tensor(TensorEntry::new(body)?),
            6 => Entry::String(body.bytes(0)?),
            7 => Entry::IntList(body.longs(0)?),
            8 => Entry::FloatList(body.longs(0)?),
            9 => Entry::BoolList(body.bytes(0)?),
            10 => Entry::TensorList(body.words(0)?),
            11 => Entry::OptionalTensorList(body.words(0)?),
            _ => return Err(ErrorKind::BadIndex),
        })
    }

    #[inline]
    pub fn tensor(&self, index: u32) -> Result<TensorEntry<'a>> {
        match self.get(index)? {
            Entry::Tensor(tensor) => Ok(tensor),
            _ => Err(ErrorKind::ArgumentKind),
        }
    }
}
