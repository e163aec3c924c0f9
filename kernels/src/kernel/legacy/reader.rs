//! Reads the one tensor of words in which 0.1.0 stored a layer. It is untrusted, so every size is checked.

use crate::layer::OutputRange;
use crate::{Error, Result};

/// Reads words from the front.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [i32]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [i32]> {
        self.0.split_off(..count).ok_or(Error::ShapeMismatch)
    }

    /// So many bytes, which are padded to whole words.
    pub fn bytes(&mut self, count: usize) -> Result<&'a [i8]> {
        let words = self.take(count.div_ceil(4))?;
        bytemuck::must_cast_slice(words).get(..count).ok_or(Error::ShapeMismatch)
    }

    pub fn words<const N: usize>(&mut self) -> Result<[i32; N]> {
        self.take(N)?.try_into().map_err(|_| Error::ShapeMismatch)
    }

    /// A negative word becomes a size that fits nothing.
    pub fn sizes<const N: usize>(&mut self) -> Result<[usize; N]> {
        Ok(self.words()?.map(|word| word as u32 as usize))
    }

    /// An output's zero point, minimum and maximum.
    pub fn range(&mut self) -> Result<OutputRange> {
        let [zero_point, min, max] = self.words()?;
        OutputRange::new(zero_point, min, max)
    }
}
