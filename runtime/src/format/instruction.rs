//! The instructions of a method.

use super::flatbuffer::Tables;
use crate::error::KindResult as Result;
use crate::{ErrorKind, FULL};

/// One instruction. Operands are indices into the method's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction<'a> {
    /// Calls an operator with its arguments, which most operators follow with their return value.
    Kernel { operator: u32, args: &'a [u32] },
    /// Calls a backend with its inputs, then its outputs.
    Delegate { delegate: u32, args: &'a [u32] },
    /// Copies a value. ExecuTorch makes `to` an alias instead, which a view of `to` does not see.
    Move { from: u32, to: u32 },
    /// Goes on at `target` if any element of `condition` is false.
    JumpFalse { condition: u32, target: u32 },
    /// Does nothing: planned memory is never freed.
    Free { value: u32 },
}

impl<'a> Instruction<'a> {
    #[inline(always)]
    pub(super) fn new(list: &Tables<'a>, index: u32) -> Result<Self> {
        let (kind, body) = list.union(index);
        let first = body.u32(0);
        Ok(match kind {
            1 => Self::Kernel { operator: first, args: body.words(1) },
            2..=5 if !FULL => return Err(ErrorKind::NotPlain),
            2 => Self::Delegate { delegate: first, args: body.words(1) },
            3 => Self::Move { from: first, to: body.u32(1) },
            4 => Self::JumpFalse { condition: first, target: body.u32(1) },
            5 => Self::Free { value: first },
            _ => return Err(ErrorKind::BadIndex),
        })
    }
}
