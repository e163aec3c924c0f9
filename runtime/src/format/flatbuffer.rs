//! A FlatBuffers reader that needs no allocator.
//!
//! [`schema`](super::schema) refuses a file that has an offset out of place, so reads here have no
//! error to return, which keeps them short. They still never leave the file: whatever would lie
//! outside it reads as an absent field does, as zero or as empty.
//!
//! The file is read as aligned words. Rotating an offset instead of shifting it turns a misaligned
//! one into an index far past the end, so one comparison checks both bounds and alignment.

use bytemuck::{Pod, Zeroable, must_cast_slice};

use crate::ErrorKind;
use crate::error::KindResult as Result;
use crate::limits::MAX_BYTES;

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

/// The position of an absent field.
pub const NOWHERE: u32 = u32::MAX;

#[inline(always)]
fn word(words: &[u32], at: u32) -> u32 {
    words.get(at.rotate_right(2) as usize).map_or(0, |&word| word)
}

/// Where the offset that is stored at `pointer` leads.
#[inline(always)]
pub fn follow(words: &[u32], pointer: u32) -> u32 {
    pointer.wrapping_add(word(words, pointer))
}

/// The length of the vector that `pointer` leads to, and the rest of the file after it.
#[inline(always)]
fn vector(words: &[u32], pointer: u32) -> Option<(u32, &[u32])> {
    let offset = *words.get(pointer.rotate_right(2) as usize)?;
    let start = pointer.wrapping_add(offset).rotate_right(2) as usize;
    Some((*words.get(start)?, words.get(start + 1..)?))
}

/// The words of the vector that `pointer` leads to, which has `1 << shift` of them an item.
#[cfg_attr(target_os = "none", inline(never))]
fn items(words: &[u32], pointer: u32, shift: u32) -> &[u32] {
    let Some((len, items)) = vector(words, pointer) else { return &[] };
    items.get(..len.wrapping_shl(shift) as usize).unwrap_or_default()
}

/// The vector of bytes that `pointer` leads to.
#[cfg_attr(target_os = "none", inline(never))]
fn bytes(words: &[u32], pointer: u32) -> &[u8] {
    let Some((len, items)) = vector(words, pointer) else { return &[] };
    must_cast_slice(items).get(..len as usize).unwrap_or_default()
}

/// The halfwords from the start of the vtable of the table at `at` to the end of the file.
#[inline(always)]
fn from_vtable(words: &[u32], at: u32) -> Option<&[u16]> {
    let back = words.get(at.rotate_right(2) as usize)?;
    let (halves, start) = (must_cast_slice(words), at.wrapping_sub(*back).rotate_right(1) as usize);
    if start < halves.len() { halves.get(start..) } else { None }
}

/// As much of the vtable of the table at `at` as is in the file.
#[inline(always)]
fn vtable(words: &[u32], at: u32) -> &[u16] {
    let Some(rest @ [size, ..]) = from_vtable(words, at) else { return &[] };
    rest.get(..rest.len().min(usize::from(*size) / 2)).unwrap_or_default()
}

/// A table. Its readers are calls; [`open`](Self::open) gives inlined ones.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    pub words: &'a [u32],
    pub at: u32,
}

/// A table whose vtable has been found.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    table: Table<'a>,
    vtable: &'a [u16],
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn position(&self, field: usize) -> Option<u32> {
        match self.vtable.get(field + 2) {
            Some(0) | None => None,
            Some(&offset) => Some(self.table.at.wrapping_add(offset.into())),
        }
    }

    #[inline(always)]
    pub fn u8(&self, field: usize) -> u8 {
        let bytes = must_cast_slice::<_, u8>(self.table.words);
        self.position(field).and_then(|at| bytes.get(at as usize)).map_or(0, |&byte| byte)
    }

    #[inline(always)]
    pub fn u32(&self, field: usize) -> u32 {
        self.position(field).map_or(0, |at| word(self.table.words, at))
    }

    /// Where a table or a vector starts.
    #[inline(always)]
    pub fn target(&self, field: usize) -> Option<u32> {
        self.position(field).map(|at| follow(self.table.words, at))
    }

    #[inline(always)]
    pub fn bytes(&self, field: usize) -> &'a [u8] {
        bytes(self.table.words, self.position(field).unwrap_or(NOWHERE))
    }

    #[inline(always)]
    pub fn words(&self, field: usize) -> &'a [u32] {
        items(self.table.words, self.position(field).unwrap_or(NOWHERE), 0)
    }
}

impl<'a> Table<'a> {
    #[inline(always)]
    pub fn root(words: &'a [u32]) -> Self {
        Self { words, at: follow(words, 0) }
    }

    #[inline(always)]
    pub fn open(&self) -> Fields<'a> {
        Fields { table: *self, vtable: vtable(self.words, self.at) }
    }

    /// Whether it has a vtable, all of which is in the file.
    #[inline(always)]
    pub fn has_vtable(&self) -> bool {
        let Some(rest @ [size, ..]) = from_vtable(self.words, self.at) else { return false };
        (1..=rest.len()).contains(&(usize::from(*size) / 2))
    }

    /// Where the field lies, or [`NOWHERE`].
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn position(&self, field: usize) -> u32 {
        self.open().position(field).unwrap_or(NOWHERE)
    }

    #[inline]
    pub fn has(&self, field: usize) -> bool {
        self.position(field) != NOWHERE
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub fn u8(&self, field: usize) -> u8 {
        must_cast_slice(self.words).get(self.position(field) as usize).map_or(0, |&byte| byte)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub fn u32(&self, field: usize) -> u32 {
        word(self.words, self.position(field))
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub fn i64(&self, field: usize) -> i64 {
        let at = self.position(field).rotate_right(2) as usize;
        match (self.words.get(at), self.words.get(at.wrapping_add(1))) {
            (Some(&low), Some(&high)) => Long([low, high]).int(),
            _ => 0,
        }
    }

    #[inline]
    pub fn long(&self, field: usize) -> Long {
        bytemuck::must_cast(self.i64(field))
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn target(&self, field: usize) -> u32 {
        follow(self.words, self.position(field))
    }

    /// A table field; an absent one reads as a table with no fields.
    #[inline(always)]
    pub fn table(&self, field: usize) -> Self {
        Self { at: self.target(field), ..*self }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn items(&self, field: usize, shift: u32) -> &'a [u32] {
        items(self.words, self.position(field), shift)
    }

    /// A vector of bytes, or a string.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn bytes(&self, field: usize) -> &'a [u8] {
        bytes(self.words, self.position(field))
    }

    #[inline]
    pub fn words(&self, field: usize) -> &'a [u32] {
        self.items(field, 0)
    }

    #[inline]
    pub fn longs(&self, field: usize) -> &'a [Long] {
        must_cast_slice(self.items(field, 1).as_chunks::<2>().0)
    }

    /// The items of a vector.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn count(&self, field: usize) -> u32 {
        self.tables(field).len()
    }

    #[inline(always)]
    pub fn tables(&self, field: usize) -> Tables<'a> {
        Tables(self.table(field))
    }
}

/// A vector of tables.
#[derive(Clone, Copy, Debug)]
pub struct Tables<'a>(Table<'a>);

impl<'a> Tables<'a> {
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn len(&self) -> u32 {
        word(self.0.words, self.0.at)
    }

    #[inline(always)]
    fn item_inline(&self, index: u32) -> Option<u32> {
        let Table { words, at } = self.0;
        let length = at.rotate_right(2) as usize;
        if index >= *words.get(length)? {
            return None;
        }
        let slot = (length + 1).wrapping_add(index as usize);
        words.get(slot).map(|offset| offset.wrapping_add((slot << 2) as u32))
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn item(&self, index: u32) -> u32 {
        self.item_inline(index).unwrap_or(NOWHERE)
    }

    /// Past the end, a table with no fields.
    #[inline(always)]
    pub fn at(&self, index: u32) -> Table<'a> {
        Table { at: self.item(index), ..self.0 }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<Table<'a>> {
        Some(self.at(index)).filter(|table| table.at != NOWHERE)
    }

    /// Every instruction and every argument goes through here, so it reads both fields at once.
    #[cfg_attr(target_os = "none", inline(never))]
    fn member(&self, index: u32) -> (u8, u32) {
        let words = self.0.words;
        let read = || {
            let at = self.item_inline(index)?;
            let &[size, _, kind, ref rest @ ..] = from_vtable(words, at)? else { return None };
            if size < 6 || kind == 0 {
                return None;
            }
            let kind = *must_cast_slice(words).get(at.wrapping_add(kind.into()) as usize)?;
            Some(match rest {
                &[body @ 1..=u16::MAX, ..] if size >= 8 => {
                    (kind, follow(words, at.wrapping_add(body.into())))
                }
                _ => (kind, NOWHERE),
            })
        };
        read().unwrap_or((0, NOWHERE))
    }

    /// The kind and the body of an item whose only field is a union. The kind is 0 past the end.
    #[inline(always)]
    pub fn union(&self, index: u32) -> (u8, Table<'a>) {
        let (kind, at) = self.member(index);
        (kind, Table { at, ..self.0 })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A root with field 0 = 7, field 1 absent and field 2 = the vector [5, 6].
    pub const FILE: [u32; 10] = [16, 12 << 16 | 10, 4, 8, 12, 7, 4, 2, 5, 6];

    #[test]
    fn fields_are_read_or_default() {
        let root = Table::root(&FILE);
        assert_eq!((root.u32(0), root.u32(1), root.u32(9)), (7, 0, 0));
        assert_eq!((root.words(2), root.words(1)), (&[5, 6][..], &[][..]));
        assert_eq!((root.open().words(2), root.open().u32(0)), (&[5, 6][..], 7));
    }

    #[test]
    fn nothing_is_read_outside_the_file() {
        assert_eq!(Table::root(&FILE[..9]).words(2), []);
        assert_eq!(Table::root(&FILE).longs(2), []);
        assert_eq!(Table::root(&FILE).table(1).tables(0).len(), 0);
    }
}
