//! What the three file formats share: an identifier, a FlatBuffer, and segments after it.

use super::Long;
use super::flatbuffer::{Table, Tables};
use super::schema::{Field, LONG};
use crate::ErrorKind;
use crate::error::KindResult as Result;
use crate::limits::{ALIGNMENT, MAX_BYTES};

const SEGMENT_OFFSET: usize = 0;
const SEGMENT_SIZE: usize = 1;
pub const SEGMENT: &[Field] = &[LONG, LONG];

/// The words of an aligned file with the given identifier.
pub fn open(bytes: &[u8], identifier: [u8; 4], other_format: ErrorKind) -> Result<&[u32]> {
    let Some([_, _, _, _, found @ ..]) = bytes.first_chunk::<8>() else {
        return Err(ErrorKind::Truncated);
    };
    // The two digits after the letters are the format's version.
    other_format.unless(found[..2] == identifier[..2] && found[2].is_ascii_digit())?;
    let is_older = u32::from_be_bytes(*found) < u32::from_be_bytes(identifier);
    let other_version =
        if is_older { ErrorKind::OldVersion } else { ErrorKind::UnsupportedVersion };
    other_version.unless(*found == identifier)?;
    ErrorKind::TooLarge.unless(bytes.len() <= MAX_BYTES)?;
    ErrorKind::Misaligned.unless(bytes.as_ptr().addr().is_multiple_of(ALIGNMENT))?;
    Ok(rushlight_kernels::tensor::cast_elements(bytes)?)
}

/// The 64-bit field at byte `at` of the header that follows the identifier, if it is there.
pub fn header_field(words: &[u32], magic: [u8; 4], at: usize) -> Result<usize> {
    if words.get(2) != Some(&u32::from_le_bytes(magic)) {
        return Ok(0);
    }
    let field = words.get(at / 4..).and_then(<[u32]>::first_chunk).ok_or(ErrorKind::Truncated)?;
    Long(*field).size()
}

/// Fails unless the file reaches `end`.
pub fn reaches(bytes: &[u8], end: usize) -> crate::Result<()> {
    if end <= bytes.len() { Ok(()) } else { Err(ErrorKind::Truncated.with_sizes(end, bytes.len())) }
}

/// The segments of a file.
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    bytes: &'a [u8],
    list: Tables<'a>,
}

impl<'a> Segments<'a> {
    #[inline]
    pub fn new(file: &'a [u8], base: usize, root: &Table<'a>, field: usize) -> Self {
        Self { bytes: file.get(base..).unwrap_or_default(), list: root.tables(field) }
    }

    /// The length of a file that holds them all from `base` on.
    pub fn end(&self, base: usize) -> Result<usize> {
        (0..self.list.len()).try_fold(0, |end: usize, index| {
            let (offset, size) = self.range(index)?;
            // Without a header of a known version, nothing says where the segments start.
            ErrorKind::Malformed.unless(size == 0 || base != 0)?;
            Ok(if size > 0 { end.max(base.saturating_add(offset + size)) } else { end })
        })
    }

    fn range(&self, index: u32) -> Result<(usize, usize)> {
        let segment = self.list.get(index).ok_or(ErrorKind::BadIndex)?;
        Ok((segment.long(SEGMENT_OFFSET).size()?, segment.long(SEGMENT_SIZE).size()?))
    }

    pub fn get(&self, index: u32) -> Result<&'a [u8]> {
        let (offset, size) = self.range(index)?;
        Ok(self.bytes.get(offset..offset + size).unwrap_or_default())
    }
}
