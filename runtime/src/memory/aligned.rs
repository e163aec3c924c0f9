//! Memory that is aligned for programs and arenas.

use core::ops::{Deref, DerefMut};

/// Bytes with the alignment that a program, a bundle or an arena needs.
///
/// ```
/// use rushlight::Aligned;
/// // In firmware: `&Aligned(*include_bytes!("model.pte"))`.
/// static MODEL: &Aligned<[u8]> = &Aligned([0; 64]);
/// assert_eq!(MODEL.0.as_ptr().addr() % 32, 0);
/// ```
#[derive(Debug)]
#[repr(C, align(32))]
pub struct Aligned<T: ?Sized>(pub T);

/// `N` aligned bytes for an instance to run in. It dereferences to `[u8]`.
#[derive(Debug)]
#[repr(C, align(16))]
pub struct Arena<const N: usize>([u8; N]);

impl<const N: usize> Arena<N> {
    /// A zeroed arena; in a `static` it takes no flash.
    pub const fn new() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Default for Arena<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for Arena<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> DerefMut for Arena<N> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

#[cfg(feature = "alloc")]
pub use heap::AlignedVec;

#[cfg(feature = "alloc")]
mod heap {
    use alloc::vec::Vec;

    use bytemuck::{Pod, Zeroable};

    use super::{Deref, DerefMut};
    use crate::value::copy_prefix;
    use crate::{ErrorKind, Result};

    #[derive(Clone, Copy, Debug, Pod, Zeroable)]
    #[repr(C, align(32))]
    struct Block([u8; 32]);

    /// Aligned bytes on the heap, for a program or an arena. It dereferences to `[u8]`.
    #[derive(Clone, Debug, Default)]
    pub struct AlignedVec {
        blocks: Vec<Block>,
        len: usize,
    }

    impl AlignedVec {
        /// `len` zeros, or [`ErrorKind::OutOfMemory`].
        pub fn zeroed(len: usize) -> Result<Self> {
            let (mut blocks, count) = (Vec::new(), len.div_ceil(size_of::<Block>()));
            blocks.try_reserve_exact(count).map_err(|_| ErrorKind::OutOfMemory)?;
            blocks.resize(count, Block::zeroed());
            Ok(Self { blocks, len })
        }

        /// A copy of `bytes`, or [`ErrorKind::OutOfMemory`].
        pub fn copy_of(bytes: &[u8]) -> Result<Self> {
            let mut copy = Self::zeroed(bytes.len())?;
            copy_prefix(&mut copy, bytes);
            Ok(copy)
        }
    }

    impl Deref for AlignedVec {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            bytemuck::must_cast_slice(&self.blocks).get(..self.len).unwrap_or_default()
        }
    }

    impl DerefMut for AlignedVec {
        fn deref_mut(&mut self) -> &mut [u8] {
            bytemuck::must_cast_slice_mut(&mut self.blocks).get_mut(..self.len).unwrap_or_default()
        }
    }
}
