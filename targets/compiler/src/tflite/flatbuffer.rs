//! Reads FlatBuffer tables by slot. The `flatbuffers` crate's verifier checks each step as it is taken.

use std::cell::RefCell;

use bytemuck::Pod;
use flatbuffers::{InvalidFlatbuffer, Verifier, VerifierOptions, field_index_to_field_offset};

use super::reason::{Reason, Result};

/// The slots of a table that are read. The importer needs no later one.
const SLOTS: usize = 11;

fn damaged(error: InvalidFlatbuffer) -> Reason {
    let what = match error {
        InvalidFlatbuffer::ApparentSizeTooLarge | InvalidFlatbuffer::TooManyTables => {
            "it refers to far more than it holds"
        }
        InvalidFlatbuffer::Unaligned { .. } => "an offset is misaligned",
        _ => "an offset points outside it",
    };
    format!("the file is damaged or cut short, since {what}: fetch or convert it again")
}

/// The limits for a file of `len` bytes, which may refer to one table or vector many times.
pub fn limits(len: usize) -> VerifierOptions {
    let (max_tables, max_apparent_size) = (len / 4 + 16, 16 * len + (1 << 20));
    VerifierOptions { max_tables, max_apparent_size, ..VerifierOptions::default() }
}

/// A table's fields, each as its position in the file.
#[derive(Clone, Copy, Default)]
pub struct Table<'a> {
    file: &'a [u8],
    fields: [Option<u32>; SLOTS],
}

impl Table<'_> {
    /// A number, or `default` if the table lacks the field.
    pub fn get_or<T: Pod>(&self, slot: usize, default: T) -> Result<T> {
        let Some(start) = self.fields[slot].map(|start| start as usize) else { return Ok(default) };
        let range = start..start + size_of::<T>();
        let error = || InvalidFlatbuffer::RangeOutOfBounds {
            range: range.clone(),
            error_trace: Default::default(),
        };
        self.file
            .get(range.clone())
            .map(bytemuck::pod_read_unaligned)
            .ok_or_else(|| damaged(error()))
    }

    /// A number whose default is zero.
    pub fn get<T: Pod>(&self, slot: usize) -> Result<T> {
        self.get_or(slot, T::zeroed())
    }

    pub fn flag(&self, slot: usize) -> Result<bool> {
        Ok(self.get::<u8>(slot)? != 0)
    }

    pub fn has(&self, slot: usize) -> bool {
        self.fields[slot].is_some()
    }
}

/// Follows the references of one file, which all draw on its [`limits`].
pub struct Reader<'a, 'o> {
    file: &'a [u8],
    verifier: RefCell<Verifier<'o, 'a>>,
}

impl<'a, 'o> Reader<'a, 'o> {
    pub fn new(file: &'a [u8], limits: &'o VerifierOptions) -> Self {
        Self { file, verifier: RefCell::new(Verifier::new(limits, file)) }
    }

    fn word(&self, position: usize) -> Result<usize> {
        Ok(self.verifier.borrow_mut().get_uoffset(position).map_err(damaged)? as usize)
    }

    /// The table that the offset at `position` points to. The root's is at 0.
    pub fn table_at(&self, position: usize) -> Result<Table<'a>> {
        let start = position + self.word(position)?;
        let mut verifier = self.verifier.borrow_mut();
        let (mut table, mut fields) =
            (verifier.visit_table(start).map_err(damaged)?, [None; SLOTS]);
        for (slot, field) in (0..).zip(&mut fields) {
            let position = table.deref(field_index_to_field_offset(slot)).map_err(damaged)?;
            *field = position.map(|position| position as u32);
        }
        table.finish();
        Ok(Table { file: self.file, fields })
    }

    /// A field that is a table. An absent one has every default.
    pub fn table(&self, table: &Table, slot: usize) -> Result<Table<'a>> {
        table.fields[slot].map_or(Ok(Table::default()), |position| self.table_at(position as usize))
    }

    pub fn range(&self, start: usize, len: usize) -> Result<&'a [u8]> {
        self.verifier.borrow_mut().range_in_buffer(start, len).map_err(damaged)?;
        Ok(&self.file[start..start + len])
    }

    /// Where a vector's items start, and their bytes. An absent vector is empty.
    fn vector(&self, table: &Table, slot: usize, width: usize) -> Result<(usize, &'a [u8])> {
        let Some(position) = table.fields[slot] else { return Ok((0, &[])) };
        let start = position as usize + self.word(position as usize)?;
        Ok((start + 4, self.range(start + 4, self.word(start)? * width)?))
    }

    pub fn bytes(&self, table: &Table, slot: usize) -> Result<&'a [u8]> {
        Ok(self.vector(table, slot, 1)?.1)
    }

    pub fn text(&self, table: &Table, slot: usize) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(table, slot)?).into_owned())
    }

    pub fn numbers<T: Pod>(&self, table: &Table, slot: usize) -> Result<Vec<T>> {
        let (_, bytes) = self.vector(table, slot, size_of::<T>())?;
        Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    /// What `read` makes of each table of a vector.
    pub fn tables<T>(
        &self,
        table: &Table,
        slot: usize,
        mut read: impl FnMut(Table<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (start, bytes) = self.vector(table, slot, 4)?;
        (start..start + bytes.len()).step_by(4).map(|at| read(self.table_at(at)?)).collect()
    }
}
