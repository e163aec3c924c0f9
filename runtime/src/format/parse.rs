//! Opens a `.pte` file and its `.ptd` file, and verifies them.

use super::container::{self, Segments};
use super::data::Data;
use super::flatbuffer::Table;
use super::program::{CONSTANT_SEGMENT, FindData, SCHEMA, SEGMENTS, Subsegments, VERSION};
use super::{Program, checksum, schema, structure};
use crate::ErrorKind;

const HEADER_PROGRAM_SIZE: usize = 16;
const HEADER_SEGMENT_BASE: usize = 24;

impl<'a> Program<'a> {
    /// Reads and verifies a `.pte` file, in time linear in its size. That includes the checksum of a
    /// file that Rushlight wrote.
    ///
    /// Constants are used where they lie, so `bytes` must be [aligned](crate::Aligned) to 16.
    #[inline(never)]
    pub fn parse(bytes: &'a [u8]) -> crate::Result<Self> {
        let words = container::open(bytes, *b"ET12", ErrorKind::NotAProgram)?;
        checksum::verify(bytes)?;
        container::reaches(bytes, container::header_field(words, *b"eh00", HEADER_PROGRAM_SIZE)?)?;
        let base = container::header_field(words, *b"eh00", HEADER_SEGMENT_BASE)?;
        schema::check(words, SCHEMA)?;
        let root = Table::root(words);
        ErrorKind::UnsupportedVersion.unless(root.u32(VERSION) == 0)?;
        let segments = Segments::new(bytes, base, &root, SEGMENTS);
        container::reaches(bytes, segments.end(base)?)?;
        let constants = Subsegments::new(&root.table(CONSTANT_SEGMENT), &segments)?;
        let (len, data, find_data) = (bytes.len(), &[][..], None);
        let mut program = Self { len, plain: true, root, segments, constants, data, find_data };
        program.plain = structure::structure(&program)?;
        Ok(program)
    }

    /// Adds the `.ptd` file that holds the program's external tensors, aligned as the program is.
    pub fn with_data(self, data: &'a [u8]) -> crate::Result<Self> {
        let find: FindData = |data, name, info| Data::reopen(data)?.find(name, info);
        let program = Self { data, find_data: Some(find), ..self };
        structure::external_data(&program, Data::parse(data)?.len())?;
        Ok(program)
    }
}
