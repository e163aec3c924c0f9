//! External weights: a `.ptd` file of named tensors.

use super::container::{self, Segments};
use super::flatbuffer::{Table, Tables};
use super::schema::Field::{Child, Children};
use super::schema::{self, BYTE, BYTES, Schema, WORD, WORDS};
use crate::error::KindResult as Result;
use crate::{ErrorKind, TensorInfo};

const HEADER_SEGMENT_BASE: usize = 32;
const VERSION: usize = 0;
const SEGMENTS: usize = 1;
const NAMED_DATA: usize = 2;
/// Up to ExecuTorch 0.6 the root has more fields, under the same identifier and version.
const OLD_SEGMENTS: usize = 3;
const NAMED_KEY: usize = 0;
const NAMED_SEGMENT: usize = 1;
const NAMED_LAYOUT: usize = 2;
const LAYOUT_DTYPE: usize = 0;
const LAYOUT_SIZES: usize = 1;
const LAYOUT_DIM_ORDER: usize = 2;

pub(super) const SCHEMA: &Schema = &[
    &[WORD, Children(1), Children(2)],
    container::SEGMENT,
    &[BYTES, WORD, Child(3)], // 2: a named tensor
    &[BYTE, WORDS, BYTES],    // 3: its layout
];

/// A `.ptd` file.
#[derive(Clone, Copy, Debug)]
pub struct Data<'a> {
    segments: Segments<'a>,
    entries: Tables<'a>,
}

impl<'a> Data<'a> {
    pub fn parse(bytes: &'a [u8]) -> crate::Result<Self> {
        let (data, root, base) = Self::open(bytes)?;
        ErrorKind::OldData.unless(!root.has(OLD_SEGMENTS))?;
        schema::check(root.words, SCHEMA)?;
        ErrorKind::UnsupportedVersion.unless(root.u32(VERSION) == 0)?;
        container::reaches(bytes, data.segments.end(base)?).map(|()| data)
    }

    /// A file that has been [parsed](Self::parse) before.
    pub fn reopen(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self::open(bytes)?.0)
    }

    /// Also gives the root, and where the segments start.
    fn open(bytes: &'a [u8]) -> Result<(Self, Table<'a>, usize)> {
        let words = container::open(bytes, *b"FT01", ErrorKind::NotData)?;
        let base = container::header_field(words, *b"FH01", HEADER_SEGMENT_BASE)?;
        let root = Table::root(words);
        let segments = Segments::new(bytes, base, &root, SEGMENTS);
        Ok((Self { segments, entries: root.tables(NAMED_DATA) }, root, base))
    }

    pub fn len(&self) -> usize {
        self.entries.len() as usize
    }

    /// The bytes of the tensor called `name`, which must be stored as `info` says.
    pub fn find(&self, name: &[u8], info: &TensorInfo<'_>) -> Result<&'a [u8]> {
        for index in 0..self.entries.len() {
            let entry = self.entries.at(index);
            if entry.bytes(NAMED_KEY) != name {
                continue;
            }
            let layout = entry.table(NAMED_LAYOUT);
            let same = layout.u8(LAYOUT_DTYPE) == info.dtype.code()
                && layout.words(LAYOUT_SIZES) == info.sizes
                && info.has_dim_order(layout.bytes(LAYOUT_DIM_ORDER));
            ErrorKind::DataMismatch.unless(same || !entry.has(NAMED_LAYOUT))?;
            return self.segments.get(entry.u32(NAMED_SEGMENT));
        }
        Err(ErrorKind::MissingData)
    }
}
