//! A `.pte` file: methods, and the data that they refer to.

use core::fmt;

use super::container::{self, Segments};
use super::flatbuffer::Table;
use super::payload::DELEGATE_PAYLOAD;
use super::schema::Field::{Child, Children, Union};
use super::schema::{BYTE, BYTES, LONG, LONGS, Schema, UNREAD, WORD, WORDS};
use super::{Long, MethodInfo, Payload, TensorEntry};
use crate::error::KindResult as Result;
use crate::{ErrorKind, FULL, TensorInfo};

pub(super) const VERSION: usize = 0;
const METHODS: usize = 1;
const INLINE_CONSTANTS: usize = 2;
const INLINE_PAYLOADS: usize = 3;
pub(super) const SEGMENTS: usize = 4;
pub(super) const CONSTANT_SEGMENT: usize = 5;
const STATE_SEGMENTS: usize = 6;
const NAMED_DATA: usize = 7;
const NAMED_KEY: usize = 0;
const NAMED_SEGMENT: usize = 1;
const SUBSEGMENT_INDEX: usize = 0;
const SUBSEGMENT_OFFSETS: usize = 1;
const BUFFER_BYTES: usize = 0;
const PAYLOAD_IN_SEGMENT: usize = 0;
const PAYLOAD_INDEX: usize = 1;

#[rustfmt::skip]
pub(super) const SCHEMA: &Schema = &[
    &[WORD, Children(1), Children(11), Children(11), Children(24), Child(25), Children(25),
      Children(28)],
    // 1: a method
    &[BYTES, Child(26), Children(3), WORDS, WORDS, Children(2), Children(26), Children(5), LONGS],
    &[UNREAD, UNREAD, Children(4)],    // 2: a chain
    &[BYTE, Union(6)],                 // 3: a value
    &[BYTE, Union(17)],                // 4: an instruction
    &[BYTES, Child(27), Children(26)], // 5: a delegate
    // 6: none, an int, a bool, a double and a tensor
    &[], &[LONG], &[BYTE], &[LONG],
    &[BYTE, WORD, WORDS, BYTES, UNREAD, WORD, Child(22), BYTE, BYTE, Child(23)],
    // 11: a string or a buffer, then lists of ints, doubles, bools, tensors and optional tensors
    &[BYTES], &[LONGS], &[LONGS], &[BYTES], &[WORDS], &[WORDS],
    // 17: calls of a kernel and of a delegate, a move, a jump and a free
    &[WORD, WORDS], &[WORD, WORDS], &[WORD, WORD], &[WORD, WORD], &[WORD],
    &[WORD, WORD, WORD],  // 22: an allocation
    &[LONG, BYTES, BYTE], // 23: a tensor's extras
    container::SEGMENT,   // 24
    &[WORD, LONGS],       // 25: subsegments
    &[BYTES, BYTES],      // 26: the containers, an operator or a compile spec
    &[BYTE, WORD],        // 27: where a payload lies
    &[BYTES, WORD],       // 28: named data
];

/// One segment that holds many tensors' data.
#[derive(Clone, Copy, Default)]
pub(super) struct Subsegments<'a> {
    bytes: &'a [u8],
    offsets: &'a [Long],
}

impl<'a> Subsegments<'a> {
    pub fn new(table: &Table<'a>, segments: &Segments<'a>) -> Result<Self> {
        match table.longs(SUBSEGMENT_OFFSETS) {
            // Offset 0 is reserved, so a list of one holds no tensor.
            [] | [_] => Ok(Self::default()),
            offsets => Ok(Self { bytes: segments.get(table.u32(SUBSEGMENT_INDEX))?, offsets }),
        }
    }

    #[inline]
    fn get(&self, index: u32) -> Result<&'a [u8]> {
        let offset = self.offsets.get(index as usize).ok_or(ErrorKind::BadIndex)?.size()?;
        Ok(self.bytes.get(offset..).unwrap_or_default())
    }
}

/// Finds an external tensor. As a pointer, it keeps the `.ptd` reader out of firmware without one.
pub(super) type FindData = for<'a> fn(&'a [u8], &[u8], &TensorInfo<'_>) -> Result<&'a [u8]>;

/// An ExecuTorch program, read in place.
///
/// Holding one proves that its structure is verified: every index, size and offset in it is valid.
/// Its calls are checked against an operator table when it is [loaded](crate::Loader).
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub(super) len: usize,
    /// Whether its structure is that of a plain program.
    pub(crate) plain: bool,
    pub(super) root: Table<'a>,
    pub(super) segments: Segments<'a>,
    pub(super) constants: Subsegments<'a>,
    pub(crate) data: &'a [u8],
    pub(super) find_data: Option<FindData>,
}

impl<'a> Program<'a> {
    /// The methods, in the file's order.
    pub fn methods(&self) -> impl Iterator<Item = MethodInfo<'a>> + Clone + use<'a> {
        let list = self.root.tables(METHODS);
        (0..list.len()).map(move |index| MethodInfo::new(&list, index))
    }

    /// The method called `name`.
    pub fn method(&self, name: &str) -> crate::Result<MethodInfo<'a>> {
        Ok(self.method_named(name.as_bytes())?)
    }

    pub(crate) fn method_named(&self, name: &[u8]) -> Result<MethodInfo<'a>> {
        for index in 0..self.method_count() {
            let method = self.method_at(index);
            if method.name_bytes() == name {
                return Ok(method);
            }
        }
        Err(ErrorKind::NoSuchMethod)
    }

    pub(crate) fn method_count(&self) -> usize {
        self.root.count(METHODS) as usize
    }

    #[inline(never)]
    pub(crate) fn method_at(&self, index: usize) -> MethodInfo<'a> {
        MethodInfo::new(&self.root.tables(METHODS), index as u32)
    }

    /// Bytes in the file and its external data.
    pub(crate) fn byte_len(&self) -> usize {
        self.len.saturating_add(self.data.len())
    }

    /// The segment that holds the constants; empty if they lie in the FlatBuffer.
    #[inline]
    pub(crate) fn constant_segment(&self) -> &'a [u8] {
        self.constants.bytes
    }

    /// Whether any constants lie in the FlatBuffer itself, as they do in old files.
    #[inline]
    pub(crate) fn has_inline_constants(&self) -> bool {
        self.constants.offsets.is_empty()
    }

    /// Whether the list of inline constants is there, if only empty. ExecuTorch always writes it.
    pub(super) fn has_constant_buffer(&self) -> bool {
        self.root.has(INLINE_CONSTANTS)
    }

    /// The segment of the named data whose key is `prefix` and then `suffix`.
    pub(super) fn named_data(&self, prefix: &str, suffix: &[u8]) -> Option<u32> {
        let list = self.root.tables(NAMED_DATA);
        let mut entries = (0..list.len()).map(|index| list.at(index));
        let is_sought = |entry: &Table<'_>| {
            entry.bytes(NAMED_KEY).strip_prefix(prefix.as_bytes()) == Some(suffix)
        };
        entries.find(is_sought).map(|entry| entry.u32(NAMED_SEGMENT))
    }

    /// The bytes from the start of constant number `index` on.
    #[inline]
    pub(crate) fn constant(&self, index: u32) -> Result<&'a [u8]> {
        if FULL && self.has_inline_constants() {
            self.inline(INLINE_CONSTANTS, index)
        } else {
            self.constants.get(index)
        }
    }

    /// What the exporter stored for one of a method's delegates.
    #[doc(hidden)]
    pub fn payload(&self, method: &MethodInfo<'a>, delegate: u32) -> Result<Payload<'a>> {
        let mut payload = method.delegate(delegate)?;
        let reference = payload.table.table(DELEGATE_PAYLOAD);
        let index = reference.u32(PAYLOAD_INDEX);
        payload.bytes = match reference.u8(PAYLOAD_IN_SEGMENT) {
            0 => self.inline(INLINE_PAYLOADS, index)?,
            _ => self.segments.get(index)?,
        };
        Ok(payload)
    }

    fn inline(&self, field: usize, index: u32) -> Result<&'a [u8]> {
        Ok(self.root.tables(field).get(index).ok_or(ErrorKind::BadIndex)?.bytes(BUFFER_BYTES))
    }

    /// A constant's elements, or the initial value of state; `None` for any other tensor.
    #[doc(hidden)]
    pub fn tensor_data(&self, tensor: &TensorEntry<'_>) -> Result<Option<&'a [u8]>> {
        let rest = if tensor.is_external() {
            self.find_data.ok_or(ErrorKind::MissingData)?(self.data, tensor.name(), &tensor.info)?
        } else if tensor.data_index == 0 {
            return Ok(None);
        } else if FULL && tensor.allocation.is_some() {
            let segment = self.root.tables(STATE_SEGMENTS).get(tensor.state_segment());
            Subsegments::new(&segment.ok_or(ErrorKind::BadIndex)?, &self.segments)?
                .get(tensor.data_index)?
        } else {
            self.constant(tensor.data_index)?
        };
        rest.get(..tensor.info.byte_len()).map(Some).ok_or(ErrorKind::ShortData)
    }
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.methods()).finish()
    }
}
