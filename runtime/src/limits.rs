//! The limits past which a program is refused.

pub use rushlight_kernels::tensor::MAX_RANK;

/// Bytes in a file, in one tensor, and in all the memory of an instance.
pub const MAX_BYTES: usize = i32::MAX as usize;
/// Methods in a program.
pub const MAX_METHODS: usize = 4096;
/// Inputs of a method, and also its outputs.
pub const MAX_PORTS: usize = 4096;
/// Memory banks in a method: memory ids run from 1 to this.
pub const MAX_BANKS: usize = 8;
/// Outputs of one operator or delegate call. A list of outputs counts as one.
pub const MAX_OUTPUTS: usize = 8;
/// Instructions that one execution may take, unless [`Method::set_budget`] says otherwise.
///
/// [`Method::set_budget`]: crate::Method::set_budget
pub const DEFAULT_BUDGET: u32 = 1 << 24;
/// The alignment, in bytes, of files, arenas and banks.
pub const ALIGNMENT: usize = 16;

/// The banks, and the outputs of one call, that this build keeps room for.
pub(crate) const BANKS: usize = if crate::FULL { MAX_BANKS } else { 1 };
pub(crate) const OUTPUTS: usize = if crate::FULL { MAX_OUTPUTS } else { 1 };

/// `len` rounded up to the alignment; over [`MAX_BYTES`] if it was.
pub(crate) fn align(len: usize) -> usize {
    len.saturating_add(ALIGNMENT - 1) & !(ALIGNMENT - 1)
}
