//! Checks, once, that every offset that is ever read leads to something inside the file.

use super::Fuel;
use super::flatbuffer::{NOWHERE, Table, follow};
use crate::ErrorKind::Malformed;
use crate::error::KindResult as Result;

/// What a field holds. A table is named by its row in the [`Schema`].
#[derive(Clone, Copy)]
pub enum Field {
    /// A number of this many bytes; 0 for a field that is never read.
    Scalar(u8),
    /// Numbers of this many bytes each.
    Vector(u8),
    Child(u8),
    Children(u8),
    /// The table for kind 1, which those of the other kinds follow. The field before is the kind.
    Union(u8),
}

/// The fields of each type of table, the root first. A row names only later rows, which bounds the
/// depth of the recursion.
pub type Schema = [&'static [Field]];

pub const UNREAD: Field = Field::Scalar(0);
pub const BYTE: Field = Field::Scalar(1);
pub const WORD: Field = Field::Scalar(4);
pub const LONG: Field = Field::Scalar(8);
pub const BYTES: Field = Field::Vector(1);
pub const WORDS: Field = Field::Vector(4);
pub const LONGS: Field = Field::Vector(8);

struct Check<'a> {
    words: &'a [u32],
    schema: &'a Schema,
    fuel: Fuel,
}

impl Check<'_> {
    /// Fails unless `count` numbers of `width` bytes lie at `at`, aligned as far as a word.
    #[inline(never)]
    fn span(&self, at: u32, count: u32, width: u8) -> Result<()> {
        let end = u64::from(at) + u64::from(count) * u64::from(width);
        Malformed.unless(end <= size_of_val(self.words) as u64 && (width < 4 || at & 3 == 0))
    }

    fn table(&mut self, at: u32, row: usize) -> Result<()> {
        let table = Table { words: self.words, at };
        self.fuel.spend(0)?;
        Malformed.unless(table.has_vtable())?;
        for (number, &field) in self.schema.get(row).copied().unwrap_or(&[]).iter().enumerate() {
            let at = table.position(number);
            if at == NOWHERE {
                continue;
            }
            self.span(at, 1, if let Field::Scalar(width) = field { width } else { 4 })?;
            let target = follow(self.words, at);
            // A vector starts with its length.
            let mut item = target.wrapping_add(4);
            let len = follow(self.words, target).wrapping_sub(target);
            match field {
                Field::Scalar(_) => {}
                Field::Vector(width) => self.span(target, 1, 4).and(self.span(item, len, width))?,
                Field::Child(row) => self.table(target, row.into())?,
                Field::Children(row) => {
                    self.span(target, len.saturating_add(1), 4)?;
                    for _ in 0..len {
                        self.table(follow(self.words, item), row.into())?;
                        item += 4;
                    }
                }
                Field::Union(first) => {
                    // An unknown kind picks any row, or none; the union's reader refuses it.
                    let kind = table.u8(number.wrapping_sub(1)).wrapping_sub(1);
                    self.table(target, usize::from(first) + usize::from(kind))?;
                }
            }
        }
        Ok(())
    }
}

/// Fails unless the file in `words` has the tables that `schema` describes.
#[inline(never)]
pub fn check(words: &[u32], schema: &Schema) -> Result<()> {
    let fuel = Fuel::for_bytes(size_of_val(words));
    Check { words, schema, fuel }.table(Table::root(words).at, 0)
}

#[cfg(test)]
mod tests {
    use super::super::flatbuffer::tests::FILE;
    use super::*;

    #[test]
    fn offsets_outside_the_file_or_misaligned_are_refused() {
        let schema: &Schema = &[&[WORD, UNREAD, WORDS]];
        assert_eq!(check(&FILE, schema), Ok(()));
        assert_eq!(check(&FILE[..9], schema), Err(Malformed));
        assert_eq!(check(&FILE, &[&[WORD, UNREAD, LONGS]]), Err(Malformed));
        for (at, word) in [(0, 17), (0, 18), (0, 40), (0, u32::MAX), (2, 5), (2, 24), (6, 5)] {
            let mut file = FILE;
            file[at] = word;
            assert_eq!(check(&file, schema), Err(Malformed), "{word} at {at}");
        }
    }

    #[test]
    fn a_row_names_only_later_rows() {
        use super::super::{bundle, data, program};
        for schema in [program::SCHEMA, bundle::SCHEMA, data::SCHEMA] {
            for (row, &field) in
                schema.iter().enumerate().flat_map(|(row, it)| it.iter().map(move |f| (row, f)))
            {
                if let Field::Child(to) | Field::Children(to) | Field::Union(to) = field {
                    assert!((row + 1..schema.len()).contains(&to.into()), "row {row}");
                }
            }
        }
    }
}
