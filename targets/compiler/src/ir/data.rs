//! A tensor's bytes, which any number of tensors may share at no cost.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// Bytes that are hashed once, so that cloning them and finding a clone in a map take constant time.
#[derive(Clone, Debug)]
pub(crate) struct Data {
    bytes: Arc<[u8]>,
    hash: u64,
}

impl Data {
    /// The equal data that `known` has, or else this, which joins it.
    pub fn interned(self, known: &mut HashSet<Self>) -> Self {
        known.insert(self.clone());
        known.get(&self).cloned().unwrap_or(self)
    }
}

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        Self { bytes: bytes.into(), hash: hasher.finish() }
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.bytes, &other.bytes)
            || self.hash == other.hash && self.bytes == other.bytes
    }
}

impl Eq for Data {}

impl Hash for Data {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
