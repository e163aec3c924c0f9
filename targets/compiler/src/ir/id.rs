//! How instructions refer to values.

/// A value's position in its method.
///
/// Any number can be wrapped, so that a test can refer to a value that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub i32);

impl ValueId {
    /// The gap in a list of optional tensors.
    pub(crate) const ABSENT: Self = Self(-1);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}
