//! What an operator's arguments are read from: a file's values, or a compiled model's tables.

use rushlight_kernels::tensor::Scalar;

use super::Fragment;
use crate::error::KindResult as Result;
use crate::format::Tag;
use crate::{ErrorKind, TensorInfo, TensorRef};

/// Where a tensor's elements are.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// At the start of these bytes of a file.
    Constant(&'a [u8]),
    /// At this address.
    Ram(usize),
    /// It is empty, or has been given no memory.
    Nowhere,
}

/// A tensor as it is now.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub info: TensorInfo<'a>,
    pub location: Location<'a>,
}

impl<'a> Located<'a> {
    /// Its elements. It fails for a tensor that overlaps the running instruction's outputs.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn read(&self, memory: &'a [Fragment<'a>]) -> Result<TensorRef<'a>> {
        let len = self.info.byte_len();
        let bytes = match self.location {
            _ if len == 0 => &[],
            Location::Constant(bytes) => bytes.get(..len).ok_or(ErrorKind::ShortData)?,
            Location::Ram(address) => memory
                .iter()
                .find_map(|fragment| fragment.read(address, len))
                .ok_or(ErrorKind::Overlap)?,
            Location::Nowhere => return Err(ErrorKind::NoStorage),
        };
        Ok(TensorRef { info: self.info, bytes })
    }
}

/// A method's values by their indices, as they are at one moment.
///
/// Operators reach it through a pointer, so that firmware links only the reader that it uses.
pub trait ValueTable {
    /// The kind of a value.
    fn tag(&self, index: u32) -> Tag;

    fn scalar(&self, index: u32) -> Result<Scalar>;

    /// An int, or a bool as one.
    fn int(&self, index: u32) -> Result<i64>;

    /// The bytes of a string or of a list's items, if its tag is in the mask `tags`.
    fn items(&self, index: u32, tags: u16) -> Result<&[u8]>;

    fn tensor(&self, index: u32) -> Result<Located<'_>>;

    /// The upper bound of a tensor whose sizes can change.
    fn bound(&self, index: u32) -> Result<Option<&[u32]>>;

    /// The RAM that may be read.
    fn memory(&self) -> &[Fragment<'_>];

    /// The bytes that a decoded call counts its constants' offsets from.
    fn constants(&self) -> &[u8];
}
