//! The elements that can be positions and counts.

use super::Element;

/// `i32` or `i64`.
pub trait Index: Element + Ord + Into<i64> + TryFrom<usize> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for i32 {}
    impl Sealed for i64 {}
}

impl Index for i32 {}
impl Index for i64 {}
