//! The values of a method as the file has them.

use rushlight_kernels::tensor::{DType, Scalar};

use super::flatbuffer::{Long, Table, Tables};
use crate::error::KindResult as Result;
use crate::{ErrorKind, FULL, TensorInfo};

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
    /// Most arguments go through here, so its parts are inlined.
    #[inline(always)]
    fn new(table: Table<'a>) -> Result<Self> {
        let fields = table.open();
        let dtype = DType::from_code(fields.u8(DTYPE)).ok_or(ErrorKind::UnsupportedTensor)?;
        let allocation = fields.target(ALLOCATION).map(|at| {
            let details = Table { at, ..table };
            let (memory_id, offset) = (details.u32(ALLOCATION_ID), details.u32(ALLOCATION_OFFSET));
            Allocation { memory_id, offset }
        });
        let (sizes, dim_order) = (fields.words(SIZES), fields.bytes(DIM_ORDER));
        Ok(Self {
            info: TensorInfo { dtype, sizes, dim_order },
            dynamic: FULL && fields.u8(DYNAMISM) != 0,
            data_index: fields.u32(DATA_INDEX),
            allocation,
            table,
        })
    }

    /// Fails unless it is dense and starts where its storage does, as all that the exporter writes
    /// do, at an offset of 32 bits.
    pub(crate) fn check_storage(&self) -> Result<()> {
        let table = &self.table;
        ErrorKind::UnsupportedTensor
            .unless(table.u32(STORAGE_OFFSET) == 0 && table.u8(LAYOUT) == 0)?;
        ErrorKind::TooLarge.unless(table.table(ALLOCATION).u32(ALLOCATION_OFFSET_HIGH) == 0)
    }

    /// Whether its shape is fixed and it is empty, planned with no data, or a constant in this file.
    pub(crate) fn is_plain(&self) -> bool {
        self.table.u8(DYNAMISM) == 0
            && self.table.table(EXTRA).u8(EXTRA_EXTERNAL) == 0
            && (self.allocation.is_some() == (self.data_index == 0) || self.info.numel() == 0)
    }

    /// Its name in the PyTorch module; empty for most.
    pub fn name(&self) -> &'a [u8] {
        self.table.table(EXTRA).bytes(EXTRA_NAME)
    }

    /// Whether its data lies in a `.ptd` file, under its name.
    #[inline]
    pub fn is_external(&self) -> bool {
        FULL && self.table.table(EXTRA).u8(EXTRA_EXTERNAL) != 0
    }

    /// Whether it has data and no place in RAM.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.allocation.is_none() && (self.data_index != 0 || self.is_external())
    }

    /// Whether it has neither data nor a place in the plan.
    pub fn is_unplanned(&self) -> bool {
        self.allocation.is_none() && !self.is_constant()
    }

    pub(super) fn state_segment(&self) -> u32 {
        self.table.table(EXTRA).long(EXTRA_STATE_SEGMENT).index()
    }
}

/// What kind of value an [`Entry`] is: a member of the file's union.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u8);

impl Tag {
    pub const NONE: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const BOOL: Self = Self(3);
    pub const FLOAT: Self = Self(4);
    pub const TENSOR: Self = Self(5);
    pub const STRING: Self = Self(6);
    pub const INT_LIST: Self = Self(7);
    pub const FLOAT_LIST: Self = Self(8);
    pub const BOOL_LIST: Self = Self(9);
    pub const TENSOR_LIST: Self = Self(10);
    pub const OPTIONAL_TENSOR_LIST: Self = Self(11);

    /// The three kinds of scalar, as a mask of [bits](Self::bit).
    pub const SCALARS: u16 = Self::INT.bit() | Self::BOOL.bit() | Self::FLOAT.bit();
    /// Likewise the two kinds of list of tensors.
    pub const TENSOR_LISTS: u16 = Self::TENSOR_LIST.bit() | Self::OPTIONAL_TENSOR_LIST.bit();
    /// Every kind that there is.
    pub const ALL: u16 = (Self::OPTIONAL_TENSOR_LIST.bit() << 1) - Self::NONE.bit();

    pub const fn bit(self) -> u16 {
        1 << self.0
    }

    #[inline]
    pub fn is_in(self, mask: u16) -> bool {
        self.0 < 16 && mask >> self.0 & 1 != 0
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

    #[inline(always)]
    fn open(&self, index: u32) -> (Tag, Table<'a>) {
        let (kind, body) = self.0.union(index);
        (Tag(kind), body)
    }

    /// The body of a value that must be of kind `expected`.
    #[inline(always)]
    fn body(&self, index: u32, expected: Tag) -> Result<Table<'a>> {
        let (tag, body) = self.open(index);
        ErrorKind::ArgumentKind.unless(tag == expected).map(|()| body)
    }

    /// Past the end, it is none of [`Tag::ALL`].
    #[inline]
    pub fn tag(&self, index: u32) -> Tag {
        self.open(index).0
    }

    /// A value of any kind. The readers of one kind cost less time and code.
    pub fn get(&self, index: u32) -> Result<Entry<'a>> {
        let (tag, body) = self.open(index);
        Ok(match tag {
            Tag::NONE => Entry::None,
            Tag::INT | Tag::BOOL | Tag::FLOAT => Entry::Scalar(self.scalar(index)?),
            Tag::TENSOR => Entry::Tensor(self.tensor(index)?),
            Tag::STRING => Entry::String(body.bytes(0)),
            Tag::INT_LIST => Entry::IntList(body.longs(0)),
            Tag::FLOAT_LIST => Entry::FloatList(body.longs(0)),
            Tag::BOOL_LIST => Entry::BoolList(body.bytes(0)),
            Tag::TENSOR_LIST => Entry::TensorList(body.words(0)),
            Tag::OPTIONAL_TENSOR_LIST => Entry::OptionalTensorList(body.words(0)),
            _ => return Err(ErrorKind::BadIndex),
        })
    }

    pub(crate) fn scalar(&self, index: u32) -> Result<Scalar> {
        match self.open(index) {
            (Tag::INT, body) => Ok(Scalar::Int(body.i64(0))),
            (Tag::BOOL, body) => Ok(Scalar::Bool(body.u8(0) != 0)),
            (Tag::FLOAT, body) => Ok(Scalar::Float(body.long(0).float())),
            _ => Err(ErrorKind::ArgumentKind),
        }
    }

    /// An int, or a bool as one.
    #[inline(always)]
    pub(crate) fn int(&self, index: u32) -> Result<i64> {
        match self.open(index) {
            (Tag::INT, body) => Ok(body.i64(0)),
            (Tag::BOOL, body) => Ok((body.u8(0) != 0).into()),
            _ => Err(ErrorKind::ArgumentKind),
        }
    }

    /// The bytes of a string or of a list's items, if its tag is in the mask `tags`.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn items(&self, index: u32, tags: u16) -> Result<&'a [u8]> {
        let (tag, body) = self.open(index);
        ErrorKind::ArgumentKind.unless(tag.is_in(tags))?;
        Ok(match tag {
            Tag::INT_LIST | Tag::FLOAT_LIST => bytemuck::must_cast_slice(body.longs(0)),
            Tag::STRING | Tag::BOOL_LIST => body.bytes(0),
            _ => bytemuck::must_cast_slice(body.words(0)),
        })
    }

    pub(crate) fn int_list(&self, index: u32) -> Option<&'a [Long]> {
        bytemuck::try_cast_slice(self.items(index, Tag::INT_LIST.bit()).ok()?).ok()
    }

    /// The items of either kind of list of tensors.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn tensor_list(&self, index: u32) -> Option<&'a [u32]> {
        bytemuck::try_cast_slice(self.items(index, Tag::TENSOR_LISTS).ok()?).ok()
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn tensor(&self, index: u32) -> Result<TensorEntry<'a>> {
        TensorEntry::new(self.body(index, Tag::TENSOR)?)
    }
}
