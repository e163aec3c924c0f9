//! What a program holds for each part of a method that was lowered to a backend.

use core::fmt;

use super::flatbuffer::{Table, Tables};
use super::text;
use crate::ErrorKind;
use crate::error::KindResult as Result;

const DELEGATE_BACKEND: usize = 0;
pub(super) const DELEGATE_PAYLOAD: usize = 1;
const DELEGATE_SPECS: usize = 2;
const SPEC_KEY: usize = 0;
const SPEC_VALUE: usize = 1;

/// What a backend's exporter stored for one part of a method.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub(super) table: Table<'a>,
    pub(crate) backend: &'a [u8],
    pub(super) bytes: &'a [u8],
}

impl<'a> Payload<'a> {
    pub(super) fn new(list: &Tables<'a>, index: u32) -> Result<Self> {
        let table = list.get(index).ok_or(ErrorKind::BadIndex)?;
        Ok(Self { table, backend: table.bytes(DELEGATE_BACKEND), bytes: &[] })
    }

    /// The backend's name.
    pub fn backend(&self) -> &'a str {
        text(self.backend)
    }

    /// The bytes that the backend's `preprocess` returned. They are as untrusted as the file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The key and value of each compile spec.
    pub fn compile_specs(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let specs = self.table.tables(DELEGATE_SPECS);
        let specs = (0..specs.len()).map(move |index| specs.at(index));
        specs.map(|spec| (text(spec.bytes(SPEC_KEY)), spec.bytes(SPEC_VALUE)))
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Payload({:?}, {} bytes)", self.backend(), self.bytes.len())
    }
}
