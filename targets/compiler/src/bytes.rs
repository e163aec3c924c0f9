//! A file's bytes in memory, aligned so that the runtime can use its constants in place.

use std::fmt;
use std::ops::{Deref, DerefMut};

/// Bytes whose first lies at a multiple of 32, as programs, bundles and arenas need.
pub struct AlignedBytes {
    storage: Vec<u8>,
    start: usize,
}

impl AlignedBytes {
    const ALIGNMENT: usize = 32;

    /// `len` zero bytes.
    pub fn zeroed(len: usize) -> Self {
        let mut storage = vec![0; len + Self::ALIGNMENT];
        let start = storage.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT;
        storage.truncate(start + len);
        Self { storage, start }
    }
}

impl From<&[u8]> for AlignedBytes {
    fn from(bytes: &[u8]) -> Self {
        let mut aligned = Self::zeroed(bytes.len());
        aligned.copy_from_slice(bytes);
        aligned
    }
}

impl Clone for AlignedBytes {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}

impl DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

impl AsRef<[u8]> for AlignedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for AlignedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBytes({} bytes)", self.len())
    }
}
