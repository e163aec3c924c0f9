//! A checked FlatBuffers reader that needs no allocator.
//!
//! The file is read as aligned words. Rotating an offset instead of shifting it turns a misaligned
//! one into an index far past the end, so one comparison checks both bounds and alignment.

use bytemuck::must_cast_slice;

use super::Long;
use crate::ErrorKind::{BadIndex, Malformed};
use crate::ops::Result;

#[inline(always)]
fn word(words: &[u32], at: u32) -> Result<u32> {
    words.get(at.rotate_right(2) as usize).copied().ok_or(Malformed)
}

/// A table whose vtable lies inside the file. An absent field reads as zero or as empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Table<'a> {
    words: &'a [u32],
    at: u32,
    vtable: &'a [u16],
}

impl<'a> Table<'a> {
    /// The table that the offset stored at `pointer` leads to.
    #[inline(always)]
    pub fn follow_inline(words: &'a [u32], pointer: u32) -> Result<Self> {
        let at = pointer.wrapping_add(word(words, pointer)?);
        let start = at.wrapping_sub(word(words, at)?).rotate_right(1) as usize;
        let rest = must_cast_slice::<_, u16>(words).get(start..).ok_or(Malformed)?;
        let vtable = rest.get(..*rest.first().ok_or(Malformed)? as usize / 2).ok_or(Malformed)?;
        Ok(Self { words, at, vtable })
    }

    #[inline(never)]
    pub fn follow(words: &'a [u32], pointer: u32) -> Result<Self> {
        Self::follow_inline(words, pointer)
    }

    /// Where the field lies, if it is present.
    #[inline(always)]
    pub fn field(&self, field: usize) -> Option<u32> {
        match self.vtable.get(field + 2) {
            Some(0) | None => None,
            Some(&offset) => Some(self.at.wrapping_add(offset.into())),
        }
    }

    #[inline(always)]
    pub fn u8(&self, field: usize) -> Result<u8> {
        let bytes = must_cast_slice::<_, u8>(self.words);
        self.field(field).map_or(Ok(0), |at| bytes.get(at as usize).copied().ok_or(Malformed))
    }

    #[inline(always)]
    pub fn u32(&self, field: usize) -> Result<u32> {
        self.field(field).map_or(Ok(0), |at| word(self.words, at))
    }

    #[inline]
    pub fn long(&self, field: usize) -> Result<Long> {
        let Some(at) = self.field(field) else { return Ok(Long::default()) };
        Ok(Long([word(self.words, at)?, word(self.words, at.wrapping_add(4))?]))
    }

    /// A table field; an absent one reads as a table with no fields.
    #[inline(never)]
    pub fn table(&self, field: usize) -> Result<Self> {
        self.field(field).map_or(Ok(Self::default()), |at| Self::follow(self.words, at))
    }

    /// A table field that must be present, read without a call.
    #[inline(always)]
    pub fn table_inline(&self, field: usize) -> Result<Self> {
        Self::follow_inline(self.words, self.field(field).ok_or(Malformed)?)
    }

    /// A vector's length, and the file from its first item on.
    #[inline(always)]
    fn vector(&self, field: usize) -> Result<(usize, &'a [u32])> {
        let Some(pointer) = self.field(field) else { return Ok((0, &[])) };
        let at = pointer.wrapping_add(word(self.words, pointer)?).rotate_right(2) as usize;
        let (&len, items) = self.words.get(at..).and_then(<[u32]>::split_first).ok_or(Malformed)?;
        Ok((len as usize, items))
    }

    /// A vector of bytes, or a string.
    #[inline(never)]
    pub fn bytes(&self, field: usize) -> Result<&'a [u8]> {
        let (len, items) = self.vector(field)?;
        must_cast_slice(items).get(..len).ok_or(Malformed)
    }

    #[inline(never)]
    pub fn words(&self, field: usize) -> Result<&'a [u32]> {
        let (len, items) = self.vector(field)?;
        items.get(..len).ok_or(Malformed)
    }

    #[inline(never)]
    pub fn longs(&self, field: usize) -> Result<&'a [Long]> {
        let (len, items) = self.vector(field)?;
        must_cast_slice(items.as_chunks::<2>().0).get(..len).ok_or(Malformed)
    }

    #[inline(never)]
    pub fn tables(&self, field: usize) -> Result<Tables<'a>> {
        let pointers = self.words(field)?;
        let at = pointers.as_ptr().addr().wrapping_sub(self.words.as_ptr().addr()) as u32;
        Ok(Tables { words: self.words, at, len: pointers.len() as u32 })
    }
}

/// A vector of tables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tables<'a> {
    words: &'a [u32],
    at: u32,
    len: u32,
}

impl<'a> Tables<'a> {
    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    pub fn get_inline(&self, index: u32) -> Result<Table<'a>> {
        BadIndex.unless(index < self.len)?;
        Table::follow_inline(self.words, self.at.wrapping_add(index << 2))
    }

    #[inline(never)]
    pub fn get(&self, index: u32) -> Result<Table<'a>> {
        BadIndex.unless(index < self.len)?;
        Table::follow(self.words, self.at.wrapping_add(index << 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A root with field 0 = 7, field 1 absent and field 2 = the vector [5, 6].
    const FILE: [u32; 10] = [16, 12 << 16 | 10, 4, 8, 12, 7, 4, 2, 5, 6];

    #[test]
    fn fields_are_read_or_default() {
        let root = Table::follow(&FILE, 0).unwrap();
        assert_eq!((root.u32(0), root.u32(1), root.u32(9)), (Ok(7), Ok(0), Ok(0)));
        assert_eq!((root.words(2), root.words(1)), (Ok(&[5, 6][..]), Ok(&[][..])));
    }

    #[test]
    fn offsets_outside_the_file_or_misaligned_are_refused() {
        assert_eq!(Table::follow(&FILE[..9], 0).unwrap().words(2), Err(Malformed));
        assert_eq!(Table::follow(&FILE, 0).unwrap().longs(2), Err(Malformed));
        for root in [17, 18, 40, u32::MAX] {
            let mut file = FILE;
            file[0] = root;
            assert_eq!(Table::follow(&file, 0).err(), Some(Malformed));
        }
    }
}
