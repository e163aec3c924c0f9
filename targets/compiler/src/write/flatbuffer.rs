//! Tables and vectors over the `flatbuffers` crate's builder, with no generated code.

use std::collections::HashMap;

use flatbuffers::{
    FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset, field_index_to_field_offset,
};

/// Something already written.
pub type Offset = WIPOffset<UnionWIPOffset>;

/// A table's field. Every default in these schemas is zero, and a zero takes no room.
#[derive(Clone, Copy)]
pub enum Field {
    Absent,
    Byte(u8),
    Word(u32),
    Long(u64),
    Ref(Offset),
}

impl From<Option<Offset>> for Field {
    fn from(offset: Option<Offset>) -> Self {
        offset.map_or(Self::Absent, Self::Ref)
    }
}

#[derive(Default)]
pub struct Writer {
    builder: FlatBufferBuilder<'static>,
    /// Short vectors by element width and content: shapes and dim orders repeat all the time.
    vectors: HashMap<(usize, Vec<u8>), Offset>,
}

impl Writer {
    /// No more items than this are shared, so that the file's size still bounds a reader's work.
    const SHARED_ITEMS: usize = 16;
    /// Likewise the bytes of a string. Every method has two that describe how its values nest.
    const SHARED_TEXT: usize = 256;
    /// The largest alignment that the schemas ask for.
    const ALIGNMENT: usize = 32;

    pub fn table(&mut self, fields: &[Field]) -> Offset {
        let start = self.builder.start_table();
        // Widest first, so that no padding falls between fields.
        for width in [8, 4, 1] {
            for (index, field) in fields.iter().enumerate() {
                let slot = field_index_to_field_offset(index as u16);
                match (*field, width) {
                    (Field::Long(value), 8) => self.builder.push_slot(slot, value, 0),
                    (Field::Word(value), 4) => self.builder.push_slot(slot, value, 0),
                    (Field::Ref(offset), 4) => self.builder.push_slot_always(slot, offset),
                    (Field::Byte(value), 1) => self.builder.push_slot(slot, value, 0),
                    _ => {}
                }
            }
        }
        self.builder.end_table(start).as_union_value()
    }

    /// A table that holds one union: the member's tag, and a table of its `fields`.
    pub fn union(&mut self, tag: u8, fields: &[Field]) -> Offset {
        let member = self.table(fields);
        self.table(&[Field::Byte(tag), Field::Ref(member)])
    }

    pub fn scalars<T: Push + bytemuck::NoUninit>(&mut self, items: &[T]) -> Field {
        let mut create = || self.builder.create_vector(items).as_union_value();
        if items.len() > Self::SHARED_ITEMS {
            return Field::Ref(create());
        }
        let key = (size_of::<T>(), bytemuck::cast_slice(items).to_vec());
        Field::Ref(*self.vectors.entry(key).or_insert_with(create))
    }

    /// A vector of the tables that `write` makes of `items`.
    pub fn tables<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Offset,
    ) -> Field {
        let tables: Vec<Offset> = items.into_iter().map(|item| write(self, item)).collect();
        if tables.is_empty() {
            return self.scalars::<u32>(&[]);
        }
        Field::Ref(self.builder.create_vector(&tables).as_union_value())
    }

    pub fn string(&mut self, text: &str) -> Field {
        let written = match text.len() <= Self::SHARED_TEXT {
            true => self.builder.create_shared_string(text),
            false => self.builder.create_string(text),
        };
        Field::Ref(written.as_union_value())
    }

    /// A byte vector whose first byte lies at a multiple of 32 in the finished file.
    pub fn aligned_bytes(&mut self, bytes: &[u8]) -> Field {
        // The builder grows from the file's end, and closes a byte string with a zero.
        let from_end = self.builder.unfinished_data().len() + 1 + bytes.len();
        for _ in from_end..from_end.next_multiple_of(Self::ALIGNMENT) {
            self.builder.push(0u8);
        }
        Field::Ref(self.builder.create_byte_string(bytes).as_union_value())
    }

    /// The file, with at least `header` zero bytes after the identifier. Its length is a multiple
    /// of 32.
    pub fn finish(mut self, root: &[Field], identifier: &str, header: usize) -> Vec<u8> {
        let root = self.table(root);
        self.builder.finish(root, Some(identifier));
        let data = self.builder.finished_data();
        let gap = (data.len() + header).next_multiple_of(Self::ALIGNMENT) - data.len();
        let root = u32::from_le_bytes([data[0], data[1], data[2], data[3]]) + gap as u32;
        [&root.to_le_bytes()[..], &data[4..8], &vec![0; gap], &data[8..]].concat()
    }
}
